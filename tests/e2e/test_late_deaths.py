"""A rank dies while the two sides of an Open MPI spawn are meeting, in a run that outlives it."""

import pytest

from harness import FAILURE

ULFM = "--with-ft=ulfm"

pytestmark = [
    pytest.mark.libraries("openmpi5"),
    # libpmix completes a connect within one host by itself.
    pytest.mark.parametrize(
        "hosts", ["n1:7", "n1:2,n2:5", pytest.param("n1:1,n2:6", marks=pytest.mark.slow)]
    ),
]

# Who dies, and after which of its lookups; 0 is on entering the connect, which follows the first.
EARLY_DEATHS = [(0, 1), (1, 0), (0, 2)]
DELAYS_MS = [0, *(pytest.param(ms, marks=pytest.mark.slow) for ms in (2, 4, 6, 15, 300))]


def lose(cluster, mpi, option, hosts, victim, call, delay_ms=0, status=FAILURE):
    program = mpi.program("late_death"), victim, call, delay_ms
    return cluster.muster(option, "-H", hosts, "-n", 1, *program, status=status)


def has_spawned(run):
    """At its first try. A parent that is being ended may still report the failure."""
    return any(spawn.works for spawn in run.records("spawned")[:1])


@pytest.mark.parametrize("delay_ms", DELAYS_MS)
@pytest.mark.parametrize("victim, call", EARLY_DEATHS)
def test_with_ft_only_the_spawn_fails(cluster, mpi, hosts, victim, call, delay_ms):
    run = lose(cluster, mpi, ULFM, hosts, victim, call, delay_ms, status=0)
    assert [spawn.works for spawn in run.said("could not spawn").records("spawned")] == [0, 1]


@pytest.mark.libraries("openmpi4", "openmpi5")
@pytest.mark.parametrize("delay_ms", DELAYS_MS)
@pytest.mark.parametrize("victim, call", EARLY_DEATHS)
def test_keep_going_leaves_neither_side_waiting(cluster, mpi, hosts, victim, call, delay_ms):
    run = lose(cluster, mpi, "--keep-going", hosts, victim, call, delay_ms)
    assert not has_spawned(run.said(f"rank {victim} of job 2 on n. was killed by signal 9"))


@pytest.mark.libraries("openmpi4", "openmpi5")
def test_a_death_in_the_last_swap_is_no_successful_spawn(cluster, mpi, hosts):
    assert not has_spawned(lose(cluster, mpi, "--keep-going", hosts, 0, 3).said("too late"))


@pytest.mark.parametrize("option", [ULFM, "--keep-going"])
@pytest.mark.parametrize("call", [0, 2])
def test_children_do_not_wait_for_a_dead_parent(cluster, mpi, hosts, option, call):
    lose(cluster, mpi, option, hosts, "parent", call).said("rank 0 on n1 was killed by signal 9")
