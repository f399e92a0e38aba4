"""The options that shape input and output, and the odd descriptors that muster may be given."""

import os
import re
import signal
import subprocess

import pytest

from harness import wait_until
from jobs import UNTIL_GO, one_rank, shell, start_and_await

TWO = "-n", 2, "--oversubscribe"
BOTH = shell("echo out $MUSTER_RANK; echo err $MUSTER_RANK >&2")


@pytest.mark.parametrize(
    "options, out, err",
    [
        (["--tag-output"], "[1,1]<stdout>:out 1", "[1,1]<stderr>:err 1"),
        (["--output", "tag"], "[1,1]<stdout>:out 1", "[1,1]<stderr>:err 1"),
        (["-l"], "[1] out 1", "[1] err 1"),
        (["-prepend-pattern", "%g.%r%% "], "0.1% out 1", "0.1% err 1"),
    ],
)
def test_tags(local, options, out, err):
    run = local.muster(*TWO, *options, *BOTH)
    assert out in run.lines and err in run.err.splitlines()


def test_timestamps(local):
    run = local.muster("-n", 1, "--timestamp-output", "-l", "printf", r"a\n\nb\n")
    stamp = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3} \[0\] "
    assert re.fullmatch(f"{stamp}a\n{stamp}\n{stamp}b\n", run.out)


def test_musters_own_text_has_no_tag(local):
    run = local.muster("-n", 1, "-l", "--display-plan", "false", status=1)
    assert run.plans() and run.err.startswith("muster: ")


def test_musters_verdict_starts_a_line_of_its_own(local):
    run = local.muster("-n", 1, "sh", "-c", "printf dying >&2; exit 3", status=3)
    assert run.err.startswith("dying\nmuster: rank 0"), run


def test_an_unfinished_line_keeps_one_tag_and_one_rank(local, scratch):
    first = "printf a; until [ -e on ]; do sleep 0.02; done; printf b; exec sleep 600"
    run = local.start_muster(*TWO, "-l", *one_rank(0, first, f"{UNTIL_GO}; echo c; exit 3"))
    run.expect("a")
    (scratch / "on").touch()
    run.expect("b")
    (scratch / "go").touch()
    assert run.wait(status=3).out == "[0] ab\n[1] c\n"


def test_merged_stderr(local):
    run = local.muster("-n", 1, "--merge-stderr-to-stdout", *BOTH)
    assert (sorted(run.lines), run.err) == (["err 0", "out 0"], "")


@pytest.mark.parametrize("suffix, shown", [("", ["[0] out 0", "[1] out 1"]), (":nocopy", [])])
def test_a_directory_of_output(local, scratch, suffix, shown):
    for _ in range(2):  # the second run replaces the files of the first
        run = local.muster(*TWO, "-l", "--output-filename", f"100%r/logs{suffix}", *BOTH)
    assert sorted(run.lines) == shown
    assert (scratch / "100%r/logs/1/rank.1/stdout").read_text() == "out 1\n"
    assert (scratch / "100%r/logs/1/rank.0/stderr").read_text() == "err 0\n"


@pytest.mark.parametrize("new", ["new", ""])
def test_a_rerun_empties_both_files_of_a_rank(local, scratch, new):
    for program in BOTH, ("printf", new):
        local.muster("-n", 1, "--output-filename", "logs", *program)
    files = (scratch / "logs/1/rank.0").iterdir()
    assert {file.name: file.read_text() for file in files} == {"stdout": new, "stderr": ""}


def test_patterns_may_share_a_file(local, scratch):
    run = local.muster(*TWO, "-outfile-pattern", "all", "-errfile-pattern", "all", *BOTH)
    assert run.out == run.err == ""
    assert sorted((scratch / "all").read_text().splitlines()) == [
        "err 0",
        "err 1",
        "out 0",
        "out 1",
    ]


def test_much_output_reaches_files_and_stdout(local, scratch):
    run = local.muster("-n", 1, "--output", "file=log", "seq", 1000000)
    assert run.lines[-1] == "1000000" and (scratch / "log.1.0.stdout").read_bytes() == run.stdout


def test_a_file_that_cannot_be_written_ends_the_run(local, scratch):
    (scratch / "logs").touch()
    run = local.muster("-n", 1, "--output-filename", "logs:nocopy", "yes", status=1)
    assert run.said("Not a directory").err.count("cannot write") == 1
    assert re.search("logs/1/rank.0/std(out|err)", run.err)


def test_one_pipe_for_stdout_and_stderr_mixes_no_lines(local):
    script = f"yes {'0' * 5000} | head -n 2000 & yes {'x' * 5000} | head -n 2000 >&2; wait"
    run = local.muster(*TWO, *shell(script), stderr=subprocess.STDOUT)
    assert len(run.lines) == 8000 and set(run.lines) == {"0" * 5000, "x" * 5000}


@pytest.mark.parametrize("who, readers", [("1", [1]), ("all", [0, 1]), ("none", [])])
def test_who_reads_stdin(local, who, readers):
    run = local.muster(*TWO, "-l", "--stdin", who, "cat", input="text\n")
    assert sorted(run.lines) == [f"[{rank}] text" for rank in readers]


@pytest.mark.parametrize("option", ["--dry-run", "--stdin=none"])
def test_stdin_is_left_for_the_next_command(local, scratch, option):
    (scratch / "input").write_text("text\n")
    with open(scratch / "input") as file:
        local.muster("-n", 1, option, "cat", stdin=file)
        assert file.read() == "text\n"


@pytest.mark.parametrize("path, flags", [(".", os.O_RDONLY), (os.devnull, os.O_WRONLY)])
def test_stdin_that_cannot_be_read_is_empty(local, path, flags):
    fd = os.open(path, flags)
    run = local.muster("-n", 1, "wc", "-c", stdin=fd)
    os.close(fd)
    assert (run.lines, run.err) == (["0"], "")


@pytest.mark.parametrize("blocking", [True, False])
def test_descriptors_keep_their_mode(local, blocking):
    (stdin, feed), (drain, stdout) = os.pipe(), os.pipe()
    os.set_blocking(stdin, blocking)
    os.set_blocking(stdout, blocking)
    run = local.start_muster("-n", 1, *shell("echo; read n; seq $n"), stdin=stdin, stdout=stdout)
    with open(drain, "rb") as reader, open(feed, "wb", 0) as writer:
        reader.readline()
        writer.write(b"200000\n")
        assert [reader.readline() for _ in range(200000)][-1] == b"200000\n"
        assert os.get_blocking(stdin) == os.get_blocking(stdout) == blocking
        run.wait()
    os.close(stdin)
    os.close(stdout)


def test_output_to_a_closed_stdout_is_a_failure(local):
    local.muster("-n", 1, "echo", "lost", preexec_fn=lambda: os.close(1), status=1).said("stdout")


def test_a_reader_that_leaves_is_not_complained_of(local):
    reader, writer = os.pipe()
    os.close(reader)
    assert local.muster("-n", 1, "yes", stdout=writer, status=141).err == ""
    os.close(writer)


def test_ctrl_c_after_the_ranks_have_ended_leaves_a_stalled_reader(local, scratch):
    run = local.start_muster("-n", 1, *shell("seq 25000; touch done"))
    wait_until(lambda: (scratch / "done").exists() and not local.tasks("sh"), "the rank's end")
    run.signal(signal.SIGINT)
    assert wait_until(lambda: run.status, "muster to give up on its reader") == 130


def test_an_ignored_signal_stays_ignored(local, scratch):
    def as_nohup_does():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    script = f"trap 'echo later' USR1; echo up; {UNTIL_GO}"
    run = start_and_await(local, "-n", 1, *shell(script), ranks=1, preexec_fn=as_nohup_does)
    run.signal(signal.SIGHUP)
    run.signal(signal.SIGUSR1)
    run.expect("later")
    (scratch / "go").touch()
    run.wait()
