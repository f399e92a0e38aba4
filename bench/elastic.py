"""From a host's crash to the first training step without it, beside torchrun's elastic mode."""

import argparse
import contextlib
import os
import re
import select
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import MUSTER, ROOT
from measure import cluster, figure, ratio, settle, start, table

HOSTS = ["n1", "n2", "n3", "n4"]  # the last one crashes; the first has rank 0 and the rendezvous
SIZES = f"{len(HOSTS) - 1}:{len(HOSTS)}"
PYTHON = "/usr/bin/python3"
TRAINING = [str(ROOT / "examples/elastic/train.py"), "--steps", "1000000", "--pause", "0.02"]
PATIENCE = 120  # seconds
HEARTBEAT = 5  # seconds between torchrun's, of which a host may miss three

# What --rdzv_conf keep_alive_interval=1 does in later versions of PyTorch. 1.13 lacks that key.
QUICK_HEARTBEATS = """
from dataclasses import replace
from datetime import timedelta
from torch.distributed import run
from torch.distributed.elastic.rendezvous import dynamic_rendezvous as module
usual, second = module.RendezvousSettings, timedelta(seconds=1)
module.RendezvousSettings = lambda *a, **k: replace(usual(*a, **k), keep_alive_interval=second)
run.main()
"""


def torchrun(directory: str, *program: str) -> list[list]:
    """A login for each host. Under Python 3.11 it needs --redirects and --tee, which is slow to
    pass lines on, so only stderr goes that way."""
    line = ["env", "-C", directory, "GLOO_SOCKET_IFNAME=eth0", PYTHON, *program, "--nnodes", SIZES]
    line += "--rdzv_backend", "c10d", "--rdzv_endpoint", HOSTS[0], "--max_restarts", "9"
    line += "--rdzv_conf", "last_call_timeout=1", "--monitor_interval", "0.1"
    line += "--redirects", "2", "--tee", "2", *TRAINING
    return [["ssh", host, shlex.join(line)] for host in HOSTS]


def launchers(directory: str) -> dict[str, list[list]]:
    muster = [MUSTER, "--torch", "-n", SIZES, "-H", ",".join(f"{host}:1" for host in HOSTS)]
    return {
        "muster": [[*muster, PYTHON, *TRAINING]],
        "torchrun": torchrun(directory, "-m", "torch.distributed.run"),
        "torchrun, a heartbeat each second": torchrun(directory, "-c", QUICK_HEARTBEATS),
    }


@contextlib.contextmanager
def running(lines: list[list], directory: str) -> Iterator[int]:
    """Gives a pipe with the output of all the commands. Afterwards the hosts start afresh."""
    output, inlet = os.pipe()
    streams = {"stdin": subprocess.DEVNULL, "stdout": inlet, "stderr": subprocess.DEVNULL}
    processes = [start(line, cwd=directory, **streams) for line in lines]
    os.close(inlet)
    try:
        yield output
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()
        os.close(output)
        for host in HOSTS:
            cluster("reboot", host)
        settle()


def await_step(output: int, size: int) -> bool:
    text, end = b"", time.monotonic() + PATIENCE
    while not re.search(rb"rank \d+ of %d:" % size, text):
        is_ready = select.select([output], [], [], max(end - time.monotonic(), 0))[0]
        if not is_ready or time.monotonic() > end or not (more := os.read(output, 1 << 16)):
            return False
        text = text[-100:] + more
    return True


def recovery(name: str, delay: float) -> float | None:
    """Milliseconds, for a crash that comes `delay` seconds into the training."""
    with tempfile.TemporaryDirectory(dir=Path.home()) as directory:
        with running(launchers(directory)[name], directory) as output:
            if await_step(output, len(HOSTS)):
                time.sleep(delay)
                began = time.perf_counter()
                cluster("crash", HOSTS[-1])
                if await_step(output, len(HOSTS) - 1):
                    return 1000 * (time.perf_counter() - began)
    print(f"{name} took no step in {PATIENCE} s", file=sys.stderr)
    return None


def elastic(options: argparse.Namespace) -> None:
    """The crashes are spread evenly over the time between two of torchrun's heartbeats."""
    times: dict[str, list[float]] = {
        name: [] for name in launchers("") if re.search(options.only, name)
    }
    for turn in range(options.repeats):
        for name, taken in times.items():
            if elapsed := recovery(name, 1 + HEARTBEAT * turn / options.repeats):
                taken.append(elapsed)

    title = f"From a crash of one host in {len(HOSTS)} to the next training step (ms)"
    row = table(title, "Launcher", "Runs", "Median", "Least", "Most", "muster's ratio to it")
    medians = {name: statistics.median(taken) for name, taken in times.items() if taken}
    for name, taken in times.items():
        spread = medians.get(name), min(taken, default=None), max(taken, default=None)
        share = figure(ratio(medians.get("muster"), medians.get(name)), 2)
        row(name, len(taken), *(figure(ms, 0) for ms in spread), "" if name == "muster" else share)
