"""--sync, beside rsync to all hosts at once, the launch, and rsync back."""

import argparse
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

from harness import MUSTER
from measure import figure, medians, ratio, table
from ship import on_each

HOSTS = 4
PATIENCE = 300
FOLDER = Path(f"/var/tmp/muster-bench-{os.getpid()}")
WORK, COPIES = FOLDER / "head/work", FOLDER / "copies"
JOB = "sh", "-c", "date +%N >out.$MUSTER_RANK"


def fill(files: int, mebibytes: int) -> None:
    shutil.rmtree(WORK, ignore_errors=True)
    for number in range(files):
        path = WORK / f"{number // 100}/{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(os.urandom(500).hex())
    with open(WORK / "large", "wb") as large:
        for _ in range(mebibytes):
            large.write(os.urandom(1 << 20))
    os.chdir(WORK)
    time.sleep(3)  # a file that has only just changed is always read again


def synced(hosts: list[str], *job: str) -> list[str]:
    return [str(MUSTER), "--sync", "--run-dir", str(COPIES), "-H", ",".join(hosts), *job]


def by_hand(hosts: list[str]) -> list[str]:
    there = "".join(f"rsync -a ./ {host}:{COPIES}/{host} & " for host in hosts)
    back = "".join(f"rsync -au {host}:{COPIES}/{host}/ . & " for host in hosts)
    launch = f"{MUSTER} -H {','.join(hosts)} --wdir / sh -c 'cd {COPIES}/$(hostname); {JOB[2]}'"
    return ["bash", "-c", f"{there}wait; {launch}; {back}wait"]


def remove_copies() -> None:
    subprocess.check_call(["rm", "-rf", COPIES, WORK / ".muster"])
    COPIES.mkdir()
    os.sync()


PROBE = "for p in $(pgrep ^muster); do grep VmHWM /proc/$p/status; cat /proc/$p/stat; done"


def usage(host: str) -> tuple[int, int]:
    """The largest peak of muster's processes on the host, in KiB, and their CPU ticks."""
    text = subprocess.check_output(["ssh", host, PROBE], text=True)
    times = [line.rsplit(") ", 1)[1].split()[11:13] for line in text.splitlines() if ") " in line]
    return max(map(int, re.findall(r"VmHWM:\s*(\d+)", text))), sum(
        int(a) + int(b) for a, b in times
    )


def watch_idle(hosts: list[str]) -> tuple[float, float]:
    remove_copies()
    line = synced(hosts[:1], "sh", "-c", "echo up; read line")
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        time.sleep(5)
        before = usage(hosts[0])[1]
        time.sleep(90)
        peak, after = usage(hosts[0])
        own = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text())
        run.communicate(b"\n")
    return max(peak, int(own[1])) / 1024, (after - before) / 90


def mirror(options: argparse.Namespace) -> None:
    hosts = [f"n{i}" for i in range(1, min(HOSTS, options.hosts) + 1)]
    start = Path.cwd()
    WORK.mkdir(parents=True)
    on_each(hosts, f"mount -t tmpfs none {WORK.parent}")
    lines = {"muster": synced(hosts, *JOB), "rsync": by_hand(hosts)}
    columns = "First, ms", "to rsync", "Unchanged, ms", "to rsync"
    row = table(f"--sync to {len(hosts)} hosts (median of {options.repeats})", "Files", *columns)
    try:
        for files, mebibytes in (10_000, 1024), (10_000, 0), (100_000, 0):
            fill(files, mebibytes)
            first = medians(lines, options.repeats, prepare=remove_copies, patience=PATIENCE)
            again = medians(lines, options.repeats, patience=PATIENCE)
            cells = [
                (figure(t["muster"], 0), figure(ratio(t["muster"], t["rsync"]), 2))
                for t in (first, again)
            ]
            row(f"{files} and {mebibytes} MiB", *cells[0], *cells[1])
        peak, percent = watch_idle(hosts)
        print(f"\nWith {files} files the largest process has {peak:.0f} MiB, ", end="")
        print(f"and an idle host takes {percent:.2f}% of a core.")
    finally:
        os.chdir(start)
        on_each(hosts, f"umount {WORK.parent}")
        shutil.rmtree(FOLDER)
