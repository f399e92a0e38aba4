"""--detach, --attach and --cancel, and the records that they keep."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import MUSTER, wait_until
from jobs import SLEEP, UNTIL_GO, await_no_ranks, muster_tasks, shell, start_and_await
from terminal import Terminal

pytestmark = pytest.mark.direct

RUNS = ".local/state/muster/runs"
WAITER = shell(f"echo up; echo aside >&2; {UNTIL_GO}; echo done; exit 5")


def detach(place, *args, **options):
    (id,) = place.muster("--detach", *args, **options).lines
    assert re.fullmatch("[0-9a-f]{8}", id)
    return id


def status(place):
    return json.loads(place.muster("--status", "--json").out)


def record(place, id):
    (found,) = [each for each in status(place)["detached"] if each["id"] == id]
    return found


def test_a_run_is_followed_from_two_places_and_after_its_end(cluster, scratch):
    id = detach(cluster, "-H", "n1", *WAITER)
    assert record(cluster, id)["state"] == "running"
    followers = [cluster.start_muster("--attach", id) for _ in range(3)]
    for follower in followers:
        follower.expect("up")
    followers[0].signal(signal.SIGINT)
    followers.pop(0).wait(130)
    (scratch / "go").touch()
    for run in *followers, cluster.start_muster("--attach", id):
        assert run.wait(5).said("aside", "rank 0").lines == ["up", "done"]
    assert (record(cluster, id)["state"], record(cluster, id)["status"]) == ("ended", 5)
    assert re.search(
        rf"^{id} +ended +5 +20\S+ \S+ +0:0.:.. +sh -c", cluster.muster("--status").out, re.M
    )
    folder = cluster.home / RUNS / id
    assert all(path.stat().st_mode & 0o077 == 0 for path in (folder, *folder.iterdir()))


@pytest.mark.parametrize("attempt", range(3))
def test_a_run_that_fails_at_once_has_started(local, attempt):
    id = detach(local, "-n", 1, "--display-map", *shell("echo out; echo err >&2; exit 3"))
    run = local.muster("--attach", id, status=3).said("err")
    assert run.out.startswith("Job 1") and run.lines[-1] == "out"


@pytest.mark.parametrize(
    "line, code",
    [("-H n1 absent", 127), ("-H nowhere true", 255), ("--display-map -H n1:1 -n 2 true", 2)],
)
def test_a_run_that_cannot_start_fails_as_a_plain_one(cluster, line, code):
    plain = cluster.muster(*line.split(), status=code)
    detached = cluster.muster("--detach", *line.split(), status=code)
    assert (detached.out, detached.err) == (plain.out, plain.err)
    assert status(cluster)["detached"] == []


def test_a_start_that_fails_amid_output_ends(cluster):
    line = "--detach", "-H", "n1,n2", "-n", 1, "yes", ":", "-n", 300, "--oversubscribe"
    cluster.muster(*line, "sleep", 600, ":", "-n", 1, "/bin", status=126, stdout=subprocess.DEVNULL)
    cluster.muster("--detach", "--keep-going", "-H", "n1,n2", "absent", status=127)


def test_the_callers_pipes_are_let_go(local):
    local.muster("--cancel", detach(local, "-n", 1, "sleep", 600))


def test_a_start_can_be_interrupted(cluster):
    cluster["n1"].drop_inbound()
    run = cluster.start_muster("--detach", "-H", "n1", "true")
    wait_until(lambda: status(cluster)["launchers"], "the run")
    run.signal(signal.SIGTERM)
    assert run.wait(143).out == ""


def test_a_run_outlives_its_terminal(cluster, scratch):
    terminal = Terminal(cluster.head)
    terminal.muster("--detach", "-H", "localhost,n1", *shell(f"cat; {UNTIL_GO}; echo done"))
    id = terminal.expect(r"\n[0-9a-f]{8}\r")[-9:-1]
    terminal.expect_prompt(0)
    terminal.shell.signal(signal.SIGHUP)
    terminal.shell.wait(None)
    (scratch / "go").touch()
    assert cluster.muster("--attach", id).out == "done\ndone\n"


def test_a_login_that_detaches_a_run_returns(cluster, scratch):
    line = f"cd {scratch}; {MUSTER} --detach -H n2 sh -c '{UNTIL_GO}; echo done'"
    (id,) = cluster.head.run("ssh", "n1", line).lines
    cluster.muster("--cancel", id, status=2).said("started on n1")
    (scratch / "go").touch()
    assert cluster.muster("--attach", id).lines == ["done"]


def test_a_file_on_stdin_is_read(local, scratch):
    (scratch / "input").write_text("text\n")
    with open(scratch / "input") as file:
        id = detach(local, "-n", 1, "cat", stdin=file)
    assert local.muster("--attach", id).out == "text\n"


def through_ssh(cluster, scratch, script, **options):
    line = f"cd {scratch}; {MUSTER} --detach -n 1 sh -c '{script}'"
    return cluster.head.start("ssh", "n1", line, **options)


def test_all_of_a_logins_stdin_reaches_the_run(cluster, scratch):
    data = os.urandom(20 << 20)
    (id,) = through_ssh(cluster, scratch, f"{UNTIL_GO}; cat >copy", input=data).wait().lines
    (scratch / "go").touch()
    cluster["n1"].muster("--attach", id)
    assert (scratch / "copy").read_bytes() == data


def test_a_login_with_an_idle_stdin_returns_and_says_so(cluster, scratch):
    run = through_ssh(cluster, scratch, "wc -c", stdin=subprocess.PIPE).wait()
    (id,) = run.said("nothing has come on stdin").lines
    assert cluster["n1"].muster("--attach", id).out == "0\n"


def test_a_login_that_breaks_amid_stdin_starts_nothing(cluster, scratch):
    run = through_ssh(cluster, scratch, "touch ran", stdin=subprocess.PIPE)
    run.popen.stdin.write(b"the start")
    run.expect("waiting for the end of stdin", stream="err")
    run.signal(signal.SIGKILL)
    wait_until(lambda: not muster_tasks(cluster["n1"]), "the command to end")
    assert not (scratch / "ran").exists() and status(cluster)["detached"] == []


def test_a_local_pipe_is_read_after_the_command_has_returned(local):
    run = local.start_muster("--detach", "-n", 1, "cat", stdin=subprocess.PIPE).wait()
    run.popen.stdin.write(b"late\n")
    run.popen.stdin.close()
    assert local.muster("--attach", *run.lines).out == "late\n"


def test_a_detached_run_reconnects(cluster, scratch):
    follower = cluster.start_muster("--attach", detach(cluster, "-H", "n1", *WAITER))
    for task in cluster["n1"].tasks("sshd"):
        task.kill()
    follower.expect("reconnected", stream="err")
    (scratch / "go").touch()
    assert follower.wait(5).lines == ["up", "done"]


def test_cancel_ends_any_run(cluster):
    plain = start_and_await(cluster, "-H", "n1", *shell(SLEEP), ranks=1)
    (plain_id,) = re.findall(r"^run 1, id (\w+),", cluster.muster("--status").out, re.M)
    id = detach(cluster, "-H", "n2", "sleep", 600)
    cluster.muster("--cancel", id)
    assert record(cluster, id)["status"] == 143 and not cluster["n2"].tasks("sleep")
    cluster.muster("--attach", id, status=143).said("--cancel")
    cluster.muster("--cancel", id).said("over already")
    assert plain.status is None
    cluster.muster("--cancel", plain_id)
    plain.wait(143).said("--cancel")
    for mode in "--cancel", "--attach":
        cluster.muster(mode, plain_id, status=2).said(plain_id)
        cluster.muster(mode, "../..", status=2).said("--status")


def test_runs_queue_on_a_standing_cluster(cluster, scratch):
    lab = "--cluster", "lab"
    cluster.muster(*lab, "--start", "-H", "n1:1")
    first, second, third = (detach(cluster, *lab, *WAITER) for _ in range(3))
    assert re.search(rf"{third} +queued", cluster.muster(*lab, "--status").out)
    cluster.muster("--detach", *lab, "-n", 2, "true", status=2)
    cluster.muster("--cancel", second)
    (scratch / "go").touch()
    assert cluster.muster("--attach", second, status=143).out == ""
    for id in first, third:
        assert cluster.muster("--attach", id, status=5).lines == ["up", "done"]
    cluster.muster(*lab, "--stop")


@pytest.mark.parametrize("lab", [[], ["--cluster", "lab"]], ids=["direct", "standing"])
def test_a_run_whose_hnp_was_killed_is_lost(cluster, env, scratch, lab):
    env["MUSTER_RUNTIME_DIR"] = scratch / "clusters"
    hosts = "--reconnect", 1, "-H", "n1:1"
    if lab:
        cluster.muster(*lab, "--start", *hosts)
    id = detach(cluster, *lab, *hosts, *shell(SLEEP))
    follower = cluster.start_muster("--attach", id)
    follower.expect("up")
    cluster.head.run("sh", "-c", f"kill -9 {status(cluster)['launchers'][0]['pid']}")
    follower.wait(255).said("lost")
    assert record(cluster, id)["state"] == "lost"
    await_no_ranks(cluster["n1"])


def test_a_full_disk_is_reported(cluster, env):
    cluster.head.change("mount -t tmpfs -o size=64k small /mnt")
    env["XDG_STATE_HOME"] = "/mnt"
    id = detach(cluster, "-H", "n1", "yes")
    cluster.muster("--attach", id, status=1).said("not whole", "No space left")
    assert "No space left" in cluster.muster("--status").out
    cluster.head.run("sh", "-c", "cat /dev/zero >/mnt/rest", status=1)
    run = cluster.muster("--detach", "-H", "n1", "sleep", 600, status=1)
    assert not run.said("No space left", "XDG_STATE_HOME").out
    wait_until(lambda: not muster_tasks(*cluster.hosts), "all to end")


def test_what_cannot_be_detached_is_refused(local):
    local.muster("--detach", "--dry-run", "true", status=2).said("--dry-run")
    local.muster("--detach", "--status", status=2).said("--status")
    local.muster("--detach", "true", env={"XDG_STATE_HOME": "/proc/x"}, status=2).said("/proc/x")


def test_a_record_of_version_1_opens(local):
    folder = local.home / RUNS / "5eed0001"
    shutil.copytree(Path(__file__).parent / "run-record-1", folder)
    run = local.muster("--attach", "5eed0001", status=3).said("aside")
    assert run.lines == ["result"]
    assert record(local, "5eed0001")["argv"][0] == "sh"
    start = folder / "start.json"
    start.write_text(start.read_text().replace('"version": 1', '"version": 2'))
    local.muster("--attach", "5eed0001", status=2).said("newer")
    start.write_text("{")
    local.muster("--attach", "5eed0001", status=2).said("damaged")


def test_a_record_with_an_impossible_status_is_no_success(local):
    folder = local.home / RUNS / "5eed0001"
    shutil.copytree(Path(__file__).parent / "run-record-1", folder)
    end = json.loads((folder / "end.json").read_text())
    (folder / "end.json").write_text(json.dumps({**end, "status": 256}))
    local.muster("--attach", "5eed0001", status=255).said("lost")
