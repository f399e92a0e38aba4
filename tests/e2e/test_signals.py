"""Signals to muster, at every stage of a run."""

import os
import signal
import time

import pytest

from harness import Task, wait_until
from jobs import AS_A_JOB,  SLEEP, TWO_HOSTS, UNTIL_GO, one_rank, shell, start_and_await

FATAL = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL]
each_fatal_signal = pytest.mark.parametrize("number", FATAL, ids=lambda number: number.name)

STUBBORN = "trap 'echo told' TERM; echo up; touch go; while :; do sleep 0.02; done 2>&-"


@each_fatal_signal
def test_while_running(cluster, number):
    run = start_and_await(cluster, "-H", "n0,n1:2", *shell(SLEEP), ranks=3)
    run.signal(number)
    run.wait(status=128 + number)


@pytest.mark.direct
@each_fatal_signal
@pytest.mark.parametrize("launcher", ["libssh2", "ssh"])
def test_while_connecting(cluster, number, launcher):
    cluster["n2"].drop_inbound()
    run = cluster.start_muster("--launcher", launcher, "--connect-timeout", 600, *TWO_HOSTS, "true")
    wait_until(lambda: cluster["n1"].tasks(), "the first login")
    run.signal(number)
    run.wait(status=128 + number)


@each_fatal_signal
def test_while_tearing_down(cluster, number):
    run = cluster.start_muster("-H", "n1,n2", *one_rank(0, f"{UNTIL_GO}; exit 3", STUBBORN))
    run.expect("told")
    run.signal(number)
    assert run.wait(status=None).status in (3, 137 if number == signal.SIGKILL else 3)


@each_fatal_signal
def test_at_any_moment_of_the_launch(cluster, number):
    for delay in 0, 0.002, 0.005, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15:
        run = cluster.start_muster("-H", "n0:2,n1:2", "sleep", 600)
        time.sleep(delay)
        run.signal(number)
        run.wait(status=128 + number)


@pytest.mark.direct
@pytest.mark.parametrize("launcher", ["libssh2", "ssh", "local"])
def test_ctrl_c_lets_ranks_say_goodbye(cluster, launcher):
    script = "trap 'echo goodbye; exit' TERM; echo up; while :; do sleep 0.02; done"
    run = start_and_await(cluster, "--launcher", launcher, *TWO_HOSTS, *shell(script), ranks=4)
    os.killpg(run.pid, signal.SIGINT)  # a terminal signals the whole group, any ssh included
    assert run.wait(status=130).lines.count("goodbye") == 4


def test_a_second_ctrl_c_cuts_the_grace_short(cluster):
    script = "trap 'echo told; sleep 1.5; echo graced' TERM; echo up; while :; do sleep 0.02; done"
    run = start_and_await(cluster, "-H", "n1", *shell(script), ranks=1)
    run.signal(signal.SIGINT)
    run.expect("told")
    run.signal(signal.SIGINT)
    assert "graced" not in run.wait(status=130).out


def test_user_signals_reach_every_rank(cluster, scratch):
    script = f"trap 'echo one' USR1; trap 'echo two' USR2; echo up; {UNTIL_GO}"
    run = start_and_await(cluster, *TWO_HOSTS, *shell(script), ranks=4)
    for number, word in (signal.SIGUSR1, "one"), (signal.SIGUSR2, "two"):
        run.signal(number)
        run.expect(word, count=4)
    (scratch / "go").touch()
    assert len(run.wait().lines) == 12


@pytest.mark.direct
@pytest.mark.parametrize("launcher", ["libssh2", "ssh"])
def test_ctrl_z_stops_the_ranks_and_a_long_stop_loses_no_link(cluster, launcher):
    options = "--launcher", launcher, "--link-timeout", 2, "-H", "n0,n1,n2"
    run = start_and_await(cluster, *options, *shell(SLEEP), ranks=3, **AS_A_JOB)

    def stopped():
        ranks = [task for host in cluster.hosts for task in host.tasks("sleep")]
        return [task.state == "T" for task in (Task.read(run.pid), *ranks)]

    wait_until(lambda: stopped() == [False] * 4, "the ranks")
    os.killpg(run.pid, signal.SIGTSTP)
    wait_until(lambda: stopped() == [True] * 4, "muster and the ranks to stop")
    time.sleep(4)
    os.killpg(run.pid, signal.SIGCONT)
    wait_until(lambda: stopped() == [False] * 4, "muster and the ranks to go on")
    time.sleep(1)
    run.signal(signal.SIGINT)
    run.wait(status=130)


def test_killing_a_stopped_run_leaves_nothing(cluster):
    run = start_and_await(cluster, "-H", "n0,n1", *shell(SLEEP), ranks=2, **AS_A_JOB)
    os.killpg(run.pid, signal.SIGTSTP)
    wait_until(lambda: Task.read(run.pid).state == "T", "muster to stop")
    os.killpg(run.pid, signal.SIGKILL)
    run.wait(status=137)


SAVE = 'trap "sleep 3; echo saved; exit" TERM; echo up; while :; do sleep 0.05; done 2>/dev/null'


@pytest.mark.parametrize(
    "options, program, saved",
    [
        (("--grace", 60), shell(SAVE), True),
        (("--mca", "odls_base_sigkill_timeout", 60), (*shell('sh -c "$0"; exit'), SAVE), True),
        (("--grace", 0.1), shell(SAVE.replace("sleep 3", "sleep 600")), False),
    ],
    ids=["option", "behind-a-wrapper", "too-short"],
)
def test_grace(cluster, options, program, saved):
    run = start_and_await(cluster, *options, "-H", "n1", *program, ranks=1)
    run.signal(signal.SIGTERM)
    run.wait(status=143)
    assert ("saved" in run.lines) == saved


@pytest.mark.parametrize("name, options", [("ALRM", ()), ("XCPU", ("--forward-signals", "xcpu"))])
def test_further_signals_reach_the_ranks(cluster, name, options):
    script = f'trap "echo got; exit 0" {name}; echo up; while :; do sleep 600 & wait; done'
    run = start_and_await(cluster, *options, "-H", "n1,n2", *shell(script), ranks=2)
    run.signal(getattr(signal, f"SIG{name}"))
    run.wait()
    assert run.lines.count("got") == 2
