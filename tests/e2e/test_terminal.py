"""muster under an interactive shell, on a pseudo-terminal."""

import os
import re

import pytest

from harness import wait_until
from jobs import UNTIL_GO
from terminal import Terminal

pytestmark = pytest.mark.direct
CTRL_C, CTRL_D, CTRL_Z = "\x03", "\x04", "\x1a"
ERASE_LINE = "\r\x1b[K"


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


def test_any_programs_lines_show_at_once(terminal, scratch):
    wait = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)"
    terminal.muster("-n", 1, "python3", "-c", f"print('ear' + 'ly')\n{wait}")
    terminal.expect("early")
    (scratch / "go").touch()
    terminal.expect_prompt(0)


def test_a_pipe_after_muster_gives_ranks_no_terminal(terminal):
    terminal.muster("-n", 1, "sh", "-c", "test -t 1; echo is $?", then=" | cat\n")
    assert "is 1" in terminal.expect_prompt(0)
