"""Links in every state, and a head that is slow, stopped or gone."""

import contextlib
import os
import signal
import time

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
    doomed = start_and_await(cluster, *lab, "-n", 1, *shell(SLEEP), ranks=1)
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
