"""muster under an interactive shell, on a pseudo-terminal."""

import fcntl
import os
import re
import select
import shlex
import termios

import pytest

from harness import MUSTER, wait_until
from jobs import UNTIL_GO

pytestmark = pytest.mark.direct
CTRL_C, CTRL_D, CTRL_Z = "\x03", "\x04", "\x1a"
ERASE_LINE = "\r\x1b[K"


class Terminal:
    def __init__(self, host):
        self.fd, device = os.openpty()
        self.unread = ""
        self.shell = host.start(
            *("bash", "--norc", "--noediting", "+o", "history", "-i"),
            env={"PS1": "status $?> ", "MUSTER": MUSTER},
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **dict.fromkeys(("stdin", "stdout", "stderr"), device),
        )
        os.close(device)
        self.expect_prompt(0)

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def muster(self, *args, then="\n"):
        self.type(f'"$MUSTER" {shlex.join(map(str, args))}{then}')

    def expect(self, pattern):
        """Returns what the screen has shown since the last call, up to the end of the match."""

        def search():
            if select.select([self.fd], [], [], 0)[0]:
                self.unread += os.read(self.fd, 1 << 16).decode()
            return re.search(pattern, self.unread)

        end = wait_until(search, repr(pattern)).end()
        shown, self.unread = self.unread[:end], self.unread[end:]
        return shown

    def expect_prompt(self, status):
        shown = self.expect(r"status \d+> ")
        assert shown.endswith(f"status {status}> "), shown
        return shown


@pytest.fixture
def terminal(local):
    terminal = Terminal(local)
    yield terminal
    os.close(terminal.fd)


def test_typing_reaches_rank_0(terminal):
    terminal.muster("-n", 1, "sh", "-c", "printf 'name%s ' '?'; tr a-z A-Z")
    terminal.expect(r"name\? ")
    terminal.type(f"hello\n{CTRL_D}")
    assert "HELLO" in terminal.expect_prompt(0)


def test_ctrl_c(terminal, local):
    terminal.muster("-n", 1, "sleep", 600)
    wait_until(lambda: local.tasks("sleep"), "the rank")
    terminal.type(CTRL_C)
    terminal.expect_prompt(130)


def test_ctrl_z_then_bg_then_fg(terminal, local):
    terminal.muster("-n", 1, "sed", "-u", "s/^/got /")
    terminal.type("one\n")
    terminal.expect("got one")
    terminal.type(CTRL_Z)
    terminal.expect(r"(?s)Stopped.*> ")
    wait_until(lambda: local.tasks("sed")[0].state == "T", "the rank to stop")
    terminal.type("bg\n")
    wait_until(lambda: local.tasks("sed")[0].state != "T", "the rank to go on")
    terminal.expect_prompt(0)
    terminal.type("fg\n")
    terminal.expect("MUSTER")
    terminal.type(f"two\n{CTRL_D}")
    assert "got two" in terminal.expect_prompt(0)


def test_a_background_run_is_not_stopped(terminal, local, scratch):
    terminal.muster("-n", 1, "sh", "-c", f"{UNTIL_GO}; echo fini''shed", then=" &\n")
    wait_until(lambda: local.tasks("sh"), "the rank")
    terminal.expect_prompt(0)
    terminal.type("touch go; wait $!\n")
    assert "finished" in terminal.expect_prompt(0)


def test_a_hangup_ends_the_run(local):
    terminal = Terminal(local)
    terminal.muster("-n", 1, "sleep", 600)
    wait_until(lambda: local.tasks("sleep"), "the rank")
    os.close(terminal.fd)
    wait_until(lambda: not local.tasks(), "everything to end")


def test_a_slow_launch_shows_progress_and_erases_it(terminal, scratch):
    (scratch / "agent").write_text(f'{UNTIL_GO}; shift; exec sh -c "$*"')
    terminal.muster("-H", "tardy", "--launch-agent", "sh agent", "echo", "here")
    terminal.expect(re.escape(ERASE_LINE) + ".*tardy")
    (scratch / "go").touch()
    assert f"{ERASE_LINE}here\r\n" in terminal.expect_prompt(0)


def test_a_pipe_gets_no_progress(local, scratch):
    (scratch / "agent").write_text('sleep 2; shift; exec sh -c "$*"')
    assert local.muster("-H", "tardy", "--launch-agent", "sh agent", "true").err == ""
