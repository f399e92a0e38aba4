"""After an upgrade, the new muster meets clusters that the released one started."""

import json
import os
import signal
import subprocess
import tempfile

import pytest

from harness import FAILURE, MUSTER, ROOT, wait_until
from jobs import SLEEP, muster_tasks, release_of, shell

pytestmark = [pytest.mark.slow, pytest.mark.direct]

RELEASES = "51b537d", "9580dab", "b463d65"
LAB = "--cluster", "lab"


@pytest.fixture(scope="session", params=RELEASES)
def released(request):
    """A release's binary, built from git's history on first use."""
    commit = request.param
    binary = ROOT / "build/released" / commit / "muster"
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


def test_the_release_shows_and_stops_a_cluster_of_this_source(cluster, released):
    cluster.muster(*LAB, "--start", "-H", "n1:2")
    assert "n1" in cluster.head.run(released, *LAB, "--status").out
    cluster.head.run(released, *LAB, "--stop")
    wait_until(lambda: not muster_tasks(*cluster.hosts), "the cluster to end")


def test_a_released_daemon_is_refused_in_one_sentence(cluster, released):
    run = cluster.muster("--daemon-path", released, "-H", "n1", "true", status=255)
    assert len(run.said("n1", "earlier release").err.splitlines()) == 1
    assert release_of(MUSTER) in run.err


@pytest.mark.parametrize("released", ["b463d65"], indirect=True)
def test_cancel_names_the_process_of_a_released_run(cluster, released):
    job = cluster.head.start(released, "-H", "n1:1", *shell(SLEEP))
    job.expect("up")
    (launcher,) = json.loads(cluster.muster("--status", "--json").out)["launchers"]
    refusal = cluster.muster("--cancel", launcher["runs"][0]["id"], status=2)
    refusal.said(f"pid {launcher['pid']} is of another release", "kill")
    job.signal(signal.SIGTERM)
    job.wait(status=143)
