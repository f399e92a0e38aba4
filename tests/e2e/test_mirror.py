"""--sync: ranks start in a copy of the current directory, and what they write comes home."""

import os
import pathlib
import re
import shutil
import signal
import subprocess

import pytest

from bare_hosts import forbid_namespaces, give_to_guest, hide_directory, make_bare, tree
from harness import MUSTER, ROOT, wait_until
from jobs import SLEEP, daemon_on, keeper_on, one_rank, shell, start_and_await

ONE, TWO = ("--sync", "-H", "n1"), ("--sync", "-H", "n1,n2")
STEPPED = {"stdin": subprocess.PIPE}
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def apart(cluster, scratch):
    hide_directory(cluster, "n1", "n2")
    (scratch / "input").write_text("given\n")
    yield
    for home in cluster.dir.glob("home/*/.cache/muster-ship/1"):
        subprocess.run(["rm", "-rf", home / "copies", home / "kept"], check=True)


def put(directory, **files):
    for name, text in files.items():
        path = directory / name.replace("__", "/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)


def text_of(path):
    return path.read_text() if path.exists() else None


def await_text(path, text):
    wait_until(lambda: text_of(path) == text, f"{text!r} in {path}")


def step(run):
    run.popen.stdin.write(b"\n")


def records(scratch):
    return sorted(p.read_text() for p in (scratch / ".muster").rglob("*") if p.is_file())


def copies(cluster, account="root"):
    return sorted(cluster.dir.glob(f"home/{account}/.cache/muster-ship/1/copies/*"))


def bytes_sent(run):
    return int(re.search(r"all bytes +(\d+)", run.err)[1])


def bytes_received(host):
    return int(host.run("cat", "/proc/net/dev").out.split("eth0:")[1].split()[0])


def as_guest(cluster, *args, status=0, **options):
    muster = cluster.head.scratch.parent / "muster"
    if not muster.exists():
        shutil.copy(MUSTER, muster)
    give_to_guest(cluster.head.scratch)
    return cluster.head.run(str(muster), *args, account="guest", status=status, **options)


def test_the_directory_ends_as_after_a_run_at_home(cluster, scratch):
    put(scratch, old="old", sub__moved="moved", sub__mode="", grown="1\n", replaced="first")
    script = """
        cat input >out.$MUSTER_RANK; echo same >both; [ $MUSTER_RANK = 0 ] || exit 0
        rm old; mv sub/moved there; chmod 600 sub/mode; echo 2 >>grown; echo second >replaced
        mkdir -m 700 empty; ln -s sub/mode link; touch -d @1000.5 there; truncate -s 64M sparse
    """
    run = cluster.muster(*TWO, *shell(script))
    assert run.err == "" and (scratch / "sparse").stat().st_blocks == 0
    assert (scratch / "sparse").stat().st_size == 64 << 20
    (scratch / "sparse").unlink()
    assert tree(scratch) == {
        **dict.fromkeys(["input", "out.0", "out.1"], "given\n"),
        **{"both": "same\n", "there": "moved", "sub/mode": "", "grown": "1\n2\n"},
        **{"replaced": "second\n", "link": "-> sub/mode"},
    }
    assert [(scratch / name).stat().st_mode & 0o777 for name in ("sub/mode", "empty")] == [
        0o600,
        0o700,
    ]
    assert (scratch / "there").stat().st_mtime == 1000.5
    assert records(scratch) == ["first", "old"]
    assert not list(cluster["n1"].path(scratch.parent).iterdir())


def test_every_way_to_name_a_file_leads_to_the_heads(cluster, scratch, private):
    cluster["n1"].change(f"mkdir {scratch}; echo stale | tee {scratch}/input {private}/beside")
    put(private, beside="beside\n", data__set="set\n", linked__file="linked\n")
    put(
        scratch, list=f"{scratch}/input", bin__tool='#!/bin/sh\necho made >"${0%/*}/made"; cat "$@"'
    )
    (scratch / "way").symlink_to("../linked")
    names = "input", scratch / "input", "../beside", private / "beside", "way/file"
    run = cluster.muster(*ONE, scratch / "bin/tool", *names)
    assert (run.lines, run.err) == (["given", "given", "beside", "beside", "linked"], "")
    assert text_of(scratch / "bin/made") == "made\n"
    script = 'echo $PWD; cat $(cat list) "${1#*=}/set"'
    run = cluster.muster(*ONE, *shell(script), "sh", "--data=../data")
    assert run.lines == [str(scratch), "given", "set"]
    assert text_of(cluster["n1"].path(scratch / "input")) == "stale\n"
    assert cluster.muster(*ONE, "--wdir", scratch, "cat", "input").lines == ["stale"]


def test_a_host_that_shares_the_directory_uses_it_in_place(cluster, scratch):
    cluster.head.change("echo here >/tmp/only")
    run = cluster.muster(
        "--sync", "-H", "n0,n3", *shell("stat -c %i input; ls -A; cat $0"), "/tmp/only"
    )
    cluster.head.run("rm", "/tmp/only")
    assert sorted(run.lines) == sorted(
        2 * [str((scratch / "input").stat().st_ino), "input", "here"]
    )
    assert os.listdir(scratch) == ["input"]


@pytest.mark.direct
@pytest.mark.parametrize("top", ["", "/mnt/away", "/away"])
def test_a_user_who_is_not_root_sees_the_heads_path(cluster, scratch, top):
    if top == "/away":  # only the head has it, in a root of its own
        cluster.head.change("mkdir /run/root; mount -t tmpfs -o mode=755 none /run/root")
        cluster.head.change(
            "cd /run/root; mount --make-unbindable .; mkdir away; for d in /*; do "
            "if [ -L $d ]; then cp -P $d .; "
            "elif [ -d $d ]; then mkdir .$d; mount --rbind $d .$d; fi; done"
        )
    elif top:
        cluster.head.change(f"mount -t tmpfs none /mnt; mkdir {top}")
    root = "/run/root" if top == "/away" else "/"
    if top:
        cluster.head.change(f"mount --bind {scratch} {root}{top}")
    shutil.copy(MUSTER, scratch.parent)
    give_to_guest(scratch)
    line = *ONE, *shell("pwd -P; id -u; cat $PWD/input >$PWD/out; ls /usr/bin/env")
    user = (
        "chroot",
        "--userspec=4242:4242",
        root,
        "env",
        f"HOME={cluster.dir}/home/guest",
        "USER=guest",
    )
    run = cluster.head.run(*user, "env", "-C", top or scratch, scratch.parent / "muster", *line)
    assert (run.lines, run.err) == ([top or str(scratch), "4242", "/usr/bin/env"], "")
    assert text_of(scratch / "out") == "given\n"


@pytest.mark.direct
def test_without_namespaces_paths_are_translated_and_a_stale_directory_is_named(cluster, scratch):
    forbid_namespaces(cluster["n3"])
    hide_directory(cluster, "n3")
    script = f'cat {scratch}/input "$1" "$DATA" $PWD/input >out; ln -s $PWD/input link'
    line = (
        "--sync",
        "-H",
        "n3",
        "-x",
        f"DATA={scratch}/input",
        *shell(script),
        "sh",
        scratch / "input",
    )
    assert as_guest(cluster, *line).err == ""
    assert tree(scratch) == {
        "input": "given\n",
        "out": 4 * "given\n",
        "link": f"-> {scratch}/input",
    }
    cluster["n3"].change(f"mkdir {scratch}; echo stale >{scratch}/input")
    run = as_guest(cluster, "--sync", "-H", "n3", "cat", "link").said(
        "n3", str(scratch), "cannot hide"
    )
    assert run.lines == ["given"]


def test_what_is_ignored_is_not_sent_and_what_is_written_there_is_kept(cluster, scratch):
    rules = "\ufeff# notes\r\n*.tmp\r\n!keep.tmp\r\n/big/\r\nsub/**/x\r\n!.env\r\n"
    put(scratch, **{".musterignore": rules, ".gitignore": "input", ".git__HEAD": "", ".env": "e"})
    put(scratch, **{"a.tmp": "", "keep.tmp": "", "big__a": "", "sub__big__a": "", "sub__b__x": ""})
    wanted = [".env", ".gitignore", ".musterignore", "input", "keep.tmp", "sub/big/a"]
    before = tree(scratch)
    listing = cluster.muster("--dry-run", *ONE, "true").out
    assert sorted(re.findall(rf"\d  {scratch}/(.*)", listing)) == wanted
    script = "find * .[a-z]* -type f; mkdir big .git __pycache__; "
    script += "echo x | tee big/new .git/hook .musterignore __pycache__/c >b.tmp"
    run = cluster.muster(*ONE, *shell(script))
    assert sorted(run.lines) == wanted and tree(scratch) == before
    (kept,) = re.findall(r"^muster: n1: 4 files .* in (\S+)$", run.err, re.M)
    assert sorted(tree(cluster["n1"].path(kept))) == [
        ".git/hook",
        ".musterignore",
        "b.tmp",
        "big/new",
    ]
    assert sorted(cluster.muster(*ONE, *shell("find * .[a-z]* -type f")).lines) == wanted


def test_from_tmp_only_named_files_go(cluster):
    script = 'ls; cat "$1" >$(echo tuo | rev); echo evil >.profile'
    cluster.head.change("mkdir /tmp/sub; echo given >/tmp/input; echo old >/tmp/out; : >/tmp/other")
    run = cluster.muster(*ONE, *shell(script), "sh", "/tmp/input", cwd="/tmp")
    found = cluster.head.run(
        *shell("cd /tmp; cat out .muster/*/out; rm -r sub input out other .muster")
    )
    assert run.said("only the files that the arguments name", "replaced out").lines == ["input"]
    assert found.lines == ["given", "old"] and not cluster.head.path("/tmp/.profile").exists()


def test_too_large_a_directory_is_refused_unless_it_is_shared(cluster, scratch):
    put(scratch, data__set=3 * 2**20 * "x")
    line = "--sync", "--sync-limit", 2, "touch", "ran"
    for more in [], ["--dry-run"]:
        run = cluster.muster(*more, "-H", "n3,n1", *line, status=2)
        run.said(r"3\.0 MiB in +2 files +data", ".musterignore", "--mount", "--sync-limit")
    assert not (scratch / "ran").exists()
    cluster.muster("-H", "n3", *line)


def test_a_copy_is_kept_and_the_next_run_sees_exactly_what_is_at_home(cluster, scratch):
    (scratch / "large").write_bytes(os.urandom(1 << 20))
    put(scratch, gone="", dir__file="", edited="a")
    cluster.muster(*ONE, "cp", "large", "result")
    (copy,) = copies(cluster)
    inside = copy / f"muster-root{scratch}"
    put(inside, junk="", input="wrong\n")
    times = (scratch / "edited").stat()
    put(scratch, edited="b")
    os.utime(scratch / "edited", ns=(times.st_atime_ns, times.st_mtime_ns))
    (scratch / "gone").unlink()
    shutil.rmtree(scratch / "dir")
    put(scratch, dir="file now")
    (scratch / "large").chmod(0o600)
    inode = (inside / "large").stat().st_ino
    script = "find . -type f -printf '%p %m %T@\\n' | sort; cat edited input dir"
    run = cluster.muster(*ONE, "--timing", *shell(script))
    assert run.stdout == subprocess.check_output(script, shell=True, cwd=scratch)
    assert bytes_sent(run) < 50_000 and (inside / "large").stat().st_ino == inode


@pytest.mark.direct
def test_runs_at_once_have_their_own_copies_and_idle_ones_are_bounded(cluster, scratch):
    (scratch / "large").write_bytes(os.urandom(600 << 10))
    line = *ONE, "--ship-limit", 1
    first = start_and_await(
        cluster, *line, *shell("echo up; read a; cat input"), ranks=1, **STEPPED
    )
    put(scratch, input="later\n")
    assert cluster.muster(*line, "cat", "input").lines == ["later"]
    assert len(copies(cluster)) == 2
    step(first)
    assert first.wait().lines == ["up", "given"] and len(copies(cluster)) == 1


@pytest.mark.direct
def test_the_copy_lies_on_a_disk_or_where_the_user_says(cluster, scratch):
    cluster["n1"].change(f"mkdir /run/in-memory; mount --bind {cluster.dir}/stage /mnt")
    (cluster.home / ".bashrc").write_text("export XDG_CACHE_HOME=/run/in-memory TMPDIR=/mnt\n")
    cluster.muster(*ONE, "true")
    assert len(list(cluster["n1"].path("/mnt").glob("muster-ship-0/1/copies/*"))) == 1
    cluster["n1"].change("rm -r /mnt/muster-ship-0; mount -t tmpfs -o size=64k none /mnt")
    (cluster.home / ".bashrc").unlink()
    cluster.muster(*ONE, "--run-dir", "/mnt", "true")
    assert len(list(cluster["n1"].path("/mnt").glob("muster-ship-0/1/copies/*"))) == 1
    put(scratch, large=2**20 * "x")
    cluster.muster(*ONE, "--run-dir", "/mnt", "true", status=126).said("n1", "full", "--run-dir")


@slow
def test_a_log_is_followed_and_only_its_new_bytes_travel(cluster, scratch):
    script = "exec 3>run.log; head -c 4000000 /dev/urandom >&3; read a; echo more >&3; read a"
    put(scratch, **{"run.log": "of the last run"})
    run = cluster.start_muster(*ONE, *shell(script), **STEPPED)
    log = scratch / "run.log"
    wait_until(lambda: log.stat().st_size == 4_000_000, "the log")
    inode, before = log.stat().st_ino, bytes_received(cluster.head)
    step(run)
    wait_until(lambda: log.read_bytes().endswith(b"more\n"), "the log to grow")
    step(run)
    run.wait()
    assert log.stat().st_ino == inode and bytes_received(cluster.head) - before < 200_000


@slow
@pytest.mark.direct
def test_a_checkpoint_that_is_half_rewritten_replaces_and_deletes_nothing(cluster, scratch):
    put(scratch, state="whole", older="kept")
    script = "exec 3>state; printf half >&3; rm older; echo x >sign; " + SLEEP
    run = start_and_await(cluster, *ONE, *shell(script), ranks=1)
    await_text(scratch / "sign", "x\n")
    cluster["n1"].crash()
    run.wait(255).said("n1 was still writing state")
    assert (text_of(scratch / "state"), text_of(scratch / "older")) == ("whole", "kept")
    assert records(scratch) == ["half"]


CHECKPOINTS = """
import os, sys, time
os.makedirs("a", exist_ok=True), os.makedirs("z", exist_ok=True)
for number in range(1, 10**6):
    for folder in "az":
        with open(f"{folder}/ckpt-{number}", "w") as file:
            file.write(f"{number:10}" * 20_000)
    for folder in "za" if number > 1 else "":
        os.remove(f"{folder}/ckpt-{number - 1}")
    time.sleep(float(sys.argv[1]))
"""


def whole_checkpoints(scratch):
    def is_whole(name):
        return all(text_of(scratch / at / name) == f"{name[5:]:>10}" * 20_000 for at in "az")

    return [int(path.name[5:]) for path in scratch.glob("a/ckpt-*") if is_whole(path.name)]


@slow
@pytest.mark.direct
@pytest.mark.parametrize("pause", [0, 0.02, 0.7])
def test_home_always_holds_a_whole_checkpoint(cluster, scratch, pause):
    run = cluster.start_muster(*ONE, "/usr/bin/python3", "-c", CHECKPOINTS, pause)
    seen = set()

    def look():
        run.signal(signal.SIGSTOP)
        wait_until(lambda: is_stopped(run.pid), "muster to stop")
        found = whole_checkpoints(scratch)
        run.signal(signal.SIGCONT)
        assert found or not seen
        seen.update(found[:1])
        return len(seen) >= 4

    wait_until(look, "four checkpoints")
    cluster["n1"].crash()
    run.wait(255)
    assert whole_checkpoints(scratch)


def is_stopped(pid):
    states = [
        path.read_text().rsplit(") ", 1)[1][0]
        for path in pathlib.Path(f"/proc/{pid}/task").glob("*/stat")
    ]
    return set(states) == {"T"}


@pytest.mark.parametrize("hosts", ["n1,n2", "n0,n1"])
def test_different_bytes_in_one_path_are_a_conflict(cluster, scratch, hosts):
    run = cluster.muster("--sync", "-H", hosts, *shell("hostname >shared"), status=1)
    run.said("shared", "--mount", *hosts.split(","))
    assert sorted([text_of(scratch / "shared"), *records(scratch)]) == [
        f"{n}\n" for n in hosts.split(",")
    ]


def test_a_rank_on_the_head_that_overwrites_a_hosts_file_loses_nothing(cluster, scratch):
    program = one_rank(0, "until [ -s x ]; do sleep 0.02; done; echo head >x", "echo host >x")
    cluster.muster("--sync", "-H", "n0,n1", *program, status=1).said("x", "--mount")
    assert (text_of(scratch / "x"), records(scratch)) == ("head\n", ["host\n"])


@slow
def test_equal_logs_that_grow_at_different_paces_are_no_conflict(cluster, scratch):
    script = "echo 1 >>log; [ $MUSTER_RANK = 0 ] && echo 2 >>log; echo >seen.$MUSTER_RANK; read a; "
    script += "[ $MUSTER_RANK = 1 ] && echo 2 >>log; echo 3 >>log"
    run = cluster.start_muster(*TWO, "--stdin", "all", *shell(script), **STEPPED)
    wait_until(lambda: len(list(scratch.glob("seen.*"))) == 2, "both hosts' files")
    step(run)
    assert run.wait().err == "" and text_of(scratch / "log") == "1\n2\n3\n"
    assert not (scratch / ".muster").exists()


def test_what_the_user_edits_meanwhile_stays(cluster, scratch):
    put(scratch, notes="a")
    script = "echo up; read a; echo host >>input; rm notes"
    run = start_and_await(cluster, *ONE, *shell(script), ranks=1, **STEPPED)
    put(scratch, input="mine\n", notes="b")
    step(run)
    assert len(run.wait().said("input was edited").err.splitlines()) == 1
    assert (tree(scratch), records(scratch)) == (
        {"input": "mine\n", "notes": "b"},
        ["given\nhost\n"],
    )


@pytest.mark.direct
def test_a_full_disk_at_home_leaves_the_old_file_and_names_the_new(cluster):
    cluster.head.change("mount -t tmpfs -o size=128k small /mnt; echo old >/mnt/result")
    line = "env", "-C", "/mnt", MUSTER, *ONE, *shell("seq 100000 >result")
    run = cluster.head.run(*line, status=1).said("cannot write in /mnt: No space left")
    (copy,) = re.findall(r"\S+/muster-root/mnt", run.err)
    assert cluster["n1"].run("tail", "-n1", f"{copy}/result").out == "100000\n"
    assert cluster.head.run(*shell("cd /mnt; ls -A; cat result")).out == "result\nold\n"


def test_a_result_beside_the_directory_is_kept_and_named(cluster, scratch):
    cluster["n2"].change(f"mkdir {scratch}")
    cluster["n1"].change(f"mount -t tmpfs none {scratch.parents[1]}")
    for host, line in ("n1", shell("cp input ../out")), ("n2", ("cp", "input", "../out")):
        cluster.muster("--sync", "-H", host, *line).said(f"{host}: 1 file .*/out. is kept")
        cluster.muster("--sync", "-H", host, *shell("! cat ../out"))


def test_files_and_directories_may_swap_names(cluster, scratch):
    put(scratch, b="x", d__f="y", pkg__x="")
    (scratch / "pkg/__pycache__").mkdir()
    script = "rm b; mv d b; mkdir -m 1777 t; echo up; read a; echo new >b/f; rm -r pkg; : >pkg"
    run = start_and_await(cluster, *ONE, *shell(script), ranks=1, **STEPPED)
    wait_until(lambda: not (scratch / "d").exists(), "the rename")
    step(run)
    assert run.wait().err == "" and (scratch / "t").stat().st_mode & 0o7777 == 0o1777
    assert tree(scratch) == {"input": "given\n", "b/f": "new\n", "pkg": ""}
    assert records(scratch) == ["", "x", "y"]


def test_a_file_that_replaces_its_like_brings_its_mode(cluster, scratch):
    put(scratch, old="same", new="same")
    (scratch / "new").chmod(0o750)
    cluster.muster(*ONE, "mv", "new", "old")
    assert (scratch / "old").stat().st_mode & 0o777 == 0o750 and not (scratch / "new").exists()


def test_other_users_cannot_read_what_is_kept_of_a_private_folder(cluster, scratch):
    put(scratch, private__replaced="old")
    (scratch / "private").chmod(0o700)
    cluster.muster(*TWO, *shell("echo new >private/replaced; hostname >private/both"), status=1)
    kept = [path for path in (scratch / ".muster").rglob("*") if path.is_file()]
    assert {path.name for path in kept} == {"replaced", "both"}
    for path in kept:
        cluster.head.run("cat", path, account="guest", status=1).said("Permission denied")


def test_a_renamed_file_and_its_equal_successor_are_two_files(cluster, scratch):
    cluster.muster(*ONE, *shell("mv input old; cp old input"))
    (scratch / "input").write_text("edited\n")
    assert tree(scratch) == {"input": "edited\n", "old": "given\n"}


def test_a_host_reaches_nothing_outside_by_a_link(cluster, scratch, private):
    put(private, outside__secret="secret")
    (scratch / "way").symlink_to(private / "outside")
    script = (
        f"echo x >way/new; echo x >way/secret; ln -s {private}/outside/secret ask; ln -s ask again"
    )
    cluster.muster(*ONE, *shell(script)).said("2 files", "kept")
    assert tree(private / "outside") == {"secret": "secret"}
    assert cluster.muster(*ONE, *shell("cat ask again; true")).out == ""


@slow
@pytest.mark.direct
def test_a_restart_starts_from_what_has_come_home_on_every_host(cluster, scratch):
    first = "echo $MUSTER_RANK >part.$MUSTER_RANK; " + SLEEP
    script = f"if [ $MUSTER_RESTART_COUNT = 0 ]; then {first}; fi; cat part.* | xargs"
    run = start_and_await(
        cluster, *TWO, "--max-restarts", 1, "--grace", 0.2, *shell(script), ranks=2
    )
    await_text(scratch / "part.1", "1\n")
    daemon_on(cluster["n2"]).kill()
    assert run.wait().lines == ["up", "up", "0 1", "0 1"]


@pytest.mark.direct
def test_a_failed_attempts_last_files_reach_the_next(cluster, scratch):
    script = (
        "[ $MUSTER_RESTART_COUNT = 1 ] && exec cat saved; [ $MUSTER_RANK = 1 ] && exec sleep 600; "
    )
    script += "echo saved >saved; exit 3"
    assert cluster.muster(*TWO, "--max-restarts", 1, "--grace", 0.1, *shell(script)).lines == 2 * [
        "saved"
    ]


@pytest.mark.direct
def test_what_a_killed_keeper_left_is_rescued_by_the_next_run(cluster, scratch):
    put(scratch, **{".musterignore": "precious"})
    run = start_and_await(cluster, *ONE, *shell(f"echo x >precious; {SLEEP}"), ranks=1)
    wait_until(lambda: "running" in cluster.muster("--status").out, "the start to be known")
    keeper_on(cluster["n1"]).kill()
    (path,) = re.findall(r"stays there, in (\S+)", run.wait(255).err)
    assert tree(cluster["n1"].path(path))["precious"] == "x\n"
    run = cluster.muster(*ONE, "ls")
    (kept,) = re.findall(r"n1: 1 file that an earlier run .* in (\S+)", run.err)
    assert run.lines == ["input"] and tree(cluster["n1"].path(kept)) == {"precious": "x\n"}


@pytest.mark.libraries("openmpi4", "mpich5")
def test_children_find_what_their_parent_has_just_written(cluster, scratch, mpi):
    put(scratch, make="#!/bin/sh\nmkdir -p sub; printf $(ls | wc -l) >sub/task")
    steps = [
        "run=./make add-host=n2:2 wdir=sub arg=@/sub/task write=a",
        "run=./make host=n2 arg=@/sub/task write=b",
    ]
    run = cluster.muster("--sync", "-H", "n1", mpi.program("spawner"), *steps)
    assert [each.holds for each in run.records("given")] == [3, 3] and run.err == ""
    assert sorted(tree(scratch)) == ["b", "input", "make", "sub/a", "sub/task"]


def test_shipped_programs_run_from_the_copy_and_cannot_write_in_the_cache(
    cluster, scratch, private
):
    source = """#include <stdio.h>\n#include <string.h>\n#include <unistd.h>
        int main(void) { char p[999] = ""; readlink("/proc/self/exe", p, 900);
                         return !fopen(strcat(p, ".out"), "w"); }"""
    subprocess.run("cc -x c - -o tool".split(), cwd=scratch, input=source.encode(), check=True)
    shutil.copy(scratch / "tool", private)
    put(scratch, **{".musterignore": "/tool"})
    cluster.muster("--ship", "-H", "n1", "./tool")
    assert (scratch / "tool.out").exists()
    cluster.muster("--ship", "-H", "n1", private / "tool", status=1)
    assert not list((cluster.home / ".cache/muster-ship/1/trees").rglob("tool.out"))


@slow
@pytest.mark.direct
def test_an_environment_in_the_directory_is_not_copied_again(cluster, scratch):
    make_bare(cluster, "n3")
    subprocess.check_call(["/usr/bin/python3", "-m", "venv", "--without-pip", scratch / ".venv"])
    put(
        scratch,
        helper="",
        **{"main.py": "import lib, pathlib; pathlib.Path(lib.__file__ + '.x').touch()"},
    )
    put(scratch, **{"lib.py": "", "job": "#!/bin/sh\n.venv/bin/python main.py"})
    assert (
        ".venv"
        not in cluster.muster("--dry-run", "--ship", "-H", "n3", "./job").out.split("to sync")[0]
    )
    assert cluster.muster("--ship", "-H", "n3", "./job").err == ""
    assert (scratch / "lib.py.x").exists() and not (scratch / "__pycache__").exists()


def test_a_detached_runs_files_come_home(cluster, scratch):
    (id,) = cluster.muster("--detach", *TWO, *shell("cp input out.$MUSTER_RANK")).lines
    cluster.muster("--attach", id)
    assert sorted(tree(scratch)) == ["input", "out.0", "out.1"]


@pytest.mark.direct
def test_a_job_that_has_queued_sees_the_results_of_the_one_before(cluster, scratch):
    lab = "--cluster", "lab"
    cluster.muster(*lab, "--start", "-H", "n1:1")
    first = start_and_await(cluster, *lab, "--sync", *shell("echo up; read a"), ranks=1, **STEPPED)
    second = cluster.start_muster(*lab, "--sync", "cat", "late")
    second.expect("waiting for room", stream="err")
    put(scratch, late="late\n")
    step(first)
    assert second.wait().lines == ["late"]
    cluster.muster(*lab, "--stop")


@pytest.mark.parametrize("options", [("--sync",), ("--preload-files", "input")], ids=str)
def test_spared_processes_keep_their_directory(cluster, scratch, options):
    script = "setsid sh -c 'touch /run/ready; until [ -e /run/go ]; do sleep 0.02; done; "
    script += "cp input /run/seen' "
    script += ">/dev/null 2>&1 & until [ -e /run/ready ]; do sleep 0.02; done"
    run = cluster.muster("-H", "n1", "--keep-detached", *options, *shell(script))
    (path,) = re.findall(r"n1: (\S+) stays", run.err)
    put(scratch, input="later\n")
    cluster.muster("-H", "n1", *options, "true")
    cluster["n1"].run("touch", "/run/go")
    await_text(cluster["n1"].path("/run/seen"), "given\n")
    cluster["n1"].run("rm", "-r", path)


@pytest.mark.direct
def test_check_tells_whether_a_host_has_the_directory(cluster):
    assert re.search(
        r"^n1 .* MISSING\n(.*\n)*.*--sync", cluster.muster("--check", "-H", "n1", "true").out, re.M
    )
    assert re.search(r"^n1 .* sent\n", cluster.muster("--check", *ONE, "true").out, re.M)


@pytest.mark.parametrize("options", [("--sync",), ("--collect", "out")], ids=str)
def test_a_core_file_is_named_where_it_ends_up(cluster, scratch, options):
    with open("/proc/sys/kernel/core_pattern") as setting:
        is_beside = setting.read()[0] not in "|/"
    run = cluster.muster("-H", "n1", *options, *shell("ulimit -c 1000; kill -SEGV $$"), status=139)
    named = re.findall(r"dumped core in (/\S+)", run.err)
    assert not is_beside or os.path.exists(named[0].rstrip(";,."))


def test_an_index_of_version_1_is_used_as_it_is(cluster, scratch):
    """Only the stamps of the sample are made to fit its files."""
    cluster.muster(*ONE, "true")
    (copy,) = copies(cluster)
    os.utime(scratch / "input", (1000, 1000.5))
    (scratch / "input").chmod(0o644)
    file = copy / f"muster-root{scratch}/input"
    os.utime(file, (1000, 1000.5))
    at = file.stat()
    stamp = f"{at.st_ino} 6 1000 500000000 {at.st_ctime_ns // 10**9} {at.st_ctime_ns % 10**9}"
    sample = (ROOT / "tests/e2e/copy-index-1").read_text()
    (copy / "manifest").write_text(
        sample.replace("DIRECTORY", str(scratch)[1:]).replace("STAMP", stamp)
    )
    assert cluster.muster(*ONE, "cat", "input").lines == ["given"]
    assert (file.stat().st_ino, file.stat().st_ctime_ns) == (at.st_ino, at.st_ctime_ns)


@pytest.mark.parametrize("options", [("--sync",), ("--preload-files", "input")], ids=str)
def test_mpi_io_reads_an_input(cluster, mpi, options):
    run = cluster.muster("-H", "n1:2,n2:2", *options, mpi.program("shared_file"), "read", "input")
    assert [rank.text for rank in run.records("read")] == 4 * ["given"]


@pytest.mark.parametrize("mode", ["write", pytest.param("create", marks=slow)])
def test_a_shared_write_ends_as_a_conflict(cluster, mpi, mode):
    line = "--sync", "-H", "n1:2,n2:2", mpi.program("shared_file"), mode, "shared"
    cluster.muster(*line, status=1).said("different bytes to shared", "--mount")
