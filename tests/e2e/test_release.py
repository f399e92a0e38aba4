"""After an upgrade, the new muster meets clusters that the released one started."""

import json
import os
import subprocess
import tempfile

import pytest

from harness import FAILURE, ROOT, wait_until
from jobs import SLEEP, muster_tasks, shell
from managers import Manager

pytestmark = [pytest.mark.slow, pytest.mark.direct]

RELEASES = "51b537d", "9580dab", "e54ba02"
LAB = "--cluster", "lab"


@pytest.fixture(scope="session", params=RELEASES)
def released(request):
    """A release's binary, built from git's history on first use."""
    commit = request.param
    binary = ROOT / "build/release" / commit / "muster"
    if not binary.exists():
        archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
        if archive.returncode != 0:
            pytest.skip(f"this checkout's history lacks {commit}")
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


@pytest.mark.libraries("mpich5")
@pytest.mark.parametrize("released", ["9580dab"], indirect=True)
def test_a_released_daemon_spawns_unless_the_run_has_files(cluster, mpi, released):
    manager = Manager(cluster, mpi, "n1:1,n2:1", "--daemon-path", released, "--keep-going")
    assert [manager.visit(1), manager.visit(1, "add-host=n2:0,n3:1")] == [["n2"], ["n3"]]
    manager.finish()
    manager = Manager(cluster, mpi, "n1:2", "--daemon-path", released, "--collect", "out")
    assert manager.start(1) is None
    manager.finish().said("too old", "--daemon-path")
