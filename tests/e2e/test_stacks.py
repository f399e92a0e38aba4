"""--stacks and --get-stack-traces."""

import errno
import json
import os
import re
import shlex
import shutil
import signal

import pytest

from harness import ROOT, Task, wait_until
from jobs import SLEEP, TWO_HOSTS, UNTIL_GO, shell, start_and_await
from mpi_libraries import CACHE

ODD = "rank 2 (n2)   main (stuck.c:26) > exchange_halo (stuck.c:10) > MPI_Recv"
OTHERS = "ranks 0-1,3   main (stuck.c:27) > step (stuck.c:15) > MPI_Barrier"
LIBDW = "/usr/lib/*/libdw.so.1"


@pytest.fixture
def stuck(mpi):
    return mpi.program("stuck", "examples")


def await_stacks(place, *args, **options):
    """Returns the first --stacks that matches `pattern`: ranks take a moment to get stuck."""
    pattern = options.pop("pattern")
    runs = []

    def matches():
        runs.append(place.muster("--stacks", *args, **options))
        return re.search(pattern, runs[-1].out, re.S)

    try:
        wait_until(matches, pattern, timeout=20)
    except AssertionError:
        pytest.fail(f"expected {pattern!r} from {runs[-1]}")
    return runs[-1]


def exactly(*lines):
    return r"\A" + re.escape("".join(f"{line}\n" for line in lines)) + r"\Z"


def end(run):
    run.signal(signal.SIGINT)
    run.wait(130)


@pytest.mark.libraries("openmpi4", "openmpi5", "mpich5", "intelmpi")
def test_the_odd_rank_comes_first(cluster, mpi, stuck):
    odd = ODD.replace("MPI_Recv", "an MPI call") if mpi.name == "intelmpi" else ODD
    run = start_and_await(cluster, *TWO_HOSTS, stuck, ranks=4)
    assert await_stacks(cluster, pattern=exactly(odd, OTHERS)).err == ""
    whole = cluster.muster("--stacks", "-v").out
    # A rank that spins may be caught in the outermost function of its call, but not all are.
    assert "_start > " in whole and re.search(r"stuck.c:1[05]\) > .* > ", whole)
    end(run)


@pytest.mark.libraries("openmpi4")
def test_json_gives_it_all(cluster, stuck):
    run = start_and_await(cluster, *TWO_HOSTS, *shell(f"{stuck} | cat; true"), ranks=4)
    await_stacks(cluster, pattern=exactly(ODD, OTHERS))
    id = re.search(r"(?<=, id )\w+", cluster.muster("--status", "-v").out)[0]
    dump = json.loads(cluster.muster("--stacks", id, "--json").out)
    assert [group["ranks"] for group in dump["groups"]] == [[2], [0, 1, 3]]
    rank = dump["ranks"][2]
    assert (rank["host"], rank["program"], rank["problem"]) == ("n2", str(stuck), None)
    (frame,) = [each for each in rank["threads"][0]["frames"] if each["line"] == 10]
    assert frame["file"].endswith("/examples/stuck.c") and frame["module"] == str(stuck)
    assert len(rank["threads"]) > 1 and all(thread["frames"] for thread in rank["threads"])
    end(run)


@pytest.mark.libraries("openmpi5")
def test_a_timeout_prints_them(cluster, stuck):
    run = cluster.muster("--timeout", 8, "--get-stack-traces", *TWO_HOSTS, stuck, status=124)
    # Open MPI's lines, tagged with the host, follow when a rank sees its peer end first.
    ours = [line for line in run.said("timed out").err.splitlines() if not line.startswith("[n")]
    assert ours[-2:] == [ODD, OTHERS], run
    cluster.muster("--get-stack-traces", "-H", "n1", "true").said("no --timeout")


@pytest.mark.libraries("openmpi5")
def test_spawned_jobs_are_covered(cluster, mpi):
    steps = "n=2 stay=1", "await=go"
    run = cluster.start_muster("-H", "n1:1,n2:2", "-n", 1, mpi.program("spawner"), *steps)
    run.expect("waiting")
    await_stacks(cluster, pattern=r"rank 0 \(n1\) +main.*ranks 0-1 of job 2 \(n2\) +main.*MPI_")
    (cluster.head.scratch / "go").touch()
    run.wait()


def test_the_job_goes_on_unharmed(cluster, mpi):
    run = cluster.start_muster(*TWO_HOSTS, mpi.program("alltoall"), 1 << 20, 30)
    while run.status is None:
        cluster.muster("--stacks", status=None)
    run.wait()


def test_no_signal_is_lost_and_a_stopped_rank_stays_so(cluster):
    count = "n=0; trap 'n=$((n+1)); echo $n' USR1; echo up; while :; do :; done"
    run = start_and_await(cluster, "-n", 1, "bash", "-c", count, ranks=1)
    (rank,) = cluster.head.tasks("bash")
    for number in range(1, 11):
        dump = cluster.start_muster("--stacks")
        rank.kill(signal.SIGUSR1)
        run.expect(f"^{number}$")
        dump.wait()
    rank.kill(signal.SIGSTOP)
    wait_until(lambda: Task.read(rank.pid).state == "T", "the stop")
    assert "main" in cluster.muster("--stacks").out
    wait_until(lambda: Task.read(rank.pid).state == "T", "it to stay stopped")
    end(run)


CPP = """
#include <cstdio>
#include <unistd.h>
namespace solver {
template <class T> struct Grid {
    inline __attribute__((always_inline)) void wait(int n) const { while (n) pause(); }
    __attribute__((noinline)) void exchange(const T *, int n) const { wait(n); puts("?"); }
};
}
int main(int n, char **) { puts("up"); fflush(stdout); solver::Grid<int>().exchange(&n, n); }
"""
FORTRAN = """
module halo
contains
  subroutine exchange()
    call linger()
  end subroutine
end module
subroutine linger()
  print '(a)', 'up'
  flush(6)
  call sleep(600)
end subroutine
program solver
  use halo
  call exchange()
end program
"""


@pytest.mark.parametrize(
    "compiler, name, source, pattern",
    [
        ("g++ -O2", "a.cc", CPP, r"Grid<int>::exchange \(a.cc:7\) > \S*wait \(a.cc:6\) > pause\n"),
        ("gfortran", "a.f90", FORTRAN, r"MAIN \(a.f90:15\) > halo::exchange \S+ > linger \S+ > "),
    ],
    ids=["c++", "fortran"],
)
def test_names_are_readable_also_after_a_rebuild(cluster, scratch, compiler, name, source, pattern):
    (scratch / name).write_text(source)
    cluster.head.run(*compiler.split(), "-g", name)
    run = start_and_await(cluster, "-n", 1, "./a.out", ranks=1)
    (scratch / "a.out").unlink()
    await_stacks(cluster, pattern=pattern)
    end(run)


@pytest.mark.libraries("openmpi4")
def test_pythons_frames(cluster, mpi, env, scratch):
    if not (CACHE / "py-spy/bin/py-spy").exists():
        pytest.skip("py-spy is not installed")
    script = "from mpi4py import MPI\ndef wait():\n    MPI.COMM_WORLD.Ssend(b'', 0)\n"
    (scratch / "job.py").write_text(script + "print('up')\nwait()\n")
    line = "-H", "n1", mpi.python, "-u", "job.py"
    run = start_and_await(cluster, *line, ranks=1)
    await_stacks(cluster, pattern="PyEval.*MPI_Ssend").said("n1", "py-spy")
    end(run)
    run = start_and_await(
        cluster, *line, env={"PATH": f"{CACHE}/py-spy/bin:{env['PATH']}"}, ranks=1
    )
    await_stacks(
        cluster, pattern=exactly("rank 0 (n1)   <module> (job.py:5) > wait (job.py:3) > MPI_Ssend")
    )
    end(run)


def start_blocked_calls(cluster, seconds):
    """Returns the run, and the rank once all of its threads sleep."""
    source = ROOT / "tests/mpi/blocked_calls.c"
    cluster.head.run("cc", "-D_GNU_SOURCE", "-pthread", source, "-o", "blocked")
    run = cluster.start_muster("-H", "n1", "./blocked", seconds)
    run.expect("waiting")
    (rank,) = cluster["n1"].tasks("blocked")
    wait_until(lambda: states(rank) == {"S"}, "the calls")
    return run, rank


def states(process):
    threads = map(Task.read, os.listdir(f"/proc/{process.pid}/task"))
    return {thread.state for thread in threads if thread}


def test_blocking_calls_go_on_and_time_out_however_often_one_looks(cluster):
    run, _ = start_blocked_calls(cluster, 2)

    def has_ended():
        cluster.muster("--stacks", status=None)
        return run.status is not None

    wait_until(has_ended, "the timeouts", timeout=30)
    ended = run.wait().records("ended")
    assert len(ended) == 13 and not [call for call in ended if call.early]
    assert {call.error for call in ended} <= {0, errno.EAGAIN, errno.ETIME}


def test_a_restarted_call_shows_in_later_looks(cluster):
    run, rank = start_blocked_calls(cluster, 600)
    first = cluster.muster("--stacks", "-v").out
    wait_until(lambda: states(rank) == {"S"}, "the calls")
    assert "wait_in > in_epoll_wait" in first and cluster.muster("--stacks", "-v").out == first
    end(run)


def test_a_signal_that_comes_during_a_look_still_interrupts(cluster, scratch, env):
    """The rank stands still for as long as its unwinder waits to open the fake libdw."""
    os.mkfifo(scratch / "libdw.so.1")
    cluster["n1"].change(f"mount --bind {scratch}/libdw.so.1 $(readlink -f {LIBDW})")
    run, rank = start_blocked_calls(cluster, 600)
    look = cluster.start_muster("--stacks")
    wait_until(lambda: states(rank) == {"t"}, "the stop")
    rank.kill(signal.SIGUSR1)
    (scratch / "libdw.so.1").write_bytes(b"")
    run.expect(f"ended call=signalled error={errno.EINTR}")
    look.close()
    end(run)
    assert len(run.records("ended")) == 1


def start_long_write(cluster, scratch):
    """Returns the run and its rank, once that waits for a reader of the FIFO `slow`."""
    os.mkfifo(scratch / "slow")
    cluster.head.run("cc", ROOT / "tests/mpi/long_write.c", "-o", "long_write")
    run = cluster.start_muster("-H", "n1", "./long_write", "slow")
    run.expect("writing")
    (rank,) = cluster["n1"].tasks("long_write")
    wait_until(lambda: states(rank) == {"S"}, "the write")
    return run, rank


def test_a_long_write_is_not_cut_short(cluster, scratch):
    run, rank = start_long_write(cluster, scratch)
    with open(scratch / "slow", "rb") as slow:
        data = b""
        for _ in range(3):
            assert "write" in cluster.muster("--stacks").out
            rank.kill(signal.SIGWINCH)
            data += slow.read(100_000)
        data += slow.read((1 << 20) - len(data))
    assert data == bytes(i % 251 for i in range(1 << 20))
    assert run.wait().lines[-1] == f"wrote {1 << 20}"


def test_a_handler_still_ends_a_long_write(cluster, scratch):
    run, rank = start_long_write(cluster, scratch)
    cluster.muster("--stacks")
    rank.kill(signal.SIGUSR1)
    assert run.wait().lines[-1] == "wrote 65536"


def test_a_rank_in_a_long_write_can_be_stopped_and_killed(cluster, scratch):
    run, rank = start_long_write(cluster, scratch)
    cluster.muster("--stacks")
    rank.kill(signal.SIGSTOP)
    wait_until(lambda: states(rank) == {"T"}, "the stop")
    rank.kill(signal.SIGKILL)
    run.wait(status=137)


# The parent of a vfork() cannot be stopped until its child is gone.
UNSTOPPABLE = """
#include <stdio.h>
#include <unistd.h>
int main(void) {
    if (vfork() == 0) {
        dprintf(1, "up\\n");
        while (access("go", F_OK)) usleep(20000);
        _exit(0);
    }
}
"""


def test_ranks_that_cannot_be_read_hold_up_nobody(cluster, scratch):
    cluster.head.run("cc", "-xc", "-", "-o", "unstoppable", input=UNSTOPPABLE)
    programs = "./unstoppable", ":", "-n", 1, "true", ":", "-n", 2, *shell("echo up; read x <fifo")
    os.mkfifo(scratch / "fifo")
    run = start_and_await(cluster, "--oversubscribe", "-n", 1, *programs, ranks=3)
    gdb = cluster.start_muster("--debug", 2, input=f"shell echo attached; {UNTIL_GO}\n")
    gdb.expect("attached")
    for _ in range(2):
        lines = cluster.muster("--stacks").lines
        expected = "stuck in the kernel", "exited with status 0", "traced already, by gdb", "open"
        assert len(lines) == 4 and all(fact in line for fact, line in zip(expected, lines)), lines
    (scratch / "go").touch()
    gdb.wait()
    wait_until(lambda: not cluster.head.tasks("unstoppable"), "the stuck rank to go on")
    end(run)


@pytest.mark.direct
@pytest.mark.unsanitized
def test_a_host_without_libdw_and_a_user_without_root(cluster):
    hide = f"mount --bind /dev/null $(readlink -f {LIBDW})"
    cluster["n2"].change(hide)
    muster, guest = cluster.muster_for_guest(), {"account": "guest"}
    run = cluster.head.start(muster, "-H", "n1,n2", *shell(SLEEP), **guest)
    run.expect("up", count=2)
    wait_until(lambda: cluster["n1"].tasks("sleep") and cluster["n2"].tasks("sleep"), "the ranks")
    dump = cluster.head.run(muster, "--stacks", **guest).said("n2: no libdw", "sent")
    assert re.fullmatch(r"ranks 0-1 .*nanosleep\n", dump.out)
    cluster.muster("--stacks", status=2).said("no run of yours")
    cluster.head.change(hide)
    assert re.search(
        r"rank 1 \(n2\) +not read.*libdw", cluster.head.run(muster, "--stacks", **guest).out
    )
    end(run)


@pytest.mark.direct
def test_the_run_must_be_clear(cluster):
    cluster.muster("--stacks", status=2).said("no run")
    runs = [start_and_await(cluster, "-n", 1, *shell(SLEEP), ranks=1) for _ in range(2)]
    cluster.muster("--stacks", "-v", status=2).said("2 runs")
    cluster.muster("--stacks", "0" * 8, status=2).said("0" * 8)
    for run in runs:
        end(run)


def without_figures(text):
    """Two pids are a range only if the host started nothing between them."""
    words = re.sub(r"\b[0-9a-f]{8}\b|[0-9.]+", "N", " ".join(text.split()))
    return words.replace("pids N,N", "pids N-N")


@pytest.mark.direct
@pytest.mark.libraries("openmpi4")
def test_the_manual_shows_what_happens(cluster, scratch, stuck):
    shutil.copy(stuck, scratch)
    page = (ROOT / "man/muster-debug.7").read_text().split(".Sh WHAT RANKS USE")[0]
    steps = re.findall(r"^\$ muster (.*)\n((?:[^$.].*\n|\n)*)", page, re.M)
    assert len(steps) == 4
    for line, shown in steps:
        if line.endswith("&"):
            run = start_and_await(cluster, *shlex.split(line[:-1]), ranks=4)
        elif line == "--stacks":
            await_stacks(cluster, pattern=exactly(*shown.splitlines()))
        else:
            assert without_figures(cluster.muster(*line.split()).out) == without_figures(shown)
    end(run)
