"""The archives of `./build.sh release`, as a plain user meets them."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from bare_hosts import debian_root, give_to_guest, land_in_root, minimal_debian, mount_root
from cluster_hosts import GUEST_ID
from harness import ROOT
from jobs import shell
from mpi_libraries import CACHE

pytestmark = [pytest.mark.slow, pytest.mark.direct]

RELEASE = ROOT / "build/release"
OLD_CC = CACHE.parent / "muster-build/compilers/bin/x86_64-conda-linux-gnu-gcc"  # for glibc 2.28
MACHINES = "x86_64", "aarch64"
ARM_PACKAGES = "dash,coreutils,diffutils,findutils,grep,hostname,libc-bin"
ARM_PACKAGES += ",libopenmpi3,openmpi-common"

# The kernel keeps a table of emulators for each user namespace, so the machine's own is untouched.
ENTER_ARM = r"""#!/bin/sh
[ "$(id -u)" = 0 ] || exec unshare --map-root-user --mount "$0" "$@"
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
exec unshare --root=/run/root --wd="$PWD" /bin/sh -c "${1-$SSH_ORIGINAL_COMMAND}"
"""


def archive(machine):
    found = list(RELEASE.glob(f"muster-*-linux-{machine}.tar.gz"))
    if not found:
        pytest.skip("./build.sh release has not run")
    return found[0]


@pytest.fixture(scope="module")
def unpacked(workspace):
    """Each machine's folder, at a path with a space."""
    folders = {machine: workspace / f"muster for {machine}" for machine in MACHINES}
    for machine, folder in folders.items():
        folder.mkdir()
        subprocess.check_call(["tar", "-xf", archive(machine), "-C", folder, "--strip=1"])
    return folders


@pytest.fixture
def home(cluster, scratch):
    give_to_guest(scratch)
    return cluster.dir / "home/guest"


def test_the_checksums_are_those_of_the_archives():
    said = subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"], cwd=archive("x86_64").parent)
    assert sorted(said.decode().splitlines()) == sorted(f"{archive(m).name}: OK" for m in MACHINES)


@pytest.mark.parametrize("machine", MACHINES)
def test_an_archive_holds_the_manual_the_completions_and_the_licences(unpacked, machine):
    share = unpacked[machine] / "share"
    assert {p.name for p in share.glob("man/*/*")} == {p.name for p in ROOT.glob("man/*")}
    for path in "bash-completion/completions/muster", "doc/muster/SECURITY.md":
        assert (share / path).is_file()
    for name in "libssh2", "openssl", "hwloc", "jansson", "libevent", "libzstd", "zlib", "pmix":
        assert "Copyright" in (share / f"doc/muster/licences/{name}.txt").read_text()
    links = re.findall(r"\]\(([^#)]+)", (share / "doc/muster/README.md").read_text())
    assert links and [link for link in links if not (share / "doc/muster" / link).exists()] == []


@pytest.mark.parametrize("machine", MACHINES)
def test_muster_needs_only_glibc_2_28(unpacked, machine):
    muster = unpacked[machine] / "bin/muster"
    facts = subprocess.check_output(["readelf", "-dV", muster], text=True)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", facts))) <= 28
    needed = re.findall(r"Shared library: \[(?:lib)?([a-z]+)", facts)
    assert set(needed) <= {"c", "m", "dl", "pthread", "rt", "ld"} and "PATH)" not in facts


def test_version_names_what_was_linked(local, unpacked):
    out = local.run(unpacked["x86_64"] / "bin/muster", "--version").out
    versions = (unpacked["x86_64"] / "share/doc/muster/licences/versions.txt").read_text()
    for name in "libssh2", "OpenSSL":
        assert f"{name} " + re.search(rf"{name.lower()} ([\d.]+)", versions)[1] in out
    assert "hosts of: x86_64 aarch64" in out


@pytest.mark.parametrize("version", [11, 13])
@pytest.mark.libraries("openmpi4-pmix3", "openmpi5", "mpich5")
def test_a_plain_user_in_a_fresh_debian(cluster, scratch, home, mpi, version):
    """No root has a compiler, man, ssh or libpmix. Only the head's has the user's MPI."""
    land_in_root(cluster["n1"], minimal_debian(11), home)
    land_in_root(cluster["n2"], minimal_debian(13), home)
    mount_root(cluster.head, minimal_debian(version), scratch, home, mpi.prefix)
    shutil.copy(archive("x86_64"), scratch)
    for name in "hello", "grow":
        line = mpi.compiler, "-o", scratch / name, ROOT / f"examples/{name}.c"
        line += (f"-Wl,-rpath,{mpi.prefix}/lib",)
        subprocess.check_call(line, env={**os.environ, "OMPI_CC": OLD_CC, "MPICH_CC": OLD_CC})

    def typed(line):
        enter = "chroot", f"--userspec={GUEST_ID}:{GUEST_ID}", "/run/root", "env", "-C", scratch
        path = f"{scratch}/.here/bin:/usr/bin:/bin"
        return cluster.head.run(*enter, f"HOME={home}", f"PATH={path}", *shell(line))

    typed("mkdir .here && tar -xf muster-*.tar.gz -C .here --strip=1 && echo .here >.musterignore")
    assert "--ship-also" in typed("muster --help ship").out
    assert len(typed("muster -n 2 ./hello").lines) == 2
    assert len(typed("muster --ship -H n0:1,n1:2,n2:2 ./hello").lines) == 5
    assert typed("muster --ship -H n1 ./grow n2").lines[-1] == "grew onto n2: 2 processes"


@pytest.mark.libraries("openmpi4")
def test_the_first_screen_of_the_readme(cluster, scratch, home, mpi):
    land_in_root(cluster["n1"], minimal_debian(11), home)
    land_in_root(cluster["n2"], minimal_debian(13), home)
    shutil.copy(archive("x86_64"), scratch)
    screen = re.search(r"^```console\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)[1]
    typed = "\n".join(re.findall(r"^\$ (.*)", screen, re.M))
    unhelped = dict.fromkeys(mpi.env)
    run = cluster.head.run("bash", "-ec", typed, account="guest", env=unhelped)
    assert sorted(run.lines) == re.findall(r"^[^$\n].*", screen, re.M)


def test_the_pytorch_example_of_the_readme(cluster, unpacked, scratch, home):
    """Debian's PyTorch is linked with libdrm, which these hosts lack."""
    land_in_root(cluster["n1"], minimal_debian(11), home)
    land_in_root(cluster["n2"], minimal_debian(13), home)
    shutil.copy(ROOT / "examples/train.py", scratch)
    line = "--ship", "--torch", "-H", "n1,n2", "/usr/bin/python3", "train.py"
    run = cluster.head.start(unpacked["x86_64"] / "bin/muster", *line, account="guest")
    assert sorted(run.wait(timeout=300).lines) == ["rank 0 of 2: 0.50", "rank 1 of 2: 0.50"]


def test_stacks_say_why_an_old_host_cannot_use_the_heads_libdw(cluster, unpacked):
    land_in_root(cluster["n1"], minimal_debian(11), cluster.home)
    muster = unpacked["x86_64"] / "bin/muster"
    run = cluster.head.start(muster, "-H", "n1", *shell("echo up; exec sleep 600"))
    run.expect("up")
    dump = cluster.head.run(muster, "--stacks", status=None)
    assert re.search("GLIBC_.*install libdw1", dump.out)
    run.signal(signal.SIGINT)
    run.wait(status=130)


@pytest.mark.libraries("openmpi4")
def test_hosts_with_different_libpmix_grow_one_job(cluster, unpacked, mpi):
    """Debian 11 cannot load the shipped libpmix 4 with its own glibc, and takes the built-in 5."""
    land_in_root(cluster["n1"], minimal_debian(11), cluster.home)
    land_in_root(cluster["n2"], minimal_debian(13), cluster.home)
    line = "--ship", "-H", "n1", mpi.program("grow", "examples"), "n2", "n1", "n2"
    run = cluster.head.run(unpacked["x86_64"] / "bin/muster", *line)
    assert run.lines[-1] == "grew onto n2: 4 processes"


class MixedCluster:
    """n2 and n3 are aarch64 under qemu-user. All hosts share only the guest's home."""

    def __init__(self, cluster, unpacked, home):
        self.cluster, self.unpacked = cluster, unpacked
        options = "--variant=extract", "--architectures=arm64", f"--include={ARM_PACKAGES}"
        self.root = root = debian_root("bare-arm64", "bookworm", *options)
        self.enter = unpacked["aarch64"] / "enter"
        self.enter.write_text(ENTER_ARM)
        self.enter.chmod(0o755)
        for host in cluster["n2"], cluster["n3"]:
            host.reboot(f"ForceCommand '{self.enter}'")
            mount_root(host, root, home)
            # Within the namespace the guest is root, and ssh's files go by the account.
            host.change(f"sed -i '/^root:/s,:/[^:]*,:{home},' /run/root/etc/passwd")

    def start(self, *args):
        muster = self.unpacked["x86_64"] / "bin/muster"
        return self.cluster.head.start(muster, *args, account="guest")

    def run(self, *args, status=0):
        return self.start(*args).wait(status)


@pytest.fixture
def mixed(cluster, unpacked, home):
    if not shutil.which("qemu-aarch64-static"):
        pytest.skip("qemu-user-static is not installed")
    shutil.rmtree(home / ".cache", ignore_errors=True)
    return MixedCluster(cluster, unpacked, home)


def test_each_host_gets_the_daemon_for_its_architecture_once(mixed, home):
    def copies():
        return {path: path.stat().st_ino for path in (home / ".cache/muster").iterdir()}

    line = "-H", "n1,n2,n3", *shell("echo $MUSTER_RANK $(uname -m)")
    assert sorted(mixed.run(*line).lines) == ["0 x86_64", "1 aarch64", "2 aarch64"]
    first = copies()
    assert len(first) == 2
    assert len(mixed.run(*line).lines) == 3 and copies() == first
    assert mixed.cluster["n2"].log().count("Accepted publickey") == 2


def test_an_arm_head_starts_x86_hosts(mixed, home):
    shutil.copy(mixed.unpacked["aarch64"] / "bin/muster", home)
    line = "./muster -H guest@n1,guest@n3 uname -m"
    run = mixed.cluster["n2"].run(mixed.enter, line, account="guest", cwd=home)
    assert sorted(run.lines) == ["aarch64", "x86_64"]


def test_the_map_status_and_signals_on_arm_hosts(mixed):
    script = "trap 'echo usr1' USR1; grep Cpus_allowed_list /proc/self/status; "
    script += "while :; do sleep 1; done"
    run = mixed.start("-H", "n1,n2", "--bind-to", "core", "--display-plan", *shell(script))
    cpus = run.expect(r"Cpus_allowed_list:\s*(\S+)", count=2)
    assert sorted(cpus) == sorted(plan["procs"][0]["cpus"] for plan in run.plans())
    (launcher,) = json.loads(mixed.run("--status", "--json").out)["launchers"]
    assert [(host["name"], host["state"]) for host in launcher["hosts"]] == [
        ("n1", "up"),
        ("n2", "up"),
    ]
    run.signal(signal.SIGUSR1)
    run.expect("^usr1", count=2)
    run.signal(signal.SIGINT)
    run.wait(status=130)


@pytest.mark.parametrize("option", ["--sync", "--ship"])
def test_a_script_leaves_its_files_from_arm_hosts(mixed, scratch, option):
    (scratch / "input").write_text("given\n")
    (scratch / "job").write_text("#!/bin/sh\n{ cat input; uname -m; } >out.$MUSTER_RANK\n")
    (scratch / "job").chmod(0o755)
    mixed.run(option, "-H", "n1,n2", "./job")
    assert (scratch / "out.0").read_text() == "given\nx86_64\n"
    assert (scratch / "out.1").read_text() == "given\naarch64\n"


def test_a_restart_of_a_detached_run_on_arm_hosts(mixed, scratch):
    script = "[ -e tried ] || { touch tried; exit 3; }; uname -m"
    line = "--detach", "--sync", "--max-restarts", 1, "-H", "n2", *shell(script)
    assert mixed.run("--attach", mixed.run(*line).out.strip()).lines == ["aarch64"]


@pytest.mark.libraries("openmpi4")
@pytest.mark.parametrize("libpmix", [(), ("--pmi", "pmix")], ids=["its-own", "built-in"])
def test_one_mpi_job_on_both_architectures(mixed, mpi, scratch, libpmix):
    """Behind a shell, --pmi pmix does not see the program's own libpmix."""
    shutil.copy(mpi.program("hello", "examples"), scratch / "hello.x86_64")
    includes = subprocess.check_output([mpi.compiler, "--showme:compile"]).split()
    library = f"{mixed.root}/usr/lib/aarch64-linux-gnu/libmpi.so.40"
    line = "aarch64-linux-gnu-gcc", *includes, ROOT / "examples/hello.c", library
    subprocess.check_call([*line, "-Wl,--allow-shlib-undefined", "-o", scratch / "hello.aarch64"])
    run = mixed.run("--sync", *libpmix, "-H", "n1:2,n2:2", *shell("exec ./hello.$(uname -m)"))
    assert len(run.lines) == 4 and "rank 3 of 4 on n2: the ranks add up to 6" in run.lines


def test_a_compiled_program_is_not_shipped_to_arm_hosts(mixed, scratch, home):
    shutil.copy("/usr/bin/touch", scratch / "tool")
    run = mixed.run("--ship", "-H", "n1,n2", "./tool", "ran", status=126)
    run.said("n2", "aarch64", "built for another machine", "x86_64")
    assert not (scratch / "ran").exists() and not list(home.glob(".cache/muster-ship/objects/*"))
