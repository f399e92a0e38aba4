"""Hosts that come and go: restarts on what there is, -n MIN:MAX, and changes to a live run."""

import json
import re
import signal

import pytest

from bare_hosts import give_to_guest, hide_directory
from harness import MUSTER, wait_until
from jobs import SLEEP, UNTIL_GO, await_no_ranks, shell, start_and_await

direct, slow = pytest.mark.direct, pytest.mark.slow

QUICK = "--grace", 0.2
WHO = 'echo "$MUSTER_RESTART_COUNT $MUSTER_RANK/$MUSTER_SIZE $(hostname)"'
WORKER = shell(f"{WHO}; {UNTIL_GO}")


def own_run(place):
    (launcher,) = json.loads(place.muster("--status", "--json").out)["launchers"]
    (run,) = launcher["runs"]
    return run


def await_attempt(run, count, size):
    """The hosts of that attempt's ranks, in their order."""
    found = run.expect(rf"^{count} (\d+)/{size} (\S+)$", count=size)
    return [host for _, host in sorted(found, key=lambda pair: int(pair[0]))]


def finish(run, scratch):
    (scratch / "go").touch()
    return run.wait()


def test_a_restart_takes_the_spare(cluster, scratch):
    run = cluster.start_muster(*QUICK, "--max-restarts", 1, "-n", 2, "-H", "n1,n2,n3", *WORKER)
    assert await_attempt(run, 0, 2) == ["n1", "n2"]
    cluster["n1"].crash()
    assert await_attempt(run, 1, 2) == ["n2", "n3"]
    state = own_run(cluster)
    assert (state["size"], state["attempt"], state["restarts"]) == (2, 2, 1)
    assert [host["name"] for host in state["hosts"] if host["missing_seconds"]] == ["n1"]
    assert re.search(r"n1: missing for \d+ s", cluster.muster("--status", "-v").out)
    finish(run, scratch)


@direct
@pytest.mark.parametrize(
    "hosts",
    ["-H n1,n2", *(pytest.param(it, marks=slow) for it in ("-n 2 -H n1:1,n2:1", "-hosts n1,n2"))],
)
def test_a_restart_waits_for_a_host_that_reboots(cluster, scratch, hosts):
    run = cluster.start_muster(*QUICK, "--max-restarts", 1, *hosts.split(), *WORKER)
    await_attempt(run, 0, 2)
    cluster["n2"].crash()
    run.expect("waiting for n2 to come back.* 600 s", stream="err")
    assert "n2" in own_run(cluster)["waits_for"]
    cluster["n2"].reboot()
    assert await_attempt(run, 1, 2) == ["n1", "n2"]
    finish(run, scratch).said("1 of 1")


def test_the_wait_is_bounded(cluster):
    line = *QUICK, "--max-restarts", 5, "--restart-wait", 0.5, "-H", "n1:1,n2:1"
    run = start_and_await(cluster, *line, *shell(SLEEP), ranks=2)
    cluster["n2"].crash()
    assert "2 of 5" not in run.wait(255).said(r"0.5 s \(--restart-wait\) for n2").err


@direct
@slow
def test_a_wait_can_be_interrupted_or_ended_with_another_host(cluster, scratch):
    line = *QUICK, "--max-restarts", 1, "-H", "n1,n2"
    runs = [cluster.start_muster(*line, *WORKER) for _ in range(2)]
    for run in runs:
        await_attempt(run, 0, 2)
    cluster["n2"].crash()
    ids = [run.expect(r"--run (\w+) --add-host", stream="err")[0] for run in runs]
    runs[0].signal(signal.SIGINT)
    runs[0].wait(130)
    cluster.muster("--run", ids[1], "--add-host", "n3")
    assert await_attempt(runs[1], 1, 2) == ["n1", "n3"]
    finish(runs[1], scratch)


@direct
def test_unreachable_hosts_are_skipped_and_named(cluster):
    line = "--skip-unreachable", "-H", "n1,nowhere,n2"
    assert sorted(cluster.muster(*line, "hostname").said("skipping nowhere").lines) == ["n1", "n2"]
    cluster.muster(*line, "-n", 99, "true", status=255).said("nowhere", "not enough slots")
    cluster.muster("--skip-unreachable", "-H", "nowhere", "true", status=255).said("nowhere")
    cluster.muster("--cluster", "lab", "--start", *line).said("skipping nowhere")
    assert set(cluster.muster("--cluster", "lab", "hostname").lines) == {"n1", "n2"}
    cluster.muster("--cluster", "lab", "--stop")


@direct
@pytest.mark.parametrize(
    "line, size",
    [
        ("-n 2:99 -H a:3,b:2", 5),
        ("-n 2:4 -H a:3,b:2", 4),
        ("-n 1:4194304 -H a,b", 8),
        ("-n 1:99 -H a,b --npernode 3", 6),
        ("-n 1:99 -H a,b --threads-per-rank 2", 4),
        ("-n 6:9 -H a:2,b:2 --oversubscribe", 6),
        ("-H a:3,b:3 -n 1 true : -H a:3,b:3 -n 2:5", 6),
    ],
)
def test_as_many_ranks_as_fit(local, line, size):
    options = "--dry-run", "--topology", "core:4 pu:1", "--display-plan"
    run = local.muster(*options, *line.split(), "true")
    assert sum(len(plan.get("procs", [])) for plan in run.plans()) == size


@direct
def test_what_makes_no_sense_is_refused(local):
    for size in "0:4", "4:2", "2:", ":2", "1:2:3", "a:b":
        local.muster("-n", size, "true", status=2).said("MIN:MAX")
    local.muster("-n", "3:4", "-H", "localhost:2", "true", status=2).said("not enough slots")
    local.muster("--run", "0123abcd", "true", status=2).said("--add-host")
    local.muster("--run", "0123abcd", "--add-host", "a", status=2).said("no run")
    local.muster("--run", "0123abcd", "--add-host", "a", "-H", "b", status=2).said("no other hosts")
    local.muster("--add-host", "a", status=2).said("--run")
    local.muster("--restart-wait", 5, "-n", 1, "true").said("no effect")


def test_a_job_follows_its_hosts(cluster, scratch):
    saver = f"trap 'echo saved $MUSTER_RESTART_COUNT; exit 0' TERM; {WHO}; {UNTIL_GO}"
    run = cluster.start_muster("--grace", 1, "-n", "2:5", "-H", "n1:1,n2:1", *shell(saver))
    await_attempt(run, 0, 2)
    change = "--run", own_run(cluster)["id"]
    cluster.muster(*change, "--add-host", "n3:2,n4:1")
    cluster.muster(*change, "--remove-host", "n1")
    assert await_attempt(run, 1, 4) == ["n2", "n3", "n3", "n4"]
    assert run.lines.count("saved 0") == 2
    cluster["n3"].crash()
    assert await_attempt(run, 2, 2) == ["n2", "n4"]
    cluster["n3"].reboot()
    await_attempt(run, 3, 4)
    state = own_run(cluster)
    assert [state[key] for key in ("size", "min_size", "max_size", "restarts")] == [4, 2, 5, 0]
    assert "attempt 4, size 4 (2 to 5)" in cluster.muster(*change, "--status").out
    finish(run, scratch)


@slow
def test_below_the_least_size_the_run_waits(cluster, scratch):
    run = cluster.start_muster(*QUICK, "-n", "2:3", "-H", "n1:1,n2:1", *WORKER)
    await_attempt(run, 0, 2)
    change = "--run", own_run(cluster)["id"]
    cluster.muster(*change, "--remove-host", "n2")
    run.expect("waiting for more slots", stream="err")
    cluster.muster(*change, "--remove-host", "n2", status=2).said("not among")
    cluster.muster(*change, "--add-host", "n3,nowhere", status=255).said("nowhere")
    assert [host["name"] for host in own_run(cluster)["hosts"]] == ["n1"]
    cluster.muster(*change, "--add-host", "n1:+2")
    assert await_attempt(run, 1, 3) == 3 * ["n1"]
    finish(run, scratch)


@direct
@slow
def test_a_host_that_was_down_at_the_start_joins(cluster, scratch):
    cluster["n2"].crash()
    line = *QUICK, "-H", "n1:1,n2:1"
    small, whole = (cluster.start_muster(*line, "-n", size, *WORKER) for size in ("1:2", "2:2"))
    await_attempt(small, 0, 1)
    whole.expect("waiting for n2", stream="err")
    cluster.muster(*line, "-n", "2:2", "--restart-wait", 0, "true", status=255).said("n2")
    cluster["n2"].reboot()
    await_attempt(small, 1, 2)
    await_attempt(whole, 0, 2)
    for run in small, whole:
        finish(run, scratch).said("skipping n2")


@slow
def test_a_host_that_lacks_the_program_is_dropped(cluster, scratch):
    cluster["n1"].change("cp /bin/sh /run/prog")
    run = cluster.start_muster(*QUICK, "-n", "1:4", "-H", "n1:1", "/run/prog", *WORKER[1:])
    await_attempt(run, 0, 1)
    cluster.muster("--run", own_run(cluster)["id"], "--add-host", "n2:1")
    assert await_attempt(run, 2, 1) == ["n1"]
    finish(run, scratch).said("n2 cannot start the job", "n2: .*/run/prog")


@slow
def test_a_job_that_could_not_start_again_is_not_resized(cluster, scratch):
    program = shell(f"cat >/dev/null; {WHO}; {UNTIL_GO}")
    run = cluster.start_muster("-n", "1:2", "-H", "n1:1", *program, input=bytes(65 << 20))
    await_attempt(run, 0, 1)
    cluster.muster("--run", own_run(cluster)["id"], "--add-host", "n2:1")
    run.expect("keeps its size", stream="err")
    assert len(finish(run, scratch).lines) == 1


@direct
@slow
def test_on_a_standing_cluster_a_job_grows_into_freed_slots(cluster, scratch):
    lab = "--cluster", "lab"
    cluster.muster(*lab, "--start", "-H", "n1:2,n2:2")
    other = start_and_await(cluster, *lab, "-n", 3, *shell(SLEEP), ranks=3)
    run = cluster.start_muster(*lab, *QUICK, "-n", "1:9", *WORKER)
    await_attempt(run, 0, 1)
    other.signal(signal.SIGINT)
    await_attempt(run, 1, 4)
    cluster.muster(*lab, "--remove-host", "n1")
    assert await_attempt(run, 2, 2) == ["n2", "n2"]
    finish(run, scratch)
    cluster.muster(*lab, "--stop")


@direct
@slow
def test_a_rank_cannot_bring_back_the_head_that_the_user_has_removed(cluster):
    script = f"echo up; {UNTIL_GO}; $MUSTER_COMMAND --add-host localhost"
    run = start_and_await(cluster, "-n", 1, "-H", "n1,localhost", *shell(script), ranks=1)
    cluster.muster("--run", own_run(cluster)["id"], "--remove-host", "localhost")
    (cluster.head.scratch / "go").touch()
    run.wait(2).said("the machine that muster runs on")


@slow
def test_a_failure_of_the_program_still_spends_restarts(cluster):
    line = *QUICK, "-n", "1:2", "-H", "n1:1,n2:1"
    program = shell("[ $MUSTER_RANK = 1 ] && exec sleep 600; echo try; exit 3")
    assert cluster.muster(*line, *program, status=3).lines == ["try"]
    assert cluster.muster(*line, "--max-restarts", 2, *program, status=3).lines == 3 * ["try"]


@slow
def test_torch_counts_restarts_as_torchrun_does(cluster, scratch):
    names = "TORCHELASTIC_RESTART_COUNT", "MUSTER_RESTART_COUNT", "WORLD_SIZE", "GROUP_WORLD_SIZE"
    program = shell(f"echo {' '.join('$' + name for name in names)} $MASTER_ADDR; {UNTIL_GO}")
    run = cluster.start_muster(*QUICK, "--torch", "-n", "2:3", "-H", "n1:1,n2:1,n3:1", *program)
    run.expect(f"^0 0 3 3 {cluster['n1'].address}$", count=3)
    cluster["n1"].crash()
    run.expect(f"^0 1 2 2 {cluster['n2'].address}$", count=2)
    finish(run, scratch)


@slow
def test_a_fixed_job_keeps_its_ranks_and_restarts_on_the_new_pool(cluster, scratch):
    program = shell(f"{WHO}; {UNTIL_GO}; [ $MUSTER_RESTART_COUNT = 1 ]")
    run = cluster.start_muster(*QUICK, "--max-restarts", 1, "-H", "n1:1,n2:1", *program)
    await_attempt(run, 0, 2)
    change = "--run", own_run(cluster)["id"]
    cluster.muster(*change, "--remove-host", "n1")
    cluster.muster(*change, "--add-host", "n3:1")
    run.expect("n1 will leave the run when its 1 rank has ended", stream="err")
    assert await_attempt(finish(run, scratch), 1, 2) == ["n2", "n3"]


@direct
@slow
@pytest.mark.libraries("openmpi5", "mpich5")
def test_spawns_draw_on_an_added_host(cluster, mpi):
    script = "$MUSTER_COMMAND --add-host n3:2 && $MUSTER_COMMAND --remove-host n2 && exec"
    spawner = shell(f"{script} {mpi.program('spawner')} n=2")
    run = cluster.muster("-n", 1, "-H", "n1:1,n2:2", *spawner)
    assert [child.host for child in run.records("child")] == ["n3", "n3"]


def test_a_rank_sees_and_changes_only_its_own_run(cluster, scratch):
    other = start_and_await(cluster, "-H", "n0,n4", *shell(f"echo up; {UNTIL_GO}"), ranks=2)
    other_id = own_run(cluster)["id"]
    script = f"""
        $MUSTER_COMMAND --add-host n3:2 && $MUSTER_COMMAND --remove-host n2 || exit
        for words in '--remove-host n4' '--cancel {other_id}' '--run {other_id} --status' true; do
            $MUSTER_COMMAND $words; [ $? = 2 ] || exit 1
        done
        $MUSTER_COMMAND --status --json"""
    for host in "n0", "n1":
        status = json.loads(cluster.muster("-n", 1, "-H", f"{host}:2,n2:1", *shell(script)).out)
        ((run,),) = [launcher["runs"] for launcher in status["launchers"]]
        assert {each["name"]: each["free_slots"] for each in run["hosts"]} == {host: 1, "n3": 2}
        assert run["id"] != other_id and len(status["launchers"][0]["hosts"]) == 2
    assert other_id in cluster.muster("-n", 1, "-H", "n0", MUSTER, "--status").out
    finish(other, scratch)


@direct
@pytest.mark.parametrize(
    "options, host, words",
    [
        ([], "n0", "the machine that muster runs on"),
        ([], "nowhere --skip-unreachable", "only hosts that answer"),
        ([], "guest@n2", "may not choose"),
        (["--allow-add-host", "n3"], "n2", "--allow-add-host"),
    ],
)
def test_a_rank_adds_hosts_with_the_rights_of_a_spawn(cluster, options, host, words):
    program = shell(f"$MUSTER_COMMAND --add-host {host}")
    cluster.muster(*options, "-H", "n1", *program, status=2).said(words)


@direct
@slow
def test_a_plain_users_rank_has_the_command_in_its_namespace(cluster, scratch):
    hide_directory(cluster, "n1")
    muster = cluster.muster_for_guest()
    give_to_guest(scratch)
    line = muster, "--sync", "-H", "n1", *shell("cat /proc/self/uid_map; $MUSTER_COMMAND --status")
    run = cluster.head.run(*line, account="guest")
    assert run.out.split()[:3] == ["4242", "4242", "1"] and "rank 0 on n1" in run.out


COUNTER = """
    trap 'echo $step >step; echo stopped at $step; exit 0' TERM
    step=$(cat step); echo "$MUSTER_RESTART_COUNT 0/1 $(hostname)"; echo resumed at $step
    while :; do step=$((step + 1)); sleep 0.02 || :; done"""


@direct
@slow
def test_a_new_host_starts_from_the_checkpoint_of_the_grace(cluster, scratch):
    hide_directory(cluster, "n1", "n2")
    (scratch / "step").write_text("0\n")
    run = cluster.start_muster("--sync", "-n", "1:1", "-H", "n1:1,n2:1", *shell(COUNTER))
    run.expect("resumed at 0")
    cluster.muster("--run", own_run(cluster)["id"], "--remove-host", "n1")
    assert await_attempt(run, 1, 1) == ["n2"]
    assert run.expect(r"resumed at (\d+)", count=2)[1] == run.expect(r"stopped at (\d+)")[0] != "0"
    wait_until(lambda: not cluster["n1"].tasks("muster"), "n1 to be left")
    run.signal(signal.SIGINT)
    run.wait(130)


@direct
@pytest.mark.parametrize("reconnect", [600, pytest.param(0, marks=slow)])
def test_a_replaced_attempt_ends_at_its_hosts_return_and_sends_nothing(cluster, scratch, reconnect):
    hide_directory(cluster, "n1", "n2")
    cluster.env["MUSTER_RUN_DIR"] = cluster.home / "disk"
    script = f"""{WHO}; until [ -e /run/go ]; do sleep 0.02; done
        [ $MUSTER_RESTART_COUNT = 1 ] || {{ echo stale; touch stale /run/wrote; sleep 600; }}"""
    line = *QUICK, "--sync", "--detach", "--link-timeout", 1, "--reconnect", reconnect
    (id,) = cluster.muster(*line, "--max-restarts", 1, "-n", 1, "-H", "n1,n2", *shell(script)).lines
    run = cluster.start_muster("--attach", id)
    await_attempt(run, 0, 1)
    cluster["n1"].cut()
    cluster["n1"].run("touch", "/run/go")
    assert await_attempt(run, 1, 1) == ["n2"]
    assert cluster["n1"].path("/run/wrote").exists()
    cluster["n1"].mend()
    await_no_ranks(cluster["n1"])

    def left():
        return [*cluster.home.glob("disk/*/1/spools/*"), *cluster.home.glob("disk/*/1/*/*/busy")]

    wait_until(lambda: len(left()) == 1 + bool(reconnect), "only n2's spool and copy to be left")
    cluster["n2"].change("touch /run/go")
    assert "stale" not in run.wait().out and not (scratch / "stale").exists() and not left()
    assert json.loads(cluster.muster("--status", "--json").out)["to_fetch"] == []


@direct
@slow
@pytest.mark.parametrize("hosts, kept", [("n1", ["unsent"]), ("n1,n2", [])])
def test_a_lost_hosts_last_writes_are_kept_unless_replaced(cluster, scratch, hosts, kept):
    hide_directory(cluster, "n1", "n2")
    cluster.env["MUSTER_RUN_DIR"] = cluster.home / "disk"
    script = f"""{WHO}; until [ -e /run/go ]; do sleep 0.02; done
        [ $MUSTER_RESTART_COUNT != 0 ] || {{ touch unsent /run/wrote; sleep 600; }}"""
    line = *QUICK, "--sync", "--link-timeout", 1, "--max-restarts", 2, "-n", 1, "-H", hosts
    run = cluster.start_muster(*line, *shell(script))
    await_attempt(run, 0, 1)
    cluster["n1"].cut()
    cluster["n1"].run("touch", "/run/go")
    wait_until(cluster["n1"].path("/run/wrote").exists, "the write")
    if not kept:
        assert await_attempt(run, 1, 1) == ["n2"]
        cluster["n2"].crash()
    run.expect("waiting for .* to come back", stream="err")
    cluster["n1"].mend()
    run.wait()
    assert [path.name for path in cluster.home.glob("disk/*/1/kept/*/*")] == kept
    assert ("(unsent) is kept" in run.err) == bool(kept) and not (scratch / "unsent").exists()


@direct
@slow
def test_a_head_that_reaches_too_few_hosts_waits_for_them(cluster, scratch):
    line = "--detach", "--link-timeout", 1, "-n", "2:3", "-H", "n1:1,n2:1,n3:1"
    run = cluster.start_muster("--attach", *cluster.muster(*line, *WORKER).lines)
    await_attempt(run, 0, 3)
    cluster.head.cut()
    wait_until(
        lambda: all((host["missing_seconds"] or 0) > 5 for host in own_run(cluster)["hosts"]),
        "the hosts to be missing for long",
    )
    cluster.head.mend()
    run.expect("reconnected", count=3, stream="err")
    assert len(finish(run, scratch).lines) == 3
