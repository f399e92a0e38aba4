"""After an upgrade, the new muster meets clusters that the released one started."""

import json
import os
import subprocess
import tempfile

import pytest

from harness import FAILURE, ROOT, wait_until
from jobs import SLEEP, muster_tasks, shell

pytestmark = [pytest.mark.slow, pytest.mark.direct]

RELEASE = "51b537d"
LAB = "--cluster", "lab"


@pytest.fixture(scope="session")
def released():
    """The release's binary, built from git's history on first use."""
    binary = ROOT / "build/release" / RELEASE / "muster"
    if not binary.exists():
        archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
        if archive.returncode != 0:
            pytest.skip(f"this checkout's history lacks {RELEASE}")
        binary.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=binary.parent) as source:
            subprocess.run(["tar", "-xC", source], input=archive.stdout, check=True)
            subprocess.check_call(["make", "-sC", source, f"-j{os.cpu_count()}", "CFLAGS=-O0 -w"])
            os.replace(f"{source}/build/muster", binary)
    return binary


def test_status_and_stop_reach_a_cluster_of_the_release(cluster, released):
    cluster.head.run(released, *LAB, "--start", "-H", "n1:2,n2:1")
    job = cluster.head.start(released, *LAB, *shell(SLEEP))
    job.expect("up", count=3)

    for line in ["--status"], [*LAB, "--status"]:
        out = cluster.muster(*line).out
        assert all(fact in out for fact in ("lab", "n1", "n2")), out
    (launcher,) = json.loads(cluster.muster(*LAB, "--status", "--json").out)["launchers"]
    assert [(host["name"], host["slots"]) for host in launcher["hosts"]] == [("n1", 2), ("n2", 1)]
    assert len(launcher["runs"]) == 1

    cluster.muster(*LAB, "--stop")
    job.wait(status=FAILURE)
    wait_until(lambda: not muster_tasks(*cluster.hosts), "the cluster to end")
