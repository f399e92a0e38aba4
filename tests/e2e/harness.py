"""What end-to-end tests are written with. conftest.py hands these out as fixtures.

    def test_on_this_machine(local, scratch):
        run = local.muster("-n", 2, "printenv", "MUSTER_RANK")     # must exit 0 in time
        assert sorted(run.lines) == ["0", "1"]
        run = local.muster("-n", 1, scratch / "missing", status=127)
        run.said("missing")                                        # a fact on stderr

    def test_across_hosts(cluster, mpi):                           # once for each MPI library
        cluster.muster("-H", "n1:2,n2:2", mpi.program("allreduce"))    # tests/mpi/allreduce.c

    @pytest.mark.direct                                            # not via a standing cluster
    def test_a_fault(cluster):
        run = cluster.start_muster("-H", "n1,n2", "sh", "-c", "echo up; exec sleep 600")
        run.expect("up", count=2)
        cluster["n2"].crash()
        run.wait(status=255).said("n2")

`local` and each of `cluster["n0"]` .. `cluster["n4"]` is a Host; `cluster.muster` runs on the
head, n0. Commands start in `scratch`, a fresh directory that all hosts see, with the variables
of the `env` fixture and no others. After every test, conftest.py checks that nothing is left
running, in a temporary directory or in /dev/shm, and that no sanitizer reported. Then it reboots
the hosts that the test changed and restores the homes.

Run: /usr/bin/python3 -m pytest tests/e2e [-k NAME] [--slow] [--standing]; $MUSTER names the binary.
"""

import contextlib
import ctypes
import glob
import json
import os
import re
import selectors
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).resolve().parents[2]
MUSTER = Path(os.environ.get("MUSTER", ROOT / "build/muster")).resolve()
DEADLINE = int(os.environ.get("DEADLINE", 90))  # seconds; it catches hangs, and is no test of speed
FAILURE = "any status but 0"
STANDING_NAME = "e2e"

libc = ctypes.CDLL(None, use_errno=True)


def checked(result):
    """Raises errno if a libc call failed."""
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def eventually(probe, timeout=DEADLINE):
    """Returns probe()'s first true result, or its last one when time runs out."""
    end = time.monotonic() + timeout
    pause = 0.002
    while not (result := probe()) and time.monotonic() < end:
        time.sleep(pause)
        pause = min(2 * pause, 0.1)
    return result


def wait_until(probe, what, timeout=DEADLINE):
    """Returns probe()'s first true result, or fails the test."""
    result = eventually(probe, timeout)
    assert result, f"waited {timeout} s in vain for {what}"
    return result


def word(value):
    return value if isinstance(value, bytes) else str(value)


@dataclass(frozen=True)
class Task:
    """A living process, under the pids that this machine gives it."""

    pid: int
    parent: int
    state: str
    name: str
    args: tuple
    pid_space: str

    @classmethod
    def read(cls, pid):
        """Returns None for a process that has ended."""
        try:
            name, rest = Path(f"/proc/{pid}/stat").read_bytes().split(b"(", 1)[1].rsplit(b") ", 1)
            state, parent = rest.decode().split()[:2]
            args = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).rstrip("\0").split("\0")
            space = os.readlink(f"/proc/{pid}/ns/pid")
        except (OSError, IndexError):
            return None
        task = cls(pid, int(parent), state, os.fsdecode(name), tuple(args), space)
        return None if state in "ZX" else task

    @staticmethod
    def children(pid):
        pids = set()
        for path in glob.glob(f"/proc/{pid}/task/*/children"):
            with contextlib.suppress(OSError):
                pids.update(map(int, Path(path).read_text().split()))
        return pids

    @classmethod
    def descendants(cls, pid, pid_space):
        """Those in one pid namespace that descend from `pid` without leaving it."""
        found, seen = {}, set()
        # A process whose parent ends during the walk moves up, so each list is read again.
        while fresh := cls.children(pid) - seen:
            seen |= fresh
            for task in map(cls.read, sorted(fresh)):
                if task and task.pid_space == pid_space:
                    below = cls.descendants(task.pid, pid_space)
                    found.update({each.pid: each for each in (task, *below)})
        return list(found.values())

    def kill(self, number=signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def _sleep_count(self):
        """How often it has gone to sleep, or None unless it is asleep now."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        asleep = re.search(r"^State:\s*S.*^voluntary_ctxt_switches:\s*(\d+)", status, re.M | re.S)
        return asleep and asleep[1]

    def descriptors(self):
        """Those that it holds while asleep. A keeper that is awake may be reading /proc."""

        def count_within_one_sleep():
            before = self._sleep_count()
            count = len(os.listdir(f"/proc/{self.pid}/fd"))
            return before and before == self._sleep_count() and count

        return wait_until(count_within_one_sleep, f"process {self.pid} to sleep")

    def cpu_ticks(self):
        fields = Path(f"/proc/{self.pid}/stat").read_bytes().rsplit(b") ", 1)[1].split()
        return int(fields[11]) + int(fields[12])

    def kibibytes(self, field):
        """A memory figure of /proc/PID/status, such as VmHWM or RssAnon."""
        return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1])

    def __str__(self):
        return f"{self.pid} {self.state} {' '.join(self.args)}"


class Run:
    """A command in a session of its own. Its output is read only inside expect() and wait().

    `stdout` and `stderr` hold the bytes so far, `out` and `err` the same as text.
    """

    def __init__(self, args, input=None, **options):
        self.args = [word(arg) for arg in args]
        self.stdout, self.stderr = bytearray(), bytearray()
        streams = {
            "stdin": subprocess.DEVNULL if input is None else subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "start_new_session": True,
        }
        self.popen = subprocess.Popen(self.args, bufsize=0, **{**streams, **options})
        self.pid = self.popen.pid
        self._selector = selectors.PollSelector()
        for pipe, sink in (self.popen.stdout, self.stdout), (self.popen.stderr, self.stderr):
            if pipe:
                self._selector.register(pipe, selectors.EVENT_READ, sink)
        if input is not None:
            self._input = memoryview(os.fsencode(input))
            os.set_blocking(self.popen.stdin.fileno(), False)
            self._selector.register(self.popen.stdin, selectors.EVENT_WRITE)

    @property
    def out(self):
        return os.fsdecode(bytes(self.stdout))

    @property
    def err(self):
        return os.fsdecode(bytes(self.stderr))

    @property
    def lines(self):
        return self.out.splitlines()

    def records(self, what):
        """The lines "WHAT key=value ..." that tests/mpi programs print, with keys as attributes."""
        found = [line.split() for line in self.lines if line.startswith(f"{what} ")]
        pairs = [[item.split("=", 1) for item in words[1:]] for words in found]
        return [
            SimpleNamespace(**{key: int(text) if text.isdigit() else text for key, text in line})
            for line in pairs
        ]

    def plans(self):
        """What --display-plan printed."""
        return [json.loads(line) for line in self.lines if line.startswith('{"')]

    @property
    def status(self):
        """None while it runs; 128+N if signal N ended it, as a shell would say."""
        code = self.popen.poll()
        return 128 - code if code is not None and code < 0 else code

    def signal(self, number):
        self.popen.send_signal(number)

    def expect(self, pattern, count=1, stream="out", timeout=DEADLINE):
        """Waits for `count` matches of a regular expression in `out` or `err`; returns all."""

        def matches():
            return re.findall(pattern, getattr(self, stream), re.MULTILINE)

        self._pump(lambda: len(matches()) >= count, timeout)
        assert len(matches()) >= count, f"expected {count} of {pattern!r} in {stream} of {self}"
        return matches()

    def wait(self, status=0, timeout=DEADLINE):
        """Waits for the end, and checks the status: a number, FAILURE, or None for any."""
        end = time.monotonic() + timeout
        self._pump(lambda: False, timeout)
        eventually(lambda: self.status is not None, end - time.monotonic())
        assert self.status is not None, f"no end after {timeout} s of {self}"
        assert not self._selector.get_map(), f"something holds the pipes of {self}"
        if status == FAILURE:
            assert self.status != 0, f"expected a failure of {self}"
        elif status is not None:
            assert self.status == status, f"expected status {status} of {self}"
        return self

    def said(self, *facts):
        """Checks that stderr matches each regular expression, as whole words in any case."""
        for fact in facts:
            found = re.search(rf"(?<!\w)(?:{fact})(?!\w)", self.err, re.IGNORECASE)
            assert found, f"expected {fact!r} in stderr of {self}"
        return self

    def close(self):
        self.popen.kill()
        self.popen.wait()
        for pipe in self.popen.stdin, self.popen.stdout, self.popen.stderr:
            if pipe:
                pipe.close()

    def _pump(self, done, timeout):
        end = time.monotonic() + timeout
        while self._selector.get_map() and not done() and time.monotonic() < end:
            for key, _ in self._selector.select(end - time.monotonic()):
                more = self._feed(key.fd) if key.data is None else self._drain(key.fd, key.data)
                if not more:
                    self._selector.unregister(key.fileobj)
                    key.fileobj.close()

    def _feed(self, fd):
        try:
            self._input = self._input[os.write(fd, self._input[: 1 << 16]) :]
        except BrokenPipeError:
            return False
        return len(self._input) > 0

    @staticmethod
    def _drain(fd, sink):
        data = os.read(fd, 1 << 20)
        sink += data
        return bool(data)

    def __str__(self):
        out, err = (data[-4000:].decode(errors="replace") for data in (self.stdout, self.stderr))
        return f"{self.args}\n--- status: {self.status}\n--- stdout:\n{out}\n--- stderr:\n{err}"


class Host:
    """Somewhere to run commands. Options beyond those named here go to subprocess.Popen."""

    def __init__(self, name, env, own_env, scratch):
        self.name, self.scratch = name, scratch
        self._env, self._own_env = env, own_env
        self.home = Path(own_env["HOME"])
        self.runs = []
        self.standing_options = None  # what to start a standing cluster with, under --standing
        self._standing = False

    def start(self, *args, env=None, **options):
        """Starts a command and returns its Run. In `env`, None removes a variable."""
        merged = {**self._own_env, **self._env, **(env or {})}
        variables = {name: word(value) for name, value in merged.items() if value is not None}
        run = self._launch(args, env=variables, **{"cwd": self.scratch, **options})
        self.runs.append(run)
        return run

    def run(self, *args, status=0, timeout=DEADLINE, **options):
        """Runs a command to its end; see Run.wait."""
        return self.start(*args, **options).wait(status, timeout)

    def start_muster(self, *args, **options):
        self._start_standing()
        return self.start(MUSTER, *args, **options)

    def muster(self, *args, status=0, timeout=DEADLINE, **options):
        return self.start_muster(*args, **options).wait(status, timeout)

    def tasks(self, name=None):
        """What the test has running here, or those of them with the given process name."""
        return [task for task in self._tasks() if name in (None, task.name)]

    def finish(self):
        """Ends what the test started here and did not wait for."""
        try:
            if self._standing:
                self.run(MUSTER, "--cluster", STANDING_NAME, "--stop")
        finally:
            for run in self.runs:
                run.close()

    def _start_standing(self):
        if self.standing_options is not None and not self._standing:
            self.run(MUSTER, "--cluster", STANDING_NAME, "--start", *self.standing_options)
            self._own_env["MUSTER_CLUSTER"] = STANDING_NAME
            self._standing = True

    def _launch(self, args, **options):
        return Run(args, **options)

    def _tasks(self):
        raise NotImplementedError

    def files(self):
        """What lies in the temporary directory and /dev/shm."""
        raise NotImplementedError


class LocalHost(Host):
    """This machine, with a home and a temporary directory of the test's own."""

    def __init__(self, env, scratch, private):
        self.tmp, home = private / "tmp", private / "home"
        self.tmp.mkdir()
        home.mkdir()
        own_env = {"HOME": home, "TMPDIR": self.tmp, "MUSTER_RUNTIME_DIR": private / "clusters"}
        super().__init__("localhost", env, own_env, scratch)
        self._there_before = set(self._shared_memory())

    @staticmethod
    def _shared_memory():
        return Path("/dev/shm").iterdir()

    def files(self):
        return [*self.tmp.iterdir(), *(set(self._shared_memory()) - self._there_before)]

    def _tasks(self):
        # pytest is a subreaper, so even an orphan stays among its descendants. So does the unshare
        # that started each of the cluster's hosts.
        found = Task.descendants(os.getpid(), os.readlink("/proc/self/ns/pid"))
        return [task for task in found if task.name != "unshare"]
