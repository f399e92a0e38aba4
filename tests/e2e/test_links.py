"""Links in every state, and a head that is slow, stopped or gone."""

import contextlib
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import MUSTER, Task, wait_until
from jobs import (
    AS_A_JOB,
    SLEEP,
    UNTIL_GO,
    await_no_ranks,
    daemon_on,
    keeper_on,
    shell,
    start_and_await,
)

pytestmark = pytest.mark.direct

launchers = pytest.mark.parametrize("launcher", ["libssh2", "ssh"])

# A file server that is down: while $STALL exists, these calls hang for paths that it lists.
STALL = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static void stall(const char *path) {
    char part[99];
    FILE *list = fopen(STALL, "r");
    if (list && fscanf(list, "%98s", part) == 1 && strstr(path, part))
        for (fclose(fopen(STALL ".reached", "w")); access(STALL, F_OK) == 0;) usleep(20000);
    if (list) fclose(list);
}
#define REAL(name) ((int (*)())dlsym(RTLD_NEXT, name))
int open(const char *p, int flags, int mode) { stall(p); return REAL("open")(p, flags, mode); }
int remove(const char *p) { stall(p); return REAL("remove")(p); }
"""


@pytest.fixture
def file_server(local, scratch):
    """Gives LD_PRELOAD's value, and a context in which paths with the given part stall."""
    switch, library = scratch / "stall", scratch / "stall.so"
    flags = "-w", "-shared", "-fPIC", f'-DSTALL="{switch}"'
    local.run("cc", *flags, "-xc", "-", "-o", library, "-ldl", input=STALL)

    @contextlib.contextmanager
    def stalled(part):
        switch.write_text(part)
        yield
        wait_until((scratch / "stall.reached").exists, "the call to stall")
        time.sleep(5)  # past all that --link-timeout 1 allows
        switch.unlink()

    return library, stalled


def test_a_daemon_that_stalls_before_its_greeting(cluster, ssh):
    agent = ssh.script("agent", r"printf '\nmuster daemon ready\n'; exec cat 3>&1 >/dev/null")
    line = "--launch-agent", agent, "--connect-timeout", 2, "-H", "n1", "true"
    cluster.muster(*line, status=255).said("n1", "greeting", "--connect-timeout")


SHORT_WAITS = "--connect-timeout", 2, "--link-timeout", 1  # so a host waits for 8 s


def login_tasks(host):
    return [task for task in host.tasks() if task.name != "sshd"]


def links_of(task):
    with contextlib.suppress(OSError):
        return " ".join(os.readlink(path) for path in Path(f"/proc/{task.pid}/fd").iterdir())
    return ""


@pytest.fixture
def gate(cluster, scratch):
    """Makes a tool that waits for the test before it runs `real`."""

    class Gate:
        def make(self, name, real):
            (scratch / "bin").mkdir(exist_ok=True)
            path = scratch / "bin" / name
            wait = f"cd {scratch}; : >reached; {UNTIL_GO}"
            path.write_text(f'#!/bin/sh\n({wait}) </dev/null\nexec {real} "$@"\n')
            path.chmod(0o755)
            return path

        def hold_the_copy(self):
            """The host has no copy of muster, and stops just before it asks for one."""
            shutil.rmtree(cluster.home / ".cache/muster", ignore_errors=True)
            self.make("mktemp", "/usr/bin/mktemp")
            variables = f"PATH={scratch}/bin:$PATH XDG_CACHE_HOME={scratch}/cache"
            (cluster.home / ".bashrc").write_text(f"export {variables}\n")

        @contextlib.contextmanager
        def reached(self):
            wait_until((scratch / "reached").exists, "the login")
            yield
            (scratch / "go").touch()

    return Gate()


@pytest.mark.parametrize(
    "options",
    [("--launcher", "ssh"), ("--reconnect", 600), ("--link-timeout", 0)],
    ids=["ssh", "reconnect", "patient"],
)
def test_a_daemon_that_is_cut_off_during_its_login_exits(cluster, gate, options):
    daemon = "--daemon-path", gate.make("daemon", MUSTER)
    run = cluster.start_muster(*SHORT_WAITS, *options, *daemon, "-H", "n2", "true")
    with gate.reached():
        cluster["n2"].cut()
    wait_until(lambda: cluster["n2"].tasks("muster"), "the daemon")
    run.wait(status=255).said("n2")
    wait_until(lambda: not login_tasks(cluster["n2"]), "the daemon to exit", timeout=30)


def test_a_daemon_that_has_its_key_and_then_hears_nothing_exits(cluster, scratch):
    """The head's first 48 bytes are the key, and the start of the resumable stream."""
    start_only = "head -c 48; exec cat 3>&1 >/dev/null"
    (scratch / "deaf").write_text(f'#!/bin/bash\nexec {MUSTER} "$@" < <({start_only})\n')
    (scratch / "deaf").chmod(0o755)
    line = *SHORT_WAITS, "--reconnect", 600, "--daemon-path", scratch / "deaf", "-H", "n2", "true"
    run = cluster.start_muster(*line)
    wait_until(lambda: len(cluster["n2"].tasks("muster")) > 1, "the daemon and its keeper")
    cluster["n2"].cut()
    run.signal(signal.SIGKILL)
    wait_until(lambda: not cluster["n2"].tasks("muster"), "the daemon to exit", timeout=30)
    cluster["n2"].crash()


def test_a_cached_daemon_is_told_how_long_to_wait(cluster):
    for _ in "perhaps sent", "cached":
        run = start_and_await(cluster, *SHORT_WAITS, "-H", "n2", *shell(SLEEP), ranks=1)
        assert daemon_on(cluster["n2"]).args[1:] == ("--daemon", "8")
        run.signal(signal.SIGINT)
        run.wait(130)


def test_a_script_that_is_cut_off_from_its_copy_exits(cluster, scratch, gate):
    gate.hold_the_copy()
    run = cluster.start_muster(*SHORT_WAITS, "-H", "n2", "true")
    with gate.reached():
        cluster["n2"].drop_inbound()
    run.wait(status=255).said("n2")
    wait_until(lambda: not login_tasks(cluster["n2"]), "the script to exit", timeout=30)
    assert not list(scratch.glob("cache/muster/*"))


@pytest.mark.parametrize(
    "launcher, reconnect, stage",
    [("libssh2", 0, "copy"), ("libssh2", 0, "daemon"), ("ssh", 600, "daemon")],
)
def test_a_head_that_was_stopped_during_a_login_logs_in_again(
    cluster, gate, launcher, reconnect, stage
):
    options = "--launcher", launcher, "--reconnect", reconnect, "-H", "n2"
    if stage == "copy":
        gate.hold_the_copy()
    else:
        options += "--daemon-path", gate.make("daemon", MUSTER)
    run = cluster.start_muster(*SHORT_WAITS, *options, "hostname")
    with gate.reached():
        run.signal(signal.SIGSTOP)
    wait_until(lambda: not login_tasks(cluster["n2"]), "the host to give up", timeout=30)
    run.signal(signal.SIGCONT)
    assert run.wait().lines == ["n2"]


def test_a_later_login_does_not_wait_for_ever_for_a_frozen_daemon(cluster):
    n2 = cluster["n2"]
    line = *SHORT_WAITS, "--reconnect", 600, "-H", "n2", *shell(SLEEP)
    run = start_and_await(cluster, *line, ranks=1)
    daemon, before = daemon_on(n2), {task.pid for task in n2.tasks("muster")}

    def later_logins():
        return [task for task in n2.tasks("muster") if task.pid not in before]

    daemon.kill(signal.SIGSTOP)
    wait_until(lambda: any("socket" in links_of(task) for task in later_logins()), "a hand-over")
    n2.cut()
    run.signal(signal.SIGKILL)
    wait_until(lambda: not later_logins(), "the hand-over to end", timeout=30)
    n2.crash()


@launchers
@pytest.mark.parametrize(
    "timeout, outage", [(8, 7), pytest.param(60, 55, marks=pytest.mark.slow)], ids=str
)
def test_an_outage_just_short_of_the_timeout(cluster, scratch, launcher, timeout, outage):
    program = shell("echo up; until [ -e go ]; do echo busy; sleep 0.05; done; echo done")
    options = "--launcher", launcher, "--link-timeout", timeout, "-H", "n2"
    run = start_and_await(cluster, *options, *program, ranks=1)
    cluster["n2"].cut()
    time.sleep(outage)
    cluster["n2"].mend()
    (scratch / "go").touch()
    assert run.wait().lines[-1] == "done"


def test_a_frozen_daemon_on_a_healthy_host_is_lost(cluster):
    run = start_and_await(cluster, "--link-timeout", 3, "-H", "n2", *shell(SLEEP), ranks=1)
    daemon = daemon_on(cluster["n2"])
    os.kill(daemon.pid, signal.SIGSTOP)
    run.wait(status=255).said("n2", "silent", "takes a new login")
    os.kill(daemon.pid, signal.SIGCONT)


@launchers
def test_stopped_ranks_end_when_the_head_vanishes(cluster, launcher):
    cluster["n2"].change("sysctl -q net.ipv4.tcp_retries2=3")  # or TCP tries for 15 minutes
    options = "--launcher", launcher, "--link-timeout", 2, "-H", "n2"
    run = start_and_await(cluster, *options, *shell(SLEEP), ranks=1, **AS_A_JOB)
    os.killpg(run.pid, signal.SIGTSTP)
    wait_until(lambda: Task.read(run.pid).state == "T", "muster to stop")
    cluster["n2"].cut()
    await_no_ranks(cluster["n2"])
    os.killpg(run.pid, signal.SIGCONT)
    run.wait(status=255).said("n2")


@launchers
def test_a_login_shell_without_and_lists(cluster, scratch, launcher):
    (scratch / "odd").write_text('#!/bin/sh\ncase ${2%%exec*} in *"&&"*) exit 1; esac; eval "$2"\n')
    (scratch / "odd").chmod(0o755)
    cluster["n1"].change(f"sed -i '/^root:/s|/bin/bash|{scratch}/odd|' /etc/passwd")
    assert cluster.muster("--launcher", launcher, "-H", "n1", "hostname").lines == ["n1"]


def test_a_login_without_the_standard_path(cluster, private):
    (cluster.home / ".bashrc").write_text(f"PATH=/opt/mpi/bin; export XDG_CACHE_HOME={private}\n")
    for _ in "sent", "cached":
        run = cluster.muster("-H", "n1", "printenv", "PATH", env={"PATH": "/usr/bin"})
        assert run.out == "/usr/bin:/opt/mpi/bin\n"


@launchers
def test_a_start_up_file_that_prints_in_the_background(cluster, launcher):
    (cluster.home / ".bashrc").write_text("(while sleep 0.2; do echo tick tock; done) &\n")
    run = cluster.muster("--launcher", launcher, "-H", "n1", "sleep", 600, status=255)
    run.said("n1", "start-up file", "background")


@pytest.mark.unsanitized
@launchers
def test_small_stacks(cluster, launcher):
    (cluster.home / ".bashrc").write_text("ulimit -s 256\n")
    data = os.urandom(3 << 20)
    small = "sh", "-c", 'ulimit -s 256; exec "$@"', "sh"
    run = cluster.head.run(*small, MUSTER, "--launcher", launcher, "-H", "n1", "cat", input=data)
    assert run.stdout == data


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "part, command",
    [
        ("known_hosts", ("--add-host", "n2")),
        ("input", ("-n", 1, "--preload-files", "input", "true")),
    ],
    ids=["ssh-files", "preloads"],
)
def test_a_stalled_file_on_the_head_ends_no_run(cluster, scratch, file_server, part, command):
    library, stalled = file_server
    (scratch / "input").write_text("data")
    lab = "--cluster", "lab"
    cluster.muster(*lab, "--start", "--link-timeout", 1, "-H", "n1:2", env={"LD_PRELOAD": library})
    healthy = start_and_await(cluster, *lab, "-n", 1, *shell(f"echo up; {UNTIL_GO}"), ranks=1)
    with stalled(part):
        slow = cluster.start_muster(*lab, *command)
    (scratch / "go").touch()
    healthy.wait()
    slow.wait()
    cluster.muster(*lab, "--stop")


@pytest.mark.unsanitized
def test_a_slow_clean_up_ends_no_run(cluster, scratch, file_server):
    library, stalled = file_server
    (cluster.home / ".bashrc").write_text(f"export LD_PRELOAD={library}\n")
    lab = "--cluster", "lab"
    cluster.muster(*lab, "--start", "--link-timeout", 1, "-H", "n1:2")
    doomed = start_and_await(cluster, *lab, "-n", 1, "--pmi", "pmix", *shell(SLEEP), ranks=1)
    keeper = keeper_on(cluster["n1"])
    healthy = start_and_await(cluster, *lab, "-n", 1, *shell(f"echo up; {UNTIL_GO}"), ranks=1)
    with stalled("/tmp/muster."):
        os.kill(keeper.pid, signal.SIGKILL)
    doomed.wait(status=255).said("keeper")
    (scratch / "go").touch()
    healthy.wait()
    cluster.muster(*lab, "--stop")


def test_a_submission_that_is_too_large(local, scratch):
    (scratch / "hosts").write_bytes(b"localhost\n" + b"# caf\xe9 \n" * ((2 << 20) - 2))
    local.muster("--cluster", "lab", "--start", "-H", "localhost")
    local.muster("--cluster", "lab", "--hostfile", "hosts", "true", status=2).said("32 MiB")
    local.muster("--cluster", "lab", "--stop")
