"""Programs that start without a launcher, and run muster when they spawn."""

import pytest

from harness import MUSTER, ROOT

pytestmark = [pytest.mark.direct, pytest.mark.libraries("mpich5", "openmpi5")]


@pytest.fixture(autouse=True)
def aliases(env, private):
    (private / "bin").mkdir()
    for name in "mpiexec", "prte":
        (private / "bin" / name).symlink_to(MUSTER)
    env["PATH"] = f"{private}/bin:{env['PATH']}"


@pytest.fixture(autouse=True)
def library_files(cluster):
    """Without a launcher, Open MPI 5 always leaves files, and MPICH does when it is killed."""
    yield
    cluster.head.change("rm -rf /tmp/ompi.* /dev/shm/sm_segment.* /dev/shm/mpich_shm_*")


def test_a_pool_of_mpi4py(cluster, mpi):
    two_workers = {"MPI4PY_FUTURES_MAX_WORKERS": 2}
    run = cluster.head.run(mpi.python, ROOT / "tests/mpi/pool.py", env=two_workers)
    assert [(pool.sum, pool.workers) for pool in run.records("pool")] == [(285, 2)] * 2


def test_add_host(cluster, mpi):
    run = cluster.head.run(mpi.program("spawner"), "add-host=n1:2 n=2")
    assert [child.host for child in run.records("child")] == ["n1", "n1"]


def test_hosts_from_a_variable(cluster, mpi, scratch):
    (scratch / "hosts").write_text("n1 slots=1\nn2 slots=1\n")
    run = cluster.head.run(mpi.program("spawner"), "n=2", env={"MUSTER_HOSTFILE": "hosts"})
    assert sorted(child.host for child in run.records("child")) == ["n1", "n2"]


def test_a_refusal_ends_the_program(cluster, mpi):
    wrong = {"MUSTER_MAP_BY": "nonsense"}
    run = cluster.head.run(mpi.program("spawner"), "n=1", env=wrong, status=None)
    assert run.status != 0
    run.said("MUSTER_MAP_BY")


def test_a_child_that_dies_ends_the_program(cluster, mpi):
    """Open MPI may see its spawn fail first, so the program goes on to wait for ever."""
    run = cluster.head.run(mpi.program("spawner"), "program=/bin/false", "await=never", status=143)
    run.said("exited")
