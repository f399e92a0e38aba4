"""What a run costs after an edit, and how much of a job's files hosts are sent."""

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import MUSTER
from measure import figure, measure, ratio, table
from mpi_libraries import LIBRARIES
from ship import on_each

PATIENCE = 300
FOLDER = Path(f"/var/tmp/muster-bench-{os.getpid()}")
HEAD, STORE = FOLDER / "head", FOLDER / "store"
WORK = HEAD / "work"
SOURCE = '#include <stdio.h>\nint main(void) { puts("%s"); }'


@contextlib.contextmanager
def apart(hosts: list[str]) -> Iterator[None]:
    """Works in a directory that the hosts lack, and gives each a store of its own on the disk."""
    start = Path.cwd()
    for folder in WORK, STORE, *(FOLDER / host for host in hosts):
        folder.mkdir(parents=True)
    on_each(hosts, f"mount -t tmpfs none {HEAD}; mount --bind {FOLDER}/$(hostname) {STORE}")
    os.chdir(WORK)
    try:
        yield
    finally:
        os.chdir(start)
        on_each(hosts, f"umount {HEAD} {STORE}")
        shutil.rmtree(FOLDER)


def shipped(hosts: list[str], *job: str | Path, store: Path = STORE) -> list[str]:
    line = MUSTER, "--ship", "--ship-cache", store, "-H", ",".join(hosts), *job
    return list(map(str, line))


def bytes_sent(line: list[str], env: dict | None = None) -> int:
    report = subprocess.run(
        [line[0], "--timing", *line[1:]],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        check=True,
    )
    return int(re.search(r"all bytes +(\d+)", report.stderr)[1])


def make_project() -> dict[str, Callable[[], object]]:
    """A script that uses an environment with PyTorch, and a program. Returns an edit for each."""
    venv = "-m", "venv", "--without-pip", "--system-site-packages", "venv"
    subprocess.check_call(["/usr/bin/python3", *venv])
    module = next(WORK.glob("venv/lib/*/site-packages")) / "mine.py"
    edits = {
        "a script": lambda: Path("main.py").write_text(f"import mine # {time.time()}\n"),
        "a module in the environment": lambda: module.write_text(f"TIME = {time.time()}\n"),
        "a relinked program": lambda: subprocess.run(
            "cc -x c - -o tool".split(), input=SOURCE % time.time(), text=True, check=True
        ),
    }
    for edit in edits.values():
        edit()
    return edits


def edit_and_run(hosts: list[str], repeats: int) -> None:
    """The two lines are the same. Only one of them follows an edit."""
    edits = make_project()
    line = shipped(hosts, "sh", "-c", "venv/bin/python main.py; ./tool")
    columns = "Unchanged, ms", "Edited, ms", "Ratio", "Bytes a host"
    row = table(f"An edit, with PyTorch on {len(hosts)} hosts", "Of", *columns)
    bytes_sent(line)
    for what, edit in edits.items():
        times = measure(
            {"unchanged": line, "edited": line}, repeats, before={"edited": edit}, patience=PATIENCE
        )
        walls = [times[name] and times[name].wall for name in ("unchanged", "edited")]
        edit()
        sent = bytes_sent(line) // len(hosts)
        row(what, *(figure(wall, 0) for wall in walls), figure(ratio(*walls[::-1]), 2), sent)


def large_file(row: Callable, host: str) -> None:
    def write(mode: str, offsets: range, size: int) -> None:
        with open("data", mode) as data:
            for offset in offsets:
                data.seek(offset)
                data.write(os.urandom(size))

    line = shipped([host], "true")
    write("wb", range(0, 10**9, 10**6), 10**6)
    whole = bytes_sent(line)
    for what, offsets, size in (
        ("changed in place", range(10**8, 10**8 + 1), 10**6),
        ("changed in 100 places", range(0, 10**9, 10**7), 10**4),
        ("appended", range(10**9, 10**9 + 1), 10**6),
    ):
        write("r+b", offsets, size)
        row(f"1 GB with 1 MB {what}", bytes_sent(line), whole)
    os.unlink("data")


def other_hosts(row: Callable, hosts: list[str]) -> None:
    """The hosts have all of the head's software, until that of MPI is hidden from them."""
    library = LIBRARIES["mpich5"]
    program = library.program("hello", "examples")
    twin = bytes_sent(shipped(hosts[:1], program, store=FOLDER / "twin"), library.env)
    on_each(hosts, f"mount -t tmpfs none {library.prefix}")
    try:
        each = bytes_sent(shipped(hosts, program), library.env)
        one = bytes_sent(shipped(hosts, program, store=FOLDER / "shared"), library.env)
    finally:
        on_each(hosts, f"umount {library.prefix}")
    row("MPICH to a twin of the head", twin, each // len(hosts))
    row(f"MPICH to {len(hosts)} hosts that share a cache", one, each)


def edits(options: argparse.Namespace) -> None:
    hosts = [f"n{i}" for i in range(1, min(options.hosts, 8) + 1)]
    with apart(hosts[:2]):
        edit_and_run(hosts[:2], options.repeats)
    row = table("Bytes sent", "Work", "Bytes", "If all is sent", "Ratio")

    def share(what: str, sent: int, whole: int) -> None:
        row(what, sent, whole, figure(sent / whole, 4))

    with apart(hosts):
        large_file(share, hosts[0])
        other_hosts(share, hosts)
