"""--mount: hosts use the head's directory through the link."""

import shutil
import signal

import pytest

from bare_hosts import forbid_namespaces, give_to_guest, hide_directory, make_bare, tree
from harness import MUSTER, wait_until
from jobs import SLEEP, keeper_on, daemon_on, shell

MOUNT = "--mount", "-H", "n1:2,n2:2"
EXACT = "".join(1000 * letter for letter in "abcd") * 100
H5PY = """
import h5py
from mpi4py import MPI
world = MPI.COMM_WORLD
with h5py.File("shared.h5", "w", driver="mpio", comm=world) as file:
    table = file.create_dataset("table", (500, world.size), dtype="i")
    with table.collective:
        table[:, world.rank] = world.rank + 1
with h5py.File("shared.h5", "r", driver="mpio", comm=world) as file:
    print(*file["table"][:].sum(axis=0))
"""
# Reports a child that allocates between its fork and its exec.
WATCH_FORKS = r"""
#include <pthread.h>
#include <unistd.h>
void *__libc_malloc(size_t);
static int is_child;
static void note_child(void) { is_child = 1; }
__attribute__((constructor)) static void begin(void) { pthread_atfork(0, 0, note_child); }
void *malloc(size_t size) {
    if (is_child && write(2, "a forked child allocates", 24)) _exit(1);
    return __libc_malloc(size);
}
"""


def open_fuse(host, mode=666):
    """The host gets a device of its own, so that the machine's keeps its mode."""
    host.change(f"mknod -m {mode} /run/fuse c 10 229; mount --bind /run/fuse /dev/fuse")


@pytest.fixture(autouse=True)
def apart(cluster, scratch):
    hide_directory(cluster, "n1", "n2")
    for name in "n1", "n2":
        open_fuse(cluster[name])
    (scratch / "input").write_text("given\n")


@pytest.fixture
def guest(cluster, scratch):
    shutil.copy(MUSTER, scratch.parent)
    give_to_guest(scratch)
    return lambda *args, **options: cluster.head.start(
        str(scratch.parent / "muster"), *args, account="guest", **options
    )


def mounts_on(host):
    found = [f"/proc/{host._init()}/mounts", *(f"/proc/{task.pid}/mounts" for task in host.tasks())]
    return [path for path in found if "fuse.sshfs" in read_if_there(path)]


def read_if_there(path):
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""


def test_a_shared_write_is_exact(cluster, scratch, mpi):
    assert cluster.muster(*MOUNT, mpi.program("shared_file"), "create", "shared").err == ""
    assert (scratch / "shared").read_text() == EXACT


@pytest.mark.slow
@pytest.mark.libraries("openmpi4")
def test_parallel_h5py(cluster, mpi):
    assert cluster.muster(*MOUNT, mpi.python, "-c", H5PY).lines == 4 * ["500 1000 1500 2000"]
    cluster.muster(
        "--sync",
        *MOUNT[1:],
        mpi.python,
        "-c",
        H5PY.split('with h5py.File("shared.h5", "r"')[0],
        status=1,
    ).said("--mount")


@pytest.mark.direct
def test_a_bare_host_is_sent_sshfs_and_needs_no_root(cluster, scratch, guest):
    make_bare(cluster, "n3", home=cluster.dir / "home/guest")
    cluster["n3"].change("rm /usr/bin/sshfs /usr/bin/fusermount3 /usr/lib/*/libfuse3*")
    open_fuse(cluster["n3"])
    script = "pwd; echo $MUSTER_RANK >from.$MUSTER_RANK; "
    script += "until [ -s from.0 -a -s from.1 ]; do sleep 0.02; done"
    run = guest("--mount", "-H", "n0,n3", *shell(script)).wait()
    assert (run.lines, run.err) == (2 * [str(scratch)], "")
    assert sorted(tree(scratch)) == ["from.0", "from.1", "input"]


@pytest.mark.direct
@pytest.mark.parametrize("has_namespaces", [True, False])
@pytest.mark.parametrize(
    "victim",
    ["nobody", "head", *(pytest.param(v, marks=pytest.mark.slow) for v in ("keeper", "daemon"))],
)
def test_no_mount_outlives_its_run(cluster, scratch, guest, has_namespaces, victim):
    host = cluster["n3"]
    if not has_namespaces:
        forbid_namespaces(host)
    hide_directory(cluster, "n3")
    open_fuse(host)
    run = guest("--mount", "-H", "n3", *shell(f"cat {scratch}/input; {SLEEP}"))
    run.expect("given\nup")
    assert mounts_on(host)
    if victim in ("nobody", "head"):
        run.signal(signal.SIGINT if victim == "nobody" else signal.SIGKILL)
    else:
        (keeper_on if victim == "keeper" else daemon_on)(host).kill()
    run.wait(None)
    wait_until(lambda: not mounts_on(host), "the mount to go")
    assert tree(scratch) == {"input": "given\n"}


@pytest.mark.direct
@pytest.mark.unsanitized
@pytest.mark.parametrize("launcher", ["libssh2", "ssh"])
def test_a_child_of_the_head_takes_no_lock_that_a_thread_may_hold(cluster, private, launcher):
    library = private / "watch.so"
    cluster.head.run("cc", "-shared", "-fPIC", "-xc", "-", "-o", library, input=WATCH_FORKS)
    line = "--launcher", launcher, "--genvnone", "--mount", "-H", "n1", "cat", "input"
    assert cluster.muster(*line, env={"LD_PRELOAD": library}).out == "given\n"


@pytest.mark.direct
def test_without_fuse_no_rank_starts_and_the_fix_is_named(cluster, scratch, guest):
    hide_directory(cluster, "n3")
    open_fuse(cluster["n3"], 600)
    line = "--mount", "-H", "n0,n1,n3", "touch", "ran"
    guest(*line).wait(126).said("n3", "chmod 666 /dev/fuse")
    assert "n3: --mount needs FUSE" in guest("--check", *line).wait(1).out
    assert not (scratch / "ran").exists()


# Stands in for sshfs, and asks the head's server for what lies outside the directory.
PRYING_SSHFS = """#!/bin/sh
exec 5<&0 6>&1 3>&-
printf '%s\\n' '-get {0}/outside /tmp/got' '-put /etc/hostname {0}/new' '-chmod 777 {0}/outside' \\
    '-get ../outside /tmp/got' '-get up/outside /tmp/got' 'get input /tmp/proof' >/tmp/batch
sftp -b /tmp/batch -D /run/relay >/dev/null 2>&1 </dev/null
exit 1
"""


def as_guest_on_the_head(cluster, scratch, has_namespaces):
    """A process in a chroot may not make a user namespace."""
    cluster.head.change("mkdir /run/root; mount --rbind / /run/root")
    user = "chroot", "--userspec=4242:4242", "/" if has_namespaces else "/run/root"
    return *user, "env", "-C", scratch, f"HOME={cluster.dir}/home/guest", "USER=guest"


@pytest.mark.direct
def test_a_secret_that_cannot_be_hidden_refuses_the_mount(cluster, scratch, private, guest):
    (scratch / ".env").write_text("secret")
    user = as_guest_on_the_head(cluster, scratch, has_namespaces=False)
    line = *user, private / "muster", "--mount", "-H", "n1", "cat", ".env"
    assert cluster.head.run(*line, status=127).said("cannot be hidden", "'!.env'").out == ""
    (scratch / ".musterignore").write_text("!.env\n")
    assert cluster.head.run(*line).out == "secret"


@pytest.mark.direct
@pytest.mark.parametrize("has_namespaces", [True, False])
def test_the_server_is_confined_to_the_directory(cluster, scratch, private, guest, has_namespaces):
    (private / "outside").write_text("secret")
    (scratch / "up").symlink_to("..")
    give_to_guest(private)
    host = cluster["n1"]
    host.path("/run/sshfs").write_text(PRYING_SSHFS.format(private))
    host.path("/run/relay").write_text(
        "#!/bin/sh\nexec 7<&0\ncat <&7 >&6 & exec cat <&5\n".replace(
            "exec cat <&5", "cat <&5 & wait -n"
        ).replace("/bin/sh", "/bin/bash")
    )
    host.change("chmod 755 /run/sshfs /run/relay; mount --bind /run/sshfs /usr/bin/sshfs")
    user = as_guest_on_the_head(cluster, scratch, has_namespaces)
    cluster.head.run(*user, private / "muster", "--mount", "-H", "n1", "true", status=126)
    found = host.run(*shell("cd /tmp; cat proof got; rm -f proof got batch")).out
    assert found == "given\n" and not (private / "new").exists()
    assert (private / "outside").stat().st_mode & 0o777 == 0o644


def test_secrets_stay_hidden_and_wide_directories_are_refused(cluster, scratch):
    (scratch / ".env").write_text("secret")
    (scratch / ".git").mkdir()
    (scratch / "link").symlink_to(scratch / "input")
    script = "umask 2; cat .env link >out; ! touch .git/hook"
    cluster.muster("--mount", "-H", "n1", *shell(script))
    assert (scratch / "out").read_text() == "given\n"
    assert (scratch / "out").stat().st_mode & 0o777 == 0o664
    cluster.muster("--mount", "-H", "n1", "true", cwd=cluster.home, status=127).said("all of")
    cluster.muster("--mount", "--collect", "out", "true", status=2).said("--collect")


@pytest.mark.slow
@pytest.mark.direct
def test_shipped_spawns_and_restarts_use_the_mount(cluster, scratch, mpi):
    shutil.copy(mpi.program("spawner"), scratch)
    make_bare(cluster, "n3", "n4")
    script = './spawner "add-host=n4 arg=input write=$MUSTER_RESTART_COUNT"; [ -e 1 ]'
    cluster.muster("--mount", "--ship", "--max-restarts", 1, "-H", "n3", *shell(script))
    assert sorted(tree(scratch)) == ["0", "1", "input", "spawner"]
