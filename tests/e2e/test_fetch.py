"""A detached run without its head: the hosts' spools, --fetch, and --cancel with no HNP."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from bare_hosts import hide_directory, tree
from harness import wait_until
from jobs import SLEEP, muster_tasks, shell, start_and_await

pytestmark = pytest.mark.direct
slow = pytest.mark.slow

RUNS = ".local/state/muster/runs"
UNTIL_GO = "until [ -e /run/go ]; do sleep 0.02; done"


@pytest.fixture(autouse=True)
def own_caches(cluster, env):
    """Copies and spools lie in a place that outlasts a reboot, but not the test."""
    env["MUSTER_RUN_DIR"] = cluster.home / "disk"


def status(cluster):
    return json.loads(cluster.muster("--status", "--json").out)


def detach(cluster, *args, ranks=1):
    (id,) = cluster.muster("--detach", *args).lines
    output = cluster.home / RUNS / id / "stdout"
    wait_until(lambda: output.read_bytes().count(b"up\n") >= ranks, "the ranks")
    return id


def signal_head(cluster, number):
    (head,) = [task for task in cluster.head.tasks("muster") if "--detach" in task.args]
    head.kill(number)
    return head


def kill_head(cluster, id):
    wait_until((cluster.home / RUNS / id / "remains.json").exists, "the record")
    signal_head(cluster, signal.SIGKILL)
    wait_until(lambda: status(cluster)["detached"][-1]["state"] == "lost", "the head to die")


def let_go(cluster, *names):
    for name in names:
        cluster[name].change("touch /run/go")


def spools(cluster):
    return [*cluster.home.glob("disk/*/1/spools/*")]


def await_spooled_ends(cluster, count):
    def ends():
        return sum("-1" not in (spool / "state").read_text() for spool in spools(cluster))

    wait_until(lambda: ends() == count, "the ranks to end")


def numbers(count):
    return [str(number + 1) for number in range(count)]


def test_ranks_work_on_and_end_while_the_head_sleeps(cluster, scratch):
    hide_directory(cluster, "n1")
    script = f"echo up; {UNTIL_GO}; seq 3000000; echo aside >&2; echo 42 >result; exit 3"
    id = detach(cluster, "--sync", "-H", "n1", *shell(script))
    head = signal_head(cluster, signal.SIGSTOP)
    let_go(cluster, "n1")
    await_spooled_ends(cluster, 1)
    head.kill(signal.SIGCONT)
    assert cluster.muster("--attach", id, status=3).said("aside").lines[1:] == numbers(3000000)
    assert tree(scratch) == {"result": "42\n"} and not spools(cluster)
    files = sorted(os.listdir(cluster.home / RUNS / id))
    assert files == ["end.json", "start.json", "stderr", "stdout"]
    cluster.muster("--fetch", id, status=2).said("nothing to fetch")


@slow
def test_a_spool_leaves_room_on_the_disk_and_then_ranks_wait(cluster, env):
    cluster["n1"].change("mount -t tmpfs -o size=280m small /mnt")
    env["MUSTER_RUN_DIR"] = "/mnt"
    id = detach(cluster, "-H", "n1", *shell(f"echo up; {UNTIL_GO}; seq 9000000"))
    head = signal_head(cluster, signal.SIGSTOP)
    let_go(cluster, "n1")
    disk = cluster["n1"].path("/mnt")
    wait_until(lambda: shutil.disk_usage(disk).free < 257 << 20, "the spool to grow")
    (writer,) = cluster["n1"].tasks("seq")
    writer.descriptors()  # which waits until it sleeps
    assert shutil.disk_usage(disk).free > 250 << 20
    head.kill(signal.SIGCONT)
    assert cluster.muster("--attach", id).lines[1:] == numbers(9000000)


@pytest.mark.parametrize("lost", ["head", pytest.param("hosts too", marks=slow)])
def test_fetch_brings_home_output_status_and_results(cluster, scratch, lost):
    hide_directory(cluster, "n1", "n2")
    (scratch / "input").write_text("kept\n")
    script = f"""exec 3>>log.$MUSTER_RANK; echo first >&3; echo old >state.$MUSTER_RANK; echo up
        {UNTIL_GO}; echo second >&3; echo new >state.$MUSTER_RANK
        echo done $MUSTER_RANK; echo aside >&2; exit $((MUSTER_RANK * 3))"""
    id = detach(cluster, "--sync", "-H", "n1,n2,n3", "-n", 2, *shell(script), ranks=2)
    wait_until(lambda: len(tree(scratch)) == 5, "the first files")
    cluster.muster("--fetch", id, status=2).said("under way")
    for index in cluster.home.glob("disk/*/1/copies/*/manifest"):
        wait_until(lambda: b"state." in index.read_bytes(), "the host to know that")
    kill_head(cluster, id)
    cluster.muster("--fetch", id, status=1).said("n1: its ranks still run", "--cancel")
    assert status(cluster)["to_fetch"] == [{"id": id, "hosts": ["n1", "n2"]}]
    assert f"{id}  n[1-2]" in cluster.muster("--status").out
    let_go(cluster, "n1", "n2")
    await_spooled_ends(cluster, 2)
    if lost != "head":
        cluster["n1"].reboot()
        cluster["n2"].crash()
        cluster.muster("--fetch", id, status=255).said("n2: .* later --fetch")
        cluster["n2"].reboot()
    assert cluster.muster("--fetch", id).said("status 3").out == ""
    run = cluster.muster("--attach", id, status=3)
    assert sorted(run.lines) == ["done 0", "done 1", "up", "up"] and run.err.count("aside") == 2
    files = {"log.0": "first\nsecond\n", "log.1": "first\nsecond\n", "input": "kept\n"}
    assert tree(scratch) == {**files, "state.0": "new\n", "state.1": "new\n"}
    assert status(cluster)["to_fetch"] == [] and not spools(cluster)
    assert not [*cluster.home.glob("disk/*/1/copies/*/busy")]


@pytest.mark.parametrize("turn", [0, *(pytest.param(turn, marks=slow) for turn in range(1, 6))])
def test_a_head_that_dies_amid_output_loses_and_doubles_no_line(cluster, turn):
    count, tags = 2000000, ["--prepend-rank"] if turn % 2 else []
    script = f"echo up; seq {count} | sed s/^/$MUSTER_RANK./; {UNTIL_GO}"
    id = detach(cluster, *tags, "-H", "n1,n2", *shell(script), ranks=2)
    output = cluster.home / RUNS / id / "stdout"
    wait_until(lambda: output.stat().st_size > (1 + 4 * turn) << 20, "some output")
    kill_head(cluster, id)
    let_go(cluster, "n1", "n2")
    await_spooled_ends(cluster, 2)
    cluster.muster("--fetch", id)
    lines = cluster.muster("--attach", id).lines
    assert len(lines) == 2 * count + 2
    for rank in 0, 1:
        start = f"[{rank}] {rank}." if tags else f"{rank}."
        assert [line[len(start) :] for line in lines if line.startswith(start)] == numbers(count)


@pytest.mark.parametrize("lab", [[], pytest.param(["--cluster", "lab"], marks=slow)], ids=str)
def test_cancel_logs_in_and_ends_the_ranks(cluster, env, scratch, lab):
    env["MUSTER_RUNTIME_DIR"] = scratch / "clusters"
    if lab:
        cluster.muster(*lab, "--start", "--reconnect", 600, "-H", "n1,n2,n3")
    script = "trap 'echo saved; exit' TERM; echo up; sleep 600 & wait"
    id = detach(cluster, *lab, "-n", 2, "-H", "n1,n2,n3", *shell(script), ranks=2)
    wait_until((cluster.home / RUNS / id / "remains.json").exists, "the record")
    cluster.head.run("sh", "-c", f"kill -9 {status(cluster)['launchers'][0]['pid']}")
    cluster.muster("--attach", id, status=255).said("lost", "--cancel")
    cluster["n2"].change("mount --bind /dev/null ~/.ssh/authorized_keys")
    cluster.muster("--cancel", id, status=255).said("n2: .* may still run")
    assert not cluster["n1"].tasks("sleep") and cluster["n2"].tasks("sleep")
    cluster["n2"].change("umount ~/.ssh/authorized_keys")
    cluster.muster("--cancel", id).said(f"--fetch {id}")
    assert not cluster["n2"].tasks("sleep")
    cluster.muster("--cancel", id).said("over already")
    cluster.muster("--fetch", id)
    assert cluster.muster("--attach", id, status=143).lines == ["up", "up", "saved", "saved"]
    if lab:  # its daemons may have served other runs, so they wait on
        for task in muster_tasks(*cluster.hosts[1:]):
            task.kill(signal.SIGTERM)


@pytest.mark.parametrize(
    "options, place",
    [(["--sync"], "result"), pytest.param(["--collect", "out"], "out/n1/result", marks=slow)],
)
def test_results_that_an_attached_run_had_to_leave_are_fetched(cluster, scratch, options, place):
    hide_directory(cluster, "n1")
    script = "trap 'echo 42 >result; exit' TERM; echo up; sleep 600 & wait"
    run = start_and_await(cluster, *options, "-H", "n1", *shell(script), ranks=1)
    for task in cluster["n1"].tasks("sshd"):
        task.kill()
    (id,) = run.wait(255).expect(r"muster --fetch (\w+)", stream="err")
    wait_until(lambda: not muster_tasks(cluster["n1"]), "the keeper to end")
    assert status(cluster)["detached"] == [] and status(cluster)["to_fetch"][0]["id"] == id
    cluster.muster("--fetch", id, cwd="/")
    assert tree(scratch) == {place: "42\n"} and not os.listdir(cluster.home / RUNS)


@slow
def test_fetch_leaves_alone_a_copy_that_a_later_run_has_had(cluster, scratch):
    hide_directory(cluster, "n1")
    script = "trap 'echo $$ >result; exit' TERM; echo up; sleep 600 & wait"
    ids = []
    for _ in range(2):
        run = start_and_await(cluster, "--sync", "-H", "n1", *shell(script), ranks=1)
        for task in cluster["n1"].tasks("sshd"):
            task.kill()
        ids += run.wait(255).expect(r"muster --fetch (\w+)", stream="err")
        wait_until(lambda: not muster_tasks(cluster["n1"]), "the keeper to end")
    cluster.muster("--fetch", ids[0], status=1).said("later run")
    assert tree(scratch) == {}
    cluster.muster("--fetch", ids[1])
    assert list(tree(scratch)) == ["result"]


@slow
def test_a_head_that_lost_power_fetches_what_never_reached_its_disk(cluster):
    script = f"echo up; for i in $(seq 99); do seq 99; done; {UNTIL_GO}"
    id = detach(cluster, "-H", "n1", *shell(script))
    output = cluster.home / RUNS / id / "stdout"
    wait_until(lambda: output.read_text().count("\n") == 1 + 99 * 99, "the output")
    kill_head(cluster, id)
    os.truncate(output, 5001)
    let_go(cluster, "n1")
    await_spooled_ends(cluster, 1)
    cluster.muster("--fetch", id)
    assert cluster.muster("--attach", id).lines[1:] == 99 * numbers(99)


@slow
def test_what_a_full_head_could_not_write_is_fetched(cluster, env):
    cluster.head.change("mount -t tmpfs -o size=1m small /mnt")
    env["XDG_STATE_HOME"] = "/mnt"
    script = f"trap '' TERM; {UNTIL_GO}; seq 500000"
    (id,) = cluster.muster("--detach", "--grace", 60, "-H", "n1", *shell(script)).lines
    wait_until(cluster.head.path(f"/mnt/muster/runs/{id}/remains.json").exists, "the record")
    let_go(cluster, "n1")
    cluster.muster("--attach", id, status=1).said("not whole")
    cluster.muster("--fetch", id, status=1).said("No space left")
    cluster.head.change("mount -o remount,size=9m /mnt")
    cluster.muster("--fetch", id)
    assert cluster.muster("--attach", id, status=1).lines == numbers(500000)


@slow
@pytest.mark.parametrize("lost", ["output", "results"])
def test_fetch_tells_of_what_a_host_has_lost(cluster, env, lost):
    if lost == "output":
        cluster["n1"].change("mount -t tmpfs -o size=64k small /mnt")
        env["MUSTER_RUN_DIR"] = "/mnt"
    script = f"echo up; {UNTIL_GO}; echo 42 >result; seq 30000"
    id = detach(cluster, "--tmpdir", "/tmp", "--collect", "out", "-H", "n1", *shell(script))
    kill_head(cluster, id)
    let_go(cluster, "n1")
    if lost == "results":
        await_spooled_ends(cluster, 1)
        cluster["n1"].reboot()
    else:
        (state,) = cluster["n1"].path("/mnt").glob("*/1/spools/*/state")
        wait_until(lambda: "-1" not in state.read_text(), "the rank to end")
    cluster.muster("--fetch", id, status=1).said("not be whole" if lost == "output" else "gone")
    cluster.muster("--attach", id, status=1)


@slow
def test_a_dead_spare_and_a_late_cancel_leave_the_status_alone(cluster):
    id = detach(cluster, "-n", 1, "-H", "n1,n3", *shell(f"echo up; {UNTIL_GO}; echo done"))
    kill_head(cluster, id)
    cluster["n3"].crash()
    let_go(cluster, "n1")
    await_spooled_ends(cluster, 1)
    cluster.muster("--cancel", id)
    cluster.muster("--fetch", id)
    assert cluster.muster("--attach", id).lines == ["up", "done"]


@slow
def test_a_purge_spares_a_spool(cluster):
    id = detach(cluster, "-H", "n1", *shell(SLEEP))
    kill_head(cluster, id)
    cluster.muster("--cancel", id)
    (spool,) = spools(cluster)
    assert str(spool) in cluster.muster("--purge", "-H", "n1").out
    cluster.muster("--fetch", id)
    assert not spools(cluster)


def test_a_record_and_a_spool_of_version_1_open(cluster):
    samples, folder = Path(__file__).parent / "remains-1", cluster.home / RUNS / "b2312004"
    shutil.copytree(samples / "record", folder)
    cluster["n1"].changed = True
    shutil.copytree(samples / "spools", cluster["n1"].path("/run/sample/spools"))
    remains = folder / "remains.json"
    text = remains.read_text()
    for damaged, words in (text.replace('"version":1', '"version":2'), "newer"), ("{", "damaged"):
        remains.write_text(damaged)
        cluster.muster("--fetch", folder.name, status=2).said(words)
    remains.write_text(text)
    cluster.muster("--fetch", folder.name)
    assert cluster.muster("--attach", folder.name, status=3).said("aside").lines == ["up", "done"]
