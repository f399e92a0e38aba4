"""--torch with real PyTorch over Gloo, and --max-restarts."""

import importlib.util
import re
import signal

import pytest

from bare_hosts import make_bare
from harness import ROOT
from jobs import SLEEP, one_rank, shell, start_and_await
from networks import add_bridge, block

TRAIN = "--torch", "-H", "n1:2,n2:1", "/usr/bin/python3", ROOT / "examples/train.py"
TRAINED = [f"rank {rank} of 3: 1.00" for rank in range(3)]
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")


@needs_torch
def test_training_across_hosts_as_debian_sets_them_up(cluster):
    for name in "n1", "n2":
        add_bridge(cluster[name])
        cluster[name].change(f"printf '127.0.0.1 localhost\\n127.0.1.1 {name}\\n' >/etc/hosts")
    assert sorted(cluster.muster(*TRAIN).lines) == TRAINED


@needs_torch
@pytest.mark.parametrize(
    "ship", [[], pytest.param(["--ship"], marks=pytest.mark.slow)], ids=["installed", "shipped"]
)
def test_training_through_ssh(cluster, ship):
    for name in "n1", "n2":
        block(cluster[name])
    if ship:
        make_bare(cluster, "n2")
    assert sorted(cluster.muster("--network", "ssh", *ship, *TRAIN, timeout=600).lines) == TRAINED


def test_the_variables(cluster):
    names = "RANK LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE GROUP_RANK GROUP_WORLD_SIZE"
    names += " MASTER_ADDR OMP_NUM_THREADS"
    script = "echo " + " ".join(f"${name}" for name in names.split())
    run = cluster.muster("--torch", "-H", "n2:2,n1:1", *shell(script), env={"MASTER_ADDR": "stale"})
    assert sorted(run.lines) == [
        "0 0 3 2 0 2 10.77.0.3 1",
        "1 1 3 2 0 2 10.77.0.3 1",
        "2 0 3 1 1 2 10.77.0.3",
    ]

    script = "echo $MASTER_PORT $JAX_COORDINATOR_ADDRESS $JAX_NUM_PROCESSES"
    run = cluster.muster("--torch", "-H", "n1,n2", "-x", "MASTER_PORT=29500", *shell(script))
    (line,) = set(run.lines)
    assert re.fullmatch(r"29500 10\.77\.0\.2:\d+ 2", line)


def test_mkl_may_use_all_cores_for_a_hosts_only_rank(cluster):
    script = "echo $(hostname) ${I_MPI_THREAD_LEVEL-unset} $OMPI_COMM_WORLD_LOCAL_SIZE"
    run = cluster.muster("--torch", "-H", "n1:2,n2:1", *shell(script))
    assert set(run.lines) == {"n1 unset 2", "n2 1 1"}


def test_mpi_still_works_under_torch(cluster, mpi):
    assert len(cluster.muster("--torch", "-H", "n1,n2", mpi.program("allreduce")).lines) == 2


def test_a_failed_job_starts_again_and_keeps_its_files(cluster, scratch):
    script = (
        "echo $MUSTER_RESTART_COUNT$TORCHELASTIC_RESTART_COUNT >>log; [ $MUSTER_RESTART_COUNT = 2 ]"
    )
    others = "[ $MUSTER_RESTART_COUNT = 2 ] || exec sleep 600"
    line = (
        "-H",
        "n1,n2",
        "--torch",
        "--grace",
        0.1,
        "--collect",
        "out",
        *one_rank(1, script, others),
    )
    cluster.muster("--max-restarts", 5, *line).said("1 of 5", "2 of 5", "exited with status 1")
    assert (scratch / "out/n2/log").read_text().split() == ["00", "11", "22"]
    assert cluster.muster("--max-restarts", 1, *line, status=1).err.count("exited with") == 2


def test_a_job_that_fails_while_another_host_is_still_starting_starts_again(cluster):
    line = "--max-restarts", 1, "--grace", 0.1, "--oversubscribe", "--bind-to", "none"
    programs = "-H", "n1", "-n", 1, "false", ":", "-H", "n2", "-n", 300, "sleep", 600
    assert cluster.muster(*line, *programs, status=1).said("1 of 1").err.count("exited with") == 2


def test_an_mpi_job_starts_again(cluster, mpi):
    script = f"{mpi.program('allreduce')} && [ $MUSTER_RESTART_COUNT$MUSTER_RANK != 01 ]"
    run = cluster.muster("-H", "n1:2,n2:1", "--max-restarts", 1, "--grace", 0.1, *shell(script))
    assert [rank.sum for rank in run.said("1 of 1").records("rank")][-3:] == [3, 3, 3]


def test_what_the_user_ends_or_cannot_start_is_not_restarted(local):
    line = "--max-restarts", 3, "-n", 1
    assert "again" not in local.muster(*line, "absent", status=127).err
    assert "again" not in local.muster(*line, "--timeout", 0.2, "sleep", 600, status=124).err
    run = start_and_await(local, *line, *shell(SLEEP), ranks=1)
    run.signal(signal.SIGINT)
    assert "again" not in run.wait(130).err


@pytest.mark.direct
def test_a_lost_host_is_tried_again(cluster):
    script = f"[ $MUSTER_RESTART_COUNT != 0 ] || {{ {SLEEP}; }}; hostname"
    run = start_and_await(
        cluster, "-H", "n1,n2", "--max-restarts", 99, "--grace", 0.3, *shell(script), ranks=2
    )
    cluster["n2"].crash()
    run.expect("waiting for n2", stream="err")
    cluster["n2"].reboot()
    assert sorted(run.wait().lines) == ["n1", "n2", "up", "up"]
