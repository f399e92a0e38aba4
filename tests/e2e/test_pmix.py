"""What a PMIx client may ask of its host, under libpmix 4 and 5."""

import contextlib
import socket
import subprocess

import pytest

from harness import ROOT, wait_until
from jobs import UNTIL_GO, shell
from mpi_libraries import LIBRARIES


@pytest.fixture(scope="session", params=["pmix4", "pmix5"])
def client(request, workspace):
    """tests/pmi/pmix_client.c, with the system's libpmix or with that of Open MPI 5."""
    program, library = workspace / f"{request.param}_client", LIBRARIES["openmpi5"]
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "pmix"]).split()
    if request.param == "pmix5":
        if not library.is_installed():
            pytest.skip("openmpi5 is not installed")
        flags.insert(0, f"-Wl,-rpath,{library.prefix}/lib")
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
    run = local.start_muster("-n", 1, *shell(f"echo $PMIX_SERVER_URI41; {UNTIL_GO}"))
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
