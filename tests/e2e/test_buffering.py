"""Output arrives as it is printed, with its bytes unchanged."""

import gzip
import os
import subprocess
import time

import pytest

from jobs import TWO_HOSTS, UNTIL_GO, one_rank, shell

DIE = "import os; from mpi4py import MPI; print('last words'); os.kill(os.getpid(), 9)"
ROWS = """
import signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
for _ in range(2):
    print("x" * 2_000_000)
signal.setitimer(signal.ITIMER_REAL, 0)
"""
FORTRAN = """
use mpi
integer :: error
call MPI_Init(error)
print '(a)', 'last words'
call kill(getpid(), 9)
end
"""
SANITIZED = """
#include <stdio.h>
const char *__asan_default_options(void) { return "detect_leaks=0"; }
int main(void) { puts("ran"); }
"""
RULE = "-" * 74
WRAPPERS = pytest.mark.parametrize("wrapper", [(), shell('"$0"; exit $?')], ids=["bare", "wrapped"])


@WRAPPERS
def test_a_c_programs_last_words(cluster, mpi, wrapper):
    run = cluster.muster("-H", "n1", *wrapper, mpi.program("last_words"), status=137)
    assert run.out == "first words\nlast words\n"


@pytest.mark.libraries("openmpi4")
@pytest.mark.parametrize("runner", ["", "timeout -k 5 1h", "env A=b nice -n 1 taskset -c 0"])
def test_last_words_before_mpi_init(local, mpi, runner):
    run = local.muster("-n", 1, *runner.split(), mpi.program("last_words"), 1, status=137)
    assert run.out == "first words\n"


@pytest.mark.libraries("openmpi4")
@pytest.mark.parametrize("runner", ["", "timeout 1h"])
def test_a_program_that_only_names_an_mpi_program_has_a_pipe(local, mpi, runner):
    local.muster("-n", 1, *runner.split(), *shell("test -p /dev/stdout"), mpi.program("last_words"))


@pytest.mark.libraries("openmpi4")
@pytest.mark.parametrize(
    "how", ["./rows", "{} rows", "{} -I rows", "{} -BW ignore -X utf8 rows", "timeout 1h {} rows"]
)
def test_mpi4py_keeps_its_buffer_and_its_last_words(local, mpi, scratch, how):
    """Unbuffered, Python would drop the rest of each write that its timer cuts short."""
    (scratch / "rows").write_text(f"#!{mpi.python}\n{ROWS}\n{DIE}")
    (scratch / "rows").chmod(0o755)
    run = local.muster("-n", 1, *how.format(mpi.python).split(), status=137)
    assert [len(line) for line in run.lines] == [2_000_000] * 2 + [len("last words")]


@pytest.mark.libraries("openmpi4")
def test_python_behind_a_script_keeps_its_last_words(local, mpi):
    run = local.muster("-n", 1, *shell('"$0" -c "$1"; exit $?'), mpi.python, DIE, status=137)
    assert run.out == "last words\n"


def test_python_without_mpi_has_a_pipe(local):
    local.muster("-n", 1, "python3", "-c", "import sys; sys.exit(sys.stdout.isatty())")


def test_nothing_is_preloaded(local, scratch):
    assert local.muster("-n", 1, *shell("echo $LD_PRELOAD")).out == "\n"
    (scratch / "sanitized.c").write_text(SANITIZED)
    local.run("gcc", "-fsanitize=address", "sanitized.c")
    assert local.muster("-n", 1, "./a.out").out == "ran\n"


def test_the_users_own_buffering_wins(local):
    env = {"PYTHONUNBUFFERED": "", "OMPI_MCA_ess_base_stream_buffering": "2"}
    run = local.muster("-n", 1, "printenv", *env, env=env)
    assert run.lines == list(env.values())


def test_a_python_programs_last_words(local, mpi):
    assert local.muster("-n", 1, mpi.python, "-c", DIE, status=137).out == "last words\n"


@pytest.mark.libraries("openmpi4")
@WRAPPERS
def test_a_fortran_programs_last_words(local, mpi, scratch, wrapper):
    (scratch / "die.f90").write_text(FORTRAN)
    local.run("mpif90.openmpi", "die.f90")
    assert local.muster("-n", 1, *wrapper, "./a.out", status=137).out == "last words\n"


@pytest.mark.libraries("mpich5")
def test_tty_no_leaves_a_rank_alone(local, mpi):
    assert local.muster("--tty", "no", "-n", 1, mpi.python, "-c", DIE, status=137).out == ""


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


@pytest.mark.libraries("openmpi4", "openmpi5")
def test_a_warning_of_every_rank_is_shown_once(cluster, mpi):
    job = *TWO_HOSTS, "--mca", "btl_tcp_if_include", "eth0,10.99.0.0/24", mpi.program("allreduce")
    run = cluster.muster(*job)
    assert run.err.count("Value:") == 1
    run.said("3 more times", "n1", "n2")
    assert cluster.muster("--repeat-warnings", *job).err.count("Value:") == 4


def print_blocks(cluster, mpi, text):
    """Each of four ranks writes `text` between two rules, once MPI has been seen in the run."""
    script = f'"$0" && printf "%s\\n%b\\n%s\\n" {RULE} "{text}" {RULE} >block$MUSTER_RANK'
    script += " && cat block$MUSTER_RANK >&2"
    return cluster.muster(*TWO_HOSTS, *shell(script), mpi.program("allreduce"))


@pytest.mark.libraries("openmpi4")
def test_a_programs_own_blocks_are_not_folded(cluster, mpi):
    run = print_blocks(cluster, mpi, r"Result\n  on host: $(hostname)")
    assert run.err.count("host: n1\n") == run.err.count("host: n2\n") == 2


@pytest.mark.libraries("openmpi4")
def test_a_folded_warning_shows_what_differs(cluster, mpi):
    run = print_blocks(cluster, mpi, r"Open MPI warns\n  Local host: $(hostname)\n PID: $PMI_RANK")
    assert run.err.count(RULE) == 2
    run.said("Local host: n1", "Local host: n2", *(f"PID: {rank}" for rank in range(4)))


@pytest.mark.libraries("openmpi4", "openmpi5")
def test_no_ranks_value_is_folded_away(cluster, mpi):
    script = 'OMPI_MCA_btl_tcp_if_include=eth0,10.99.$MUSTER_RANK.0/24 "$0"'
    run = cluster.muster(*TWO_HOSTS, *shell(script), mpi.program("allreduce"))
    run.said("3 more times", *(f"10.99.{rank}.0" for rank in range(4)))


@pytest.mark.parametrize("piece", [r"\r%s%%", "%s."])
def test_a_line_that_keeps_growing_shows(local, scratch, piece):
    script = f"until [ -e go ]; do printf '{piece}' $(date +%s.%N); sleep 0.01; done"
    run = local.start_muster("-n", 1, *shell(script))
    began = float(run.expect(r"\d+\.\d+")[0])
    assert time.time() - began < 2  # with room for a busy machine
    (scratch / "go").touch()
    run.wait()


def test_a_line_starts_below_anothers_progress_bar(local, scratch):
    bar = r"printf '\r1/2' >&2; until [ -e on ]; do sleep 0.02; done; printf '\r2/2\n' >&2"
    job = "-n", 2, "--oversubscribe", *one_rank(0, bar, f"{UNTIL_GO}; echo line")
    run = local.start_muster(*job, stderr=subprocess.STDOUT)
    run.expect("1/2")
    (scratch / "go").touch()
    run.expect("line")
    (scratch / "on").touch()
    assert run.wait().stdout == b"\r1/2\nline\n\r2/2\n"


def write_at_once(scratch, text):
    """A shell command."""
    (scratch / "text").write_bytes(text.encode())
    return "cat text"


@pytest.mark.parametrize("width, size", [(9, 8192), (4999, 8192), (9999, 8192), (4999, 9500)])
def test_a_line_that_a_full_buffer_or_pipe_cut_stays_whole(local, scratch, width, size):
    """Rank 1's prompt comes later than the cut, so its deadline has passed when that shows."""
    line = "x" * width
    block = write_at_once(scratch, (f"{line}\n" * 1000)[:size])
    whole, cut_at = divmod(size, width + 1)
    cut, prompt, finish = (f"until [ -e {name} ]; do sleep 0.02; done" for name in "abc")
    first = f"echo header; {cut}; {block}; touch b; {finish}; echo {line[cut_at:]}"
    second = f"{prompt}; printf ask; {UNTIL_GO}; echo ed"
    run = local.start_muster("-n", 2, "--oversubscribe", *one_rank(0, first, second))
    for seen, name in [("header", "a"), ("ask", "go"), ("asked\n", "c")]:
        run.expect(seen)
        (scratch / name).touch()
    assert run.wait().lines == ["header", *[line] * whole, "asked", line]


@pytest.mark.parametrize(
    "ranks, text",
    [
        (1, "x\n" * 2046 + "ask:"),
        (2, "x\n" * 2047 + "ask:"),
        (2, "x\n" * 2045 + "x\rask:"),
        (2, "x" * 4092 + "ask:"),
    ],
    ids=["one rank", "no whole block", "progress bar", "no lines"],
)
def test_what_only_resembles_a_cut_line_shows(local, scratch, ranks, text):
    script = f"{write_at_once(scratch, text)}; {UNTIL_GO}"
    run = local.start_muster("-n", ranks, "--oversubscribe", *one_rank(0, script, "true"))
    run.expect("ask:")
    (scratch / "go").touch()
    assert run.wait().stdout == text.encode()
