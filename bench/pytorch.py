"""The start of a PyTorch job, beside torchrun started through ssh."""

import argparse

from harness import MUSTER
from measure import figure, medians, ratio, table

HOSTS = ["n1", "n2", "n3", "n4"]
PYTHON = "/usr/bin/python3"
SCRIPT = MUSTER.parent.parent / "bench/join_group.py"


def through_ssh() -> list[str]:
    """With a fixed rendezvous, its fastest. Under Python 3.11 it needs --redirects and --tee."""
    torchrun = f"GLOO_SOCKET_IFNAME=eth0 {PYTHON} -m torch.distributed.run --nnodes {len(HOSTS)}"
    logins = [
        f"ssh {host} {torchrun} --node_rank {rank} --master_addr {HOSTS[0]} "
        f"--monitor_interval 0.1 --redirects 1 --tee 1 {SCRIPT} & all=$all' '$!"
        for rank, host in enumerate(HOSTS)
    ]
    return ["sh", "-ec", "; ".join(logins) + "; for one in $all; do wait $one; done"]


def pytorch(options: argparse.Namespace) -> None:
    lines = {
        "muster": [MUSTER, "--torch", "-H", ",".join(HOSTS), PYTHON, SCRIPT],
        "torchrun": through_ssh(),
    }
    times = medians(lines, options.repeats)
    title = f"PyTorch (ms, median of {options.repeats})"
    row = table(title, "Work", "muster", "torchrun through ssh", "Ratio")
    work = f"join a Gloo group on {len(HOSTS)} hosts"
    row(work, *map(figure, times.values()), figure(ratio(*times.values()), 2))
