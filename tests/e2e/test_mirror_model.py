"""Seeded random file operations on two hosts, against the same in one local directory."""

import hashlib
import random
import shutil
import subprocess
import time

import pytest

from bare_hosts import hide_directory
from harness import ROOT, wait_until
from jobs import daemon_on, keeper_on, muster_tasks

OPERATE = "/usr/bin/python3", ROOT / "tests/e2e/file_operations.py"
SYNC = "--sync", "--run-dir", "/run/copies", "-H", "n1,n2"
LISTING = (
    "find . -path ./.muster -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort"
)


def state_of(directory):
    return subprocess.check_output(LISTING, shell=True, cwd=directory, text=True).splitlines()


def run_both(cluster, scratch, model, seed, steps, pause):
    run = cluster.muster(*SYNC, *OPERATE, seed, steps, pause)
    for rank in "01":
        subprocess.check_call(
            [*OPERATE, str(seed), str(steps), "0"], cwd=model, env={"MUSTER_RANK": rank}
        )
    assert state_of(scratch) == state_of(model)
    return run


@pytest.fixture
def model(cluster, private):
    hide_directory(cluster, "n1", "n2")
    (private / "model").mkdir()
    return private / "model"


def test_short_runs_in_a_row(cluster, scratch, model):
    for seed in range(6):
        assert run_both(cluster, scratch, model, seed, 60, 0).err == ""


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_long_runs(cluster, scratch, model, seed):
    for round in range(2):
        assert run_both(cluster, scratch, model, f"{seed}.{round}", 300, 0.012).err == ""


@pytest.mark.slow
@pytest.mark.direct
@pytest.mark.parametrize("seed", range(3))
def test_after_a_kill_files_are_whole_and_the_next_run_is_exact(cluster, scratch, model, seed):
    dice = random.Random(seed)
    for victim in "head", "daemon", "keeper":
        run = cluster.start_muster(*SYNC, *OPERATE, f"{seed}{victim}", 10**6, 0.01)
        keeper = keeper_on(cluster["n1"], "python3")
        time.sleep(dice.uniform(1.5, 6))  # the moment of the kill is what is drawn
        {"head": run.popen, "daemon": daemon_on(cluster["n1"], "python3"), "keeper": keeper}[
            victim
        ].kill()
        run.wait(None)
        wait_until(lambda: not muster_tasks(*cluster.hosts[1:3]), "the hosts to clean up")
        for path in scratch.glob("[01]*/**/[01][abc]"):
            content = path.read_bytes() if path.is_file() else b""
            assert (
                len(content) % 4096 == 0 or hashlib.sha256(content[:-32]).digest() == content[-32:]
            )
        shutil.rmtree(model)
        shutil.copytree(scratch, model, symlinks=True)
        run_both(cluster, scratch, model, f"{seed}{victim} after", 60, 0)
