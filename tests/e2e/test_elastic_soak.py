"""The programs of examples/elastic on bare hosts that come and go, beside undisturbed runs."""

import importlib.util
import json
import os
import random
import re
import shutil
import time
from collections import defaultdict
from dataclasses import dataclass, field

import pytest

from bare_hosts import make_bare
from harness import ROOT, eventually
from jobs import shell

pytestmark = pytest.mark.direct
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")

SLOTS = {"n1": 1, "n2": 2, "n3": 1, "n4": 1}
LEAST_RANKS = 2
FIRST_SEED = int(os.environ.get("SOAK_SEED", 1))
ONCE_READY = 'until [ -e /run/ready ]; do sleep 0.02; done; eval "$SSH_ORIGINAL_COMMAND"'


@dataclass(frozen=True)
class Example:
    file: os.PathLike
    command: str  # with {steps} and {milliseconds} to fill in
    options: tuple = ()


def heat(mpi):
    return Example(mpi.program("heat", "examples/elastic"), "./heat {steps} {milliseconds}")


TRAINING = Example(
    ROOT / "examples/elastic/train.py",
    "/usr/bin/python3 train.py --steps {steps} --pause {milliseconds}e-3",
    ("--torch",),
)


@dataclass
class Attempt:
    """What its ranks have printed."""

    number: int = 0
    size: int = 0  # known from its first step
    hosts: dict = field(default_factory=dict)  # by rank
    steps: dict = field(default_factory=lambda: defaultdict(list))  # by rank

    def last_steps(self):
        return [steps[-1] for steps in self.steps.values()]


class Hosts:
    """Bare hosts with disks of their own, so that their caches outlast a reboot."""

    def __init__(self, cluster, disks):
        self.cluster, self.disks = cluster, disks

    def prepare(self, name):
        script = ""
        for folder, path in ("cache", self.cluster.home / ".cache"), ("copies", "/run/copies"):
            (self.disks / name / folder).mkdir(parents=True, exist_ok=True)
            script += f"mount --bind {self.disks / name / folder} {path}; "
        make_bare(self.cluster, name)
        self.cluster[name].change(f"{script}touch /run/ready")

    def reboot(self, name):
        self.cluster[name].reboot(f"ForceCommand {ONCE_READY}")
        self.cluster[name].scratch = self.cluster.head.scratch
        self.prepare(name)

    def unfinished_work(self, may_keep=()):
        """Copies that may hold results or were put aside, and output that waits for a head."""
        places = [f"*/*/muster-*/1/{place}" for place in ("copies/*/busy", "spools/*")]
        places += [f"{name}/*/muster-*/1/kept/*" for name in SLOTS if name not in may_keep]
        found = [path for place in places for path in self.disks.glob(place)]
        return [str(path.relative_to(self.disks)) for path in found]


@pytest.fixture(scope="module")
def disks(workspace):
    """The caches stay from test to test, so that PyTorch travels to each host only once."""
    yield workspace / "disks"
    shutil.rmtree(workspace / "disks")


@pytest.fixture
def hosts(cluster, disks):
    for copies in disks.glob("*/copies"):
        shutil.rmtree(copies)
    return Hosts(cluster, disks)


class Job:
    """An example that runs until finish(), and the faults that it meets on the way."""

    def __init__(self, hosts, example, members, *options):
        self.hosts, self.cluster, self.example = hosts, hosts.cluster, example
        self.scratch = self.cluster.head.scratch
        self.members = set(members)
        self.broken = {}  # how to repair each host that has crashed or is cut off
        self.history = []
        self.attempts = defaultdict(Attempt)  # by job
        self.results = []
        self._harmed = set()  # hosts, since the job last worked on all that it could have
        self._harmed_in = defaultdict(set)  # by attempt
        self._back_early = set()  # hosts whose last writes no later attempt may have replaced
        self._settled_attempt = 1
        self._out, self._err = (self.scratch.parent / name for name in ("out", "err"))
        self._bytes_read = 0
        self._start(options)

    def _start(self, options):
        shutil.copy(self.example.file, self.scratch)
        (self.scratch / "steps").write_text("1000000")
        command = self.example.command.format(steps="$(cat steps)", milliseconds=20)
        script = f"echo attempt $((MUSTER_RESTART_COUNT + 1)) on $(hostname); exec {command}"
        line = "--ship", "--prepend-pattern", "%j %r ", *self.example.options, *options
        line += "-n", f"{LEAST_RANKS}:{sum(SLOTS.values())}"
        line += "-H", ",".join(f"{name}:{SLOTS[name]}" for name in sorted(self.members))
        line += shell(script)
        if "--detach" in options:
            line = "--attach", *self.cluster.muster(*line, timeout=300).lines
        with open(self._out, "w") as out, open(self._err, "w") as err:
            self.run = self.cluster.start_muster(*line, stdout=out, stderr=err)
        self._await(lambda: self.attempts, "the start", timeout=300)
        self.id = self._status()["id"]
        self.settle()
        assert self.hosts.unfinished_work(), "the hosts keep their copies where nobody looks"

    def __str__(self):
        said = [line for line in self._err.read_text().splitlines() if line.startswith("muster")]
        return "\n".join([*self.history, "--- muster said:", *said[-40:]])

    def _status(self):
        (launcher,) = json.loads(self.cluster.muster("--status", "--json").out)["launchers"]
        return launcher["runs"][0]

    def _read(self):
        with open(self._out, "rb") as file:
            file.seek(self._bytes_read)
            text = file.read()
        for line in text[: text.rfind(b"\n") + 1].decode().splitlines(keepends=True):
            self._bytes_read += len(line)
            job, rank, words = line.rstrip("\n").split(" ", 2)
            attempt = self.attempts[int(job)]
            if found := re.fullmatch(r"attempt (\d+) on (\w+)", words):
                assert rank not in attempt.hosts, f"doubled: {line}{self}"
                attempt.number, attempt.hosts[rank] = int(found[1]), found[2]
            elif found := re.fullmatch(rf"step (\d+), rank {rank} of (\d+): \w+ [\d.]+", words):
                attempt.steps[rank].append(int(found[1]))
                attempt.size = int(found[2])
            else:
                assert words.startswith("result of "), f"garbled: {line}{self}"
                self.results.append(words)

    def _await(self, probe, what, **patience):
        def is_decided():
            self._read()
            return probe() or self.run.status is not None

        eventually(is_decided, **patience)
        assert self.run.status is None, f"status {self.run.status} before {what}\n{self}"
        assert probe(), f"waited in vain for {what}\n{self._status()}\n{self}"

    def _note(self, event):
        self._read()
        newest = max(attempt.number for attempt in self.attempts.values())
        self.history.append(f"attempt {newest}: {event}")

    def working(self):
        return sorted(self.members - set(self.broken))

    def settle(self):
        """Waits until each slot of each working host has a rank that takes new steps."""
        wanted = [name for name in self.working() for _ in range(SLOTS[name])]
        if len(wanted) < LEAST_RANKS:
            return
        current = self._status()["attempt"]
        self._read()
        before = {job: max(each.last_steps(), default=0) for job, each in self.attempts.items()}

        def is_working():
            job, newest = max(self.attempts.items())
            return (
                newest.number >= current
                and sorted(newest.hosts.values()) == wanted
                and len(newest.steps) == len(wanted)
                and min(newest.last_steps()) > before.get(job, 0) + 2
            )

        self._await(is_working, f"steps on {wanted}")
        self._note(f"works on {wanted}")
        newest = self.attempts[max(self.attempts)].number
        for number in range(self._settled_attempt, newest):
            self._harmed_in[number] = self._harmed
        self._harmed, self._settled_attempt = set(), newest

    def crash(self, name):
        self._note(f"crash {name}")
        self.cluster[name].crash()
        self._harmed.add(name)
        self.broken[name] = lambda: self.hosts.reboot(name)

    def cut(self, name):
        self._note(f"cut {name}")
        self.cluster[name].cut()
        self._harmed.add(name)
        self.broken[name] = self.cluster[name].mend

    def repair(self, name):
        self._note(f"repair {name}")
        self._back_early |= self._harmed & {name}
        self.broken.pop(name)()

    def add(self, name):
        self._change("--add-host", f"{name}:{SLOTS[name]}")
        self.members.add(name)

    def remove(self, name):
        self._change("--remove-host", name)
        self.members.remove(name)

    def _change(self, *words):
        self._note(" ".join(words))
        run = self.cluster.muster("--run", self.id, *words, status=None)
        assert run.status == 0, f"{run}\n{self}"

    def finish(self, name):
        """Sets a last step, which the job learns of when it starts again without this host."""
        last = max(self.attempts[max(self.attempts)].last_steps()) + 120
        (self.scratch / "steps").write_text(str(last))
        self.remove(name)
        assert self.run.wait(None).status == 0, self
        self._read()
        self._check_output()
        self._check_result()
        assert eventually(lambda: not self.hosts.unfinished_work(self._back_early), 20), (
            f"left behind: {self.hosts.unfinished_work(self._back_early)}\n{self}"
        )

    def _check_output(self):
        numbers = [attempt.number for _, attempt in sorted(self.attempts.items())]
        assert numbers == sorted(set(numbers)), self
        saved = 0  # the step of the last checkpoint; None if a fault may have cost one
        for _, attempt in sorted(self.attempts.items()):
            harmed = self._harmed_in[attempt.number]
            if attempt.steps:
                self._check_attempt(attempt, harmed, saved)
                saved = max(attempt.last_steps())
            if harmed:
                saved = None

    def _check_attempt(self, attempt, harmed, saved):
        where = f"attempt {attempt.number} on {attempt.hosts}\n{self}"
        first = min(steps[0] for steps in attempt.steps.values())
        last = max(attempt.last_steps())
        assert saved in (None, first - 1), f"from step {saved} to {first} in {where}"
        unheard = attempt.size - len(attempt.hosts)
        assert unheard <= sum(SLOTS[name] for name in harmed), where
        for rank, host in attempt.hosts.items():
            steps = attempt.steps.get(rank, [])
            end = first + len(steps) - 1
            assert steps == list(range(first, end + 1)), f"rank {rank} printed {steps} in {where}"
            # A fault can stop the ranks amid a step, which only some of them have printed.
            is_whole = end == last or (harmed and end == last - 1)
            assert is_whole or host in harmed, f"rank {rank} ends at {end} of {last} in {where}"

    def _check_result(self):
        (result,) = self.results
        alone = self.scratch.parent / "undisturbed"
        alone.mkdir()
        shutil.copy(self.example.file, alone)
        command = self.example.command.format(steps=result.split()[2], milliseconds=0)
        line = *self.example.options, "-n", 1, *command.split()
        assert self.cluster.muster(*line, cwd=alone).lines[-1] == result, self
        # The checkpoint at home is the last one: a run from it has no step to take.
        assert self.cluster.muster(*line).lines == [result], self


def crash_add_and_remove(hosts, example):
    for name in "n1", "n2", "n3":
        hosts.prepare(name)
    job = Job(hosts, example, ["n1", "n2"])
    job.add("n3")
    job.settle()
    job.crash("n1")
    job.settle()
    shutil.rmtree(hosts.disks / "n1/copies")  # it does not come back, so nobody can tidy there
    job.finish("n3")


@pytest.mark.slow_but_for("openmpi4")
def test_an_mpi_program_outlives_an_addition_a_crash_and_a_removal(hosts, mpi):
    crash_add_and_remove(hosts, heat(mpi))


@pytest.mark.slow
@needs_torch
def test_training_outlives_an_addition_a_crash_and_a_removal(hosts):
    crash_add_and_remove(hosts, TRAINING)


@pytest.mark.slow
@pytest.mark.libraries("openmpi4")
def test_a_host_that_was_removed_while_cut_off_keeps_no_daemon_once_it_is_back(hosts, mpi):
    for name in "n1", "n2", "n3":
        hosts.prepare(name)
    job = Job(hosts, heat(mpi), ["n1", "n2", "n3"], "--link-timeout", 2, "--detach")
    job.cut("n1")
    job.remove("n1")
    job.settle()
    job.repair("n1")
    job.add("n1")
    job.settle()
    job.finish("n3")


def strike(job, chance):
    """One fault, of a kind that is possible now. The run always keeps two hosts on its list."""
    targets = {
        job.crash: job.working(),
        job.cut: job.working(),
        job.add: sorted(set(SLOTS) - job.members - set(job.broken)),
        job.remove: sorted(job.members) if len(job.members) > 2 else [],
    }
    fault = chance.choice([fault for fault, names in targets.items() if names])
    fault(chance.choice(targets[fault]))


def soak(hosts, example, faults, seed, is_detached):
    chance = random.Random(seed)
    for name in SLOTS:
        hosts.prepare(name)
    job = Job(hosts, example, ["n1", "n2", "n3"], "--link-timeout", 2, *["--detach"] * is_detached)
    for _ in range(faults):
        for name in sorted(job.broken):
            if chance.random() < 0.5 or not job.working():
                job.repair(name)
        strike(job, chance)
        if chance.random() < 0.5:
            job.settle()
        else:
            time.sleep(3 * chance.random() ** 2)  # the next fault falls anywhere in the restart

    for name in sorted(job.broken):
        job.repair(name)
    for name in sorted(set(SLOTS) - job.members):
        job.add(name)
    job.settle()
    job.finish(chance.choice(sorted(SLOTS)))


BOTH_WAYS = pytest.mark.parametrize("is_detached", [False, True], ids=["attached", "detached"])


@pytest.mark.slow
@pytest.mark.libraries("openmpi4")
@BOTH_WAYS
def test_a_soak_of_an_mpi_program(hosts, mpi, is_detached):
    soak(hosts, heat(mpi), 35, FIRST_SEED + is_detached, is_detached)


@pytest.mark.slow
@needs_torch
@BOTH_WAYS
def test_a_soak_of_training(hosts, is_detached):
    soak(hosts, TRAINING, 15, FIRST_SEED + 2 + is_detached, is_detached)
