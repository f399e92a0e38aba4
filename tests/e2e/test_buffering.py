"""Output arrives as it is printed, with its bytes unchanged."""

import gzip
import os

import pytest

from jobs import TWO_HOSTS, shell

DIE = "import os; from mpi4py import MPI; print('last words'); os.kill(os.getpid(), 9)"
FORTRAN = """
use mpi
integer :: error
call MPI_Init(error)
print '(a)', 'last words'
call kill(getpid(), 9)
end
"""


@pytest.mark.parametrize("wrapper", [(), shell('"$0"; exit $?')], ids=["bare", "wrapped"])
def test_a_c_programs_last_words(cluster, mpi, wrapper):
    run = cluster.muster("-H", "n1", *wrapper, mpi.program("last_words"), status=137)
    assert run.out == "last words\n"


def test_a_python_programs_last_words(local, mpi):
    assert local.muster("-n", 1, mpi.python, "-c", DIE, status=137).out == "last words\n"


@pytest.mark.libraries("openmpi4")
def test_a_fortran_programs_last_words(local, mpi, scratch):
    (scratch / "die.f90").write_text(FORTRAN)
    local.run("mpif90.openmpi", "die.f90")
    assert local.muster("-n", 1, "./a.out", status=137).out == "last words\n"


@pytest.mark.libraries("mpich5")
def test_tty_no_leaves_a_rank_alone(local, mpi):
    assert local.muster("--tty", "no", "-n", 1, mpi.python, "-c", DIE, status=137).out == ""
    assert local.muster("--tty", "no", "-n", 1, *shell("echo $LD_PRELOAD")).out == "\n"


@pytest.mark.parametrize("choice, status", [("auto", 1), ("yes", 0), ("no", 1)])
def test_tty(cluster, choice, status):
    assert cluster.muster("--tty", choice, "-H", "n1", *shell("test -t 1; echo $?")).lines == [
        str(status)
    ]


def test_bytes_stay_exact(cluster, scratch):
    data = os.urandom(1 << 20) + b"\r\n\n\x03\x04"
    (scratch / "in").write_bytes(data)
    for words, decode in (("--tty=yes", "cat"), bytes), (("gzip", "-c"), gzip.decompress):
        with open(scratch / "out", "wb") as out:
            cluster.muster("-H", "n1", *words, "in", stdout=out)
        assert decode((scratch / "out").read_bytes()) == data


def test_more_ranks_than_terminals(cluster):
    cluster["n1"].change(
        "mount -t devpts -o newinstance,ptmxmode=666,max=2 devpts /dev/pts"
        " && mount --bind /dev/pts/ptmx /dev/ptmx"
    )
    run = cluster.muster("--tty=yes", "-H", "n1:5", *shell("test -t 1; echo $?"))
    assert sorted(run.lines) == ["0", "0", "1", "1", "1"]


@pytest.mark.libraries("openmpi4")
def test_a_warning_of_every_rank_is_shown_once(cluster, mpi):
    job = *TWO_HOSTS, "--mca", "btl_tcp_if_include", "eth0,10.99.0.0/24", mpi.program("allreduce")
    run = cluster.muster(*job)
    assert run.err.count("Value:") == 1
    run.said("3 more times")
    assert cluster.muster("--repeat-warnings", *job).err.count("Value:") == 4
