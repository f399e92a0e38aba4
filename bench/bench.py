"""Measures muster beside Hydra 5, Open MPI 4.1, Open MPI 5 and the floor of bare ssh logins.

It runs on the head of a test cluster that bench/run starts, and prints Markdown tables:

    make bench BENCH_FLAGS='--repeats 3 launch standing'
    HOSTS=128 make bench BENCH_FLAGS='hosts scale'
"""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from edits import edits
from elastic import elastic
from flat import flat
from harness import MUSTER
from measure import Times, figure, held, kibibytes, measure, medians, proc_file, ratio, start, table
from mirror import mirror
from mpi_libraries import LIBRARIES
from network import network
from pytorch import pytorch
from ship import ship
from stacks import stacks
from uplink import uplink

FLOOR, EXCHANGE = MUSTER.parent / "bench/floor", MUSTER.parent / "bench/exchange"
TRUE = "/bin/true"  # a bare name would be built into the floor's login shell
CLIENTS = 8  # that submit small jobs side by side
OPEN_MPI_OPTIONS = "--allow-run-as-root", "--oversubscribe"
PEERS = {
    "Hydra 5": (LIBRARIES["mpich5"], [LIBRARIES["mpich5"].prefix / "bin/mpiexec"]),
    "Open MPI 4.1": (LIBRARIES["openmpi4"], ["mpirun.openmpi", *OPEN_MPI_OPTIONS]),
    "Open MPI 5": (
        LIBRARIES["openmpi5"],
        [LIBRARIES["openmpi5"].prefix / "bin/mpirun", *OPEN_MPI_OPTIONS],
    ),
}


def host_names(count):
    return [f"n{i}" for i in range(1, count + 1)]


def launches(args, peers=PEERS):
    """The same arguments for muster and for each installed peer."""
    installed = [name for name in peers if PEERS[name][0].is_installed()]
    return {"muster": [MUSTER, *args], **{name: [*PEERS[name][1], *args] for name in installed}}


def on_hosts(count, *program, peers=PEERS):
    return launches(["-host", ",".join(host_names(count)), "-n", count, *program], peers)


def with_floor(count, command, peers=PEERS):
    program = [TRUE] if command == TRUE else ["sh", "-c", command]
    floor = [FLOOR, command, *host_names(count)]
    return {**on_hosts(count, *program, peers=peers), "floor": floor}


def comparison(title: str, options: argparse.Namespace, heading: str = "Work") -> Callable:
    """Starts a table of times, and returns a function that measures one row of it."""
    columns = "muster", "Peer", "ms", "Ratio", "CPU: muster", "peer", "Ratio"
    row = table(f"{title} (median ms)", heading, *columns)

    def compare(work: str, lines: dict, **more) -> None:
        if not re.search(options.only, work):
            return
        times = measure(lines, options.repeats, **more)
        ours = times.pop("muster") or Times(None, None)
        for index, (name, theirs) in enumerate(times.items()):
            wall, cpu = (
                [figure(mine), figure(other), figure(ratio(mine, other), 3)]
                for mine, other in zip(ours, theirs or Times(None, None))
            )
            row(work if index == 0 else "", wall[0], name, *wall[1:], *cpu)

    return compare


def launch(options):
    compare = comparison("Launch", options)
    many, some = min(options.hosts, 32), min(options.hosts, 8)
    peers = PEERS if options.all_peers else ["Hydra 5"]
    compare(f"`true` on {many} hosts", with_floor(many, TRUE, peers))
    compare("`true` on 1 host", with_floor(1, TRUE, peers))
    compare("`true`, 2 local ranks", launches(["-n", 2, TRUE], peers))
    compare("`true`, 256 local ranks", launches(["-n", 256, TRUE], peers))
    for name, (library, _) in PEERS.items():
        if library.is_installed():
            lines = on_hosts(some, library.program("hello", "examples"), peers=[name])
            compare(f"MPI hello on {some} hosts, {library.name}", lines, env=library.env)

    library = LIBRARIES["openmpi4"]
    spawns = "-host", "n0:4", "-n", 1, library.program("spawner"), "times=20"
    compare("20 spawns in a row", launches(spawns, ["Open MPI 4.1"]))
    compare("20 spawns with `pml=ob1`", launches(spawns, ["Open MPI 4.1"]), env=library.env)


def output(options: argparse.Namespace) -> None:
    few = min(options.hosts, 4)
    lines = with_floor(few, f"yes {'x' * 99} | head -c {256_000_000 // few}", peers=[])
    comparison("Output", options)(f"256 MB of lines from {few} hosts", lines)


def hosts(options):
    compare = comparison("`true` against the number of hosts", options, "Hosts")
    for count in 1, 2, 4, 8, 16, 32, 64, 128:
        if count <= options.hosts:
            compare(str(count), with_floor(count, TRUE, peers=["Hydra 5"]))


def node_usage(host):
    """The PSS in KiB and the CPU ticks so far of the daemon and the keeper on a host."""
    script = "for p in $(pgrep ^muster); do cat /proc/$p/smaps_rollup /proc/$p/stat; done"
    text = subprocess.check_output(["ssh", host, script], text=True)
    stats = [line.split() for line in re.findall(r"^\d+ \(muster.*", text, re.MULTILINE)]
    return kibibytes("Pss", text), sum(int(stat[13]) + int(stat[14]) for stat in stats)


def memory(options):
    row = table("Memory", "What", "KiB", "CPU ticks in 5 idle seconds")
    idler = "sh", "-c", "echo up; exec cat"
    for what, offer in ("without", []), ("with", ["--pmi", "pmix"]):
        with held([MUSTER, *offer, "-H", "n1", *idler]):
            _, ticks = node_usage("n1")
            time.sleep(5)
            size, later = node_usage("n1")
        row(f"daemon and keeper, {what} libpmix (PSS)", size, later - ticks)

    sizes = []
    for count in 1, options.hosts:
        with held([MUSTER, "-H", ",".join(host_names(count)), *idler], lines=count) as hnp:
            sizes.append(kibibytes("VmRSS", proc_file(hnp, "status")))
    row("HNP with one host (RSS)", sizes[0], "")
    row("HNP, each further host", (sizes[1] - sizes[0]) // max(options.hosts - 1, 1), "")


def exchange(row, what, *hosts_options):
    began = time.perf_counter()
    with held([MUSTER, "--timing", *hosts_options, EXCHANGE]) as hnp:
        elapsed = 1000 * (time.perf_counter() - began)
        peak = kibibytes("VmHWM", proc_file(hnp, "status"))
    row(what, figure(elapsed), peak)


def scale(options):
    row = table("Plans for hosts of 128 ranks", "Hosts", "Median ms", "Bytes of the last plan")
    for count in 800, 8000:
        line = [MUSTER, "--dry-run", "--topology", "package:2 core:64 pu:1", "--display-plan"]
        line += ["-H", f"n[1-{count}]:128", "true"]
        last = subprocess.check_output(line).splitlines()[-1]
        assert len(json.loads(last)["procs"]) == 128
        row(count, figure(medians({"plan": line}, options.repeats)["plan"]), len(last))

    row = table("Put, fence and get; --timing is on stderr", "Hosts", "ms", "HNP's peak KiB")
    for count in max(options.hosts // 10, 1), options.hosts:
        exchange(row, f"{count} over ssh", "-H", f"n[1-{count}]")
    for count in options.local_hosts // 10, options.local_hosts:
        exchange(row, f"{count} local", "--launcher", "local", "-H", f"h[1-{count}]")


def time_through_relay(delay, repeats):
    relay = [sys.executable, Path(__file__).with_name("relay.py"), "127.77.0.1", "n1", delay]
    lines = {"muster": [MUSTER, "-H", "far", "echo"], "floor": [FLOOR, "echo", "far"]}
    with start(relay, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            return medians(lines, repeats, until_output=True), medians(lines, repeats)
        finally:
            process.terminate()


def delay(options):
    known = Path.home() / ".ssh/known_hosts"
    with open("/etc/hosts", "a") as names, open(known, "a") as keys:
        print("127.77.0.1 far", file=names)
        print("far", *known.read_text().split()[1:3], file=keys)
    near, far, very_far = (time_through_relay(ms, options.repeats) for ms in (0, 20, 120))
    row = table("`echo` over a slow link", "Until", "Who", "0 ms", "20 ms", "Round trips")
    for i, until in enumerate(["the rank's output", "the end"]):
        for name in "muster", "floor":
            trips = far[i][name] and very_far[i][name] and (very_far[i][name] - far[i][name]) / 100
            row(until, name, figure(near[i][name]), figure(far[i][name]), figure(trips))


def small_jobs(options: argparse.Namespace, muster: list, count: int) -> None:
    """GNU parallel keeps its logins too, with --controlmaster, and gets fewer jobs."""
    row = table(f"One-rank jobs from {CLIENTS} clients", "Who", "Jobs a second", "To `xargs -P`")
    xargs = f"xargs -P {CLIENTS} -I JOB"
    logins = ",".join(f"1/{name}" for name in host_names(min(count, CLIENTS)))
    ways = {
        "`xargs -P`, on the head": (500, f"{xargs} {TRUE}"),
        "muster": (500, f"{xargs} {shlex.join(map(str, muster))} -n 1 {TRUE}"),
        "GNU parallel `--sshlogin`": (100, f"parallel --controlmaster -S {logins} {TRUE}"),
    }
    if shutil.which("parallel") is None:
        ways.popitem()
    lines = {name: ["sh", "-c", f"seq {jobs} | {line}"] for name, (jobs, line) in ways.items()}
    times = medians(lines, options.repeats)
    rates = {name: ratio(1000 * ways[name][0], taken) for name, taken in times.items()}
    for name, rate in rates.items():
        row(name, figure(rate, 0), figure(ratio(rate, next(iter(rates.values()))), 3))


def standing(options):
    muster = [MUSTER, "--cluster", "bench"]
    count = min(options.hosts, 32)
    subprocess.check_call([*muster, "--start", "-H", f"n[1-{count}]:{CLIENTS}"])
    try:
        lines = on_hosts(count, TRUE, peers=["Hydra 5"])
        lines["muster"] = [*muster, *lines["muster"][1:]]
        compare = comparison("A standing cluster", options)
        compare(f"`true` on {count} warm hosts; Hydra's are cold", lines)
        if re.search(options.only, "One-rank jobs"):
            small_jobs(options, muster, count)
    finally:
        subprocess.check_call([*muster, "--stop"])


USUAL = launch, output, memory, delay, standing, network, pytorch, ship
ON_REQUEST = edits, mirror, uplink, hosts, scale, flat, stacks, elastic
SECTIONS = {section.__name__: section for section in (*USUAL, *ON_REQUEST)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hosts", type=int, required=True)
    parser.add_argument("--local-hosts", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--only", default="", help="the rows that match this pattern")
    parser.add_argument("--all-peers", action="store_true", help="Open MPI too, for `true`")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section {min(unknown)}; there are {', '.join(SECTIONS)}")

    # OpenSSH's default costs several times as much as the floor's, and would flatter muster.
    (Path.home() / ".ssh/config").write_text("KexAlgorithms curve25519-sha256\n")
    for name in options.sections or [section.__name__ for section in USUAL]:
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
