"""A run whose hosts come and go: stated slots, retired hosts, and idle hosts that are switched off.

Where a test gives a long --link-timeout or --reconnect, waiting for that would exceed the deadline.
"""

import json
import os
import random
import signal

import pytest

from harness import FAILURE, wait_until
from jobs import SLEEP, UNTIL_GO, muster_tasks, shell, start_and_await
from managers import Manager

pytestmark = pytest.mark.direct

one_library = pytest.mark.libraries("openmpi4")
two_protocols = pytest.mark.libraries("openmpi4", "mpich5")
LAB = "--cluster", "lab"
PATIENT = "--link-timeout", 900
patient_links = pytest.mark.parametrize(
    "options", [PATIENT, ("--reconnect", 900, "--link-timeout", 8)], ids=["plain", "reconnect"]
)


def await_daemon_gone(host):
    wait_until(lambda: not muster_tasks(host), f"the daemon on {host.name} to leave")


def switch_off(manager, name):
    """No packet tells the head."""
    manager.await_idle(name)
    manager.cluster[name].cut()
    manager.cluster[name].crash()


@pytest.fixture
def lab(cluster, env):
    cluster.muster(*LAB, "--start", "-H", "n1:2,n2:2,n3:2")
    env["MUSTER_CLUSTER"] = "lab"
    yield cluster
    cluster.muster("--stop", status=None)


def members(cluster):
    (launcher,) = json.loads(cluster.muster("--status", "--json").out)["launchers"]
    return {host["name"]: host["slots"] for host in launcher["hosts"] if host["state"] == "up"}


@pytest.mark.slow_but_for("openmpi4")
def test_a_hostfile_that_grows_fills_only_its_new_host(cluster, mpi, scratch):
    manager = Manager(cluster, mpi, "n0:1")
    (scratch / "more").write_text("n1 slots=2\n")
    assert manager.start(2, "add-hostfile=more") == ["n1", "n1"]
    (scratch / "more").write_text("n1 slots=2\nn2 slots=2\nno-such-host slots=0\n")
    assert manager.start(2, "add-hostfile=more") == ["n2", "n2"]
    assert manager.start(1, "add-hostfile=more") is None
    assert manager.slots() == {"n0": 1, "n1": 2, "n2": 2}
    manager.stop(1, 2)
    (scratch / "more").write_text("n1 slots=2\nn2 slots=2\nn1 slots=0\nn2 slots=-2\nn3 slots=1\n")
    assert manager.start(1, "add-hostfile=more") == ["n3"]
    wait_until(lambda: manager.slots() == {"n0": 1, "n3": 1}, "n1 and n2 to leave")
    manager.finish()


def test_a_sign_adjusts_slots(cluster, mpi, scratch):
    manager = Manager(cluster, mpi, "n0:2")
    assert manager.start(1, "add-host=n1:+1") == ["n1"]
    assert manager.start(1, "add-host=n1:+2") == ["n1"]
    assert manager.slots()["n1"] == 3
    assert manager.visit(1, "add-host=n1:-1") == ["n0"]
    assert manager.slots()["n1"] == 2
    (scratch / "more").write_text("n1 slots=+9 max_slots=3\n")
    assert manager.visit(1, "add-hostfile=more") == ["n1"]
    assert manager.slots()["n1"] == 3
    assert manager.start(1, "host=n1:+1") is None
    manager.finish().said("only add-host")


@two_protocols
def test_a_bare_name_makes_room_only_while_its_children_live(cluster, mpi):
    manager = Manager(cluster, mpi, "n1:1")
    for count in 1, min(2, len(os.sched_getaffinity(0))), 1:
        assert manager.start(count, "add-host=n1") == ["n1"] * count
        assert manager.slots() == {"n1": 1 + count}
        manager.stop()
        assert manager.slots() == {"n1": 1}
    assert manager.start(1) is None
    manager.finish()


def test_a_retired_host_leaves_with_its_last_rank_and_can_return(cluster, mpi):
    manager = Manager(cluster, mpi, "n0:1,n1:2,n2:1")
    assert manager.start(1) == ["n1"]
    assert manager.visit(1, "add-host=n1:0") == ["n2"]
    assert manager.start(2) is None
    assert [h["state"] for h in manager.status()["hosts"] if h["name"] == "n1"] == ["leaving"]
    manager.stop(1)
    await_daemon_gone(cluster["n1"])
    assert manager.slots() == {"n0": 1, "n2": 1}
    assert manager.start(2, "add-host=n1:2") == ["n1", "n1"]
    manager.finish()


@one_library
def test_a_host_is_retired_under_any_name_and_returns_by_its_port(cluster, mpi, scratch):
    cluster["n1"].reboot("Port 22", "Port 2222", "Match LocalPort 22", "DenyUsers root")
    known_hosts = cluster.home / ".ssh/known_hosts"
    key = " ".join((cluster.dir / "host_key.pub").read_text().split()[:2])
    known_hosts.write_text(f"{known_hosts.read_text()}[n1]:2222 {key}\n")
    (scratch / "more").write_text("n1 slots=1 port=2222\nn2 slots=1\n")
    manager = Manager(cluster, mpi, "n0:2")
    assert manager.visit(2, "add-hostfile=more") == ["n1", "n2"]
    assert manager.visit(1, f"add-host=n1:0,{cluster['n2'].address}:0") == ["n0"]
    await_daemon_gone(cluster["n1"])
    await_daemon_gone(cluster["n2"])
    assert manager.visit(1, "add-host=n1:0") == ["n0"]
    assert manager.visit(1, "add-host=n1:1") == ["n1"]
    manager.finish()


@two_protocols
@pytest.mark.parametrize("option", [("--network", "ssh"), ("--preload-files", "data"), ("--ship",)])
@pytest.mark.slow_but_for("mpich5")
def test_a_host_returns_while_its_keeper_is_still_ending(cluster, mpi, scratch, option):
    (scratch / "data").write_text("x")
    manager = Manager(cluster, mpi, "n0:2", *option)
    for _ in range(3):
        assert manager.visit(1, "add-host=n1:1") == ["n1"]
        retiring = manager.ask(1, "add-host=n1:0")
        returning = manager.ask(1, "add-host=n1:1")
        assert (manager.result(retiring), manager.result(returning)) == (["n0"], ["n1"])
        manager.stop(retiring, returning)
    manager.finish()


@one_library
def test_the_host_key_does_not_overfill_a_member(lab, mpi):
    other = start_and_await(lab, "-H", "n2:2", *shell(SLEEP), ranks=2)
    manager = Manager(lab, mpi, "n1")
    assert manager.start(1, "host=n2:6") is None
    other.signal(signal.SIGINT)
    other.wait(status=FAILURE)
    assert manager.start(2, "host=n2:6") == ["n2", "n2"]
    assert members(lab)["n2"] == 2
    manager.finish()


def test_a_removed_member_returns_as_one_under_two_names(lab):
    lab.muster("--remove-host", "n3")
    await_daemon_gone(lab["n3"])
    lab.muster("--add-host", f"{lab['n3'].address}:1")
    lab.muster("--add-host", "n3:2")
    assert sorted(lab.muster("hostname").lines) == ["n1", "n1", "n2", "n2", "n3", "n3"]


def test_the_command_adjusts_and_retires_too(lab):
    lab.muster("--add-host", "n1:+2,n2:-1,n3:0,n4:+1")
    await_daemon_gone(lab["n3"])
    assert members(lab) == {"n1": 4, "n2": 1, "n4": 1}
    lab.muster("--add-host", "n3:0").said("n3 is not in cluster lab")
    lab.muster("-H", "n1:+1", "true", status=2).said("only add-host")


def test_a_rebooted_member_is_tried_at_once(lab):
    lab["n3"].crash()
    wait_until(lambda: "n3" not in members(lab), "the loss of n3")
    lab.muster("--add-host", "n3:2", status=255).said("refused")
    lab["n3"].reboot()
    lab.muster("--add-host", "n3:1")
    assert members(lab)["n3"] == 1


def test_a_waiting_run_keeps_its_size(lab):
    for name in "n1", "n2", "n3":
        lab[name].crash()
    wait_until(lambda: not members(lab), "the loss of all hosts")
    run = lab.start_muster("hostname")
    run.expect("needs 6 slots", stream="err")
    for name in "n1", "n2", "n3":
        lab[name].reboot()
        lab.muster("--add-host", f"{name}:2")
    assert len(run.wait().lines) == 6


@patient_links
@pytest.mark.slow_but_for("mpich5")
def test_a_spawn_passes_over_an_idle_host_that_is_off(cluster, mpi, options):
    manager = Manager(cluster, mpi, "n0:1,n1:2,n2:2", *options)
    assert manager.visit(2) == ["n1", "n1"]
    switch_off(manager, "n1")
    assert manager.visit(2) == ["n2", "n2"]
    assert manager.visit(1) == ["n2"]
    run = manager.finish().said("n1 does not answer")
    assert "--iface" not in run.err and len(run.records("done")) == 5


@one_library
def test_a_spawn_passes_over_a_host_that_is_reconnecting(cluster, mpi):
    manager = Manager(cluster, mpi, "n0:1,n1:1,n2:1", "--reconnect", 900)
    assert manager.visit(1) == ["n1"]
    cluster["n1"].crash()
    manager.run.expect("n1: .*reconnecting", stream="err")
    assert manager.visit(1) == ["n2"]
    assert manager.start(1, "host=n2") == ["n2"]
    manager.finish()


@one_library
@patient_links
@pytest.mark.parametrize(
    "keys", [(), pytest.param(("host=n1",), marks=pytest.mark.slow), ("add-host=n1:1",)]
)
def test_a_spawn_finds_a_rebooted_host_again(cluster, mpi, options, keys):
    manager = Manager(cluster, mpi, "n0:1,n1:1", *options)
    assert manager.visit(1) == ["n1"]
    switch_off(manager, "n1")
    group = manager.ask(1, *keys)
    manager.run.expect("waiting for n1", stream="err")
    assert " n1" in cluster.muster("--status").out.split("a spawn of")[1]
    cluster["n1"].reboot()
    assert manager.result(group) == ["n1"]
    assert manager.slots() == {"n0": 1, "n1": 1}
    manager.finish()


@one_library
def test_reconnect_does_not_lengthen_the_wait_for_an_idle_host(cluster, mpi):
    manager = Manager(cluster, mpi, "n0:2,n1:1", "--reconnect", 900, "--link-timeout", 4)
    assert manager.visit(1, "host=n1") == ["n1"]
    switch_off(manager, "n1")
    assert manager.start(1, "host=n1") is None
    assert manager.start(1) == ["n0"]
    manager.finish().said("n1: it has not answered")


@one_library
@patient_links
@pytest.mark.parametrize("files", [(), ("--preload-files", "/etc/passwd"), ("--ship",)])
def test_a_run_ends_without_its_idle_host(cluster, mpi, options, files):
    manager = Manager(cluster, mpi, "n0:1,n1:1", *options, *files)
    assert manager.visit(1) == ["n1"]
    switch_off(manager, "n1")
    manager.finish().said("n1: it does not answer")


def start_until_n1_is_idle(cluster, options, work):
    script = f'[ "$MUSTER_RANK" = 1 ] && {{ {work}; }} || {{ echo up; read -r; true; }}'
    line = *options, "--preload-files", "/etc/passwd", "--collect", "out", "-H", "n0,n1"
    run = cluster.start_muster(*line, "bash", "-c", script, stdin=-1)
    run.expect("up")
    wait_until(lambda: "exited" in cluster.muster("--status").out, "the exit of rank 1")
    return run


@patient_links
def test_an_idle_hosts_results_come_at_once(cluster, scratch, options):
    run = start_until_n1_is_idle(cluster, options, "echo 42 >answer")
    wait_until((scratch / "out/n1/answer").exists, "the result, while rank 0 runs")
    run.popen.stdin.close()
    assert run.wait().err == "" and (scratch / "out/n1/answer").read_text() == "42\n"


@patient_links
def test_a_run_waits_for_an_idle_host_whose_leftovers_may_write(cluster, scratch, options):
    run = start_until_n1_is_idle(cluster, options, "echo 42 >answer; sleep 1000 &>/dev/null & true")
    cluster["n1"].cut()
    run.popen.stdin.close()
    run.expect("still waiting for n1", stream="err")
    cluster["n1"].mend()
    run.wait()
    assert (scratch / "out/n1/answer").read_text() == "42\n"


def living(cluster, name):
    return wait_until(lambda: cluster[name].tasks("dispatcher"), f"a rank on {name}")


def test_keep_going_ends_a_spawn_whose_parent_dies_during_the_login(cluster, mpi):
    manager = Manager(cluster, mpi, "n1:1", "--keep-going")
    cluster["n2"].cut()
    manager.ask(1, "add-host=n2")
    wait_until(lambda: "a link to n2" in cluster.muster("--status").out, "the login")
    living(cluster, "n1")[0].kill()
    cluster["n2"].mend()
    manager.finish(status=137).said("it is gone")


@pytest.mark.parametrize("fate", ["is killed", "never gets there", "has no parent left"])
def test_keep_going_outlives_a_death_in_the_childrens_mpi_init(cluster, mpi, scratch, fate):
    """Rank 1 of the children holds rank 0 in MPI_Init."""
    manager = Manager(cluster, mpi, "n1:1,n2:1,n3:1", "--keep-going")
    wrapper = scratch / "wrapper"
    wrapper.write_text(
        f'#!/bin/sh\n[ "$MUSTER_RANK" = 0 ] && exec {manager.program} "$@"\n{UNTIL_GO}\n'
    )
    wrapper.chmod(0o755)
    group = manager.ask(2, f"program={wrapper}")
    wait_until(lambda: "job 2 on n2: connected" in cluster.muster("--status").out, "MPI_Init")
    if fate == "never gets there":
        (scratch / "go").touch()
    else:
        living(cluster, "n2" if fate == "is killed" else "n1")[0].kill()
    if fate != "has no parent left":
        assert manager.result(group) is None
        assert manager.visit(2) == ["n2", "n3"]
    manager.finish(status=1 if fate == "never gets there" else 137)


def test_keep_going_leaves_children_alone_that_have_met_their_parent(cluster, mpi):
    manager = Manager(cluster, mpi, "n1:2,n2:2", "--keep-going")
    assert [manager.start(1), manager.start(2)] == [["n1"], ["n2", "n2"]]
    assert "could not spawn" not in manager.finish().err


class Churn:
    """Changes a manager's hosts at random, and keeps the slots that it has stated."""

    def __init__(self, cluster, manager):
        self.cluster, self.manager, self.random = cluster, manager, random.Random(1)
        self.slots = {"n0": 2}
        self.names = [host.name for host in cluster.hosts[1:]]
        self.off, self.tasks = set(), 0

    def work(self, count, *keys):
        hosts = self.manager.visit(count, *keys)
        assert hosts, self.manager.run
        assert all(hosts.count(name) <= self.slots.get(name, 0) for name in hosts), hosts
        assert not self.off & set(hosts)
        self.tasks += count

    def change(self):
        name = self.random.choice(self.names)
        before = self.slots.get(name, 0)
        count = self.random.choice(["0", "0", "-1"] + ["1", "2", "+1"] * (name not in self.off))
        after = max(0, before + int(count) if count[0] in "+-" else int(count))
        self.slots[name] = after
        gains = count[0] not in "0-"
        self.work(min(after, 2) if gains else 1, f"add-host={name}:{count}")

    def disturb(self):
        """Cuts an idle host, or boots one that was cut, or reboots one at once."""
        name = self.random.choice(self.names)
        self.manager.await_idle(name)
        if name in self.off or self.random.random() < 0.3:
            self.cluster[name].reboot()
            self.off.discard(name)
        else:
            self.cluster[name].cut()
            self.off.add(name)
        answering = sum(count for name, count in self.slots.items() if name not in self.off)
        self.work(min(answering - 1, 3))

    def run(self, changes):
        for turn in range(changes):
            self.change()
            if turn % 5 == 4:
                self.disturb()
        stated = {name: count for name, count in self.slots.items() if count}
        assert {name: n for name, n in self.manager.slots().items() if n} == stated
        done = self.manager.finish().records("done")
        assert sorted(record.task for record in done) == list(range(1, self.tasks + 1))
        for name in self.off:
            self.cluster[name].reboot()


@pytest.mark.slow_but_for("openmpi5")
def test_a_manager_adds_and_retires_hosts_while_idle_ones_fail(cluster, mpi):
    Churn(cluster, Manager(cluster, mpi, "n0:2")).run(10)


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--reconnect", 3600)], ids=["plain", "reconnect"])
def test_two_hundred_changes(cluster, mpi, options):
    Churn(cluster, Manager(cluster, mpi, "n0:2", *options)).run(200)
