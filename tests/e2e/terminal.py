"""An interactive shell on a pseudo-terminal."""

import fcntl
import os
import re
import select
import shlex
import termios

from harness import MUSTER, wait_until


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
