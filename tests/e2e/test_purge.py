"""--purge: all that muster keeps on a host goes, but for results and what a run uses."""

import fcntl
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from cluster_hosts import GUEST_ID
from harness import MUSTER, wait_until

pytestmark = pytest.mark.direct
HEX = "0123456789abcdef"
WAIT = "echo up; until [ -e /tmp/go ]; do sleep 0.02; done; rm /tmp/go"


class Hosts:
    """Hosts that share a ~/.cache of the test's own. Each has its own /var/tmp, in which it sees
    the cluster's files and that cache, but not the test's directory."""

    def __init__(self, cluster, *names, account="root"):
        self.cluster, self.names, self.account = cluster, ",".join(names), account
        self.uid = GUEST_ID if account == "guest" else 0
        self.home = cluster.dir / "home" / account
        self.cache = cluster.head.scratch.parent / "cache"  # as this machine sees it
        self.muster = cluster.muster_for_guest() if self.uid else MUSTER
        for folder in self.cache, self.home / ".cache", cluster.head.scratch:
            folder.mkdir(exist_ok=True)
            os.chown(folder, self.uid, self.uid)
        (cluster.head.scratch / "input").write_bytes(os.urandom(1 << 20))
        shutil.copy("/bin/sh", cluster.head.scratch.parent / "shell")
        self.shell = str(cluster.head.scratch.parent / "shell")
        for name in names:
            cluster[name].change(f"""
                mount --bind {self.cache} {self.home}/.cache
                mkdir /run/new; mount -t tmpfs -o mode=1777 none /run/new
                mkdir /run/new/{cluster.dir.name}
                mount --rbind {cluster.dir} /run/new/{cluster.dir.name}
                mount --rbind /run/new /var/tmp""")
            cluster[name].scratch = "/"

    def start(self, *args, **options):
        return self.cluster.head.start(self.muster, *args, account=self.account, **options)

    def run(self, *args, **options):
        return self.start("-H", self.names, *args, **options).wait()

    def purge(self, *args, hosts=None, status=0, **options):
        return self.start("--purge", "-H", hosts or self.names, *args, **options).wait(status)

    def on(self, name, script):
        return self.cluster[name].run("sh", "-ec", script, account=self.account, cwd="/")

    def left(self, name):
        """The names in the folders that muster uses, the cache first."""
        folders = f"{self.home}/.cache /tmp /var/tmp /dev/shm"
        found = self.on(name, f"find {folders} -mindepth 1 -maxdepth 1 -name 'muster*'").lines
        return [Path(path).name for path in found if path != str(self.cluster.dir)]


def spared(run, why):
    """The paths under the heading that has these words."""
    section = re.search(rf"^Spared.*{why}.*:\n((?:  .*\n)+)", run.out, re.MULTILINE)
    return re.findall(r"^  \S+: (.*)", section[1], re.MULTILINE) if section else []


def freed(run):
    return float(re.match(r"Freed ([\d.]+) MiB on ", run.out)[1])


@pytest.mark.parametrize("account", ["root", "guest"])
def test_all_goes_from_hosts_that_share_a_home_and_comes_back(cluster, account):
    hosts = Hosts(cluster, "n1", "n2", "n3", account=account)
    job = "--ship", hosts.shell, "-c", "wc -c <input"
    hosts.run(*job)
    used = sum({p.stat().st_ino: p.stat().st_size for p in hosts.cache.rglob("*")}.values())
    assert list(hosts.cache.glob("muster-ship/1/copies/*")) and used > 2 << 20
    hosts.on("n2", f"""
        for place in /tmp /var/tmp /dev/shm; do
            mkdir $place/muster-cache-{hosts.uid}; cd $place/muster-cache-{hosts.uid}
            mkdir libs-muster-01234567; touch muster-01234567 libs-muster-01234567/ld.so
            touch -d yesterday part-abcdef
        done
        mkdir -p /tmp/muster.{HEX}/sub /dev/shm/muster.{HEX}/sub /tmp/muster-clusters-{hosts.uid}
        touch /tmp/muster.{HEX}/sub/file /tmp/muster-clusters-{hosts.uid}/dead.log
        chmod 500 /tmp/muster.{HEX}/sub
        mkdir -p /var/tmp/muster-ship-{hosts.uid}/1/hashes; cd /var/tmp/muster-ship-{hosts.uid}/1
        touch hashes/index; mkdir -p trees/draft.a/muster-root kept""")
    run = hosts.purge(env={"MUSTER_CLUSTER": "absent"})
    assert re.fullmatch(r"Freed \S+ MiB on n\[1-3\]\.\n", run.out) and not run.err
    assert freed(run) == pytest.approx(used / 2**20, rel=0.1)
    assert hosts.left("n1") == hosts.left("n2") == []
    assert hosts.run(*job).lines == [str(1 << 20)] * 3


def test_a_live_run_on_another_host_keeps_what_it_uses(cluster):
    hosts = Hosts(cluster, "n1", "n2")
    job = "--pmi", "pmix", "--ship", hosts.shell, "-c", f"{WAIT}; cp input output"
    live = hosts.start("-H", "n1", *job)
    live.expect("up")
    (hosts.cache / "muster/muster-01234567").touch()
    in_use = spared(hosts.purge(hosts="n2"), "in use")
    assert sorted(Path(path).parent.name for path in in_use) == ["copies", "muster", "trees"]
    assert len(list(hosts.cache.glob("muster/*"))) == 1
    temporary = cluster["n1"].files()
    assert temporary and spared(hosts.purge("-v"), "in use") and cluster["n1"].files() == temporary
    assert (hosts.cache / "muster-ship/1/objects").is_dir()
    hosts.on("n1", "touch /tmp/go")
    live.wait()
    assert (cluster.head.scratch / "output").stat().st_size == 1 << 20
    wait_until(lambda: not cluster["n1"].tasks("muster"), "the daemon's end")
    assert len(hosts.purge().lines) == 1 and hosts.left("n1") == []


def test_results_of_a_crashed_host_stay_until_they_are_taken(cluster):
    hosts = Hosts(cluster, "n1")
    live = hosts.start("-H", "n1", "--sync", "sh", "-c", f"echo precious >.env; {WAIT}")
    live.expect("up")
    doomed = cluster["n1"].tasks()
    for number in signal.SIGSTOP, signal.SIGKILL:
        for task in doomed:
            task.kill(number)
    (run_id,) = re.findall(r"muster --fetch (\w+)", live.wait(255).err)
    shutil.rmtree(hosts.home / ".local/state/muster/runs" / run_id)
    hosts.on("n1", f"mkdir -p /tmp/muster-work.{HEX}; touch /tmp/muster-work.{HEX}/out")
    copy, work = sorted(spared(hosts.purge(), "results"), key=lambda path: "copies" not in path)
    assert "/copies/" in copy and work == f"/tmp/muster-work.{HEX}"
    hosts.on("n1", f"rm {work}/out; touch -d yesterday {work}")
    hosts.run("--sync", "true")
    (kept,) = spared(hosts.purge(), "results")
    assert hosts.on("n1", f"cat {kept}/.env; rm -r {kept}").out == "precious\n"
    assert len(hosts.purge().lines) == 1 and hosts.left("n1") == []


def test_links_and_what_is_not_musters_are_left_alone(cluster):
    hosts = Hosts(cluster, "n1")
    hosts.on("n1", f"""
        mkdir -p /run/mine/1/trees/a ~/.cache/muster ~/.cache/muster-ship/1/copies
        cd /run/mine; touch muster-01234567 1/trees/a/file ~/.cache/muster/notes
        touch -d yesterday ~/.cache/muster/muster-notes.txt
        ln -s /run/mine /var/tmp/muster-ship-0; ln -s /run/mine /var/tmp/muster.{HEX}
        ln -s /run/mine/1/trees ~/.cache/muster-ship/1/trees
        mkdir ~/.cache/muster-ship/1/copies/a; ln -s /run/mine ~/.cache/muster-ship/1/copies/a/out
        cd /var/tmp; mkdir muster-cache-0 muster.{HEX[::-1]} muster.notes
        touch muster-cache-0/muster-01234567 muster.{HEX[::-1]}/file muster.notes/file
        chown {GUEST_ID} muster-cache-0 muster.{HEX[::-1]}""")
    listing = f"find /run/mine /var/tmp -path {cluster.dir} -prune -o -print"
    before = hosts.on("n1", listing).out
    assert f"{hosts.home}/.cache/muster/notes" in spared(hosts.purge(), "unknown")
    assert hosts.on("n1", listing).out == before
    assert {path.name for path in hosts.cache.glob("muster/*")} == {"notes", "muster-notes.txt"}
    assert not (hosts.cache / "muster-ship/1/copies").exists()


def test_named_places_are_purged_and_an_unreachable_host_stops_no_other(cluster):
    hosts = Hosts(cluster, "n1")
    places = "--ship-cache", "/run/a", "--run-dir", "/run/b"
    hosts.run(*places, "--ship", hosts.shell, "-c", "true")
    hosts.on("n1", f"ls /run/a/* /run/b/*; mkdir -p /run/c/muster.{HEX}/sub")
    run = hosts.purge(*places, "--tmpdir", "/run/c", hosts="n1,n9", status=255)
    run.said("1 host not purged", "n9")
    assert run.out.endswith(" on n1.\n") and hosts.left("n1") == []
    assert hosts.on("n1", "find /run/a /run/b /run/c -mindepth 1").out == ""
    hosts.purge("--tmpdir", "/run/absent")
    assert not cluster["n1"].path("/run/absent").exists()


def test_overlayfs_is_emptied_too(cluster):
    """As on a diskless node. There a file has the device of its layer, and a folder has not."""
    hosts = Hosts(cluster, "n1")
    layers = "lowerdir=/usr/share/doc,upperdir=upper,workdir=work,xino=off"
    cluster["n1"].change(f"cd /run; mkdir upper work both; mount -t overlay -o {layers} both both")
    places = "--ship-cache", "/run/both", "--tmpdir", "/run/both"
    hosts.run(*places, "--ship", hosts.shell, "-c", "true")
    hosts.purge(*places)
    assert hosts.on("n1", "ls -A /run/upper").out == ""


def test_the_head_keeps_its_records_its_cluster_and_a_daemon_path(cluster, env):
    hosts = Hosts(cluster, "n0", "n1")
    env["XDG_CACHE_HOME"] = f"{hosts.home}/.cache/other"
    hosts.on("n0", "mkdir -p $XDG_CACHE_HOME/muster-ship/1/hashes")
    detached = hosts.start("--detach", "-n", 1, "echo", "kept").wait().out.strip()
    hosts.start("--cluster", "up", "--start", "-H", "n1").wait()
    (copy,) = (hosts.home / ".cache/muster" / path.name for path in hosts.cache.glob("muster/*"))
    run = hosts.purge(env={"MUSTER_CLUSTER": "up"})
    assert set(spared(run, "in use")) == {str(copy), "/tmp/muster-clusters-0/up.log"}
    assert spared(run, "records") == [f"{hosts.home}/.local/state/muster/runs"]
    assert not list(hosts.cache.glob("other/*"))
    assert hosts.start("--cluster", "up", "hostname").wait().lines[0] == "n1"
    hosts.start("--cluster", "up", "--stop").wait()
    wait_until(lambda: not cluster["n1"].tasks("muster"), "the daemon's end")
    run = hosts.purge("--daemon-path", f"~/.cache/muster/{copy.name}", hosts="n0")
    assert spared(run, "--daemon-path") == [str(copy)]
    assert hosts.start("--attach", detached).wait().out == "kept\n"


def test_long_lists_are_cut_and_a_failure_counts(cluster):
    hosts = Hosts(cluster, "n1", account="guest")
    hosts.on("n1", f"""
        cd /var/tmp; for i in $(seq 100 399); do echo muster-work.{HEX[3:]}$i/d; done |
        xargs mkdir -p; mkdir muster.{HEX}""")
    cluster["n1"].change(f"cd /var/tmp/muster.{HEX}; mkdir roots; touch roots/file")
    run = hosts.purge(status=1).said("cannot remove", f"muster.{HEX}")
    assert len(run.lines) == 7 and "296 more" in run.out
    assert len(spared(hosts.purge("-v", status=1), "results")) == 300


@pytest.mark.slow
def test_a_running_copy_of_a_release_without_locks_stays(cluster):
    hosts = Hosts(cluster, "n1")
    old = f"{hosts.home}/.cache/muster/muster-01234567"
    hosts.on("n1", f"mkdir ~/.cache/muster; cp /bin/sh {old}")
    live = cluster["n1"].start(old, "-c", WAIT)
    live.expect("up")
    assert spared(hosts.purge(), "in use") == [old]
    hosts.on("n1", "touch /tmp/go")
    live.wait()


@pytest.mark.slow
def test_a_lock_beside_the_copies_counts_as_on_nfs(cluster):
    hosts = Hosts(cluster, "n1")
    hosts.run("true")
    with open(hosts.cache / "muster/lock", "w+") as lock:
        fcntl.lockf(lock, fcntl.LOCK_SH, 0, 1)
        assert len(spared(hosts.purge(), "in use")) == 1
        assert len(list(hosts.cache.glob("muster/*"))) == 2
    hosts.purge()
    assert hosts.left("n1") == []


@pytest.mark.slow
def test_a_daemon_with_its_own_libraries_is_spared_with_them_and_removes_them(ssh):
    """The node's `head` breaks the copy's loader."""
    hosts = Hosts(ssh.cluster, "n1", "n2")
    spoil = 'LC_ALL=C sed "s,/lib\\([64]*/ld-linux\\),/li0\\1,"'
    (hosts.home / ".bashrc").write_text("PATH=~/bin:$PATH\n")
    (hosts.home / "bin").mkdir()
    shutil.copy(ssh.script("head", f'/usr/bin/head "$@" | {spoil}'), hosts.home / "bin")
    live = hosts.start("-H", "n1", "sh", "-c", f"$MUSTER_COMMAND --status; {WAIT}")
    live.expect("^up")
    assert "rank 0 on n1" in live.out
    assert len(spared(hosts.purge(hosts="n2"), "in use")) == 2
    assert list(hosts.cache.glob("muster/libs-*/ld.so"))
    hosts.on("n1", "touch /tmp/go")
    live.wait()
    wait_until(lambda: not ssh.cluster["n1"].tasks("muster"), "the daemon's end")
    hosts.purge()
    assert hosts.left("n1") == []


@pytest.mark.slow
def test_a_process_that_outlives_its_run_keeps_its_program(cluster):
    hosts = Hosts(cluster, "n1")
    script = f"setsid {hosts.shell} -c '{WAIT}' >/dev/null 2>&1 </dev/null & sleep 0.2"
    script = script.replace(hosts.shell, "$(readlink /proc/$$/exe)")
    hosts.run("--keep-detached", "--ship", hosts.shell, "-c", script)
    run = hosts.purge()
    hosts.on("n1", "touch /tmp/go")
    assert any("/trees/" in path for path in spared(run, "in use"))
    assert list(hosts.cache.glob("muster-ship/1/copies/*/given"))
    hosts.on("n1", "rm -rf /tmp/muster-work.*")


def test_it_needs_hosts_and_nothing_else(cluster):
    hosts = Hosts(cluster, "n0")
    hosts.start("--purge", env={"MUSTER_CLUSTER": "up"}).wait(2).said("needs hosts")
    hosts.purge("true", status=2).said("no program")
    hosts.purge("--cluster", "up", status=2).said("drop --cluster")
    hosts.purge("--dry-run", status=2).said("--dry-run")


def test_a_copy_that_is_removed_as_it_arrives_is_sent_again(cluster):
    """The host's ln stands for a purge that comes between the copy's arrival and its start."""
    hosts = Hosts(cluster, "n1")
    cluster["n1"].change("""cp /bin/ln /run/ln
        printf '#!/bin/sh\\n[ -e /run/once ] && exec /run/ln "$@"; : >/run/once' >/run/other
        chmod +x /run/other; mount --bind /run/other /bin/ln""")
    assert hosts.run("echo", "ran").lines == ["ran"]
    hosts.on("n1", "test -e /run/once")
