"""Unmodified MPI programs, with no option to say which library they use."""

import glob
import os

import pytest

from harness import FAILURE
from jobs import THREE_HOSTS, TWO_HOSTS
from mpi_libraries import ACROSS_HOSTS

every_library = pytest.mark.libraries(*ACROSS_HOSTS, "mpich4")
open_mpi = pytest.mark.libraries("openmpi4", "openmpi5")


def by_rank(run):
    return sorted(run.records("rank"), key=lambda record: record.rank)


def assert_one_job(run, size):
    expected = [(rank, size, sum(range(size))) for rank in range(size)]
    assert [(r.rank, r.size, r.sum) for r in by_rank(run)] == expected, run


def test_six_ranks_on_three_hosts(cluster, mpi):
    run = cluster.muster(*THREE_HOSTS, mpi.program("allreduce"))
    assert_one_job(run, 6)
    assert [r.host for r in by_rank(run)] == ["n1", "n1", "n2", "n2", "n3", "n3"]
    assert [(r.local_rank, r.local_size) for r in by_rank(run)] == [(0, 2), (1, 2)] * 3
    assert run.err == ""


@every_library
def test_on_one_host(local, mpi):
    run = local.muster("-n", 3, "--oversubscribe", mpi.program("allreduce"))
    assert_one_job(run, 3)
    assert [r.local_size for r in by_rank(run)] == [3, 3, 3]


def test_shared_memory_groups_follow_an_uneven_map(cluster, mpi):
    run = cluster.muster("-H", "n0:1,n1:3", "--map-by", "node", "-n", 4, mpi.program("allreduce"))
    assert_one_job(run, 4)
    expected = [("n0", 0, 1), ("n1", 0, 3), ("n1", 1, 3), ("n1", 2, 3)]
    assert [(r.host, r.local_rank, r.local_size) for r in by_rank(run)] == expected


@pytest.mark.direct
def test_programs_know_their_number_and_the_universe(cluster, mpi):
    program = mpi.program("allreduce")
    run = cluster.muster("--hostfile", hostfile(cluster), "-n", 1, program, ":", "-n", 2, program)
    assert_one_job(run, 3)
    assert [(r.app, r.universe) for r in by_rank(run)] == [(0, 5), (1, 5), (1, 5)]


def hostfile(cluster):
    path = cluster.head.scratch / "hosts"
    path.write_text("n1 slots=2\nn2 slots=3\n")
    return path


def test_abort_gives_its_code(cluster, mpi):
    run = cluster.muster(*TWO_HOSTS, mpi.program("misbehave"), 3, "abort", 42, status=42)
    run.said("rank 3", "n2")


@pytest.mark.libraries("mpich4")
def test_abort_gives_its_code_on_one_host(local, mpi):
    local.muster("-n", 2, mpi.program("misbehave"), 1, "abort", 42, status=42).said("rank 1")


def test_a_late_receiver_gets_a_send_that_was_pending_at_finalize(cluster, mpi):
    run = cluster.muster("-H", "n1,n2", mpi.program("late_receiver"))
    assert [r.host for r in run.records("received")] == ["n2"]


@open_mpi
def test_asynchronous_modex(cluster, mpi, env):
    env.update(OMPI_MCA_pmix_base_async_modex=1, OMPI_MCA_pmix_base_collect_data=0)
    assert_one_job(cluster.muster(*THREE_HOSTS, mpi.program("allreduce")), 6)


@pytest.mark.parametrize("hosts", ["n1:4", "n1:2,n2:1,n3:1"])
def test_any_source_receives_are_told_apart_by_tag(cluster, mpi, hosts):
    run = cluster.muster("-H", hosts, mpi.program("any_source"))
    got = [(r.tag, r.source, r.value) for r in run.records("received")]
    assert got == [(3, 3, 103), (2, 2, 102), (1, 1, 101)]


def test_a_script_may_start_the_program(cluster, mpi):
    run = cluster.muster("-H", "n1,n2", "sh", "-c", f"{mpi.program('allreduce')}; echo after")
    assert_one_job(run, 2)
    assert run.lines.count("after") == 2


@pytest.mark.libraries("openmpi5", "mpich5")
@pytest.mark.parametrize("hosts", ["n1:4", "n1:2,n2:2"])
def test_sessions(cluster, mpi, hosts):
    assert_one_job(cluster.muster("-H", hosts, mpi.program("session")), 4)


@open_mpi
def test_pmix_started_up_front(cluster, mpi):
    assert_one_job(cluster.muster("--pmi", "pmix", *TWO_HOSTS, mpi.program("allreduce")), 4)


def hide_libpmix(host):
    libraries = {os.path.realpath(path) for path in glob.glob("/usr/lib/*/libpmix.so*")}
    assert libraries
    host.change("; ".join(f"mount --bind /dev/null {path}" for path in libraries))


@pytest.mark.libraries("openmpi5")
def test_open_mpi_5_runs_on_its_own_libpmix(cluster, mpi):
    hide_libpmix(cluster["n2"])
    assert_one_job(cluster.muster(*TWO_HOSTS, mpi.program("allreduce")), 4)


def test_a_pmix_rank_fails_the_job_where_there_is_no_libpmix(cluster):
    hide_libpmix(cluster["n2"])
    knock = "exec 9<>/dev/tcp/127.0.0.1/${PMIX_SERVER_URI41##*:}; echo >&9; exec sleep 600"
    cluster.muster("-H", "n2", "bash", "-c", knock, status=FAILURE).said("n2", "libpmix")


@pytest.mark.libraries("openmpi4")
def test_open_mpi_never_runs_as_one_rank_jobs(cluster, mpi):
    hide_libpmix(cluster["n2"])
    run = cluster.muster("-H", "n2:2", mpi.program("allreduce"), status=FAILURE)
    assert not run.said("n2").records("rank")


@open_mpi
def test_a_named_libpmix_that_is_missing_fails_the_job(cluster, mpi):
    options = "--pmix-library", "/nowhere/libpmix.so", "-H", "n1:2"
    run = cluster.muster(*options, mpi.program("allreduce"), status=FAILURE)
    assert not run.said("n1", "/nowhere/libpmix.so").records("rank")


@pytest.mark.libraries("openmpi4")
def test_the_hello_example(local, mpi):
    run = local.muster("-n", 2, mpi.program("hello", "examples"))
    assert [line.endswith("add up to 1") for line in run.lines] == [True, True]
