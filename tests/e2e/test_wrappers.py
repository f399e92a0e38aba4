"""Wrappers that clear the environment: the ranks are joined, or the run ends and says why."""

import pytest

from harness import FAILURE
from jobs import one_rank, shell

every_library = pytest.mark.libraries(
    "openmpi4", "openmpi4-pmix3", "openmpi5", "mpich4", "mpich5", "intelmpi"
)
TWO = "-n", 2, "--oversubscribe"


def cleared(mpi, *args, program="hello"):
    """A shell command. Open MPI needs these variables to run alone, and leaves files in TMPDIR."""
    settings = "".join(f" {name}={value}" for name, value in mpi.env.items())
    command = " ".join([str(mpi.program(program)), *args])
    return f"env -i HOME=$HOME PATH=$PATH TMPDIR=$PWD{settings} {command}"


def cleared_and_waiting(mpi):
    """A program that is still there however late the keeper gets a CPU."""
    return cleared(mpi, "0", "wait", program="misbehave")


def assert_stopped(run, program="misbehave"):
    run.wait(status=1).said(f"{program} called MPI_Init", "world of its own", "--pmi none")


@every_library
def test_env_i_joins_the_ranks_and_still_clears(local, mpi):
    run = local.muster(*TWO, "env", "-i", mpi.program("hello"), env={"SECRET": 1})
    assert [(rank.size, rank.secret) for rank in run.records("hello")] == [(2, 0)] * 2


@every_library
def test_env_i_serves_one_rank_too(local, mpi):
    run = local.muster("-n", 1, "env", "-i", mpi.program("hello"), env={"SECRET": 1})
    assert [(rank.size, rank.secret) for rank in run.records("hello")] == [(1, 0)]


@pytest.mark.libraries("openmpi4", "openmpi5")
def test_open_mpi_that_cannot_start_without_variables(local, mpi):
    run = local.muster(*TWO, *shell(f"exec env -i {mpi.program('hello')}"), status=FAILURE)
    run.said("pass on the environment")


@pytest.mark.libraries("openmpi4")
@pytest.mark.parametrize("options", [[], ["--network=ssh"]], ids=str)
def test_env_i_across_hosts(cluster, mpi, options):
    line = "-H", "n1:2,n2:1", "env", "-i", "A=b", mpi.program("allreduce")
    assert [rank.sum for rank in cluster.muster(*options, *line).records("rank")] == [3] * 3


@every_library
def test_a_script_that_clears_the_environment_ends_the_run(local, mpi):
    assert_stopped(local.start_muster(*TWO, *shell(f"exec {cleared_and_waiting(mpi)}")))


@pytest.mark.libraries("openmpi5")
def test_a_world_of_its_own_that_is_found_late_leaves_no_shared_memory(local, mpi):
    """The keeper stands still until the program has its segment. `local` checks what is left."""
    program = cleared_and_waiting(mpi)
    wake = "until [ -s ready ]; do sleep 0.02; done; ls /dev/shm; kill -CONT $PPID; wait"
    line = one_rank(1, f"kill -STOP $PPID; {program} >ready & {wake}", "sleep 600")
    run = local.muster(*TWO, *line, status=1).said("world of its own")
    assert "sm_segment" in run.out


@pytest.mark.libraries("openmpi4")
def test_a_program_that_is_killed_early_in_mpi_init_leaves_nothing(local, mpi):
    """It has its file in /dev/shm, but does not look initialized yet."""
    early = "env -i LD_PRELOAD=libmpi.so.40 /bin/sh -c 'echo >ready; read line <never'"
    first = f"mkfifo never; exec {early} 3>/dev/shm/open_mpi.0000"
    second = "until test -e ready; do sleep 0.01; done; exit 3"
    local.muster("--oversubscribe", "-n", 1, *shell(first), ":", "-n", 1, *shell(second), status=3)
    assert not local.muster("-n", 1, "ls", "/dev/shm").out


@pytest.mark.slow
@every_library
def test_the_shortest_program_is_found_in_time_and_leaves_nothing(local, mpi):
    for _ in range(100):
        assert_stopped(local.start_muster(*TWO, *shell(f"exec {cleared(mpi)}")), "hello")


@pytest.mark.libraries("mpich4")
@pytest.mark.parametrize(
    "script",
    ["sleep 1; {}; true", "unshare --map-root-user --pid --fork --mount {}", "({} &) | cat"],
    ids=["late", "container", "orphan"],
)
def test_wherever_the_program_hides(cluster, mpi, script):
    line = shell(script.format(cleared_and_waiting(mpi)))
    assert_stopped(cluster.start_muster("-H", "n1,n2", *line))


@every_library
def test_a_program_that_never_calls_mpi_init_is_left_alone(local, mpi):
    assert not local.muster(*TWO, *shell(cleared(mpi, "1"))).err


@pytest.mark.libraries("mpich4")
def test_worlds_of_one_rank_may_be_meant(local, mpi):
    def sizes(*line):
        return [rank.size for rank in local.muster(*line).records("hello")]

    assert sizes(*TWO, "--pmi", "none", *shell(cleared(mpi))) == [1, 1]
    assert sizes(*TWO, "--pmi", "none", "env", "-i", mpi.program("hello")) == [1, 1]
    assert sizes("-n", 1, *shell(cleared(mpi))) == [1]
    assert sorted(sizes(*TWO, *shell(f"{mpi.program('hello')}; {cleared(mpi)}"))) == [1, 1, 2, 2]


def test_env_i_clears_all_for_other_programs(local):
    assert local.muster(*TWO, "env", "-i", "A=b", "printenv").lines == ["A=b"] * 2
