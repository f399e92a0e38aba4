"""How the benchmark takes and prints its figures."""

import contextlib
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

PATIENCE = 20  # seconds; the other launchers sometimes hang
MOST_FAILURES = 2  # then a launcher is left out of the row's later turns
LEAST_SECONDS = 3  # of timed work for each command, so that short commands get many turns
MOST_TURNS = 100
ANSWERS, REQUESTS, CPU_STAT = 7, 8, 9  # see bench/run


class Times(NamedTuple):
    """In milliseconds. The CPU time is that of all hosts, sshd's and the wind-down included."""

    wall: float
    cpu: float


def start(line, env=None, **options):
    variables = {**os.environ, **(env or {})}
    return subprocess.Popen(list(map(str, line)), env=variables, **options)


def cluster(*words: str) -> None:
    """Has tests/cluster run outside the hosts."""
    os.write(REQUESTS, f"{' '.join(words)}\n".encode())
    assert os.read(ANSWERS, 100) == b"0\n"


def settle():
    """Waits, two seconds at most, until what the last launch left to wind down has done so."""
    quiet = 0
    for _ in range(200):
        quiet = quiet + 1 if Path("/proc/loadavg").read_text().split()[3].startswith("1/") else 0
        if quiet == 5:
            return
        time.sleep(0.01)


def cpu_milliseconds() -> float:
    """So far, of all processes but this one."""
    return int(os.pread(CPU_STAT, 100, 0).split()[1]) / 1000 - 1000 * time.process_time()


def time_once(
    line: list, env: dict | None = None, until_output: bool = False, patience: int = PATIENCE
) -> Times | None:
    """Times a command to its end or its first byte of output. Returns None if it fails."""
    with tempfile.TemporaryFile() as errors:
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE if until_output else subprocess.DEVNULL,
            "stderr": errors,
        }
        cpu = cpu_milliseconds()
        began = time.perf_counter()
        with start(line, env, **streams) as process:
            signal.signal(signal.SIGALRM, lambda *_: process.kill())
            signal.alarm(patience)
            if until_output:
                process.stdout.read(1)
            else:
                process.wait()
            elapsed = 1000 * (time.perf_counter() - began)
            process.communicate()
            signal.alarm(0)
        settle()
        if process.returncode == 0:
            return Times(elapsed, cpu_milliseconds() - cpu)
        errors.seek(0)
        print(f"{line[0]} exited with {process.returncode}: {errors.read(500)}", file=sys.stderr)
        return None


def measure(
    lines: dict, repeats: int, prepare=None, before: dict | None = None, **options
) -> dict[str, Times | None]:
    """Runs the named commands in turn, so that all meet the same noise, and in an order that
    rotates. The first turn warms up. Returns the medians. `prepare` is called before each command,
    and the functions in `before` before that of their name."""
    times: dict[str, list[Times]] = {name: [] for name in lines}
    failures = dict.fromkeys(lines, 0)
    names, spent = list(lines), 0.0
    for turn in range(MOST_TURNS):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            if step := (before or {}).get(name, prepare):
                step()
            if step or turn == 0:
                settle()
            taken = None if failures[name] == MOST_FAILURES else time_once(lines[name], **options)
            failures[name] = min(failures[name] + (taken is None), MOST_FAILURES)
            if taken and turn > 0:
                times[name].append(taken)
                spent += taken.wall / 1000 / len(names)
        if turn >= repeats and spent >= LEAST_SECONDS:
            break
    return {
        name: Times(*map(statistics.median, zip(*values))) if values else None
        for name, values in times.items()
    }


def medians(lines: dict, repeats: int, **options) -> dict[str, float | None]:
    """Of wall time alone."""
    return {
        name: times and times.wall for name, times in measure(lines, repeats, **options).items()
    }


def ratio(ours, theirs):
    return ours / theirs if ours and theirs else None


def figure(value, digits=1):
    return "failed" if value is None else f"{value:.{digits}f}"


def table(title, *headings):
    """Starts a Markdown table, and returns a function that prints one row of it."""

    def row(*cells):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    print(f"\n### {title}\n")
    row(*headings)
    row(*["---"] * len(headings))
    return row


def kibibytes(field, text):
    """Sums a field over the text of one or more /proc/PID/status or smaps_rollup files."""
    return sum(map(int, re.findall(rf"^{field}:\s+(\d+)", text, re.MULTILINE)))


def proc_file(process, name):
    return Path(f"/proc/{process.pid}/{name}").read_text()


@contextlib.contextmanager
def held(line, lines=1, env=None):
    """Runs a job that prints some lines and then waits for the end of its stdin."""
    with start(line, env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for _ in range(lines):
            process.stdout.readline()
        yield process
        process.communicate()
    if process.returncode != 0:
        sys.exit(f"failed: {line}")
