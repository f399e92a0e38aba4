"""A standing cluster: its commands, its queue, and how its jobs and hosts come and go."""

import json
import signal
from pathlib import Path

import pytest

from harness import FAILURE, MUSTER, wait_until
from jobs import (
    SLEEP,
    UNTIL_GO,
    await_no_ranks,
    await_stalled,
    muster_tasks,
    other_release,
    shell,
    start_and_await,
)

pytestmark = pytest.mark.direct

LAB = "--cluster", "lab"
HOLD = shell(f"echo up; {UNTIL_GO}")


@pytest.fixture
def lab(cluster, env):
    """The cluster "lab", with two slots on each of n1 and n2. Commands go to it by default."""
    cluster.muster(*LAB, "--start", "-H", "n1:2,n2:2")
    env["MUSTER_CLUSTER"] = "lab"
    yield cluster
    cluster.muster("--stop", status=None)


def status(place):
    return json.loads(place.muster(*LAB, "--status", "--json").out)["launchers"][0]


def host_states(place):
    return {host["name"]: host["state"] for host in status(place)["hosts"]}


def hnp_of(cluster):
    (task,) = muster_tasks(cluster.head)
    return task


def test_jobs_need_no_further_login(lab):
    logins = lab["n1"].log().count("Accepted publickey")
    for _ in range(3):
        assert sorted(lab.muster("hostname").lines) == ["n1", "n1", "n2", "n2"]
    assert lab["n1"].log().count("Accepted publickey") == logins > 0


def test_a_job_has_its_own_environment_directory_stdin_and_status(cluster, scratch):
    cluster.muster(*LAB, "--start", "-H", "n0:1,n1:1", env={"STARTER": "secret"})
    (scratch / "there").mkdir()
    script = 'echo "$MINE ${STARTER-unset} $(pwd) $(cat)"'
    options = {"env": {"MINE": "x"}, "cwd": scratch / "there", "input": "in"}
    run = cluster.muster(*LAB, *shell(script), **options)
    assert sorted(run.lines) == [f"x unset {scratch}/there ", f"x unset {scratch}/there in"]
    cluster.muster(*LAB, "-n", 1, *shell("exit 7"), status=7)
    run = cluster.head.run("bash", "-c", f"{MUSTER} --cluster lab --hostfile <(echo n1) hostname")
    assert run.lines == ["n1"]
    cluster.muster(*LAB, "--stop")


def keeper_of_next_job(lab, *options, script="", **more):
    """The keeper's pid, as the host sees it."""
    return lab.muster(*options, "-H", "n1", *shell(f"echo $PPID; {script}"), **more).lines[0]


def test_a_keeper_serves_job_after_job_and_carries_nothing_over(lab, scratch):
    (scratch / "sent").write_text("x")
    options = {"env": {"MINE": "x"}, "input": "unread\n" * 200_000, "status": 3}
    script = "setsid -f sleep 600; printf unfinished; exit 3"
    first = keeper_of_next_job(lab, "--preload-files", "sent", script=script, **options)
    script = 'echo "$PPID ${MINE-unset} $(cat) $(pgrep sleep)" /tmp/muster.*'
    run = lab.muster("--tty=no", "-H", "n1", *shell(script), input="new")
    assert run.out == f"{first} unset new  /tmp/muster.*\n"


def test_a_keeper_that_loaded_libpmix_or_spared_a_process_serves_no_more(lab):
    keepers = [
        keeper_of_next_job(lab, "--pmi", "pmix"),
        keeper_of_next_job(lab, "--keep-detached", script="setsid -f sleep 600 >&- 2>&-"),
        keeper_of_next_job(lab),
    ]
    assert len(set(keepers)) == 3
    (spared,) = wait_until(lambda: lab["n1"].tasks("sleep"), "the spared process")
    spared.kill()


def test_one_keeper_is_left_waiting_after_jobs_side_by_side(lab, scratch):
    runs = [start_and_await(lab, "-H", "n1", "-n", 1, *HOLD, ranks=1) for _ in range(2)]
    assert len(muster_tasks(lab["n1"])) == 3
    (scratch / "go").touch()
    for run in runs:
        run.wait()
    wait_until(lambda: len(muster_tasks(lab["n1"])) == 2, "the second keeper to go")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_death_of_a_waiting_keeper_harms_nothing(lab, number):
    first = keeper_of_next_job(lab)
    _, spare = muster_tasks(lab["n1"])
    spare.kill(number)
    wait_until(lambda: not Path(f"/proc/{spare.pid}").exists(), "the keeper to be reaped")
    assert keeper_of_next_job(lab) != first


def test_jobs_side_by_side_get_different_cores(lab, scratch):
    line = "-H", "n1", "-n", 1, "--display-plan", *HOLD
    runs = [start_and_await(lab, *line, ranks=1) for _ in range(2)]
    cpus = [run.plans()[0]["procs"][0]["cpus"] for run in runs]
    assert None not in cpus and cpus[0] != cpus[1]
    (scratch / "go").touch()
    for run in runs:
        run.wait()


def test_jobs_wait_their_turn_and_hopeless_ones_are_refused(lab, scratch):
    first = start_and_await(lab, "-n", 3, *HOLD, ranks=3)
    large = lab.start_muster("-n", 4, *shell("echo large >>order"))
    large.expect("waiting for room", stream="err")
    small = lab.start_muster("-n", 1, *shell("echo small >>order"))
    small.expect("1 waiting job is ahead", stream="err")
    lab.muster("-n", 5, "true", status=2).said("slots")
    lab.muster("-H", "n3", "true", status=2).said("n3", "add-host")
    assert [run["jobs"][0]["state"] for run in status(lab)["runs"]] == ["running"] + 2 * ["queued"]
    (scratch / "go").touch()
    for run in first, large, small:
        run.wait()
    assert (scratch / "order").read_text().split()[0] == "large"


def test_stated_counts_are_met_or_refused_as_in_a_direct_run(lab):
    lab.muster("-H", "n1:4", "hostname", status=2).said("slots", "--oversubscribe")
    assert lab.muster("-H", "n1:4", "--oversubscribe", "hostname").lines == ["n1"] * 4


def test_another_user_or_port_for_a_member_is_refused(lab, scratch):
    (scratch / "hosts").write_text("n1 slots=1 port=2222\n")
    lab.muster("-H", "guest@n1", "true", status=2).said("n1", "root", "guest")
    lab.muster("--add-host", "guest@n1", status=2).said("n1", "root", "guest")
    lab.muster("--hostfile", "hosts", "true", status=2).said("n1", "2222")
    (scratch / "hosts").write_text("root@n1 slots=1 port=22\n")
    assert lab.muster("--hostfile", "hosts", "whoami").lines == ["root"]
    lab.muster("--remove-host", "n2", "--hostfile", "hosts", status=2)
    assert host_states(lab) == {"n1": "up", "n2": "up"}


def test_a_job_without_a_size_waits_for_the_whole_cluster(lab, scratch):
    first = start_and_await(lab, "-n", 1, *HOLD, ranks=1)
    whole = lab.start_muster("hostname")
    whole.expect("waiting", stream="err")
    (scratch / "go").touch()
    first.wait()
    assert len(whole.wait().lines) == 4


def test_a_client_that_dies_takes_its_job_along(lab):
    running = start_and_await(lab, *shell(SLEEP), ranks=4)
    queued = lab.start_muster("-n", 1, "touch", "ran")
    queued.expect("waiting", stream="err")
    queued.signal(signal.SIGKILL)
    wait_until(lambda: len(status(lab)["runs"]) == 1, "the queued job to go")
    running.signal(signal.SIGKILL)
    assert len(lab.muster("hostname").lines) == 4
    assert not lab["n1"].tasks("sleep") and not (lab.head.scratch / "ran").exists()


def test_a_failed_or_stalled_job_disturbs_no_other(lab, scratch):
    steady = start_and_await(lab, "-H", "n2", *HOLD, ranks=1)
    stalled = lab.start_muster("-H", "n1", "yes")
    wait_until(lambda: lab["n1"].tasks("yes"), "the writer")
    lab.muster("-H", "n2", *shell("kill -SEGV $$"), status=139)
    assert len(lab.muster("-H", "n1", "head", "-c", 20_000_000, "/dev/zero").stdout) == 20_000_000
    stalled.signal(signal.SIGINT)
    wait_until(lambda: stalled.status == 130, "the stalled job to end")
    (scratch / "go").touch()
    steady.wait()


@pytest.mark.parametrize("client_hosts", ["n2:2", "n1:1,n2:1"], ids=["apart", "sharing"])
def test_separately_started_programs_connect(lab, mpi, client_hosts):
    line = "--bind-to", "none", mpi.program("stranger")
    server = lab.start_muster("-H", "n1", *line, "serve")
    server.expect("^up ")
    client = lab.muster("-H", client_hosts, *line, "ask")
    met = client.records("met") + server.wait().records("met")
    assert [(record.size, record.sum) for record in met] == [(3, 3)] * 3


def test_hosts_are_added_and_removed(lab, scratch):
    lab.muster("--add-host", "n3:3")
    lab.muster("--add-host", "n4,nowhere.invalid", status=255).said("nowhere.invalid")
    assert lab.muster("hostname").lines.count("n3") == 3
    holder = start_and_await(lab, "-H", "n1", *HOLD, ranks=1)
    lab.muster("--remove-host", "n1").said("n1", "1 rank")
    lab.muster("--remove-host", "n4", status=2).said("n4", "--status")
    assert host_states(lab) == {"n1": "leaving", "n2": "up", "n3": "up"}
    assert set(lab.muster("hostname").lines) == {"n2", "n3"}
    (scratch / "go").touch()
    holder.wait()
    wait_until(lambda: not muster_tasks(lab["n1"]), "n1's daemon to leave")
    assert set(host_states(lab)) == {"n2", "n3"}
    lab.muster("--add-host", "n1:1")
    assert lab.muster("hostname").lines.count("n1") == 1


def test_a_lost_host_fails_only_its_jobs_and_is_taken_back(lab, scratch):
    spared = start_and_await(lab, "-H", "n1", *HOLD, ranks=1)
    struck = start_and_await(lab, "-H", "n2", *shell(SLEEP), ranks=1)
    lab["n2"].crash()
    struck.wait(255).said("n2")
    assert host_states(lab) == {"n1": "up", "n2": "down"}
    lab.muster("-H", "n2", "true", status=255).said("n2")
    (scratch / "go").touch()
    spared.wait()
    patient = lab.start_muster("-n", 4, "hostname")
    patient.expect("lost hosts", stream="err")
    assert lab.muster("hostname").lines == ["n1", "n1"]
    lab["n2"].reboot()
    assert patient.wait().lines.count("n2") == 2
    assert "n2 is down" in lab.head.path(status(lab)["log"]).read_text()


def test_stop_ends_the_jobs_and_says_why(lab):
    run = start_and_await(lab, *shell(SLEEP), ranks=4)
    lab.muster("--stop")
    assert not lab["n1"].tasks("sleep")
    run.wait(143).said("lab", "stopped")
    lab.muster("true", status=2).said("lab", "not running", "start")


def test_stop_does_not_wait_for_a_stalled_reader(lab, scratch):
    run = lab.start_muster("-H", "n1", *shell(f"yes & {UNTIL_GO}"))
    await_stalled(lab["n1"], "yes")
    (scratch / "go").touch()
    wait_until(lambda: not status(lab)["runs"][0]["jobs"], "the rank's exit")
    lab.muster("--stop")
    run.wait(143)


def test_killing_the_hnp_leaves_nothing_on_the_nodes_and_a_new_start_works(lab):
    hnp = hnp_of(lab)
    run = start_and_await(lab, *shell(SLEEP), ranks=4)
    hnp.kill()
    run.wait(255)
    await_no_ranks(lab["n1"])
    wait_until(lambda: not muster_tasks(*lab.hosts), "the daemons to end")
    lab.muster("true", status=2).said("not running", "died")
    lab.muster("--start", "-H", "n3:1")
    assert lab.muster("hostname").lines == ["n3"]


def test_of_several_starts_at_once_one_wins(local):
    runs = [local.start_muster(*LAB, "--start") for _ in range(6)]
    assert sorted(run.wait(None).status for run in runs) == [0] + 5 * [2]
    assert all("already running" in run.err for run in runs if run.status)
    assert local.muster(*LAB, "-n", 1, "echo", "hi").lines == ["hi"]
    local.muster(*LAB, "--stop")


def test_a_start_that_fails_leaves_nothing(cluster):
    cluster["n2"].crash()
    cluster.muster(*LAB, "--start", "-H", "n1,n2", "--connect-timeout", 5, status=255).said("n2")
    cluster.muster(*LAB, "--status", status=FAILURE)


def test_another_version_is_refused_but_can_stop_the_cluster(local, scratch):
    other = other_release(scratch)
    local.muster(*LAB, "--start")
    local.run(other, *LAB, "true", status=2).said("another version")
    assert "cluster lab" in local.run(other, *LAB, "--status").out
    local.run(other, *LAB, "--stop")


def test_another_version_can_cancel_a_run(cluster, scratch):
    run = start_and_await(cluster, "-H", "n1:1", *shell(SLEEP), ranks=1)
    (launcher,) = json.loads(cluster.muster("--status", "--json").out)["launchers"]
    cluster.head.run(other_release(scratch), "--cancel", launcher["runs"][0]["id"])
    run.wait(status=143).said("--cancel")


def test_the_folder_must_be_private(local, scratch):
    options = {"env": {"MUSTER_RUNTIME_DIR": scratch}, "status": 2}
    local.muster(*LAB, "--start", **options).said("only you")
    assert not list(scratch.iterdir())


def test_another_user_is_turned_away_even_from_an_open_socket(lab):
    folder = Path(status(lab)["log"]).parent
    lab.head.run("chmod", "-R", "777", folder)
    options = {"account": "guest", "env": {"MUSTER_RUNTIME_DIR": folder}, "status": 2}
    lab.head.run(lab.muster_for_guest(), "-n", 1, "true", **options).said("denied")
    lab.head.run("chmod", "700", folder)


@pytest.mark.slow
@pytest.mark.unsanitized
def test_descriptors_and_memory_stay_flat_over_ten_thousand_jobs(lab):
    def submit(count):
        loop = f"for i in $(seq {count // 4}); do {MUSTER} -n 2 --map-by node true || exit; done"
        for run in [lab.head.start(*shell(loop)) for _ in range(4)]:
            run.wait(timeout=900)

    def usage():
        wait_until(lambda: len(muster_tasks(*lab.hosts)) == 5, "one keeper on each host")
        return [(t.descriptors(), t.kibibytes("RssAnon")) for t in muster_tasks(*lab.hosts)]

    submit(500)
    before = usage()
    submit(10_000)
    after = usage()
    print(f"descriptors and KiB, the HNP, then each daemon and keeper: {before} -> {after}")
    for (files, memory), (files_now, memory_now) in zip(before, after):
        assert files_now <= files and memory_now <= memory + 256


def test_status_is_two_tables_with_the_detail_on_request(lab):
    assert "No run" in lab.muster("--status").out
    first = start_and_await(lab, "-n", 2, *shell(f"echo up\n{UNTIL_GO}"), ranks=2)
    second = lab.start_muster("-n", 4, "true")
    second.expect("waiting for room", stream="err")
    _, hosts, runs, _ = (
        [line.split() for line in part.splitlines()]
        for part in lab.muster("--status").out.split("\n\n")
    )
    assert hosts[1:] == [["n1", "up", "2", "2", "libssh2"], ["n2", "up", "2", "0", "libssh2"]]
    assert [[row[1], *row[3:6]] for row in runs] == [
        ["STATE", "RANKS", "HOSTS", "COMMAND"],
        ["running", "2", "n1", "sh"],
        ["queued", "0", "-", "true"],
    ]
    assert "ranks 0-1 on n1: started, pids" in lab.muster("--status", "-v").out
    (lab.head.scratch / "go").touch()
    first.wait()
    second.wait()
