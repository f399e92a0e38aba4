"""--reconnect: links that are reset or cut, and come back or do not."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time

import pytest

from harness import MUSTER, wait_until
from jobs import SLEEP, UNTIL_GO, await_no_ranks, daemon_on, muster_tasks, shell, start_and_await

pytestmark = pytest.mark.direct

PATIENT = "--reconnect", 80
LAUNCHERS = pytest.mark.parametrize("launcher", ["libssh2", "ssh"])
WAITER = shell(f"echo up; {UNTIL_GO}; echo done")


def reset(host):
    """Ends the host's ssh connections, as a firewall or a restarted sshd would."""
    for task in host.tasks("sshd"):
        task.kill()


def await_news(run, text, count=1):
    run.expect(f"^muster: n.: .*{text}", count=count, stream="err")


@LAUNCHERS
def test_a_reset_link_comes_back_again_and_again(cluster, scratch, launcher):
    run = start_and_await(
        cluster, *PATIENT, "--launcher", launcher, "-H", "n1,n2", *WAITER, ranks=2
    )
    for count in range(1, 4):
        reset(cluster["n2"])
        await_news(run, "reconnected", count)
    (scratch / "go").touch()
    assert run.wait().lines == ["up", "up", "done", "done"]


@LAUNCHERS
def test_the_head_changes_its_address(cluster, scratch, launcher):
    line = *PATIENT, "--launcher", launcher, "--link-timeout", 1, "-H", "n1,n2"
    run = start_and_await(cluster, *line, *WAITER, ranks=2)
    cluster.head.change("ip address flush eth0; ip address add 10.77.0.200/16 dev eth0")
    (scratch / "go").touch()
    assert run.wait().said("silent", "reconnected").lines.count("done") == 2


def test_a_head_that_slept(cluster, scratch):
    run = start_and_await(cluster, *PATIENT, "--link-timeout", 1, "-H", "n1", *WAITER, ranks=1)
    run.signal(signal.SIGSTOP)
    time.sleep(4)  # longer than a daemon bears silence without the option
    run.signal(signal.SIGCONT)
    (scratch / "go").touch()
    assert run.wait().lines == ["up", "done"]


def test_output_and_an_exit_wait_for_the_link(cluster, scratch):
    program = shell(f"echo up; {UNTIL_GO}; seq 3000000; exit 3")
    run = start_and_await(cluster, *PATIENT, "-H", "n1", *program, ranks=1)
    cluster["n1"].change("mount --bind /dev/null ~/.ssh/authorized_keys")
    reset(cluster["n1"])
    await_news(run, "reconnecting for up to 80 s")
    (launcher,) = json.loads(cluster.muster("--status", "--json").out)["launchers"]
    assert launcher["hosts"][0]["state"] == "reconnecting"
    (scratch / "go").touch()
    (writer,) = wait_until(lambda: cluster["n1"].tasks("seq"), "the output")
    time.sleep(0.5)
    assert cluster["n1"].tasks("seq")[0].pid == writer.pid, "it must wait for the link"
    cluster["n1"].change("umount ~/.ssh/authorized_keys")
    assert run.wait(3).lines[1:] == [str(number + 1) for number in range(3000000)]


@pytest.mark.parametrize("is_reset", [True, False], ids=["reset", "silent"])
def test_both_ends_give_up_in_time(cluster, is_reset):
    line = "--reconnect", 1, "--link-timeout", 60 if is_reset else 1, "-H", "n1,n2"
    run = start_and_await(cluster, *line, *shell(SLEEP), ranks=2)
    if is_reset:
        cluster["n2"].change("mount --bind /dev/null ~/.ssh/authorized_keys")
        reset(cluster["n2"])
    else:
        cluster["n2"].cut()
    run.wait(255).said("n2", r"did not come back within 1 s \(--reconnect")
    await_no_ranks(cluster["n2"])


def test_a_dead_daemon_is_not_waited_for(cluster):
    run = start_and_await(cluster, "--reconnect", 600, "-H", "n1", *shell(SLEEP), ranks=1)
    daemon_on(cluster["n1"]).kill()
    run.wait(255).said("n1", "daemon gone")


@LAUNCHERS
@pytest.mark.parametrize("status", [0, 130])
def test_an_end_cleans_up_at_once(cluster, scratch, launcher, status):
    line = "--reconnect", 600, "--launcher", launcher, "-H", "localhost,n1,n2"
    run = start_and_await(cluster, *line, *WAITER, ranks=3)
    reset(cluster["n2"])
    await_news(run, "reconnected")
    run.signal(signal.SIGINT) if status else (scratch / "go").touch()
    run.wait(status)
    wait_until(lambda: not muster_tasks(*cluster.hosts), "the daemons to go")


def test_ctrl_c_reaches_a_host_behind_a_dead_link(cluster):
    run = start_and_await(cluster, "--reconnect", 600, "-H", "n1", *shell(SLEEP), ranks=1)
    cluster.head.change("ip address flush eth0; ip address add 10.77.0.200/16 dev eth0")
    run.signal(signal.SIGINT)
    run.wait(130).said("reconnected")
    assert not cluster["n1"].tasks("sleep")


def test_a_dead_control_master_is_passed_by(cluster, scratch):
    (cluster.home / ".ssh/config").write_text("ControlMaster auto\nControlPath ~/master-%h\n")
    master = cluster.head.start("ssh", "n1", "echo up; cat", stdin=subprocess.PIPE)
    master.expect("up")
    line = *PATIENT, "--launcher", "ssh", "--link-timeout", 1, "-H", "n1"
    run = start_and_await(cluster, *line, *WAITER, ranks=1)
    cluster.head.change("ip address flush eth0; ip address add 10.77.0.200/16 dev eth0")
    (scratch / "go").touch()
    assert run.wait(timeout=25).lines == ["up", "done"]
    reset(cluster["n1"])


def test_a_standing_cluster_reconnects(cluster, scratch):
    lab = "--cluster", "lab"
    cluster.muster(*lab, "--start", "--reconnect", 600, "-H", "n1:1,n2:1")
    run = start_and_await(cluster, *lab, *WAITER, ranks=2)
    reset(cluster["n1"])
    await_news(run, "reconnected")
    (scratch / "go").touch()
    assert run.wait().lines.count("done") == 2
    cluster.muster(*lab, "--stop")


OFFER_A_CHANNEL = """
import os, socket, sys
name = sys.argv[1]
daemon, (ours, theirs) = socket.socket(socket.AF_UNIX), socket.socketpair()
daemon.connect("\\0muster-link." + name)
try:
    socket.send_fds(daemon, [bytes.fromhex(name) + bytes(24)], [theirs.fileno()] * 2)
except BrokenPipeError:
    pass
theirs.close()
print(len(ours.recv(8)))
"""


@pytest.mark.parametrize("account", ["root", "guest"])
def test_only_its_own_hnp_takes_a_daemon_up(cluster, scratch, account):
    run = start_and_await(cluster, *PATIENT, "-H", "n1", *WAITER, ranks=1)
    (name,) = re.findall(r"@muster-link\.(\w+)", cluster["n1"].run("cat", "/proc/net/unix").out)
    offer = cluster["n1"].run(sys.executable, "-c", OFFER_A_CHANNEL, name, account=account)
    assert offer.lines == ["0"]
    (scratch / "go").touch()
    assert run.wait().err == ""


def test_the_key_is_no_variable_of_the_ranks(cluster):
    assert "LINK_KEY" not in cluster.muster(*PATIENT, "-H", "n1", "env").out


def test_a_daemon_that_cannot_reconnect_is_named(cluster, scratch):
    (scratch / "old").write_text(f'#!/bin/sh\nunset MUSTER_LINK_KEY; exec {MUSTER} "$@"\n')
    (scratch / "old").chmod(0o755)
    line = *PATIENT, "--daemon-path", scratch / "old", "-H", "n1", "true"
    cluster.muster(*line, status=255).said("n1", "--reconnect 0")


def test_tunnelled_ranks_lose_nothing(cluster, mpi):
    line = *PATIENT, "--network", "ssh", "-H", "n1:1,n2:2", "-n", 1
    run = cluster.start_muster(*line, mpi.program("spawner"), "n=2 times=4")
    for count in 1, 2:
        run.expect("^child", count=count * 2)
        reset(cluster[f"n{count}"])
    assert len(run.wait().records("child")) == 8


FAULTS = 10  # of each seed


@pytest.mark.libraries("openmpi5")
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 50))]
)
def test_random_outages_lose_and_double_nothing(cluster, mpi, seed):
    chance = random.Random(seed)
    script = f"exec 9<&0; cat <&9 >&2 & {mpi.program('spawner')} 'n=2 times=8' </dev/null && wait"
    line = *PATIENT, "--link-timeout", 0.8, "--launcher", chance.choice(["libssh2", "ssh"])
    line += ("-H", "n1:1,n2:2", "-n", 1, *shell(script))
    run = cluster.start_muster(*line, stdin=subprocess.PIPE)
    run.expect("^child")
    sent = 0
    for _ in range(FAULTS):
        for _ in range(chance.randrange(20)):
            os.write(run.popen.stdin.fileno(), b"%09d\n" % sent)
            sent += 1
            time.sleep(chance.uniform(0, 0.02))
        host = cluster[chance.choice(["n1", "n2"])]
        if chance.random() < 0.6:
            reset(host)
        else:
            host.cut()
            time.sleep(chance.uniform(0, 1.5))
            host.mend()
    run.popen.stdin.close()
    run.wait()
    assert re.findall(r"^\d+$", run.err, re.M) == [f"{number:09d}" for number in range(sent)]
    assert (len(run.records("spawned")), len(run.records("child"))) == (8, 16), run
