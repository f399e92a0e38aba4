"""--with-ft ulfm: Open MPI 5's ranks outlive dead ranks and lost hosts."""

import random
import re
import time

import pytest

from harness import FAILURE
from jobs import one_rank, shell

ULFM = "--with-ft", "ulfm"
LAYOUTS = ["n1:3", "n1:1,n2:2", "n1:2,n2:1"]

pytestmark = pytest.mark.libraries("openmpi5")


@pytest.fixture
def regrow(mpi):
    return mpi.program("regrow", "examples/ulfm")


@pytest.mark.parametrize("hosts", LAYOUTS)
def test_survivors_are_told_and_finalize(cluster, mpi, hosts):
    run = cluster.muster(*ULFM, "-H", hosts, mpi.program("outlive"), "receive")
    assert len(run.records("told")) == 2
    assert run.said("rank 2 on n. was killed by signal 9").err.count("muster:") == 1


@pytest.mark.parametrize("hosts", LAYOUTS)
def test_a_replacement_gets_the_dead_ranks_slot(cluster, mpi, hosts):
    run = cluster.muster(*ULFM, "-H", hosts, mpi.program("outlive"), "replace")
    assert len(run.records("met")) == 3


def test_a_death_behind_a_wrapper(cluster, mpi):
    run = cluster.muster(*ULFM, "-H", "n1,n2", *shell(f"{mpi.program('outlive')} receive; exit $?"))
    assert len(run.said("rank 1 on n2 exited with status 137").records("told")) == 1


def test_no_success_without_survivors_that_succeed(cluster, mpi):
    cluster.muster(*ULFM, "-H", "n1:2,n2:1", mpi.program("outlive"), "fail", status=3)
    line = "-H", "n1,n2", *shell("kill -9 $$")
    cluster.muster(*ULFM, *line, status=137).said("no rank survived")


@pytest.mark.parametrize("hosts", ["n1:3", "n1:2,n2:1"])
@pytest.mark.parametrize("when, status", [("early", 139), ("late", 137)])
def test_a_death_inside_finalize_is_no_success(cluster, mpi, hosts, when, status):
    line = *ULFM, "-H", hosts, mpi.program("bad_end"), when
    cluster.muster(*line, status=status).said("rank 2 on n. was killed")


def test_a_host_that_is_lost_after_finalizing_is_no_success(cluster, mpi):
    script = f"{mpi.program('allreduce')} && echo up"
    run = cluster.start_muster(*ULFM, "-H", "n1,n2", *one_rank(1, f"{script}; sleep 600", script))
    run.expect("^up", count=2)
    cluster["n2"].crash()
    run.wait(255)


def test_a_death_before_mpi_init_ends_the_job(cluster, mpi):
    line = "-H", "n1,n2", *one_rank(1, "kill -9 $$", f"exec {mpi.program('allreduce')}")
    cluster.muster(*ULFM, *line, status=FAILURE).said("without calling MPI_Init")


@pytest.mark.parametrize("hosts", LAYOUTS)
def test_no_disconnect_waits_for_the_dead(cluster, mpi, hosts):
    run = cluster.muster(*ULFM, "-H", hosts, "-n", 1, mpi.program("outlive"), "disconnect")
    assert len(run.records("disconnected")) == 2


def test_a_spawn_fails_when_its_child_dies(cluster, mpi):
    run = cluster.muster(*ULFM, "-H", "n1,n2", "-n", 1, mpi.program("outlive"), "stillborn")
    assert len(run.said("could not spawn").records("met")) == 2


@pytest.mark.direct
@pytest.mark.parametrize("options", [[], ["--network=ssh"], ["--ship"]], ids=str)
def test_the_example_loses_hosts_and_regrows(cluster, regrow, options):
    run = cluster.start_muster(*ULFM, *options, "-H", "n1:2,n2:2", regrow, 200, "n3", "n4")
    run.expect("4 ranks start")
    cluster["n2"].crash()
    run.expect("4 ranks again")
    cluster["n1"].crash()
    assert run.wait().said("lost ranks 2-3", "lost ranks 0-1").err.count("killed") == 0, run
    assert "ft-mpi" not in run.err
    words = [line.split(": ")[1] for line in run.lines]
    assert words == ["4 ranks start", *["2 ranks survive", "4 ranks again"] * 2, "4 ranks finish"]


@pytest.mark.direct
def test_a_host_that_falls_silent(cluster, regrow):
    run = cluster.start_muster(*ULFM, "--link-timeout", 2, "-H", "n1:2,n2:1", regrow, 100)
    run.expect("start")
    cluster["n2"].cut()
    assert run.wait().said("silent").lines[-1] == "step 100: 2 ranks finish"


@pytest.mark.libraries("mpich5", "openmpi4")
def test_other_libraries_are_refused(local, mpi):
    run = local.muster(*ULFM, "-n", 2, mpi.program("allreduce"), status=1)
    assert not run.said("needs Open MPI 5").out


@pytest.mark.direct
@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 200))]
)
def test_a_random_death_is_outlived(cluster, regrow, seed):
    chance = random.Random(seed)
    run = cluster.start_muster(*ULFM, "-H", "n1:2,n2:1,n3:1", regrow, 40, "n4")
    run.expect("start")
    time.sleep(chance.uniform(0, 1))
    host = chance.choice(cluster.hosts[1:4])
    if chance.random() < 0.3:
        host.crash()
    elif ranks := host.tasks("regrow"):
        chance.choice(ranks).kill()
    run.wait(status=None)
    has_ended = "finish" in run.out or re.search("ranks? 0.* n1|n1: .*lost", run.err)
    # Open MPI bears no death inside MPI_Finalize. Each survivor names that function, in an error
    # or in the backtrace of its crash.
    if "ompi_mpi_finalize" in run.err:
        print("failed inside the library")
        assert run.status != 0 and has_ended, run
        return
    assert len(set(run.lines)) == len(run.lines) and run.err.count("muster:") <= 1, run
    if "survive" in run.out:
        assert run.status == 0 and run.lines[-1] == "step 40: 4 ranks finish", run
    else:  # the work was done by then, but perhaps not yet reported
        assert has_ended, run
