"""--preload-files and --preload-binary, and the results that come home."""

import contextlib
import hashlib
import os
import re
import signal
import subprocess
import time

import pytest

from harness import MUSTER, wait_until
from jobs import SLEEP, TWO_HOSTS, UNTIL_GO, daemon_on, keeper_on, muster_tasks
from jobs import shell, start_and_await

PRELOAD = "--preload-files", "input"


@pytest.fixture(autouse=True)
def input_file(scratch):
    (scratch / "input").write_text("given\n")


def write_tool(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def contents(directory):
    return {
        str(path.relative_to(directory)): os.readlink(path)
        if path.is_symlink()
        else path.read_text()
        for path in directory.rglob("*")
        if (path.is_symlink() or path.is_file()) and ".muster" not in path.parts
    }


def left_on(host, run):
    """What muster said it has left there, which is then removed."""
    (path,) = set(re.findall(r"/tmp/muster-work\.\w+", run.err))
    wait_until(
        lambda: not host.tasks("sleep") and not contents(host.path(path)).get("input"), "tidying"
    )
    found = contents(host.path(path))
    host.run("rm", "-r", path)
    return found


def test_the_program_and_its_inputs_arrive(cluster, scratch):
    data = os.urandom(2 << 20)
    (scratch / "data").write_bytes(data)
    (scratch / "tool").write_text("#!/bin/sh\nsha256sum 'in put' empty | cut -c1-64 | xargs\n")
    only_here = "cp data '/tmp/in put'; install tool /tmp/tool; : >/tmp/empty"
    cluster.head.run(*shell(only_here))
    cluster.muster(*TWO_HOSTS, "/tmp/tool", status=127).said("--ship")
    line = "--preload-binary", "--preload-files", "/tmp/in put,/tmp/empty", "/tmp/tool"
    run = cluster.muster(*TWO_HOSTS, *line)
    if not cluster.head.standing_options:
        assert " sent " in cluster.muster("--check", *TWO_HOSTS, *line).out
    cluster.head.run("rm", "/tmp/in put", "/tmp/empty", "/tmp/tool")
    sums = " ".join(hashlib.sha256(content).hexdigest() for content in (data, b""))
    assert run.lines == 4 * [sums] and run.err == ""
    assert not list(scratch.glob("muster-results*"))


def test_what_cannot_be_sent_is_refused(local, scratch):
    os.mkfifo(scratch / "pipe")
    write_tool(scratch / "other/input", "")
    local.muster("--preload-files", "absent", "true", status=127).said("absent")
    local.muster("--preload-binary", "./absent", status=127).said("absent")
    local.muster("--ship", "./absent", status=127).said("absent")
    local.muster("--preload-files", "pipe", "true", status=127).said("pipe", "not a regular file")
    local.muster("--preload-files", "input,other/input", "true", status=127).said("one name")


def test_a_directory_keeps_its_layout_modes_and_links(cluster, scratch):
    write_tool(scratch / "in/case/bin/tool", "find case -printf '%p %y %m %l\\n' | sort; pwd >&2")
    case = scratch / "in/case"
    (case / "empty").mkdir(0o750)
    (case / "locked").mkdir()
    (case / "locked/caf\udce9").write_text("x")
    (case / "locked/caf\udce9").chmod(0o444)
    (case / "locked").chmod(0o555)
    (case / "link").symlink_to("bin/tool")
    here = subprocess.check_output("case/bin/tool", cwd=scratch / "in")
    run = cluster.muster("-H", "n1", "--preload-files", "in/case/", "in/case/bin/tool")
    assert run.stdout == here and "/muster-work." in run.err


def test_the_current_directory_lands_at_the_top_with_what_its_links_lead_to(cluster, scratch):
    write_tool(scratch / "bin/tool", "cat input out/x back; readlink back")
    write_tool(scratch.parent / "elsewhere/x", "")
    (scratch / "out").symlink_to("../elsewhere")
    (scratch / "back").symlink_to(scratch / "input")
    (scratch / "up").symlink_to("..")
    run = cluster.muster("-H", "n1", "--preload-files", ".", scratch / "bin/tool")
    assert run.lines == ["given", "#!/bin/sh", "", "given", "input"]


def test_what_ranks_write_in_the_hosts_own_directory_is_collected(cluster, scratch):
    for name in "n1", "n2":
        cluster[name].change("mkdir /run/own; echo old | tee /run/own/same >/run/own/log")
    line = "-H", "n1,n2", "--wdir", "/run/own", "--collect", "out"
    assert cluster.muster(*line, *shell("hostname | tee new >>log")).err == ""
    assert contents(scratch / "out") == {
        **{"n1/new": "n1\n", "n1/log": "old\nn1\n"},
        **{"n2/new": "n2\n", "n2/log": "old\nn2\n"},
    }
    assert sorted(contents(cluster["n1"].path("/run/own"))) == ["log", "new", "same"]


def test_a_preloaded_file_stands_only_for_itself(cluster, scratch):
    for name in "a", "b":
        write_tool(scratch / name / "solver", f"echo {name} $0")
    line = "-H", "n1", "--preload-files", "a/solver"
    assert cluster.muster(*line, scratch / "b/solver").out.startswith("b ")
    for name in scratch / "a/solver", "a/solver", "./solver", "solver":
        assert re.match(r"a /tmp/muster-work", cluster.muster(*line, name).out)


def test_a_preloaded_library_is_found(cluster, scratch):
    (scratch / "lib.c").write_text("int f(void) { return 0; }")
    (scratch / "main.c").write_text("int f(void); int main(void) { return f(); }")
    subprocess.check_call(
        "cc -shared -o libf.so lib.c && cc main.c -L. -lf", shell=True, cwd=scratch
    )
    cluster.muster("-H", "n1", "-s", "./a.out", status=127).said("libf.so", "--ship")
    cluster.muster("-H", "n1", "-s", "--preload-files", "libf.so", "./a.out")


def test_new_and_changed_files_come_home(cluster, scratch):
    (scratch / "kept").write_text("same\n")
    script = "hostname >>input; mkdir -p a/b; echo new >a/b/out; ln -s /etc/passwd link; "
    script += "chmod 0 a/b/out a"
    run = cluster.muster("-H", "n1,n2", "--preload-files", "input,kept", *shell(script))
    (results,) = scratch.glob("muster-results-*")
    assert run.err == f"muster: 6 files that the ranks wrote are in {results}\n"
    for host in "n1", "n2":
        wanted = {"input": f"given\n{host}\n", "a/b/out": "new\n", "link": "/etc/passwd"}
        assert contents(results / host) == wanted
    assert (scratch / "input").read_text() == "given\n"

    assert cluster.muster("-H", "n1", *PRELOAD, "--collect", "none", "touch", "x").err == ""
    assert list(scratch.glob("muster-results-*")) == [results]


@pytest.mark.parametrize("options, seen", [((), []), (("--sync",), ["given"] * 2)])
def test_results_are_discarded_on_hosts_that_see_the_directory(cluster, scratch, options, seen):
    (scratch / "input").write_text("given\n")
    script = "test ! -e input || cat input; echo changed >input; touch new"
    run = cluster.muster("-H", "n0,n1", "--collect", "none", *options, *shell(script))
    assert run.lines == seen and contents(scratch) == {"input": "given\n"}


def test_a_change_through_a_mapping_comes_home(cluster, scratch):
    script = "import mmap; f = open('input', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] += 1"
    cluster.muster("-H", "n1", *PRELOAD, "--collect", "out", "/usr/bin/python3", "-c", script)
    assert contents(scratch / "out") == {"n1/input": "hiven\n"}


@pytest.mark.direct
def test_a_hung_host_does_not_keep_the_others_results_from_coming(cluster, scratch):
    line = "-H", "n1,n2", "--collect", "out", "--grace", 0.1, *shell(f"echo x >file; {SLEEP}")
    run = start_and_await(cluster, *line, ranks=2)
    cluster["n2"].cut()
    run.signal(signal.SIGINT)
    run.wait(130)
    cluster["n2"].crash()
    assert contents(scratch / "out") == {"n1/file": "x\n"}


def test_nothing_on_the_head_is_overwritten_or_followed(cluster, scratch):
    (scratch / "outside").mkdir()
    line = "-H", "n1", "--collect", "out"
    cluster.muster(
        *line, *shell(f"echo 1 >file; ln -s {scratch}/outside way; ln -s {scratch}/input to")
    )
    cluster.muster(*line, *shell("mkdir way; echo 2 | tee file way/file to")).said(
        "3 names", "taken"
    )
    assert contents(scratch / "out/n1") == {
        **{"file.1": "1\n", "way.1": f"{scratch}/outside", "to.1": f"{scratch}/input"},
        **dict.fromkeys(["file", "way/file", "to"], "2\n"),
    }
    assert not contents(scratch / "outside") and (scratch / "input").read_text() == "given\n"


@pytest.mark.parametrize("end, status", [("failure", 3), ("timeout", 124), ("interrupt", 130)])
def test_results_come_home_however_the_run_ends(cluster, scratch, end, status):
    script = "trap 'echo saved >out; exit' TERM; echo up; sleep 600 & wait"
    if end == "failure":
        script = "echo saved >out; echo up; exit 3"
    limit = ["--timeout", 3] if end == "timeout" else []
    run = start_and_await(cluster, "-H", "n1", "--collect", "out", *limit, *shell(script), ranks=1)
    if end == "interrupt":
        run.signal(signal.SIGINT)
    run.wait(status)
    assert contents(scratch / "out") == {"n1/out": "saved\n"}


def test_results_that_cannot_be_stored_stay_on_their_host(cluster, scratch):
    line = "-H", "n1", *PRELOAD, "--collect", "input/out"
    run = cluster.muster(*line, *shell("echo precious >out"), status=1).said(
        "n1", "Not a directory"
    )
    assert left_on(cluster["n1"], run) == {"out": "precious\n"}


@pytest.mark.direct
def test_results_are_on_the_disk_when_muster_returns(cluster, scratch):
    """A copy of the disk's image is what a power cut would leave."""
    cluster.head.change("truncate -s 16M disk; mkfs.ext4 -q disk; mount -o loop disk /mnt")
    cluster.muster("-H", "n1,n2", "--collect", "/mnt/new/out", *shell("mkdir a; hostname >a/b"))
    cluster.head.change("cp disk after; umount /mnt; mount -o loop after /mnt")
    found = contents(cluster.head.path("/mnt/new/out"))
    cluster.head.change("umount /mnt")
    assert found == {"n1/a/b": "n1\n", "n2/a/b": "n2\n"}


MANY_FILES = "for i in $(seq 100); do echo $i >$i; done"


@pytest.mark.direct
@pytest.mark.parametrize("detaches", [False, True])
def test_a_full_disk_does_not_hide_where_the_results_stay(cluster, detaches):
    cluster.head.change("mount -t tmpfs -o size=128k small /mnt")
    line = "-H", "n1", "--collect", "/mnt/out", *shell(MANY_FILES)
    if detaches:
        state = {"XDG_STATE_HOME": "/mnt"}
        (id,) = cluster.muster("--detach", *line, env=state).lines
        run = cluster.muster("--attach", id, env=state, status=1)
    else:
        cluster.head.run(*shell('"$@" >/mnt/log 2>&1'), "sh", MUSTER, *line, status=1)
        run = cluster.head.run(*shell("cat /mnt/log >&2"))
    assert len(left_on(cluster["n1"], run.said("No space left"))) == 100


def age_temporary_files(host):
    """As systemd's timer does, but with no time allowed."""
    rules = "".join(f"e {path} - - - 0\n" for path in ("/tmp", "/dev/shm"))
    shared = set(host.path("/tmp").iterdir()) - set(host.files())  # those are the machine's
    rules += "".join(f'x "/tmp/{path.name}"\n' for path in shared)
    host.run("touch", "/tmp/stale")
    host.run("systemd-tmpfiles", "--clean", "-", input=rules)
    assert not host.path("/tmp/stale").exists()


@pytest.mark.direct
def test_the_ageing_of_tmp_spares_runs_and_clusters(cluster, scratch):
    cluster.muster("--cluster", "lab", "--start", "-H", "n1")
    script = f"echo result >out; echo up; cd {scratch}; {UNTIL_GO}; cat $OLDPWD/input"
    line = "--cluster", "lab", *PRELOAD, "--collect", "home", *shell(script)
    run = start_and_await(cluster, "-n", 1, *line, ranks=1)
    for host in cluster.head, cluster["n1"]:
        age_temporary_files(host)
    (scratch / "go").touch()
    assert run.wait().lines == ["up", "given"]
    assert contents(scratch / "home") == {"n1/out": "result\n"}
    cluster.muster("--cluster", "lab", "--start", "-H", "n1", status=2).said("already running")
    cluster.muster("--cluster", "lab", "--stop")


@pytest.mark.direct
@pytest.mark.parametrize("victim", ["link", "keeper"])
def test_results_outlive_a_lost_link_or_keeper(cluster, victim):
    run = start_and_await(cluster, "-H", "n1", *PRELOAD, *shell(f"echo x >out; {SLEEP}"), ranks=1)
    wait_until(lambda: "running" in cluster.muster("--status").out, "the start to be known")
    (keeper_on if victim == "keeper" else daemon_on)(cluster["n1"]).kill()
    assert left_on(cluster["n1"], run.wait(255)) == {"out": "x\n"}


def test_children_start_among_the_preloaded_files_too(cluster, scratch, mpi):
    line = "-H", "n1", "-s", "--collect", "out", *PRELOAD
    run = cluster.muster(*line, mpi.program("grow", "examples"), "n2")
    assert run.lines == ["grew onto n2: 2 processes"] and "cannot enter" not in run.err


@pytest.mark.direct
@pytest.mark.unsanitized
@pytest.mark.parametrize("mebibytes", [200, pytest.param(2048, marks=pytest.mark.slow)])
def test_a_large_file_goes_and_comes_back_in_little_memory(cluster, scratch, mebibytes):
    noise = (
        f"openssl enc -aes-128-ctr -K 0 -iv 0 </dev/zero 2>/dev/null | head -c {mebibytes}M >large"
    )
    subprocess.check_call(noise, shell=True, cwd=scratch)
    run = cluster.start_muster(
        "-H", "n1", "--preload-files", "large", "--collect", ".", "mv", "large", "back"
    )
    peak = 0
    while run.status is None:
        with contextlib.suppress(OSError, TypeError):
            peak = max(
                [peak, *(task.kibibytes("VmHWM") for task in muster_tasks(*cluster.hosts[:2]))]
            )
        time.sleep(0.05)
    run.wait()
    subprocess.check_call(["cmp", "large", "n1/back"], cwd=scratch)
    assert 0 < peak < 64 << 10
