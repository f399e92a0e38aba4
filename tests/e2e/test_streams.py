"""stdin, stdout and stderr, and readers that misbehave."""

import hashlib
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import FAILURE, Task, wait_until
from jobs import THREE_HOSTS, TWO_HOSTS, UNTIL_GO, muster_tasks, one_rank, shell, start_and_await

MIB = 1 << 20


@pytest.fixture
def pipe():
    """Its read end and its write end, as files that the test may close early."""
    ends = os.pipe()
    with open(ends[0], "rb", 0) as reader, open(ends[1], "wb", 0) as writer:
        yield reader, writer


def test_long_lines_of_six_ranks_never_mix(cluster):
    # head writes in blocks that end in the middle of lines.
    script = "yes $(printf %03000d 0 | tr 0 $MUSTER_RANK) | head -n 500"
    run = cluster.muster(*THREE_HOSTS, *shell(script))
    assert sorted(run.lines) == [str(rank) * 3000 for rank in range(6) for _ in range(500)]


@pytest.mark.direct
def test_lines_longer_than_the_credit_of_many_hosts(local):
    script = "for _ in 1 2; do printf '%0600000d %s\\nshort\\n' 0 $MUSTER_RANK | cat; done"
    run = local.muster("--launcher", "local", "-H", "h[1-40]:2", *shell(script))
    expected = sorted([f"{0:0600000} {rank}" for rank in range(80)] * 2 + ["short"] * 160)
    assert sorted(run.lines) == expected


@pytest.mark.direct
@pytest.mark.unsanitized
def test_a_stalled_reader_of_many_hosts_without_newlines(local):
    run = local.start_muster("--launcher", "local", "-H", "h[1-100]", "cat", "/dev/zero")

    def has_written(task):
        return int(Path(f"/proc/{task.pid}/io").read_text().split()[3]) > MIB

    wait_until(lambda: sum(map(has_written, local.tasks("cat"))) == 100, "a long line on each host")
    time.sleep(1)
    assert Task.read(run.pid).kibibytes("VmHWM") < 32 << 10
    run.signal(signal.SIGINT)
    assert "confirmed" not in run.wait(130).err


def test_each_ranks_lines_keep_their_order(cluster):
    run = cluster.muster(*TWO_HOSTS, *shell('seq -f "$MUSTER_RANK %.0f" 20000'))
    for rank in "0123":
        assert [int(line[2:]) for line in run.lines if line[0] == rank] == list(range(1, 20001))


def test_binary_stdin_arrives_intact(cluster):
    data = random.Random(1).randbytes(32_000_000)
    run = cluster.muster("-H", "n1", "sha256sum", input=data)
    assert run.out.split()[0] == hashlib.sha256(data).hexdigest()


def test_binary_data_comes_back_with_no_byte_added(cluster):
    data = random.Random(2).randbytes(4 * MIB) + b"x" * (3 * MIB)
    assert cluster.muster("-H", "n1", "cat", input=data).stdout == data


def test_stdin_goes_to_rank_0_alone(cluster):
    run = cluster.muster(*TWO_HOSTS, *shell("echo $MUSTER_RANK $(cat)"), input="hello\n")
    assert sorted(run.lines) == ["0 hello", "1", "2", "3"]


def test_stdin_and_stdout_may_be_files(local, scratch):
    (scratch / "in").write_bytes(b"line\n" * 200_000)
    with open(scratch / "in") as source, open(scratch / "out", "w") as sink:
        local.muster("-n", 1, "cat", stdin=source, stdout=sink)
    assert (scratch / "out").read_bytes() == (scratch / "in").read_bytes()


def test_the_run_ends_though_stdin_stays_open(cluster, pipe):
    assert cluster.muster("-H", "n1", "echo", "done", stdin=pipe[0]).lines == ["done"]


def test_a_rank_may_leave_endless_stdin_unread(cluster):
    with open("/dev/zero") as zeros:
        assert cluster.muster("-H", "n1", "head", "-c", 5, stdin=zeros).stdout == bytes(5)


def test_closed_standard_descriptors_do_no_harm(local, scratch):
    local.muster("-n", 1, *shell("cat; touch ran"), preexec_fn=lambda: os.closerange(0, 3))
    assert (scratch / "ran").exists()


def test_stdout_and_stderr_stay_apart(cluster):
    run = cluster.muster(*TWO_HOSTS, *shell("echo out; echo err >&2"))
    assert (run.out, run.err) == ("out\n" * 4, "err\n" * 4)


def test_a_prompt_shows_before_its_line_ends(cluster, pipe):
    program = shell("printf 'name? '; read name; echo hello $name")
    run = cluster.start_muster("-H", "n1", *program, stdin=pipe[0])
    run.expect(r"name\? ")
    pipe[1].write(b"you\n")
    assert run.wait().out == "name? hello you\n"


def test_tags_name_the_rank(cluster):
    run = cluster.muster("--tag-output", *TWO_HOSTS, *shell("echo rank $MUSTER_RANK"))
    assert sorted(run.lines) == [f"[1,{rank}]<stdout>:rank {rank}" for rank in range(4)]


def test_a_failing_ranks_last_words_are_kept(cluster):
    run = cluster.muster(*TWO_HOSTS, *one_rank(2, "seq 100000; printf end >&2; exit 1"), status=1)
    assert run.lines[-1] == "100000" and len(run.lines) == 100000 and "end" in run.err


def test_the_run_ends_when_its_reader_goes_away(cluster, pipe):
    run = cluster.start_muster(*TWO_HOSTS, "yes", stdout=pipe[1])
    assert pipe[0].read(2) == b"y\n"
    pipe[0].close()
    run.wait(status=FAILURE)


def test_a_full_disk_fails_the_run(cluster):
    with open("/dev/full", "w") as full:
        run = cluster.muster(*TWO_HOSTS, "echo", "lost", stdout=full, status=FAILURE)
    run.said("no space left")


def bytes_written(task):
    with open(f"/proc/{task.pid}/io") as counters:
        return int(dict(line.split(": ") for line in counters)["wchar"])


def await_back_pressure(hosts, ranks):
    """Waits until every `yes` has stopped making progress."""

    def progress():
        return [bytes_written(task) for host in hosts for task in host.tasks("yes")]

    def is_stuck():
        before = progress()
        time.sleep(0.5)
        return len(before) == ranks and progress() == before

    wait_until(is_stuck, "the ranks to be held back", timeout=30)


@pytest.mark.unsanitized
def test_a_stalled_reader_costs_little_memory(cluster, pipe):
    cluster.start_muster("-H", "n0:2,n1:2,n2:2", "yes", "x" * 100, stdout=pipe[1])
    await_back_pressure(cluster.hosts, 6)
    peaks = {str(task): task.kibibytes("VmHWM") for task in muster_tasks(*cluster.hosts)}
    assert len(peaks) >= 7 and max(peaks.values()) < 64 * 1024, peaks


@pytest.mark.unsanitized
def test_unread_stdin_costs_little_memory(cluster):
    writer = subprocess.Popen(["yes"], stdout=subprocess.PIPE)
    with writer:
        run = start_and_await(
            cluster, "-H", "n1", *shell("echo up; exec sleep 600"), ranks=1, stdin=writer.stdout
        )
        time.sleep(1)
        peaks = [task.kibibytes("VmHWM") for task in muster_tasks(*cluster.hosts)]
        run.signal(signal.SIGINT)
        run.wait(status=130)
    assert max(peaks) < 64 * 1024


@pytest.mark.parametrize("stream", ["stdout", "both"])
def test_ctrl_c_works_while_the_reader_stalls(cluster, pipe, stream):
    streams = {"stdout": pipe[1], "stderr": pipe[1] if stream == "both" else subprocess.PIPE}
    run = cluster.start_muster(*TWO_HOSTS, "yes", **streams)
    await_back_pressure(cluster.hosts, 4)
    run.signal(signal.SIGINT)
    run.wait(status=130)


def test_a_failure_ends_the_other_ranks_while_the_reader_stalls(cluster, pipe, scratch):
    program = one_rank(3, f"{UNTIL_GO}; exit 5", others="exec yes")
    run = cluster.start_muster(*TWO_HOSTS, *program, stdout=pipe[1])
    pipe[1].close()
    await_back_pressure(cluster.hosts, 3)
    (scratch / "go").touch()
    wait_until(lambda: not any(host.tasks("yes") for host in cluster.hosts), "the ranks to end")
    pipe[0].readall()
    run.wait(status=5).said("rank 3", "n2")


def test_a_stalled_reader_loses_no_output_and_no_host(cluster):
    program = shell("yes 123456789 | head -n 1000000")
    run = cluster.start_muster("--link-timeout", 2, "-H", "n1,n2", *program)
    await_back_pressure(cluster.hosts, 2)
    time.sleep(3)
    output = run.wait().stdout  # not compared whole: pytest would take hours to show a difference
    assert (output.count(b"123456789\n"), len(output)) == (2_000_000, 20_000_000)
