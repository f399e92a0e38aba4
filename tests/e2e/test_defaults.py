"""MPI libraries as users have them: bound, and with none of the settings of the other tests."""

import re

import pytest

from jobs import cpu_set
from mpi_libraries import ACROSS_HOSTS


@pytest.fixture
def program(mpi, env):
    for name in mpi.env:
        del env[name]
    return mpi.program("affinity")


def assert_bound_as_shown(run, size):
    shown = re.findall(r"^ +rank (\d+) .* cpus (\S+)$", run.out, re.MULTILINE)
    assert len(shown) == size and "bound to core" in run.out, run
    expected = {(int(rank), cpu) for rank, cpus in shown for cpu in cpu_set(cpus)}
    assert {(r.rank, r.cpu) for r in run.records("allowed")} == expected, run


@pytest.mark.libraries(*ACROSS_HOSTS, "mpich4")
def test_ranks_on_one_host_have_the_cpus_of_the_map(local, program):
    assert_bound_as_shown(local.muster("--display-map", "-n", 2, program), size=2)


def test_ranks_on_two_hosts_have_the_cpus_of_the_map(cluster, program):
    assert_bound_as_shown(cluster.muster("--display-map", "-H", "n1:2,n2:1", program), size=3)
