"""--max-restarts: each attempt starts as the first did, with nothing of the last one alive."""

import hashlib
import os
import signal
import subprocess

import pytest

from bare_hosts import make_bare
from harness import FAILURE, MUSTER, Task, wait_until
from jobs import UNTIL_GO, keeper_on, muster_tasks, shell

ONCE = "--max-restarts", 1, "--grace", 0.2
KEPT_INPUT = 64 << 20


def attempts(first, later):
    return shell(f'if [ "$MUSTER_RESTART_COUNT" = 0 ]; then {first}; else {later}; fi')


def digest(data):
    return hashlib.md5(data).hexdigest() + "  -"


def drop_link(host):
    """Ends the host's logins, as a reset connection does."""
    for task in host.tasks():
        if task.name.startswith("sshd"):
            task.kill()


@pytest.mark.direct
def test_results_that_a_failed_attempt_left_behind_do_not_fail_the_next(cluster, scratch):
    program = attempts("touch part; echo up; exec sleep 600", "echo $MUSTER_RANK >whole")
    line = "--max-restarts", 3, "--grace", 0.2, "--collect", "out", "-H", "n1,n2"
    run = cluster.start_muster(*line, *program)
    run.expect("up", count=2)
    cluster["n2"].changed = True
    drop_link(cluster["n2"])
    run.wait().said("1 of 3", "n2: .* stays there")
    assert "2 of 3" not in run.err
    for rank, host in enumerate(["n1", "n2"]):
        assert (scratch / "out" / host / "whole").read_text() == f"{rank}\n"
    cluster["n2"].reboot()


@pytest.mark.parametrize(
    "wrapper", ["timeout 1h", "setsid", "setsid --fork", "trap '' TERM; setsid --fork"]
)
@pytest.mark.parametrize("output", ["", ">/dev/null 2>&1"])
def test_no_child_of_an_attempt_meets_the_next(cluster, wrapper, output):
    child = "flock lock.$MUSTER_RANK sh -c 'touch held.$MUSTER_RANK; sleep 600'"
    hold = f"{wrapper} {child} {output} &"
    fail = "until [ -e held.0 -a -e held.1 ]; do sleep 0.02; done; [ $MUSTER_RANK = 0 ] && exit 1"
    program = attempts(f"{hold} {fail}; sleep 600", "flock --nonblock lock.$MUSTER_RANK echo free")
    assert cluster.muster(*ONCE, "-H", "n1,n2", *program).lines == ["free", "free"]


def test_such_a_child_may_save_its_state_first(local, scratch):
    solver = "trap 'echo saved >state; exit' TERM; touch go; sleep 600 & wait"
    (scratch / "solver").write_text(solver)
    program = attempts(f"timeout 1h sh solver & {UNTIL_GO}; exit 1", "cat state")
    assert local.muster("--max-restarts", 1, "-n", 1, *program).lines == ["saved"]


@pytest.mark.direct
def test_ranks_that_outlive_their_link_are_ended_before_the_next_attempt(cluster):
    host = cluster["n1"]
    first = "exec flock lock sh -c 'echo up; exec sleep 600'"
    program = attempts(first, "flock --nonblock lock echo free")
    run = cluster.start_muster(*ONCE, "-H", "n1", *program)
    run.expect("up")
    keeper = Task.read(keeper_on(host).parent)
    daemon = Task.read(keeper.parent)
    os.kill(daemon.pid, signal.SIGSTOP)  # so it cannot notice the loss
    drop_link(host)
    try:
        assert run.wait().said("n1: ending the ranks").lines == ["up", "free"]
    finally:
        daemon.kill()


def test_a_successful_restart_keeps_its_detached_processes(local, scratch):
    detach = "setsid --fork sh -c 'touch go; exec sleep 600' >&- 2>&-"
    program = attempts("exit 1", f"{detach}; {UNTIL_GO}")
    run = local.start(MUSTER, *ONCE, "--keep-detached", "-n", 1, *program).wait()
    spared = wait_until(lambda: local.tasks("sleep"), f"the process that {run} left")
    for task in spared:
        task.kill()


@pytest.mark.parametrize("first", ["true", "head -c 700000 >/dev/null", "cat >/dev/null"])
@pytest.mark.parametrize("source", ["pipe", "file"])
def test_each_attempt_reads_the_same_stdin(cluster, scratch, source, first):
    data = os.urandom(3 << 20)
    (scratch / "input").write_bytes(b"skipped" + data)
    program = shell(f'[ $MUSTER_RESTART_COUNT = 2 ] && exec md5sum; {first}; exit 1')
    line = "--max-restarts", 2, "--grace", 0, "--stdin", "all", "-H", "n1:2,n2:1", *program
    with open(scratch / "input", "rb", buffering=0) as file:
        file.seek(len("skipped"))
        run = cluster.muster(*line, **({"stdin": file} if source == "file" else {"input": data}))
    assert run.lines == 3 * [digest(data)]


def test_a_pipe_goes_on_where_the_last_attempt_left_it(local):
    program = attempts("read line; echo $line; exit 1", "cat")
    run = local.start_muster(*ONCE, "-n", 1, *program, stdin=subprocess.PIPE)
    run.popen.stdin.write(b"one\n")
    run.expect("one", count=2)
    run.popen.stdin.write(b"two\n")
    run.popen.stdin.close()
    assert run.wait().lines == ["one", "one", "two"]


def test_a_file_that_the_job_overwrites_is_read_as_it_was(local, scratch):
    (scratch / "input").write_text("old\n")
    with open(scratch / "input") as file:
        program = attempts("cat; echo new >input; exit 1", "cat")
        assert local.muster(*ONCE, "-n", 1, *program, stdin=file).lines == ["old", "old"]


def test_input_past_the_limit(local, scratch):
    data = os.urandom(1 << 20) * (KEPT_INPUT >> 20)
    program = "-n", 1, *attempts("cat >/dev/null; [ -e change ] && echo >>input; exit 7", "md5sum")
    assert local.muster(*ONCE, *program, input=data).lines == [digest(data)]
    data += b"more"
    run = local.muster(*ONCE, *program, input=data, status=7).said("64 MiB", "from a file")
    assert run.out == "" and "1 of 1" not in run.err
    (scratch / "input").write_bytes(data)
    with open(scratch / "input") as file:
        assert local.muster(*ONCE, *program, stdin=file).lines == [digest(data)]
    (scratch / "change").touch()
    with open(scratch / "input") as file:
        assert local.muster(*ONCE, *program, stdin=file, status=7).said("has changed").out == ""


def test_endless_input_that_nobody_reads_allows_a_restart(local):
    program = attempts("exec <&-; sleep 1; exit 1", "head -c 3 | od -An -tx1")
    with open("/dev/zero") as zeros:
        assert local.muster(*ONCE, "-n", 1, *program, stdin=zeros).out.split() == 3 * ["00"]


def build(scratch, word):
    source = f"""#include <stdio.h>
        #include <stdlib.h>
        int main(void) {{
            puts("{word}");
            fflush(stdout);
            return system("if [ $MUSTER_RESTART_COUNT = 0 ]; then touch state.$MUSTER_RANK; "
                "exec sleep 600; elif [ -e state.$MUSTER_RANK ]; then "
                "echo kept $MUSTER_RANK; fi") != 0;
        }}"""
    subprocess.run(["cc", "-xc", "-", "-o", scratch / "built"], input=source.encode(), check=True)
    (scratch / "tool").write_bytes((scratch / "built").read_bytes())  # in place, as cp does
    (scratch / "tool").chmod(0o755)


@pytest.mark.direct
@pytest.mark.parametrize("option", ["--ship", "--preload-binary", "--preload-files=tool"])
def test_a_restart_sends_the_build_that_the_run_began_with(cluster, scratch, option):
    make_bare(cluster, "n1", "n2")
    build(scratch, "old")
    line = "--max-restarts", 99, "--grace", 0.3, option, "-H", "n0,n1,n2", "./tool"
    run = cluster.start_muster(*line)
    run.expect("old", count=3)
    wait_until(lambda: all(host.tasks("sleep") for host in cluster.hosts[:3]), "the states")
    os.rename(scratch / "tool", scratch / "running")
    build(scratch, "new")
    cluster["n2"].crash()
    await_ready = "until [ -e /run/ready ]; do sleep 0.02; done"
    cluster["n2"].reboot(f'ForceCommand {await_ready}; eval "$SSH_ORIGINAL_COMMAND"')
    cluster["n2"].scratch = scratch
    make_bare(cluster, "n2")
    cluster["n2"].run("touch", "/run/ready")
    run.wait()
    assert run.lines.count("old") == 6 and "new" not in run.lines
    assert {"kept 0", "kept 1"} <= set(run.lines)  # they start where they did


def footprint(host):
    """The descriptors and the heap, in KiB, of muster's largest processes there, and the files."""
    tasks = sorted(muster_tasks(host), key=Task.descriptors)[-2:]
    files = sum(1 for top in host.files() for _ in top.rglob("*"))
    return sum(map(Task.descriptors, tasks)), files, sum(t.kibibytes("RssAnon") for t in tasks)


def check_flat(cluster, scratch, program, restarts, options, kibibytes=256):
    early, late = 20, 20 + restarts
    pause = "echo at; until [ -e $SCRATCH/go.$MUSTER_RESTART_COUNT ]; do sleep 0.02; done"
    script = f"case $MUSTER_RESTART_COUNT in {early}|{late}) {pause};; esac; exec {program}"
    line = "--max-restarts", late, "--grace", 0, "-H", "n1:2,n2:2", *options, *shell(script)
    run = cluster.start_muster(*line, input="some input", env={"SCRATCH": scratch})
    seen = []
    for count, attempt in (4, early), (8, late):
        run.expect("^at$", count=count, timeout=900)
        seen.append([footprint(host) for host in cluster.hosts[:3]])
        (scratch / f"go.{attempt}").touch()
    run.wait(FAILURE)
    for before, after in zip(*seen):
        assert after[:2] == before[:2] and after[2] <= before[2] + kibibytes, seen


WITH_AND_WITHOUT_FILES = pytest.mark.parametrize("options", [[], ["--collect", "out"]], ids=str)


@pytest.mark.direct
@pytest.mark.unsanitized
@WITH_AND_WITHOUT_FILES
def test_restarts_leak_nothing(cluster, scratch, options):
    check_flat(cluster, scratch, "false", 500, options)


@pytest.mark.slow
@pytest.mark.direct
@pytest.mark.unsanitized
@WITH_AND_WITHOUT_FILES
def test_restarts_of_an_mpi_job_leak_nothing(cluster, scratch, mpi, options):
    libpmix = 60 * 40 if options else 0  # it keeps its dead clients while the keeper stays
    program = f"{mpi.program('misbehave')} 1 crash"
    check_flat(cluster, scratch, program, 60, options, 256 + libpmix)
