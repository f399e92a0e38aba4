"""The four invariants of docs/architecture.md, seen from outside."""

import json
import signal
import sys

import pytest

from harness import wait_until
from jobs import (
    SLEEP,
    THREE_HOSTS,
    TWO_HOSTS,
    UNTIL_GO,
    await_no_ranks,
    daemon_on,
    muster_tasks,
    one_rank,
    shell,
    start_and_await,
)


def placement(run):
    return {(p["job"], proc["rank"]): p["host"] for p in run.plans() for proc in p["procs"]}


def test_ranks_start_where_the_hnp_planned_and_nowhere_else(cluster):
    options = "-H", "n3:1,n1:3,n2:2", "--map-by", "node", "--display-plan"
    program = shell("echo rank id=$MUSTER_RANK host=$(hostname)")
    run = cluster.muster(*options, *program)
    assert sorted(((1, r.id), r.host) for r in run.records("rank")) == sorted(
        placement(run).items()
    )
    assert placement(run) == placement(cluster.muster("--dry-run", *options, *program))


@pytest.mark.direct
@pytest.mark.libraries("openmpi4", "mpich5")
def test_spawned_ranks_start_where_the_hnp_planned(cluster, mpi):
    steps = "n=2 stay=1", "n=2", "n=1"
    run = cluster.muster("--display-plan", *THREE_HOSTS, "-n", 1, mpi.program("spawner"), *steps)
    ranks = run.records("parent") + run.records("child")
    assert sorted(((r.step + 1, r.rank), r.host) for r in ranks) == sorted(placement(run).items())


@pytest.mark.direct
def test_a_daemon_is_sent_its_own_ranks_and_no_slots(cluster, scratch):
    (scratch / "agent").write_text('#!/bin/sh\ntee "sent-to-$1" | ssh "$@" | cat\n')
    (scratch / "agent").chmod(0o755)
    (scratch / "hosts").write_text("n1 slots=2\nn2 slots=7777\nn3 slots=1\n")
    cluster.muster("--launch-agent", "./agent", "--hostfile", "hosts", "-n", 3, "true")
    sent = (scratch / "sent-to-n1").read_bytes().decode("latin-1")
    sent = sent[sent.rindex('{"type":"run"') :]
    plan, _ = json.JSONDecoder().raw_decode(sent, sent.index('{"type":"plan"'))
    assert [proc["rank"] for proc in plan["procs"]] == [0, 1]
    assert sent.count('"type":"plan"') == 1 and "7777" not in sent and "slots" not in sent


@pytest.mark.direct
def test_a_daemon_reads_no_hostfile_and_keeps_nothing_on_disk(cluster):
    cluster.head.change("echo 'n1 slots=2' >/run/hosts")
    run = start_and_await(cluster, "--tty=no", "-hostfile", "/run/hosts", *shell(SLEEP), ranks=2)
    tops = [*cluster["n1"].files(), cluster.home]
    files = [path for top in tops for path in (top, *top.rglob("*")) if path.is_file()]
    assert [path for path in files if not {".ssh", ".cache"} & set(path.parts)] == []
    run.signal(signal.SIGTERM)
    run.wait(status=143)


def test_only_port_22_need_be_open(cluster):
    for host in cluster.hosts:
        host.drop_inbound("ct state established", "tcp dport 22")
    run = cluster.muster("-H", "n0,n1,n2,n3", "hostname")
    assert sorted(run.lines) == ["n0", "n1", "n2", "n3"]


@pytest.mark.parametrize("offer", [[], ["--pmi", "pmix"]], ids=["default", "pmix"])
def test_muster_listens_on_loopback_only(cluster, offer):
    run = start_and_await(cluster, *offer, "-H", "n0,n1", *shell(SLEEP), ranks=2)
    for host in cluster.hosts[:2]:
        addresses = [line.split()[4] for line in host.run("ss", "-Hltun").lines]
        assert [a for a in addresses if not a.endswith(":22") and "127.0.0.1:" not in a] == []
    run.signal(signal.SIGTERM)
    run.wait(status=143)


def test_a_node_need_not_resolve_the_head(cluster):
    cluster["n1"].change("echo '127.0.0.1 localhost' >/etc/hosts")
    assert cluster.muster("-H", "n1", "hostname").lines == ["n1"]


def test_the_end_of_the_channel_ends_the_ranks(cluster):
    run = start_and_await(cluster, *TWO_HOSTS, *shell(SLEEP), ranks=4)
    daemon = daemon_on(cluster["n2"])
    (login,) = [task for task in cluster["n2"].tasks("sshd") if task.pid == daemon.parent]
    login.kill()
    await_no_ranks(cluster["n2"])
    run.wait(status=255).said("n2")


def test_output_and_signals_pass_an_open_fence_which_costs_no_cpu(cluster, mpi, scratch):
    program = mpi.program("allreduce")
    late = f"trap 'echo signalled' USR1; echo up; {UNTIL_GO}; exec {program}"
    early = f"trap '' USR1; exec {program}"
    run = start_and_await(cluster, *TWO_HOSTS, *one_rank(3, late, early), ranks=1)

    def is_fence_open():
        (launcher,) = json.loads(cluster.muster("--status", "--json").out)["launchers"]
        waits = launcher["runs"][0]["waits"]
        only_rank_3_is_late = any(wait.get("awaited_ranks") == [3] for wait in waits)
        return only_rank_3_is_late and any(wait["kind"] != "init" for wait in waits)

    wait_until(is_fence_open, "the others to wait for rank 3")

    # While this takes 40 ticks, so would a spinning process of muster's, however busy the machine.
    tasks = muster_tasks(*cluster.hosts)
    before = sum(task.cpu_ticks() for task in tasks)
    cluster.head.run(sys.executable, "-c", "import time\nwhile time.process_time() < 0.4: pass")
    assert sum(task.cpu_ticks() for task in tasks) - before < 15

    run.signal(signal.SIGUSR1)
    run.expect("signalled")
    (scratch / "go").touch()
    assert [r.size for r in run.wait().records("rank")] == [4] * 4
