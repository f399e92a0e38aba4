"""--debug, --wait-for-debugger and the MPIR table, with a real gdb."""

import json
import re
import signal

import pytest

from harness import FAILURE, MUSTER, Task, wait_until
from jobs import SLEEP, TWO_HOSTS, UNTIL_GO, shell, start_and_await
from terminal import Terminal

COUNTER = """
#include <stdio.h>
#include <unistd.h>
volatile int answer = 1;
int main(void) {
    dprintf(1, "up\\n");
    while (access("go", F_OK)) usleep(20000);
    printf("answer %d\\n", answer);
}
"""


@pytest.fixture
def program(local, scratch):
    local.run("cc", "-g", "-xc", "-", "-o", "waiter", input=COUNTER)
    return scratch / "waiter"


def test_gdb_in_a_terminal(cluster, scratch, program):
    run = start_and_await(cluster, "-H", "n1,n2", *shell(f"{program}; true"), ranks=2)
    terminal = Terminal(cluster.head)
    terminal.muster("--debug", 1)
    terminal.expect(r"\(gdb\) ")
    terminal.type("shell echo on $(uname -n)\n")
    terminal.expect("on n2")
    terminal.type("continue\n")
    terminal.expect("Continuing")
    wait_until(lambda: cluster["n2"].tasks("waiter")[0].state == "S", "the rank to run")
    terminal.type("\x03")
    terminal.expect(r"(?s)SIGINT.*\(gdb\) ")
    terminal.type("set var answer = 42\nquit\ny\n")
    terminal.expect_prompt(0)
    terminal.type("stty -a | grep -o '[ ]icanon'; exit\n")
    terminal.expect(" icanon")
    (scratch / "go").touch()
    assert sorted(run.wait().lines[2:]) == ["answer 1", "answer 42"]


def test_commands_from_a_pipe_and_much_output(cluster, scratch, program):
    run = start_and_await(cluster, "-n", 1, program, ranks=1)
    commands = "echo\n" * 10000 + "shell seq 200000\nprint answer + 6\n"
    gdb = cluster.muster("--debug", "1,0", input=commands)
    assert "\n199999\n200000\n" in gdb.out and "$1 = 7" in gdb.out
    (scratch / "go").touch()
    run.wait()


def test_a_client_that_dies_leaves_the_rank_running(cluster, scratch, program):
    run = start_and_await(cluster, "-n", 1, program, ranks=1)
    terminal = Terminal(cluster.head)
    terminal.muster("--debug", 0, then="; exit\n")
    terminal.expect(r"\(gdb\) ")
    next(task for task in cluster.head.tasks("muster") if "--debug" in task.args).kill()
    (scratch / "go").touch()
    assert run.wait().lines == ["up", "answer 1"]


def test_a_run_ends_under_its_debugger(cluster, program):
    run = start_and_await(cluster, "-H", "n1", program, ranks=1)
    gdb = cluster.start_muster("--debug", 0, input="echo attached\\n\nshell sleep 600\n")
    gdb.expect("attached")
    run.signal(signal.SIGINT)
    assert run.wait(130).err == ""
    gdb.wait().said("the job is over")


def test_a_restart_ends_the_debugger(cluster, scratch):
    first = f"trap '' TERM; echo up; {UNTIL_GO}; [ $MUSTER_RANK = 0 ] && exec sleep 600; exit 1"
    script = f"if [ $MUSTER_RESTART_COUNT = 0 ]; then {first}; fi; {SLEEP}"
    line = "--max-restarts", 1, "--grace", 0.5, "-H", "n1,n2"
    run = start_and_await(cluster, *line, *shell(script), ranks=2)
    gdb = cluster.start_muster("--debug", 0, input="echo attached\\n\ncontinue\nshell sleep 600\n")
    gdb.expect("attached")
    (scratch / "go").touch()
    gdb.wait().said("the job is over")
    run.signal(signal.SIGINT)
    run.wait(FAILURE)


def test_what_cannot_be_debugged_is_explained(cluster, scratch):
    run = start_and_await(cluster, "-H", "n1", *shell(SLEEP), ranks=1)
    cluster.muster("--debug", 1, status=2).said("the last is 0")
    cluster.muster("--debug", "2,0", status=2).said("not running")
    cluster.muster("--debug", "./solver", status=2).said("not a rank")
    cluster["n1"].change("mount --bind /dev/null /usr/bin/gdb")
    assert "n1 has no gdb" in cluster.muster("--debug", 0, status=127).out
    run.signal(signal.SIGINT)
    run.wait(130)


def test_a_held_rank_starts_under_its_debugger(cluster, scratch, program):
    (scratch / "go").touch()
    run = cluster.start_muster("--wait-for-debugger", 1, "-H", "n1,n2", program)
    (line,) = run.expect("rank 1 on n2 waits for a debugger, as in: muster (.*)", stream="err")
    run.expect("answer 1")
    commands = "break main\ncontinue\nset var answer = 42\n"
    assert "Breakpoint 1, main" in cluster.muster(*line.split(), input=commands).out
    assert run.wait().lines == ["up", "answer 1", "up", "answer 42"]


def test_any_debugger_frees_a_held_rank(cluster, scratch, program):
    (scratch / "go").touch()
    run = cluster.start_muster("--wait-for-debugger", "all", "-n", 1, program)
    run.expect("debugger", stream="err")
    (rank,) = cluster.head.tasks("waiter")
    wait_until(lambda: Task.read(rank.pid).state == "T", "the hold")
    cluster.muster("--stacks")
    wait_until(lambda: Task.read(rank.pid).state == "T", "it to be held still")
    pending = (
        "shell until grep -q 'ShdPnd:.*20000$' /proc/$(pgrep waiter)/status; do sleep 0.02; done"
    )
    cluster.head.run(*shell('gdb -batch -p $(pgrep waiter) -ex "$0"'), pending)
    assert run.wait().lines == ["up", "answer 1"]


def test_held_ranks_can_be_interrupted(cluster):
    cluster.muster("--wait-for-debugger", 4, *TWO_HOSTS, "true", status=2).said("last rank is 3")
    run = cluster.start_muster("--wait-for-debugger", "all", *TWO_HOSTS, "echo", "ran")
    run.expect("ranks 0-3", stream="err")
    run.signal(signal.SIGINT)
    assert run.wait(130).out == ""


# As a debugger does it, with no help from muster's debug information.
SHOW_TABLE = r"""
set language c
set $i = 0
while $i < *(int *)&MPIR_proctable_size
    set $entry = *(char ***)&MPIR_proctable + 3 * $i++
    printf "entry %s %s %d\n", $entry[0], $entry[1], *(int *)&$entry[2]
end
"""


@pytest.mark.direct
@pytest.mark.unsanitized
def test_mpir_when_a_debugger_starts_muster(cluster, scratch):
    cluster.head.run("strip", "-o", "muster", MUSTER)
    before = "starti\nset *(int *)&MPIR_being_debugged = 1\nbreak MPIR_Breakpoint\ncontinue\n"
    after = "shell sleep 0.5; ls ran* || echo held\ncontinue\n"
    (scratch / "commands").write_text(before + SHOW_TABLE + after)
    line = "./muster", "-H", "n1,n2", *shell("echo $$ >ran$MUSTER_RANK")
    run = cluster.head.run("gdb", "-batch", "-x", "commands", "--args", *line)
    pids = [(scratch / f"ran{rank}").read_text().strip() for rank in range(2)]
    assert re.findall("^entry (.*)", run.out, re.M) == [f"n1 sh {pids[0]}", f"n2 sh {pids[1]}"]
    assert "held" in run.lines and "exited normally" in run.out


@pytest.mark.direct
def test_mpir_when_a_debugger_attaches(cluster, scratch, program):
    run = start_and_await(cluster, "-n", 2, "--oversubscribe", program, ranks=2)
    (launcher,) = json.loads(cluster.muster("--status", "--json").out)["launchers"]
    (scratch / "commands").write_text(SHOW_TABLE)
    shown = cluster.head.run("gdb", "-batch", "-p", launcher["pid"], "-x", "commands").out
    ranks = launcher["runs"][0]["jobs"][0]["ranks"]
    assert re.findall("^entry (.*)", shown, re.M) == [
        f"{r['host']} {program} {r['pid']}" for r in ranks
    ]
    (scratch / "go").touch()
    run.wait()
