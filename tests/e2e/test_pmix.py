"""What a PMIx client may ask of its host, under libpmix 4 and 5."""

import contextlib
import shutil
import socket
import subprocess

import pytest

from harness import ROOT, wait_until
from jobs import UNTIL_GO, shell
from mpi_libraries import CACHE


@pytest.fixture(scope="session", params=["pmix4", "pmix5"])
def client(request, workspace):
    """tests/pmi/pmix_client.c, with the system's libpmix, that of Open MPI 5, or libpmix 6."""
    program = workspace / f"{request.param}_client"
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "pmix"]).split()
    if folder := {"pmix5": "openmpi5", "pmix6": "pmix6"}.get(request.param):
        if not (CACHE / folder / "lib/libpmix.so.2").exists():
            pytest.skip(f"{folder} is not installed")
        flags.insert(0, f"-Wl,-rpath,{CACHE / folder}/lib")
    subprocess.check_call(["cc", "-o", program, ROOT / "tests/pmi/pmix_client.c", *flags])
    return program


def test_every_log_is_answered_and_its_text_shown(local, client):
    run = local.muster("-n", 1, client, "log")
    assert [record.ok for record in run.records("logged")] == [1, 0, 0, 1]
    assert run.err.splitlines() == ["to no stream", "to stderr"]


@pytest.mark.libraries("openmpi4")
def test_open_mpi_4_says_why_it_cannot_start(cluster, mpi):
    cluster["n1"].change("mount -o remount,nr_inodes=3 /tmp")
    run = cluster.muster("-H", "n1", mpi.program("allreduce"), status=1)
    run.said("No space left on device")


@contextlib.contextmanager
def stuck_libpmix(local):
    """libpmix's thread waits for the rest of a greeting for as long as the connection lasts."""
    run = local.start_muster("--tty=no", "-n", 1, *shell(f"echo $PMIX_SERVER_URI41; {UNTIL_GO}"))
    (port,) = run.expect(r":(\d+)\n")
    with socket.create_connection(("127.0.0.1", int(port))) as connection:
        connection.send(b"\0")
        yield run


def test_a_stuck_libpmix_does_not_hold_up_the_end_of_a_run(local, scratch):
    with stuck_libpmix(local) as run:
        wait_until(local.files, "libpmix to start")
        (scratch / "go").touch()
        assert not run.wait().err and not local.files()


@pytest.mark.slow
def test_a_libpmix_that_is_stuck_between_calls_ends_the_run(local):
    with stuck_libpmix(local) as run:
        run.wait(status=255, timeout=120).said("libpmix", "stuck")


def test_the_keys_that_a_host_must_supply(cluster, client, scratch):
    run = cluster.muster(
        *("-n", 1, "-H", "n1:1", client, "keys", ":"),
        *("-n", 3, "-H", "n1:1,n2:2", "-wdir", "/usr", client, "keys"),
    )
    ranks = sorted(run.records("keys"), key=lambda rank: rank.rank)
    assert [(r.app_size, r.leader, r.app_rank, r.global_rank, r.wdir) for r in ranks] == [
        (1, 0, 0, 0, str(scratch)),
        *((3, 1, number, number + 1, "/usr") for number in range(3)),
    ]
    for r in ranks:
        assert (r.local_procs, r.node_size, r.last_local_rank) == (2, 2, 1)
        if r.rank >= 2 or "pmix5" in client.name:  # libpmix 4.2 looks in the wrong table
            assert r.last_node == 1
        assert (r.parent, r.jobs, r.psets) == ("none", r.job, 0)


def test_a_child_finds_its_parent(cluster, client, scratch):
    run = cluster.start_muster("-H", "n1:2,n2:1", "-n", 2, client, "spawn")
    run.expect("^keys .*\n")
    (scratch / "go").touch()
    (child,) = run.wait().records("keys")
    first = child.job.replace("@2", "@1")
    assert (child.parent, child.global_rank) == (f"{first}:1", 2)
    assert child.jobs == f"{first},{child.job}"


# libpmix 5.0.8 cannot look such a value up, under any launcher.
@pytest.mark.parametrize("client", ["pmix4", "pmix6"], indirect=True)
@pytest.mark.parametrize("hosts", ["n1:3", "n1:2,n2:1"])
def test_the_members_of_a_group_hear_from_each_other(cluster, client, hosts):
    heard = cluster.muster("-H", hosts, client, "group").records("heard")
    assert sorted((h.rank, h.number) for h in heard) == sorted([(0, 100), (1, 101), (2, 102)] * 2)


def test_a_fence_with_a_rank_that_has_left_is_an_error(cluster, client):
    run = cluster.muster(
        "-H", "n1:1,n2:1,n3:1", "-n", 1, client, "leave", ":", "-n", 2, client, "fence"
    )
    assert [record.ok for record in run.records("fenced")] == [0, 0]


@pytest.mark.libraries("openmpi4", "openmpi5")
def test_ranks_keep_the_binding_of_the_map(cluster, mpi):
    line = "-H", "n1:2", "--bind-to", "none", mpi.program("affinity")
    bound = cluster.muster(*line, env={"OMPI_MCA_hwloc_base_binding_policy": "core"})
    assert sorted(bound.lines) == sorted(cluster.muster(*line).lines)


@pytest.mark.libraries("openmpi4", "openmpi5")
def test_mpi_info_env(cluster, mpi):
    program = "-wdir", "/usr", mpi.program("info_env"), "a", "b"
    run = cluster.muster("-H", "n1:1,n2:2", "-n", 1, *program, ":", "-n", 2, *program)
    for info in run.records("info"):
        assert info.command.endswith("info_env") and (info.argv, info.wdir) == ("a+b", "/usr")
        assert (info.ompi_np, info.ompi_first_rank) == ("1+2", "0+1")
    assert len(run.records("info")) == 3


@pytest.mark.libraries("openmpi4")
def test_spawning_a_program_that_is_not_mpi(cluster, mpi):
    code = "MPI.COMM_SELF.Spawn('hostname', info=info)"
    setup = "from mpi4py import MPI; info = MPI.Info.Create(); info['ompi_non_mpi'] = 'true'"
    assert cluster.muster("-H", "n1:2", "-n", 1, mpi.python, "-c", f"{setup}; {code}").out == "n1\n"


@pytest.mark.libraries("openmpi4-pmix3", "openmpi4")
def test_data_that_is_fetched_on_demand(cluster, mpi):
    lazily = "--mca pmix_base_async_modex 1 --mca pmix_base_collect_data 0".split()
    assert cluster.muster(*lazily, "-H", "n1:2,n2:2", mpi.program("allreduce")).err == ""


each_offer = pytest.mark.parametrize("offer", [[], ["--pmi", "pmix"]], ids=["default", "pmix"])


@pytest.mark.direct
@pytest.mark.libraries("openmpi4")
@each_offer
def test_a_plain_users_ranks_in_user_namespaces(cluster, mpi, scratch, offer):
    program = shutil.copy(mpi.program("allreduce"), scratch)
    line = *offer, "-H", "n1:2,n2:1", "unshare", "--map-root-user", program
    run = cluster.head.run(cluster.muster_for_guest(), *line, account="guest")
    assert [rank.sum for rank in run.records("rank")] == [3] * 3


@pytest.mark.libraries("openmpi5", "openmpi4-pmix3")
def test_ranks_that_see_other_ids_as_their_own(cluster, mpi):
    wrapper = "unshare", "--map-user=7", "--map-group=8"
    run = cluster.muster("-H", "n1:2,n2:1", *wrapper, mpi.program("allreduce"))
    assert [rank.sum for rank in run.records("rank")] == [3] * 3


@pytest.mark.libraries("openmpi5")
def test_ranks_whose_libpmix_only_their_container_has(cluster, mpi, scratch):
    (scratch / "image").mkdir()
    script = f'mount --bind {mpi.prefix} image && LD_LIBRARY_PATH=$PWD/image/lib exec "$0"'
    line = "-H", "n1:2,n2:1", "unshare", "--mount", *shell(script), mpi.program("allreduce")
    assert [rank.sum for rank in cluster.muster(*line).records("rank")] == [3] * 3


@each_offer
@pytest.mark.parametrize(
    "settings", ["PMIX_RANK=9", "PMIX_NAMESPACE=x", "PMIX_SECURITY_MODE=none PMIX_MCA_psec=none"]
)
def test_a_rank_that_libpmix_refuses_ends_the_run(local, client, offer, settings):
    line = *offer, "-n", 4, "--oversubscribe", "env", *settings.split(), client, "fence"
    run = local.muster(*line, status=1, timeout=30)
    assert not run.said("libpmix refused", settings.split("=")[0]).out


@pytest.mark.libraries("openmpi4", "openmpi5")
def test_open_mpi_tries_other_shared_memory_only_if_the_user_has_a_say(local, mpi):
    """A rank that is killed while it tries them leaves /dev/shm/open_mpi.0000."""

    def tries_posix(*options):
        line = "-n", 1, "env", "OMPI_MCA_shmem_base_verbose=100", mpi.program("allreduce")
        return "[posix]" in local.muster(*options, *line).err

    assert not tries_posix()
    assert tries_posix("--mca", "shmem_posix_priority", 60)
    (local.home / ".openmpi").mkdir()
    (local.home / ".openmpi/mca-params.conf").write_text("shmem = posix\n")
    assert tries_posix()
