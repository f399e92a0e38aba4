"""What --ship and --sync send to a host that has an earlier version, the same files of its own, or
a folder in common with another host."""

import ctypes
import fcntl
import hashlib
import itertools
import os
import pathlib
import random
import struct
import subprocess

import pytest

from bare_hosts import give_to_guest, hide_directory, make_bare
from harness import MUSTER, wait_until
from jobs import shell, start_and_await
from test_ship import build, bytes_sent, cache_on

MIB = 1 << 20
NOISE = random.Random(1).randbytes(4 * MIB)
OPENED, CLOSED = 0x20, 0x10  # for inotify


def watch(path, mask):
    libc = ctypes.CDLL(None)
    events = open(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0)
    assert libc.inotify_add_watch(events.fileno(), bytes(path), mask) >= 0
    return events


def sum_of(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


def change_in_place(path):
    with open(path, "r+b") as file:
        for offset in 0, MIB + 100, len(NOISE) - 10:
            file.seek(offset)
            file.write(os.urandom(10))


def append(path):
    with open(path, "ab") as file:
        file.write(os.urandom(20_000))


def cut_short(path):
    os.truncate(path, 3 * MIB + 5)


def send(cluster, hosts, *options, path, **more):
    """Returns the bytes that it took for each host's rank to see the file as it is."""
    run = cluster.muster("-H", hosts, "--timing", *options, *shell(f"md5sum <{path}"), **more)
    assert run.lines == len(hosts.split(",")) * [f"{sum_of(path)}  -"]
    return bytes_sent(run)


@pytest.fixture
def data(scratch):
    (scratch / "data").write_bytes(NOISE)
    return scratch / "data"


@pytest.fixture
def elsewhere(cluster):
    """A folder outside the current directory, which only the head has."""
    cluster.head.change("mkdir /run/app")
    return cluster.head.path("/run/app")


def trees_on(cluster, name):
    return sorted((cache_on(cluster, name) / "trees").iterdir())


def test_of_a_changed_file_only_the_changed_blocks_go(cluster, data):
    make_bare(cluster, "n1", "n2")
    assert send(cluster, "n1", "--sync", path=data) > len(NOISE)
    for change in change_in_place, append, cut_short:
        change(data)
        assert send(cluster, "n1", "--sync", path=data) < 100_000
    change_in_place(data)
    assert send(cluster, "n1,n2", "--sync", path=data) < data.stat().st_size + 200_000


def test_so_it_is_with_shipped_data_even_while_its_tree_is_in_use(cluster, elsewhere):
    make_bare(cluster, "n1")
    data = elsewhere / "data"
    data.write_bytes(NOISE)
    line = "-H", "n1", "--ship", "--timing", "--ship-also", "/run/app"
    script = shell("echo up; read line; md5sum </run/app/data")

    def check(run, expected):
        assert run.lines == ["up", f"{expected}  -"]
        return bytes_sent(run)

    assert check(cluster.muster(*line, *script), sum_of(data)) > len(NOISE)
    append(data)
    before = sum_of(data)
    holder = start_and_await(cluster, *line, *script, ranks=1, stdin=subprocess.PIPE)
    assert len(trees_on(cluster, "n1")) == 1
    change_in_place(data)
    assert check(cluster.muster(*line, *script), sum_of(data)) < 100_000
    assert len(trees_on(cluster, "n1")) == 2
    holder.popen.stdin.close()
    assert check(holder.wait(), before) < 100_000


@pytest.mark.direct
def test_an_edit_changes_an_environments_tree_where_it_is(cluster, scratch):
    """As a user who is not root, and so is bound by the tree's modes."""
    home = cluster.dir / "home/guest"
    make_bare(cluster, "n1", home=home)
    subprocess.check_call(["/usr/bin/python3", "-m", "venv", "--without-pip", scratch / "venv"])
    (site,) = scratch.glob("venv/lib/*/site-packages")
    (site / "mine.py").write_text("print('first')")
    (site / "gone/inner").mkdir(parents=True)
    (site / "gone/inner/module.py").touch()
    for number in range(1500):
        (site / f"module{number}.py").write_text(f"{number}")
    (scratch / "main.py").write_text(
        "import importlib.util, subprocess, mine\n"
        "print(bool(importlib.util.find_spec('gone')), flush=True)\n"
        "subprocess.run('venv/bin/tool')"
    )
    trees = cluster["n1"].path(home / ".cache/muster-ship/1/trees")

    def run(word):
        (scratch / "venv/bin/tool").write_text(f"#!{scratch}/venv/bin/python\nprint('{word}')")
        (scratch / "venv/bin/tool").chmod(0o755)
        give_to_guest(scratch)
        line = MUSTER, "-H", "n1", "--ship", "--timing", "venv/bin/python", "main.py"
        return cluster.head.run(*line, account="guest")

    assert run("one").lines == ["first", "True", "one"]
    (tree,) = trees.iterdir()
    (site / "mine.py").write_text("import added.module")
    (site / "added").mkdir()
    (site / "added/module.py").write_text("print('second')")
    subprocess.check_call(["rm", "-r", site / "gone"])
    edited = run("other")
    assert edited.lines == ["second", "False", "other"] and bytes_sent(edited) < 50_000
    assert list(trees.iterdir()) == [tree] and not list((tree / "users").iterdir())
    assert not [path for path in tree.glob("muster-root/**/") if path.stat().st_mode & 0o222]


def test_a_tree_stays_as_it_is_for_processes_that_outlive_their_run(cluster, scratch):
    make_bare(cluster, "n1")
    build(scratch, "old")
    script = "./tool; setsid sleep 600 </dev/null >/dev/null 2>&1 &"
    cluster.muster("-H", "n1", "--ship", "--keep-detached", *shell(script))
    (tree,) = trees_on(cluster, "n1")
    build(scratch, "new")
    assert cluster.muster("-H", "n1", "--ship", *shell("true; ./tool")).lines == ["new"]
    assert b"old\0" in (tree / f"muster-root{scratch}/tool").read_bytes()
    for task in cluster["n1"].tasks("sleep"):
        task.kill()


def test_a_long_list_of_the_directory_goes_as_a_patch(cluster, scratch, data):
    make_bare(cluster, "n1")
    for number in range(3000):
        (scratch / str(number)).write_text(str(number))
    send(cluster, "n1", "--sync", path=data)
    (scratch / "1500").unlink()
    (scratch / "2000").write_text("edited")
    run = cluster.muster("-H", "n1", "--sync", "--timing", *shell("cat 2000; echo; ls | wc -l"))
    assert run.lines == ["edited", "3000"] and bytes_sent(run) < 40_000


@pytest.mark.libraries("openmpi4")
def test_a_twin_of_the_head_is_sent_next_to_nothing(cluster, mpi):
    make_bare(cluster, "n1")
    cache = cluster.home / ".cache"
    cluster["n3"].change(f"mkdir -p {cache}; mount -t tmpfs none {cache}")
    line = "--ship", "--timing", mpi.program("allreduce")
    bare, twin = (cluster.muster("-H", f"{name}:2", *line) for name in ("n1", "n3"))
    assert len(twin.records("rank")) == 2 and bytes_sent(twin) < 0.02 * bytes_sent(bare)


def test_a_hosts_own_file_counts_only_as_far_as_it_is_the_same(cluster, scratch, data):
    make_bare(cluster, "n1")
    own = cluster["n1"].path(data)
    own.parent.mkdir(parents=True)
    own.write_bytes(NOISE[:MIB] + bytes(100_000) + NOISE[MIB + 100_000 :])
    os.utime(own, ns=(0, data.stat().st_mtime_ns))
    before = sum_of(own)
    assert 100_000 < send(cluster, "n1", "--sync", path=data) < 200_000
    assert sum_of(own) == before


@pytest.mark.parametrize("is_shipped", [False, True])
def test_a_file_is_sent_whole_if_the_hosts_own_changes_meanwhile(
    cluster, scratch, data, elsewhere, is_shipped
):
    """No file is sent until n2 has answered too, and n2 waits for a lock on its cache."""
    make_bare(cluster, "n1", "n2")
    build(scratch, "ran")
    path, options = data, []
    if is_shipped:
        path, options = pathlib.Path("/run/app/data"), ["--ship-also", "/run/app"]
        (elsewhere / "data").write_bytes(NOISE)
    else:  # the directory waits for the tree
        data.unlink()
        cluster.muster("-H", "n1", "--ship", *shell("./tool >&2; true"))
        data.write_bytes(NOISE)
    own = cluster["n1"].path(path)
    own.parent.mkdir(parents=True)
    own.write_bytes(NOISE)
    cache_on(cluster, "n2").mkdir(parents=True)
    lock = os.open(cache_on(cluster, "n2"), os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    with watch(own, CLOSED) as events:
        line = "-H", "n1,n2", "--ship", *options, *shell(f"./tool >&2; md5sum <{path}")
        run = cluster.start_muster(*line)
        wait_until(lambda: events.read(4096), "the sums of n1")
    change_in_place(own)
    os.close(lock)
    assert run.wait().lines == 2 * [f"{hashlib.md5(NOISE).hexdigest()}  -"]


def test_the_earlier_version_gives_way_on_a_full_disk(cluster, elsewhere):
    make_bare(cluster, "n1")
    cluster["n1"].change("mkdir /run/cache; mount -t tmpfs -o size=7m none /run/cache")
    line = "--ship", "--ship-cache", "/run/cache", "--ship-also", "/run/app"
    for content in NOISE, NOISE[::-1]:
        (elsewhere / "data").write_bytes(content)
        run = cluster.muster("-H", "n1", *line, *shell("md5sum </run/app/data"))
        assert run.lines == [f"{sum_of(elsewhere / 'data')}  -"]


def test_a_tree_on_a_file_system_that_may_be_remote_never_changes(cluster, scratch):
    make_bare(cluster, "n1")
    cluster["n1"].change("mkdir /run/cache; mount -t ramfs none /run/cache")
    for word in "old", "new":
        build(scratch, word)
        run = cluster.muster("-H", "n1", "--ship", "--ship-cache", "/run/cache", "./tool")
        assert run.lines == [word]
    assert len(list(cluster["n1"].path("/run/cache").glob("*/1/trees/*/users/remote"))) == 2


@pytest.fixture
def lab(cluster):
    """n1 to n3 share a home, and n4 has one of its own. All keep their copies apart."""
    hide_directory(cluster, "n1", "n2", "n3")
    make_bare(cluster, "n4")
    cache = cluster.home / ".cache/muster-ship"
    subprocess.check_call(["rm", "-rf", cache])
    yield cache
    subprocess.check_call(["rm", "-rf", cache])


def test_hosts_that_share_a_home_are_sent_one_copy(cluster, scratch, data, lab):
    (scratch / "blob").write_bytes(random.Random(2).randbytes(4 * MIB))
    subprocess.check_call("ld -r -z noexecstack -b binary blob -o blob.o", shell=True, cwd=scratch)
    build(scratch, "ran", flags="-x none blob.o")
    for name in "blob", "blob.o":
        (scratch / name).unlink()
    run = cluster.muster("-H", "n1,n2,n3,n4", "--ship", "--timing", *shell("./tool; md5sum <data"))
    assert sorted(run.lines) == sorted(4 * ["ran", f"{sum_of(data)}  -"])
    assert 16 * MIB < bytes_sent(run) < 17 * MIB
    assert len(list(lab.glob("1/trees/*"))) == 1
    data.write_bytes(os.urandom(MIB) + NOISE[MIB:])
    assert MIB < send(cluster, "n1,n2,n3", "--sync", path=data) < MIB + 200_000
    assert not list(lab.glob("1/*/draft.*"))


def test_hosts_that_share_only_the_place_of_their_copies(cluster, data):
    make_bare(cluster, "n1", "n2")
    shared = cluster.dir / f"copies-{os.getpid()}"
    try:
        sent = send(cluster, "n1,n2", "--sync", "--run-dir", shared, path=data)
        assert len(NOISE) < sent < len(NOISE) + 200_000
    finally:
        subprocess.check_call(["rm", "-rf", shared])


@pytest.mark.direct
def test_a_job_that_has_not_waited_lists_its_directory_once(cluster, scratch):
    hide_directory(cluster, "n1")
    (scratch / "folder").mkdir()
    with watch(scratch / "folder", OPENED | CLOSED) as events:
        cluster.muster("-H", "n1", "--sync", "true")
        masks = [mask for _, mask, _, _ in struct.iter_unpack("iIII", events.read(4096))]
    assert len([key for key, _ in itertools.groupby(masks) if key & OPENED]) == 1
