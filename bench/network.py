"""The ranks' network: what its probes cost a launch, and ping-pong between two hosts."""

import argparse
import statistics
import subprocess

from harness import MUSTER
from measure import figure, medians, ratio, start, table
from networks import wall

PINGPONG = MUSTER.parent / "bench/pingpong"
N2 = "10.77.0.3"


def pingpong(address: str, port: int, *options: str) -> list[float]:
    ranks = f"-n 1 -H n1 {PINGPONG} {address} {port} : -n 1 -H n2 {PINGPONG} serve 7001".split()
    line = MUSTER, "--bind-to", "none", *options, *ranks
    return list(map(float, subprocess.check_output(list(map(str, line))).split()))


def forwarded() -> list[float]:
    """From n1 to the head by ssh -R, and from there to n2 by ssh -L."""
    logins = ["-R", "7003:127.0.0.1:7002", "n1"], ["-L", "7002:127.0.0.1:7001", "n2"]
    # With a terminal, ssh and sshd turn Nagle's algorithm off.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    links = [start(["ssh", "-qtt", *login, "echo; read _"], **pipes) for login in logins]
    try:
        for link in links:
            link.stdout.readline()
        return pingpong("127.0.0.1", 7003)
    finally:
        for link in links:
            link.communicate(b"\n")


def on_hosts(hosts: list[str], script: str) -> None:
    subprocess.check_call([MUSTER, "--pmi", "none", "-H", ",".join(hosts), "sh", "-c", script])


def probes(options: argparse.Namespace) -> None:
    columns = "Network", "Hosts", "`auto`, ms", "Peer", "ms", "Ratio"
    row = table(f"Launching `true` (median of {options.repeats} or more)", *columns)

    def compare(name: str, hosts: list[str], peer: str) -> None:
        line = "-H", ",".join(hosts), "-n", len(hosts), "--map-by", "node", "true"
        lines = {way: [MUSTER, "--network", way, *line] for way in ("auto", peer)}
        ours, theirs = medians(lines, options.repeats).values()
        share = figure(ratio(ours, theirs), 3)
        row(name, len(hosts), figure(ours), f"`{peer}`", figure(theirs), share)

    hosts = [f"n{i + 1}" for i in range(min(options.hosts, 32))]
    for count in 2, 8, len(hosts):
        compare("open", hosts[:count], "direct")
    on_hosts(hosts, wall())
    try:
        for count in 2, len(hosts):
            compare("a firewall drops", hosts[:count], "ssh")
    finally:
        on_hosts(hosts, "nft delete table inet wall")


def network(options: argparse.Namespace) -> None:
    probes(options)
    ways = {
        "`--network direct`": lambda: pingpong(N2, 7001, "--network", "direct"),
        "`--network auto`": lambda: pingpong(N2, 7001),
        "`--network ssh`": lambda: pingpong(N2, 7001, "--network", "ssh"),
        "`ssh -R` and `ssh -L`": forwarded,
    }
    turns = [[way() for way in ways.values()] for _ in range(options.repeats)]
    results = [list(map(statistics.median, zip(*samples))) for samples in zip(*turns)]
    title = f"Ping-pong from n1 to n2 (median of {options.repeats})"
    row = table(title, "Way", "8 bytes, µs one way", "1 MiB, MB/s")
    for name, result in zip(ways, results):
        row(name, *map(figure, result))
    row("muster to ssh", *(figure(ours / theirs, 2) for ours, theirs in zip(*results[2:])))
