"""--stacks on a job of 256 ranks, beside gdb on each of them."""

import argparse
import subprocess

from harness import MUSTER
from measure import figure, medians, ratio, start, table
from mpi_libraries import LIBRARIES

HOSTS = ["n1", "n2", "n3", "n4"]
RANKS = 256
GDB = "pgrep -x stuck | xargs -P 4 -I PID gdb -nx -batch -p PID -ex bt"


def stacks(options: argparse.Namespace) -> None:
    """Ranks that spin would starve gdb far more than muster, so they are stopped first."""
    library = LIBRARIES["openmpi4"]
    hosts = ",".join(f"{host}:{RANKS // len(HOSTS)}" for host in HOSTS)
    line = MUSTER, "-H", hosts, library.program("stuck", "examples")
    each = "; ".join(f"ssh {host} '{GDB}' & all=$all' '$!" for host in HOSTS)
    gdb = ["sh", "-ec", f"{each}; for one in $all; do wait $one; done"]
    with start(line, library.env, stdout=subprocess.PIPE) as job:
        try:
            for _ in range(RANKS):
                job.stdout.readline()
            running = medians({"muster": [MUSTER, "--stacks"]}, options.repeats)["muster"]
            for host in HOSTS:
                subprocess.check_call(["ssh", host, "kill -STOP $(pgrep -x stuck)"])
            stopped = medians({"muster": [MUSTER, "--stacks"], "gdb": gdb}, 1, patience=600)
        finally:
            job.terminate()
    row = table(f"Stacks of {RANKS} ranks (ms)", "Ranks", "muster", "gdb on each", "Ratio")
    row("stopped", *map(figure, stopped.values()), figure(ratio(*stopped.values()), 3))
    row("spinning", figure(running), "", "")
