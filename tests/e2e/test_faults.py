"""Ranks, daemons, hosts and links that fail. The harness checks that nothing is left behind."""

import os
import random
import resource
import signal
import time

import pytest

from harness import FAILURE, Task, wait_until
from jobs import (
    SLEEP,
    TWO_HOSTS,
    UNTIL_GO,
    await_no_ranks,
    await_stalled,
    daemon_on,
    keeper_on,
    muster_tasks,
    one_rank,
    shell,
    start_and_await,
)

DETACH = "setsid -f sleep 601; until pgrep -fx 'sleep 601' >/dev/null; do sleep 0.02; done"


def start_sleepers(cluster, *options, **more):
    return start_and_await(cluster, *options, *TWO_HOSTS, *shell(SLEEP), ranks=4, **more)


def limit(which, soft, hard):
    return {"preexec_fn": lambda: resource.setrlimit(which, (soft, hard))}


@pytest.mark.parametrize(
    "script, status, cause", [("exit 7", 7, "7"), ("kill -SEGV $$", 139, "SIGSEGV|segmentation")]
)
def test_a_failed_rank_ends_the_job(cluster, script, status, cause):
    run = cluster.muster(*TWO_HOSTS, *one_rank(2, script), status=status)
    assert len(run.said("rank 2", "n2", cause).err.splitlines()) <= 2


@pytest.mark.parametrize("dies_first, status, blamed", [(True, 5, "rank 1"), (False, 14, "rank 0")])
def test_the_abort_for_a_lost_peer_gives_way_to_its_cause(
    cluster, scratch, dies_first, status, blamed
):
    """Open MPI 5 aborts with 14 when a peer's socket closes. Here that news always comes first."""
    aborter = f"echo up; {UNTIL_GO}; echo cmd=abort exitcode=14 >&$PMI_FD; exec sleep 600"
    peer = "trap 'exit 5' TERM; echo up; read line 2>&- <fifo; exit 5"
    os.mkfifo(scratch / "fifo")
    run = start_and_await(cluster, "-H", "n1,n2", *one_rank(0, aborter, peer), ranks=2)
    keeper = keeper_on(cluster["n2"], "sh")
    keeper.kill(signal.SIGSTOP)
    (scratch / "go").touch()
    run.expect("MPI_Abort", stream="err")
    if dies_first:
        (scratch / "fifo").write_text("\n")
        wait_until(lambda: not cluster["n2"].tasks("sh"), "the peer's exit")
    keeper.kill(signal.SIGCONT)
    assert blamed in run.wait(status).err.splitlines()[-1]


@pytest.mark.direct
@pytest.mark.parametrize("aborts_first, status, rank", [(True, 42, 1), (False, 14, 0)])
def test_the_abort_for_a_lost_peer_gives_way_to_the_peers_own(
    cluster, scratch, aborts_first, status, rank
):
    """But not to one from a handler of our SIGTERM, as PETSc has."""
    aborter = f"echo up; {UNTIL_GO}; echo cmd=abort exitcode=14 >&$PMI_FD; exec sleep 600"
    peer = """
        ask() { echo cmd=init pmi_version=1 pmi_subversion=1 >&$PMI_FD; read line <&$PMI_FD; }
        abort() { trap '' TERM; echo cmd=abort exitcode=42 >&$PMI_FD; ask; touch heard; }
        trap 'abort; exit 42' TERM; echo up
        until [ -e abort ]; do sleep 0.02; done 2>&-; abort; exit 42
    """
    program = one_rank(0, aborter, peer.strip())
    run = start_and_await(cluster, "--grace", 60, "-H", "n1,n2", *program, ranks=2)
    daemon = daemon_on(cluster["n2"], "sh")
    daemon.kill(signal.SIGSTOP)
    if aborts_first:
        (scratch / "abort").touch()
        wait_until((scratch / "heard").exists, "the peer's abort")
    (scratch / "go").touch()
    run.expect("MPI_Abort", stream="err")
    daemon.kill(signal.SIGCONT)
    last = run.wait(status).err.splitlines()[-1]
    assert last == f"muster: rank {rank} on n{rank + 1} called MPI_Abort with code {status}"
    assert (scratch / "heard").exists()


def test_ranks_that_all_fail_are_reported_once(cluster):
    run = cluster.muster("-H", "n1:8,n2:8", "false", status=1)
    assert len(run.said("rank", "n[12]").err.splitlines()) <= 2


def test_the_others_get_sigterm_first_in_their_whole_group(cluster):
    child = "trap 'echo child told; exit' TERM; touch go; while :; do sleep 0.02; done"
    others = f"({child}) & trap 'wait; exit' TERM; wait"
    run = cluster.muster("-H", "n1,n2", *one_rank(0, f"{UNTIL_GO}; exit 1", others), status=1)
    assert run.lines == ["child told"]


def test_a_rank_that_ignores_sigterm_is_killed(cluster):
    program = one_rank(0, f"{UNTIL_GO}; exit 4", "trap '' TERM; touch go; exec sleep 600")
    cluster.muster("-H", "n1,n2", *program, status=4).said("rank 0", "n1")


@pytest.mark.parametrize("status", [0, 3])
def test_a_detached_child_is_ended(cluster, status):
    cluster.muster("-H", "n1", *shell(f"{DETACH}; exit {status}"), status=status)
    await_no_ranks(cluster["n1"])


def test_keep_detached_spares_children_after_success_only(cluster):
    cluster.muster("--keep-detached", "-H", "n1", *shell(f"{DETACH}; exit 3"), status=3)
    await_no_ranks(cluster["n1"])
    cluster.muster("--keep-detached", "-H", "n1", *shell(DETACH))
    wait_until(lambda: len(muster_tasks(cluster["n1"])) <= 1, "the keeper to go")
    (spared,) = cluster["n1"].tasks("sleep")
    spared.kill()


def test_a_crashed_mpi_rank_leaves_no_shared_memory(cluster, mpi):
    run = cluster.muster(*TWO_HOSTS, mpi.program("misbehave"), 3, "crash", status=137)
    run.said("rank 3", "n2")


@pytest.mark.parametrize("find", [daemon_on, keeper_on])
def test_ranks_die_with_their_daemon_or_keeper(cluster, scratch, find):
    (scratch / "nap").symlink_to("/bin/sleep")  # to tell the ranks from their children
    run = start_and_await(
        cluster, *TWO_HOSTS, *shell(f"{DETACH}; echo up; exec ./nap 600"), ranks=4
    )
    find(cluster["n2"], "nap").kill()
    run.wait(status=255).said("n2")
    await_no_ranks(cluster["n2"])


def test_ranks_die_when_daemon_and_keeper_are_killed_together(cluster):
    run = start_sleepers(cluster)
    both = daemon_on(cluster["n2"]), keeper_on(cluster["n2"])
    for number in signal.SIGSTOP, signal.SIGKILL:
        for task in both:
            task.kill(number)
    run.wait(status=255).said("n2")
    await_no_ranks(cluster["n2"])
    cluster["n2"].reboot()  # nobody was left there to remove files


@pytest.mark.parametrize("victim", ["hnp", "daemon", "keeper"])
def test_a_kill_leaves_no_files_of_an_mpi_job(cluster, mpi, victim):
    run = cluster.start_muster(*TWO_HOSTS, mpi.program("misbehave"), 0, "wait")
    run.expect("^ready", count=4)
    if victim == "hnp":
        run.signal(signal.SIGKILL)
    else:
        (daemon_on if victim == "daemon" else keeper_on)(cluster["n2"], "misbehave").kill()
    run.wait(status=FAILURE)


def test_a_host_crashes(cluster):
    run = start_sleepers(cluster)
    cluster["n2"].crash()
    run.wait(status=255).said("n2")


@pytest.mark.direct
def test_a_host_refuses_the_connection(cluster):
    cluster["n2"].crash()
    run = cluster.muster(*TWO_HOSTS, "echo", "ran", status=255).said("n2", "refused")
    assert run.out == ""


@pytest.mark.direct
def test_a_host_has_no_address(cluster):
    cluster.muster("-H", "n1,nowhere", "true", status=255).said("nowhere")


@pytest.mark.direct
def test_a_host_never_answers(cluster):
    cluster["n2"].drop_inbound()
    run = cluster.muster("--connect-timeout", 2, "-H", "n2", "true", status=255)
    run.said("n2", "--connect-timeout")


@pytest.mark.direct
def test_a_login_never_ends(cluster):
    (cluster.home / ".bashrc").write_text("exec cat 3>&1 >/dev/null\n")
    run = cluster.muster("-H", "n2", "true", env={"MUSTER_CONNECT_TIMEOUT": 2}, status=255)
    run.said("n2", "--connect-timeout")


@pytest.mark.direct
@pytest.mark.parametrize("launcher", ["libssh2", "ssh"])
def test_both_ends_notice_a_silent_link(cluster, launcher):
    run = start_sleepers(cluster, "--launcher", launcher, env={"MUSTER_LINK_TIMEOUT": 3})
    cluster["n2"].cut()
    run.wait(status=255).said("n2")
    await_no_ranks(cluster["n2"])


@pytest.mark.direct
def test_a_cut_off_host_ends_ranks_that_keep_writing(cluster):
    with open(os.devnull, "w") as nowhere:
        run = cluster.start_muster("--link-timeout", 3, "-H", "n2", "yes", stdout=nowhere)
    wait_until(lambda: cluster["n2"].tasks("yes"), "the rank")
    cluster["n2"].cut()
    run.wait(status=255).said("n2")
    wait_until(lambda: not cluster["n2"].tasks("yes"), "the rank to end")


@pytest.mark.direct
def test_a_short_outage_is_not_a_loss(cluster, scratch):
    program = shell(f"echo up; {UNTIL_GO}; echo done")
    run = start_and_await(cluster, "--link-timeout", 15, *TWO_HOSTS, *program, ranks=4)
    cluster["n2"].cut()
    (scratch / "go").touch()
    time.sleep(2)
    cluster["n2"].mend()
    assert run.wait().lines.count("done") == 4


@pytest.mark.direct
def test_a_busy_or_quiet_host_is_not_a_loss(cluster):
    program = one_rank(0, "sleep 4", others="timeout 4 sh -c 'while :; do :; done'; true")
    assert cluster.muster("--link-timeout", 2, "-H", "n1:1,n2:2", *program).err == ""


def test_keep_going_lets_the_others_finish_and_sums_up(cluster, scratch):
    script = f"case $MUSTER_RANK in 1) exit 3;; 2) {UNTIL_GO}; exit 4;; esac; {UNTIL_GO}; echo done"
    run = cluster.start_muster("--keep-going", *TWO_HOSTS, *shell(script))
    run.expect(r"\brank 1\b", stream="err")
    (scratch / "go").touch()
    assert run.wait(status=3).said("rank 2", "n1", "n2").lines == ["done", "done"]


def test_keep_going_outlives_a_host(cluster, scratch):
    program = shell(f"echo up; {UNTIL_GO}; hostname")
    run = start_and_await(cluster, "--keep-going", *TWO_HOSTS, *program, ranks=4)
    cluster["n2"].crash()
    run.expect(r"\bn2\b", stream="err")
    (scratch / "go").touch()
    assert run.wait(status=255).lines[4:] == ["n1", "n1"]


@pytest.mark.direct
def test_a_thousand_ranks_start_under_a_low_soft_limit(local):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    options = limit(resource.RLIMIT_NOFILE, 256, hard)
    run = local.muster("-n", 1000, "--oversubscribe", "printenv", "MUSTER_RANK", **options)
    assert sorted(map(int, run.lines)) == list(range(1000))


@pytest.mark.direct
def test_many_hosts_start_under_a_low_soft_limit(local):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    options = limit(resource.RLIMIT_NOFILE, 32, hard)
    run = local.muster("--launcher", "local", "-H", "h[1-40]", *shell("ulimit -Sn"), **options)
    assert len(run.lines) == 40


@pytest.mark.direct
@pytest.mark.parametrize(
    "size", [["-n", 100, "--oversubscribe"], ["-H", "h[1-100]"]], ids=["ranks", "hosts"]
)
def test_too_few_descriptors(local, size):
    options = limit(resource.RLIMIT_NOFILE, 64, 64)
    run = local.muster("--launcher", "local", *size, "sleep", 600, status=FAILURE, **options)
    assert len(run.said("ulimit -H?n").err.splitlines()) <= 3


@pytest.mark.direct
@pytest.mark.unsanitized
def test_too_few_processes(cluster):
    line = cluster.muster_for_guest(), "-n", 100, "--oversubscribe", "sleep", 600
    options = limit(resource.RLIMIT_NPROC, 50, 50)
    cluster.head.run(*line, account="guest", status=FAILURE, **options).said("ulimit -H?u")


@pytest.mark.direct
@pytest.mark.unsanitized
def test_too_little_memory(local):
    line = "--dry-run", "--topology", "core:2 pu:1", "-n", 4_000_000, "--oversubscribe", "true"
    run = local.muster(*line, status=FAILURE, **limit(resource.RLIMIT_AS, 40 << 20, 40 << 20))
    assert run.said("memory").popen.returncode > 0  # not a crash


@pytest.mark.direct
@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "line",
    [
        ["-n", 2_000_000_000, "--oversubscribe"],
        ["-n", 10**30],
        ["-H", "n[1-999999999]"],
        ["-H", "r[1-9999]n[1-9999]"],
        ["-H", "n" * 100_000],
        ["-H", "localhost:2000000000"],
        ["--hostfile", "/dev/zero"],
    ],
    ids=lambda line: " ".join(map(str, line))[:30],
)
def test_requests_beyond_the_limits_are_refused_in_little_memory(local, line):
    run = local.muster(*line, "true", status=2, **limit(resource.RLIMIT_AS, 128 << 20, 128 << 20))
    assert 0 < len(run.err) < 1000 and "out of memory" not in run.err


def kill_something(cluster, chance):
    """Kills one part of the run. Returns what it was."""
    host = chance.choice(cluster.hosts[1:3])
    victims = {
        "hnp": muster_tasks(cluster.head),
        "muster": muster_tasks(host),
        "rank": host.tasks("spawner"),
        "login": host.tasks("sshd"),
    }
    kind = chance.choice([*victims, "host"])
    if kind == "host":
        host.crash()
    elif victims[kind]:
        chance.choice(victims[kind]).kill()
    return f"{kind} on {host.name}"


@pytest.mark.direct
@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 67))]
)
def test_a_random_kill_brings_no_hang_and_no_false_success(cluster, mpi, seed):
    chance = random.Random(f"{mpi.name} {seed}")
    steps = "n=2 add-host=n2:2 times=2", "n=2 times=2"
    run = cluster.start_muster("-H", "n1:2", "-n", 1, mpi.program("spawner"), *steps)
    run.expect("^(parent|child)", count=chance.randrange(9))
    time.sleep(chance.uniform(0, 0.3))
    print("killed:", kill_something(cluster, chance))
    if run.wait(status=None).status == 0:
        # The victim had done its part, or the parent was told that a spawn had failed.
        spawned = len(run.records("spawned"))
        assert spawned == 4 or run.records("refused"), run
        assert len(run.records("child")) == 2 * spawned, run
    else:
        assert run.err or run.status == 137, run


def test_a_failure_while_other_ranks_are_still_starting_ends_the_job(cluster):
    line = "--oversubscribe", "--bind-to", "none"
    cluster.muster(*line, "-H", "n1", "-n", 300, "false", status=1)
    many = "-H", "n2", "-n", 300, "sleep", 600
    cluster.muster(*line, "-H", "n1", "-n", 1, "absent", ":", *many, status=127)


def test_output_lost_with_its_keeper_is_no_success(local, scratch):
    run = local.start_muster("-n", 1, *shell(f"yes & {UNTIL_GO}"))
    writer = await_stalled(local, "yes")
    (scratch / "go").touch()
    wait_until(lambda: not local.tasks("sh"), "the rank's exit")
    Task.read(Task.read(writer.pid).parent).kill()
    run.wait(255).said("lost")
