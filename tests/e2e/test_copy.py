"""Nothing to install: the copy of muster that a node is sent, and its cache."""

import os
import re
import shutil
import stat
import subprocess

import pytest

from harness import MUSTER
from jobs import altered_muster, other_release, release_of
from ssh_setups import Setup

pytestmark = pytest.mark.direct
OTHER_PLACES = "/tmp", "/var/tmp", "/dev/shm"


@pytest.fixture
def ssh(cluster):
    return Setup(cluster)


@pytest.fixture
def cache(cluster):
    path = cluster.home / ".cache/muster"
    shutil.rmtree(path, ignore_errors=True)
    yield path
    shutil.rmtree(path, ignore_errors=True)


def remount(host, path, option):
    host.change(f"mount -n --rbind {path} {path}; mount -n -o remount,bind,{option} {path}")


def put_on_path(ssh, name, text):
    """Gives logins a program that comes before the system's."""
    program = ssh.script(f"bin/{name}", text)
    (ssh.cluster.home / ".bashrc").write_text(f"PATH={program.parent}:$PATH\n")


@pytest.mark.parametrize("launcher", ["libssh2", "ssh"])
def test_the_copy_is_private_and_sent_once(ssh, cache, launcher):
    ssh.reach(launcher, "--launcher", launcher)
    (copy,) = cache.iterdir()
    before = copy.stat()
    assert stat.S_IMODE(cache.stat().st_mode) == stat.S_IMODE(before.st_mode) == 0o700
    assert before.st_size < MUSTER.stat().st_size
    changed = cache.stat().st_mtime_ns
    ssh.reach(launcher, "--launcher", launcher, hosts="n1,n2")
    assert copy.stat().st_ino == before.st_ino and cache.stat().st_mtime_ns == changed


def test_the_copy_needs_no_library_that_a_bare_node_lacks(ssh, cache):
    ssh.reach("libssh2")
    needed = subprocess.check_output(["ldd", *cache.iterdir()], text=True)
    assert "libc.so" in needed and not re.search("ssh2|crypto|hwloc|jansson|event|pmix", needed)


def test_runs_and_hosts_that_share_a_home_install_at_once(ssh, cache):
    runs = [ssh.cluster.start_muster("-H", "n1,n2,n3,n4", "true") for _ in range(4)]
    for run in runs:
        run.wait()
    assert len(list(cache.iterdir())) == 1


def test_hosts_that_share_a_home_are_sent_one_copy(ssh, cache):
    received = ssh.cluster.home / "received"
    put_on_path(ssh, "head", f'[ $# = 2 ] && echo >>{received}; exec /usr/bin/head "$@"')
    ssh.cluster.muster("-H", "n1,n2,n3,n4", "true")
    assert received.read_text() == "\n" and len(list(cache.iterdir())) == 1
    received.unlink()


def test_the_turn_of_a_host_that_has_crashed_passes(ssh, cache):
    cache.mkdir(parents=True)
    (cache / "part-coming").touch()
    ssh.reach("libssh2", "--connect-timeout", 3)
    assert [path.name[:7] for path in cache.iterdir()] == ["muster-"]


def test_old_copies_and_stale_pieces_are_pruned(ssh, cache):
    cache.mkdir(parents=True)
    for age, name in enumerate([*(f"muster-{i}" for i in range(6)), "part-stale", "notes"]):
        (cache / name).touch()
        os.utime(cache / name, (1e9 - age, 1e9 - age))
    (cache / "part-busy").touch()
    ssh.reach("libssh2")
    left = sorted(path.name for path in cache.iterdir() if len(path.name) < 20)
    assert left == ["muster-0", "muster-1", "muster-2", "notes", "part-busy"]


@pytest.mark.parametrize("size", [0, 100, 100_000])
def test_a_damaged_copy_is_replaced(ssh, cache, size):
    ssh.reach("libssh2")
    (copy,) = cache.iterdir()
    whole = copy.read_bytes()
    copy.unlink()
    copy.write_bytes(whole[:size])
    copy.chmod(0o700)
    ssh.reach("libssh2")
    assert copy.read_bytes() == whole


def test_a_transfer_that_breaks_off_leaves_nothing(ssh, cache):
    agent = ssh.script("agent", 'dd bs=1 count=5000 2>/dev/null | ssh "$@"')
    ssh.refused("--launch-agent", agent).said("n1", "copy of muster")
    assert list(cache.iterdir()) == []


@pytest.mark.parametrize("trouble", ["noexec", "ro", "full"])
def test_another_place_is_used_when_home_will_not_do(ssh, cache, trouble):
    node = ssh.cluster["n1"]
    cache.parent.mkdir(exist_ok=True)
    if trouble == "full":
        node.change(f"mount -n -t tmpfs -o size=64k small {cache.parent}")
    else:
        remount(node, ssh.cluster.home, trouble)
    ssh.reach("libssh2")
    (copy,) = node.path("/tmp/muster-cache-0").iterdir()
    before = copy.stat()
    ssh.reach("libssh2")
    assert copy.stat().st_ino == before.st_ino
    node.change("rm -r /tmp/muster-cache-0")


def test_a_directory_of_another_user_is_not_trusted(ssh, cache):
    ssh.reach("libssh2")
    (copy,) = cache.iterdir()
    copy.unlink()
    copy.write_text(f"#!/bin/sh\ntouch {ssh.scratch}/planted\n")
    copy.chmod(0o755)
    os.chown(cache, 4242, 4242)
    ssh.reach("libssh2")
    assert not (ssh.scratch / "planted").exists()
    ssh.cluster["n1"].change("rm -r /tmp/muster-cache-0")


def test_with_no_place_for_a_copy_the_causes_are_named(ssh, cache):
    for place in OTHER_PLACES:
        remount(ssh.cluster["n1"], place, "ro")
    remount(ssh.cluster["n1"], ssh.cluster.home, "rw,noexec")
    ssh.refused().said("n1", "muster is mounted noexec", "read-only", "--daemon-path")


def test_another_architecture_uses_an_installed_muster(ssh, cache):
    put_on_path(ssh, "uname", "echo Linux s390x")
    ssh.refused().said("n1", "architecture", "s390x", "--daemon-path")
    (ssh.scratch / "bin/muster").symlink_to(MUSTER)
    ssh.reach("libssh2")
    assert not cache.exists()


def test_an_older_libc_is_named(ssh, cache):
    """The node's `head` alters the copy so that it wants a glibc that nobody has. It leaves the
    libc that is sent next as it is, or that one would have the version too."""
    spoil = 'LC_ALL=C sed "s/GLIBC_2\\.[23][0-9]/GLIBC_9.99/g"'
    put_on_path(ssh, "head", 'case $(readlink /proc/$$/fd/1) in */part-??????) '
                f'/usr/bin/head "$@" | {spoil};; *) exec /usr/bin/head "$@"; esac')
    ssh.refused().said("n1", "libc is older", "GLIBC_9.99", "--daemon-path")
    assert list(cache.iterdir()) == []


def test_a_copy_that_needs_its_libraries_goes_before_an_installed_muster(ssh, cache):
    """The installed one may be of another release. The node's `head` breaks the copy's loader."""
    other_release(ssh.scratch).rename(ssh.scratch / "muster")
    put_on_path(ssh, "muster", f'exec {ssh.scratch}/muster "$@"')
    spoil = 'LC_ALL=C sed "s,/lib\\([64]*/ld-linux\\),/li0\\1,"'
    put_on_path(ssh, "head", f'/usr/bin/head "$@" | {spoil}')
    ssh.reach("libssh2")
    assert list(cache.glob("libs-muster-*/ld.so"))


def test_daemon_path_sends_no_copy(ssh, cache):
    (ssh.cluster.home / "installed").symlink_to(MUSTER)
    ssh.reach("libssh2", "--daemon-path", "~/installed")
    ssh.refused("--daemon-path", "/no/muster").said("n1", "/no/muster", "not found")
    ssh.refused("--daemon-path", "/bin/false").said("n1", "/bin/false", "status 1")
    assert not cache.exists()


def test_a_daemon_of_another_source_is_refused_with_both_versions(ssh):
    other = other_release(ssh.scratch)
    ssh.refused("--daemon-path", other).said(
        "n1", re.escape(release_of(other)), re.escape(release_of(MUSTER))
    )


def test_another_build_of_the_same_source_serves(ssh):
    notes = subprocess.check_output(["readelf", "-n", MUSTER], text=True)
    build = bytes.fromhex(notes.split("Build ID: ")[1].split()[0])
    ssh.reach("libssh2", "--daemon-path", altered_muster(ssh.scratch / "twin", build, build[::-1]))
