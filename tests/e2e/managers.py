"""Drives tests/mpi/dispatcher.c, a manager that spawns and dismisses workers on request."""

import json
import subprocess

from harness import wait_until


class Manager:
    """One run of it, whose only first rank is on the first of `hosts`."""

    def __init__(self, cluster, mpi, hosts, *options, **more):
        self.cluster, self.program, self.groups = cluster, mpi.program("dispatcher"), 0
        self._counts = {}
        line = *options, *(("-H", hosts) if hosts else ()), "-n", 1, self.program
        self.run = cluster.start_muster(*line, stdin=subprocess.PIPE, **more)
        self.run.expect("^ready")

    def ask(self, count, *keys):
        """Asks for a spawn without waiting for it, and returns its group."""
        self.groups += 1
        self._counts[self.groups] = count
        self._say("start", self.groups, count, *keys)
        return self.groups

    def result(self, group):
        """The hosts of the group's workers by rank, or None if the spawn was refused."""
        if self.run.expect(rf"^(started|refused) group={group} ") == ["refused"]:
            return None
        pattern = rf"^done .* group={group} rank=(\d+) host=(\w+)"
        return [host for _, host in sorted(self.run.expect(pattern, count=self._counts[group]))]

    def start(self, count, *keys):
        return self.result(self.ask(count, *keys))

    def stop(self, *groups):
        """Dismisses the groups, by default the last, and waits until the HNP knows."""
        for group in groups or [self.groups]:
            self._say("stop", group)
            self.run.expect(f"^stopped group={group} ")
            wait_until(lambda: str(group) not in self._living_groups(), "the workers to exit")

    def visit(self, count, *keys):
        """Starts workers and dismisses them. Returns where they ran."""
        hosts = self.start(count, *keys)
        if hosts:
            self.stop()
        return hosts

    def await_idle(self, name):
        """Waits until the HNP knows that the host has no rank, output or results."""
        wait_until(
            lambda: all(h["idle"] for h in self.status()["hosts"] if h["name"] == name),
            f"{name} to be idle",
        )

    def finish(self, **expected):
        self.run.popen.stdin.close()
        return self.run.wait(**expected)

    def status(self):
        (launcher,) = json.loads(self.cluster.muster("--status", "--json").out)["launchers"]
        return launcher

    def slots(self):
        return {host["name"]: host["slots"] for host in self.status()["hosts"]}

    def _living_groups(self):
        return [job["argv"][-1] for run in self.status()["runs"] for job in run["jobs"]]

    def _say(self, *words):
        self.run.popen.stdin.write(" ".join(map(str, words)).encode() + b"\n")
