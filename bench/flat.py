"""Whether the HNP's costs stay flat as the cluster grows."""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

from harness import MUSTER
from measure import figure, kibibytes, medians, proc_file, ratio, start, table

CORE = MUSTER.parent / "bench/core"
MOST_HOSTS = 300
LAUNCHES = {
    "plain": "plain",
    "`--torch`": "plain --torch",
    "a program for each host": "programs",
    "the same, `--map-by seq`": "programs --map-by seq",
    "the same, `-ppn 1`": "programs -ppn 1",
    "a file for each host": "files",
    "a dump of stacks": "stacks",
}


def simulated_hosts(repeats: int) -> None:
    phases = "launch", "fence", "heartbeats", "exit"
    row = table("The core (median CPU ms)", "Hosts", *phases, "all", "growth", "KiB", "growth")
    results: dict[int, list] = {1000: [], 10_000: [], 100_000: []}
    for _ in range(repeats):
        for count, runs in results.items():
            runs.append(list(map(float, subprocess.check_output([CORE, str(count)]).split())))
    before = None
    for count, runs in results.items():
        *times, peak = map(statistics.median, zip(*runs))
        now = sum(times), peak
        growth = [figure(new / old) for new, old in zip(now, before)] if before else ["", ""]
        row(count, *map(figure, times), figure(now[0]), growth[0], int(peak), growth[1])
        before = now


def launch_time(count: int, case: str, repeats: int) -> float:
    line = [CORE, str(count), *case.split()]
    return statistics.median(
        float(subprocess.check_output(line).split()[0]) for _ in range(repeats)
    )


def simulated_launches(repeats: int) -> None:
    counts = 1000, 4000, 16_000
    row = table("The core's launch (median CPU ms)", "Hosts", *counts, "last growth")
    for name, case in LAUNCHES.items():
        times = [launch_time(count, case, repeats) for count in counts]
        row(name, *map(figure, times), figure(times[-1] / times[-2]))


def standing(name: str) -> list:
    return [MUSTER, "--cluster", name]


def stalled_reader(name: str) -> None:
    """Every host writes without a newline, on both streams, and nobody reads."""
    program = "sh", "-c", "cat /dev/zero >&2 & exec cat /dev/zero"
    status = subprocess.check_output([*standing(name), "--status", "--json"])
    hnp = Path(f"/proc/{json.loads(status)['launchers'][0]['pid']}/status")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with start([*standing(name), *program], **pipes) as client:
        time.sleep(10)
        peaks = [
            kibibytes("VmHWM", text) for text in (hnp.read_text(), proc_file(client, "status"))
        ]
        client.terminate()
    row = table(f"A stalled reader of {MOST_HOSTS} hosts (peak KiB)", "HNP", "client")
    row(*peaks)


def flat(options: argparse.Namespace) -> None:
    simulated_hosts(options.repeats)
    simulated_launches(options.repeats)
    sizes = {"small": 10, "large": MOST_HOSTS - 10}
    try:
        for name, count in sizes.items():
            hosts = "--launcher", "local", "-H", f"h[1-{count}]:1"
            subprocess.check_call([*standing(name), "--start", *hosts])
        times = medians({name: [*standing(name), "-n", 1, "true"] for name in sizes}, 50)
        row = table("A one-rank job on a standing cluster (median ms)", *sizes.values(), "Ratio")
        row(*map(figure, times.values()), figure(ratio(times["large"], times["small"]), 2))
        subprocess.check_call([*standing("small"), "--stop"])
        subprocess.check_call([*standing("large"), "--add-host", "g[1-10]:1"])
        stalled_reader("large")
    finally:
        for name in sizes:
            subprocess.run([*standing(name), "--stop"], stderr=subprocess.DEVNULL)
