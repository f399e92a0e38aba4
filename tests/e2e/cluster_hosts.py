"""The hosts of tests/cluster, as tests see them. harness.py shows how they are used."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from harness import MUSTER, ROOT, Host, Run, Task, checked, libc

HOST_COUNT = 5
GUEST_ID = 4242
NEW_MOUNTS, NEW_NAME, NEW_IPC, NEW_PIDS, NEW_NETWORK = (1 << bit for bit in (17, 26, 27, 29, 30))


class Testbed:
    """The cluster itself, which outlives tests."""

    __test__ = False

    def __init__(self, shared):
        self.shared = [Path(path) for path in shared]
        self._env = {
            **os.environ,
            "CLUSTER": f"{os.environ.get('CLUSTER', 'e2e')}{os.getpid()}",
            "SHARE": ":".join(map(str, shared)),
        }
        self.dir = Path(self.command("dir").strip())

    def command(self, *args):
        line = [ROOT / "tests/cluster", *map(str, args)]
        return subprocess.check_output(line, env=self._env, text=True)

    def up(self):
        self.command("up", HOST_COUNT)
        subprocess.check_call(["cp", "-a", self.dir / "home", self.dir / "fresh-home"])

    def restore_homes(self):
        """Keeps ~/.cache, so that muster need not copy itself again for every test."""
        for entry in self.dir.glob("home/*/*"):
            if entry.is_symlink() or not entry.is_dir():
                entry.unlink()
            elif entry.name != ".cache":
                shutil.rmtree(entry)
        subprocess.check_call(["cp", "-aT", self.dir / "fresh-home", self.dir / "home"])


class ClusterHost(Host):
    """One sshd host. Commands run as root, or with account="guest" as the second account, which
    gets copies of the files among their arguments: see for_guest()."""

    def __init__(self, testbed, name, env, scratch):
        own_env = {"HOME": testbed.dir / "home/root", "USER": "root"}
        super().__init__(name, env, own_env, scratch)
        self.address = f"10.77.0.{int(name[1:]) + 1}"
        self.changed = False
        self._testbed = testbed

    def path(self, path):
        """Where this machine sees one of the host's files. Read through it; write with change()."""
        return Path(f"/proc/{self._init()}/root{path}")

    def log(self):
        """What sshd has logged since the host last booted."""
        return (self._testbed.dir / f"{self.name}.log").read_text()

    def change(self, script):
        """Runs a shell script that alters the host's /etc, mounts or network, for this test."""
        self.changed = True
        return self.run("sh", "-ec", script)

    def drop_inbound(self, *spared):
        """Drops the packets that arrive, but for those that match one of these nftables rules."""
        rules = "".join(f"{rule} accept; " for rule in spared)
        chain = f"chain input {{ type filter hook input priority 0; policy drop; {rules}}}"
        self.change(f"nft 'table inet test {{ {chain}; }}'")

    def crash(self):
        self._command("crash")

    def cut(self):
        self._command("cut")

    def shape(self, mbits=50, round_trip_ms=30, queue_ms=100):
        """Puts the host behind a slow line, until mend() or the end of the test."""
        self._command("shape", mbits, round_trip_ms, queue_ms)

    def mend(self):
        self._command("mend")

    def reboot(self, *sshd_config):
        """Starts the host afresh. The lines given override those of its sshd_config."""
        self._command("reboot", *sshd_config)

    def start(self, *args, account="root", env=None, **options):
        if account == "guest":
            env = {"HOME": self._testbed.dir / "home/guest", "USER": "guest", **(env or {})}
            options["uid"] = GUEST_ID
            args = [self.for_guest(arg) for arg in args]
        return super().start(*args, env=env, **options)

    def for_guest(self, arg):
        """Gives a copy in `scratch` for a file of the checkout, the build or the cache, which may
        be root's alone, and anything else as it is."""
        if not isinstance(arg, Path) or not any(map(arg.is_relative_to, self._testbed.shared)):
            return arg
        copy = self.scratch / arg.name
        if not copy.exists():
            shutil.copyfile(arg, copy)
            copy.chmod(0o755)
        return copy

    def files(self):
        if not self._init():
            return []
        mounted = {
            self.path(way) for shared in self._testbed.shared for way in (shared, *shared.parents)
        }
        found = [*self.path("/tmp").iterdir(), *self.path("/dev/shm").iterdir()]
        return [path for path in found if path not in mounted]

    def _command(self, verb, *args):
        self.changed = True
        self._testbed.command(verb, self.name, *args)

    def _init(self):
        with contextlib.suppress(FileNotFoundError):
            return int((self._testbed.dir / f"{self.name}.pid").read_text())

    def _tasks(self):
        init = self._init() and Task.read(self._init())
        if not init:
            return []
        roots = [os.getpid(), init.pid] if self.runs else [init.pid]  # orphans move to the last
        found = {t.pid: t for root in roots for t in Task.descendants(root, init.pid_space)}
        return [task for task in found.values() if "[listener]" not in task.args[0]]

    def _launch(self, args, cwd, uid=None, preexec_fn=None, **options):
        """Enters the host without nsenter in between, so that signals reach the command itself."""
        host, home = os.pidfd_open(self._init()), os.pidfd_open(os.getpid())

        def enter():
            checked(libc.setns(host, NEW_MOUNTS | NEW_NAME | NEW_IPC | NEW_NETWORK))
            os.chdir(cwd)
            if uid is not None:
                os.setgroups([])
                os.setgid(uid)
                os.setuid(uid)
            if preexec_fn:
                preexec_fn()

        checked(libc.setns(host, NEW_PIDS))
        try:
            return Run(args, preexec_fn=enter, **options)
        finally:
            checked(libc.setns(home, NEW_PIDS))
            os.close(host)
            os.close(home)


class Cluster:
    """The hosts for one test: n0, the head, and n1 to n4. They share `home`."""

    def __init__(self, testbed, env, scratch):
        self.dir = testbed.dir  # holds host_key, host_key.pub and home/
        self.hosts = [ClusterHost(testbed, f"n{i}", env, scratch) for i in range(HOST_COUNT)]
        self.head = self.hosts[0]
        self.env = env
        self.home = self.head.home
        self.muster, self.start_muster = self.head.muster, self.head.start_muster

    def __getitem__(self, name):
        return self.hosts[int(name[1:])]

    def muster_for_guest(self):
        """A copy of muster that the second account can run, wherever the checkout lies."""
        return self.head.for_guest(MUSTER)
