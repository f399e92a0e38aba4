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

PATIENCE = 20  # seconds; the other launchers sometimes hang
MOST_FAILURES = 2  # then a launcher is left out of the row's later turns


def start(line, env=None, **options):
    variables = {**os.environ, **(env or {})}
    return subprocess.Popen(list(map(str, line)), env=variables, **options)


def settle():
    """Waits, two seconds at most, until what the last launch left to wind down has done so."""
    quiet = 0
    for _ in range(200):
        quiet = quiet + 1 if Path("/proc/loadavg").read_text().split()[3].startswith("1/") else 0
        if quiet == 5:
            return
        time.sleep(0.01)


def milliseconds(line, env=None, until_output=False):
    """Times a command to its end or its first byte of output. Returns None if it fails."""
    with tempfile.TemporaryFile() as errors:
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE if until_output else subprocess.DEVNULL,
            "stderr": errors,
        }
        settle()
        began = time.perf_counter()
        with start(line, env, **streams) as process:
            signal.signal(signal.SIGALRM, lambda *_: process.kill())
            signal.alarm(PATIENCE)
            if until_output:
                process.stdout.read(1)
            else:
                process.wait()
            elapsed = 1000 * (time.perf_counter() - began)
            process.communicate()
            signal.alarm(0)
        if process.returncode == 0:
            return elapsed
        errors.seek(0)
        print(f"{line[0]} exited with {process.returncode}: {errors.read(500)}", file=sys.stderr)
        return None


def set_key_exchange(as_the_floor: bool) -> None:
    """OpenSSH's default costs several times as much as the floor's, and would flatter muster."""
    config = "KexAlgorithms curve25519-sha256\n" if as_the_floor else ""
    (Path.home() / ".ssh/config").write_text(config)


def medians(lines, repeats, same_key_exchange=False, **options):
    """Runs the named commands in turn, so that all meet the same noise. The first turn warms up."""
    times = {name: [] for name in lines}
    failures = dict.fromkeys(lines, 0)
    for turn in range(repeats + 1):
        for name, line in lines.items():
            set_key_exchange(same_key_exchange or name != "muster")
            elapsed = None if failures[name] == MOST_FAILURES else milliseconds(line, **options)
            failures[name] = min(failures[name] + (elapsed is None), MOST_FAILURES)
            if elapsed is not None and turn > 0:
                times[name].append(elapsed)
    return {name: statistics.median(values) if values else None for name, values in times.items()}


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
