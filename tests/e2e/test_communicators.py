"""Communicators that span jobs: who shares a host in them, and disconnecting them."""

import re
from collections import Counter

import pytest

from mpi_libraries import ACROSS_HOSTS

# A standing cluster has all the hosts from the start, with slots of its own choosing.
pytestmark = [pytest.mark.direct, pytest.mark.libraries(*ACROSS_HOSTS, "openmpi4-pmix3")]
open_mpi = pytest.mark.libraries("openmpi4", "openmpi5", "openmpi4-pmix3")

# The parents' hosts, how many of them spawn the second job, and the hosts of the three jobs.
LAYOUTS = {
    "one_host": ("n1", 1, "n1", "n1", "n1"),
    "one_host_and_pairs_of_ranks": ("n1,n1", 2, "n1,n1", "n1,n1", "n1"),
    "siblings_away_from_their_parent": ("n1", 1, "n2", "n2", "n2"),
    "parents_on_two_hosts": ("n1,n1,n2,n2", 4, "n1,n2", "n1,n2", "n2"),
    "a_parent_that_did_not_spawn": ("n1,n1", 1, "n2", "n1", "n1"),
    "the_last_beside_a_sibling": ("n1", 1, "n2", "n3", "n2"),
    "a_host_each": ("n1", 1, "n2", "n3", "n1"),
}


def meet(cluster, mpi, parents, spawners, *jobs):
    hosts = "-H", "n1:8,n2:8,n3:8", "--map-by", f"ppr:{parents.count('n1')}:node"
    program = "-n", len(parents.split(",")), mpi.program("meeting")
    return cluster.muster(*hosts, *program, spawners, *jobs)


def by_rank(run, what):
    return sorted(run.records(what), key=lambda record: record.rank)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_jobs_that_meet_agree_on_who_shares_a_host(cluster, mpi, layout):
    parents, _, *jobs = LAYOUTS[layout]
    run = meet(cluster, mpi, *LAYOUTS[layout])
    hosts = parents.split(",")
    for what, job in zip(("pair", "joined", "grown"), jobs):
        hosts += job.split(",")
        ranks, size = by_rank(run, what), len(hosts)
        assert [(r.host, r.size, r.sum) for r in ranks] == [
            (host, size, sum(range(size))) for host in hosts
        ]
        sharers = Counter(r.lowest for r in ranks)
        assert [r.sharers for r in ranks] == [sharers[r.lowest] for r in ranks]
        if mpi.name != "mpich5":  # which numbers each job's hosts from 0, and compares the numbers
            assert [hosts[r.lowest] for r in ranks] == hosts


@open_mpi
def test_a_job_spawned_by_all_on_its_host_shares_memory_with_them(cluster, mpi):
    run = meet(cluster, mpi, "n1,n1", 2, "n1,n1", "n2,n2", "n3")
    assert [r.lowest for r in by_rank(run, "pair")] == [0, 0, 0, 0]
    assert [r.lowest for r in by_rank(run, "joined")] == [0, 0, 0, 0, 4, 4]


@pytest.mark.libraries("openmpi5")
def test_so_does_one_spawned_by_several_jobs(cluster, mpi):
    run = meet(cluster, mpi, "n1", 1, "n1", "n2", "n1")
    assert [r.lowest for r in by_rank(run, "grown")] == [0, 0, 2, 0]


@pytest.mark.libraries("openmpi5")
def test_a_job_that_never_spawns_keeps_its_hierarchical_collectives(cluster, mpi):
    verbose = "--mca", "coll_base_verbose", 10
    run = cluster.muster(*verbose, "-H", "n1:2,n2:2", mpi.program("allreduce"))
    assert [r.local_size for r in run.records("rank")] == [2] * 4
    assert re.search(r"selecting +han, priority +\d+, Enabled", run.err)


def test_a_manager_grows_and_shrinks_its_team(cluster, mpi):
    run = cluster.muster("-H", "n0", mpi.program("manager", "examples"), "n1", "n2", "n3")
    assert run.lines == [f"a team of {size}" for size in (2, 3, 4, 3, 2, 1)]
