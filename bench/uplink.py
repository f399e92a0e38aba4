"""Bulk data on a laptop's line: how full the line is, and what waits behind the data meanwhile."""

import argparse
import contextlib
import os
import re
import shutil
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from harness import MUSTER
from measure import cluster, figure, start, table
from ship import on_each

MBITS, ROUND_TRIP_MS = 50, 30
LAUNCHERS = "libssh2", "ssh"
FOLDER = Path("/tmp/uplink")  # each host has its own
PROGRAM, WORK, CACHE, RESULT = (FOLDER / name for name in ("program", "work", "cache", "result"))
BEAT = 1  # seconds between heartbeats, which is an eighth of --link-timeout


def muster(launcher: str, hosts: list[str], *rest: object) -> list:
    folders = "--ship-cache", CACHE, "--run-dir", CACHE
    link = "--launcher", launcher, "--link-timeout", 8 * BEAT
    return [MUSTER, *link, *folders, "-H", ",".join(hosts), *rest]


def prepare(hosts: list[str], way: str, megabytes: int) -> None:
    """Empties the folders, and makes the payload: `true` with a random tail, or random results."""
    shipped, results = (megabytes * 10**6 * (way == name) for name in ("ship", "home"))
    on_each(hosts, f"rm -rf {FOLDER}; mkdir {FOLDER}; head -c {results} /dev/urandom >{RESULT}")
    shutil.rmtree(FOLDER, ignore_errors=True)
    WORK.mkdir(parents=True)
    os.chdir(WORK)
    PROGRAM.write_bytes(Path("/bin/true").read_bytes() + os.urandom(shipped))
    PROGRAM.chmod(0o755)


def longest_silence() -> float:
    """The seconds since the quietest host's last bytes arrived."""
    sockets = subprocess.check_output("ss -Hti state established dport 22".split(), text=True)
    return max(map(int, re.findall(r"lastrcv:(\d+)", sockets)), default=0) / 1000


def watch(line: list) -> tuple[float, float]:
    """Returns the seconds that a command takes, and the longest silence of a host meanwhile."""
    began, silence = time.perf_counter(), 0.0
    with start(line, stdin=subprocess.DEVNULL) as process:
        while process.poll() is None:
            silence = max(silence, longest_silence())
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
    assert process.returncode == 0, line
    return time.perf_counter() - began, silence


def each_by_ssh(hosts: list[str], command: str) -> list[str]:
    return ["sh", "-c", "".join(f"ssh {host} {command} & " for host in hosts) + "wait"]


def transfers(hosts: list[str], way: str) -> dict[str, list]:
    if way == "ship":
        job = "--ship", PROGRAM
        bare = f"'cat >/dev/null' <{PROGRAM}"
    else:
        job = "--sync", "sh", "-c", f"cp {RESULT} $MUSTER_RANK"
        bare = f"cat {RESULT} >/dev/null"
    lines = {launcher: muster(launcher, hosts, *job) for launcher in LAUNCHERS}
    return {**lines, "bare": each_by_ssh(hosts, bare)}


def fullness(options: argparse.Namespace, hosts: list[str]) -> None:
    """The share is the payload's bits over the line's, from the command's start to its exit."""
    columns = "Work", "Through", "Seconds", "Share of the line", "Time to bare `ssh`"
    title = f"{MBITS} Mbit/s and {ROUND_TRIP_MS} ms, with a heartbeat each {BEAT} s"
    row = table(title, *columns, "Longest silence, s")
    loads = ("ship", 1, 100), ("ship", 8, 25), ("ship", 32, 6), ("home", 1, 200), ("home", 8, 25)
    for way, count, megabytes in loads:
        work, results = f"{way}, {count} x {megabytes} MB", {}
        if count > len(hosts) or not re.search(options.only, work):
            continue
        for name, line in transfers(hosts[:count], way).items():
            prepare(hosts[:count], way, megabytes)
            results[name] = watch(line)
        for name, (seconds, silence) in results.items():
            shares = count * megabytes * 8 / MBITS / seconds, seconds / results["bare"][0]
            heard = "" if name == "bare" else figure(silence, 2)
            row(work, name, figure(seconds, 2), *(figure(share, 3) for share in shares), heard)


@contextlib.contextmanager
def under_way(line: list, seconds: float) -> Iterator[subprocess.Popen]:
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with start(["env", "--default-signal", *line], **streams) as process:
        time.sleep(seconds)
        yield process
    assert process.returncode == 128 + signal.SIGINT, line


def interrupt(process: subprocess.Popen, lines: int = 0) -> float:
    """The seconds from Ctrl-C to so many lines of output, or else to the exit."""
    began = time.perf_counter()
    process.send_signal(signal.SIGINT)
    for _ in range(lines):
        assert process.stdout.readline()
    if lines == 0:
        process.wait()
    return time.perf_counter() - began


def interrupt_ship(launcher: str, hosts: list[str], after: float) -> dict[str, float]:
    prepare(hosts, "ship", 100)
    with under_way(muster(launcher, hosts, "--ship", PROGRAM), after) as process:
        return {"the exit": interrupt(process)}


def interrupt_home(launcher: str, hosts: list[str], after: float) -> dict[str, float]:
    """The first Ctrl-C ends the ranks and lets their results come home. The second gives up."""
    script = f"trap 'echo ended; exit' TERM; cp {RESULT} $MUSTER_RANK; sleep 600 & wait"
    prepare(hosts, "home", max(100 // len(hosts), 12))
    with under_way(muster(launcher, hosts, "--sync", "sh", "-c", script), after) as process:
        return {
            "all ranks' last words": interrupt(process, len(hosts)),
            "the exit, after a second one": interrupt(process),
        }


def interruptions(options: argparse.Namespace, hosts: list[str]) -> None:
    row = table(f"Ctrl-C ({options.repeats} times)", "Work", "Through", "Until", "Median s", "Most")
    for way, measure in ("ship", interrupt_ship), ("home", interrupt_home):
        for count in 1, 8, 32:
            work = f"Ctrl-C in {way}, {count}"
            if count > len(hosts) or not re.search(options.only, work):
                continue
            for launcher in LAUNCHERS:
                moments = [6 + count / 8 + turn / 3 for turn in range(options.repeats)]
                turns = [measure(launcher, hosts[:count], after) for after in moments]
                for until in turns[0]:
                    times = [turn[until] for turn in turns]
                    cells = figure(statistics.median(times), 2), figure(max(times), 2)
                    row(work, launcher, until, *cells)


def uplink(options: argparse.Namespace) -> None:
    hosts = [f"n{i + 1}" for i in range(min(options.hosts, 32))]
    subprocess.check_call([MUSTER, "-H", ",".join(hosts), "true"])  # muster copies itself
    cluster("shape", "n0", str(MBITS), str(ROUND_TRIP_MS))
    try:
        fullness(options, hosts)
        interruptions(options, hosts)
    finally:
        cluster("mend", "n0")
        os.chdir("/")
        shutil.rmtree(FOLDER, ignore_errors=True)
        on_each(hosts, f"rm -rf {FOLDER}")
