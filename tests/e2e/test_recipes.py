"""The recipes of muster-recipes(7), typed as they are printed, by a user who is not root and has
none of the variables that other tests give the MPI libraries."""

import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest

from bare_hosts import give_to_guest
from harness import FAILURE, MUSTER, ROOT
from jobs import cpu_set
from mpi_libraries import CACHE, LIBRARIES
from test_slurm import slurm  # noqa: F401

pytestmark = pytest.mark.direct

PAGE = (ROOT / "man/muster-recipes.7").read_text().replace("\\e\n", "\\\n").replace("\\&", "")
HOSTS = "n1", "n2"
IN_BLOCKS = "n1", "n1", "n2", "n2"


@dataclass
class Step:
    host: str
    command: str
    shown: list  # the lines that the page prints below it


def recipe(title):
    section = re.search(rf"^\.Sh {title}\n(.*?)^\.Sh ", PAGE, re.M | re.S)[1]
    typed = "".join(re.findall(r"^\.Bd .*?\n(.*?)^\.Ed", section, re.M | re.S))
    steps = []
    for line in re.split(r"(?<!\\)\n", typed.rstrip("\n")):
        if prompt := re.match(r"(n\d)?\$ ", line):
            steps.append(Step(prompt[1] or "n0", line[prompt.end() :], []))
        elif line != "...":
            steps[-1].shown.append(line)
    return steps


class User:
    """The second account, in a directory of its own with muster on its PATH."""

    def __init__(self, cluster, scratch):
        self.cluster, self.dir = cluster, scratch
        self.home = cluster.dir / "home/guest"
        (scratch / "bin").mkdir()
        shutil.copy(MUSTER, scratch / "bin/muster")
        cluster.env["PATH"] = f"{scratch}/bin:{cluster.env['PATH']}"
        give_to_guest(scratch)

    def start(self, command, host="n0", **options):
        return self.cluster[host].start("sh", "-ec", command, account="guest", **options)

    def run(self, command, status=0, **options):
        return self.start(command, **options).wait(status)

    def follow(self, step, status=0):
        """Types a step, and checks that all which the page shows of its output is there."""
        run = self.run(step.command, status, host=step.host)
        assert set(step.shown) <= set(run.lines), run
        return run

    def script(self, name, text):
        (self.dir / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.dir / name).chmod(0o755)

    def example(self, name):
        shutil.copy(ROOT / "examples" / name, self.dir)

    def build(self, name, *flags):
        source = ROOT / f"examples/{name}.c"
        subprocess.check_call(["mpicc.openmpi", *flags, "-o", self.dir / name, source])

    def has_the_pictured_hosts(self):
        """Their CPUs do not exist, so ranks are mapped to them but not bound."""
        shutil.copy(Path(__file__).with_name("four-gpus.xml"), self.dir)
        (self.home / ".bashrc").write_text(f"export HWLOC_XMLFILE={self.dir}/four-gpus.xml\n")

    def has_hosts_of_two_real_cores(self):
        """Each core is a NUMA node. Returns their CPUs."""
        cores = {}
        for cpu in sorted(os.sched_getaffinity(0)):
            siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
            cores.setdefault(siblings.read_text(), cpu)
        if len(cores) < 2:
            pytest.skip("this needs two cores")
        first, second = list(cores.values())[:2]
        machine = f"package:2 numa:1 core:1 pu:1(indexes={first},{second})"
        (self.home / ".bashrc").write_text(f"export HWLOC_SYNTHETIC='{machine}'\n")
        return first, second

    def install(self, name, *hosts):
        """Puts a prefix of the cache, which may be root's alone, in /run."""
        if not (CACHE / name / "bin").exists():
            pytest.skip(f"{name} is not installed")
        for host in hosts:
            self.cluster[host].change(f"mkdir /run/{name}; mount --bind {CACHE / name} /run/{name}")
        return Path("/run", name)


@pytest.fixture
def user(cluster, scratch):
    return User(cluster, scratch)


def threads(text):
    """From what hybrid.c prints: for each rank and its host, the CPUs of each thread."""
    found = defaultdict(list)
    for rank, host, cpus in re.findall(r"rank (\d+) on (\w+) has a thread on CPUs (.*)", text):
        found[int(rank), host].append([int(cpu) for cpu in cpus.split()])
    return {rank: sorted(cpus) for rank, cpus in found.items()}


def bindings(run):
    """From --report-bindings: each rank's host and CPUs."""
    found = re.findall(r"^Job 1 rank \d+ on (\w+): \S+  cpus (\S+)", run.out, re.M)
    return [(host, cpu_set(cpus)) for host, cpus in found]


def hellos(*hosts):
    """What hello.c prints with its ranks on these hosts."""
    size = len(hosts)
    return [
        f"rank {rank} of {size} on {host}: the ranks add up to {sum(range(size))}"
        for rank, host in enumerate(hosts)
    ]


def test_mpi_and_openmp(user):
    build, shared, export, pinned = recipe("MPI AND OPENMP")
    user.example("hybrid.c")
    user.script("bin/mpicc", 'exec mpicc.openmpi "$@"')
    user.follow(build)

    user.has_the_pictured_hosts()
    run = user.follow(shared)
    assert bindings(run) == [(host, {cpu, cpu + 1}) for host in HOSTS for cpu in (0, 2, 4, 6)]
    counts = {rank: len(cpus) for rank, cpus in threads(run.out).items()}
    assert counts == {(rank, f"n{1 + rank // 4}"): 2 for rank in range(8)}

    first, second = user.has_hosts_of_two_real_cores()
    run = user.run(f"{export.command}\n{pinned.command}")
    assert threads(run.out) == {(0, "n1"): [[first], [second]], (1, "n2"): [[first], [second]]}


def test_a_rank_for_each_numa_node(user):
    (step,) = recipe("A RANK FOR EACH NUMA NODE")
    user.build("hybrid", "-fopenmp")
    user.has_the_pictured_hosts()
    assert len(bindings(user.follow(step))) == len(step.shown) == 4

    cpus = user.has_hosts_of_two_real_cores()
    expected = {(rank, host): [[cpus[rank % 2]]] for rank, host in enumerate(IN_BLOCKS)}
    assert threads(user.run(step.command).out) == expected


def test_a_rank_for_each_gpu(user):
    job, variable = recipe("A RANK FOR EACH GPU")
    user.build("hello")
    user.has_the_pictured_hosts()
    run = user.follow(job)
    assert bindings(run) == [(host, {cpu, cpu + 1}) for host in HOSTS for cpu in (4, 6, 0, 2)]
    assert set(hellos(*4 * ["n1"], *4 * ["n2"])) <= set(run.lines)
    assert sorted(user.follow(variable).lines) == [f"[{rank}] {rank % 4}" for rank in range(8)]


# No more than two ranks at once can hold a host's two slots. One case fails until it is mended.
SOLVER = """
[ "$1 $2" != "20 exact" ] || [ -e mended ] || exit 3
for slot in 1 2 none; do mkdir slot.$(hostname).$slot 2>/dev/null && break; done
[ $slot != none ] || exit 99
echo "$1 $2" >>done
echo "case $1 $2"
./hello
rmdir slot.$(hostname).$slot
"""


@pytest.mark.slow
def test_a_parameter_sweep(user, cluster, scratch):
    if not shutil.which("parallel"):
        pytest.skip("GNU parallel is not installed")
    start, sweep, retry, stop = recipe("A PARAMETER SWEEP")
    cases = [f"{size} {method}" for size in (10, 20, 30) for method in ("fast", "exact")]
    user.build("hello")
    user.script("solver", SOLVER)
    user.follow(start)
    logins = [cluster[name].log().count("Accepted") for name in HOSTS]

    user.follow(sweep, status=1)
    log = [line.split("\t") for line in (scratch / "sweep.log").read_text().splitlines()[1:]]
    statuses = {int(entry[0]): int(entry[6]) for entry in log}
    assert statuses == {n: 3 if case == "20 exact" else 0 for n, case in enumerate(cases, 1)}
    (scratch / "mended").touch()
    user.follow(retry)
    assert [cluster[name].log().count("Accepted") for name in HOSTS] == logins
    user.follow(stop)

    assert Counter((scratch / "done").read_text().splitlines()) == dict.fromkeys(cases, 2)
    for case in cases:
        lines = sorted((scratch / f"out.{case.replace(' ', '.')}").read_text().splitlines())
        assert lines[:2] == 2 * [f"case {case}"]
        assert [re.sub(r"\bn[12]\b", "n", line) for line in lines[2:]] == hellos("n", "n")


def make_image(library, scratch, tmp):
    """hello.sif: Debian with Open MPI, this library if it is another, and programs in /opt."""
    line = ROOT / "tests/debian-root", "openmpi12", "bookworm", "--variant=essential"
    made = subprocess.run([*line, "--include=openmpi-bin"], stdout=subprocess.PIPE, text=True)
    if made.returncode == 77:
        pytest.skip("no Debian root can be made here")
    made.check_returncode()
    root = tmp / "root"
    subprocess.check_call(["cp", "-a", made.stdout.strip(), root])
    shutil.copy(library.program("hello", "examples"), root / "opt")
    for name in "affinity", "alltoall", "idle":
        shutil.copy(library.program(name), root / "opt")
    if library.prefix:
        skipped = shutil.ignore_patterns("python*", "*.a")
        for part in "lib", "etc", "share":
            inside = root / library.prefix.relative_to("/") / part
            shutil.copytree(library.prefix / part, inside, symlinks=True, ignore=skipped)
        for parent in inside.relative_to(root).parents:
            (root / parent).chmod(0o755)
    build = "apptainer", "build", "--mksquashfs-args", "-comp lz4", "hello.sif", root
    env = {"PATH": f"{CACHE}/apptainer/bin:/usr/bin:/bin"}
    env.update({f"APPTAINER_{name}DIR": tmp for name in ("CONFIG", "CACHE", "TMP")})
    subprocess.check_call(build, cwd=scratch, env=env)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["openmpi4", "openmpi5", "mpich5"])
def test_apptainer(user, cluster, env, scratch, name):
    (step,) = recipe("APPTAINER")
    if not LIBRARIES[name].is_installed():
        pytest.skip(f"{name} is not installed")
    env["PATH"] += f":{user.install('apptainer', *HOSTS)}/bin"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as tmp:
        make_image(LIBRARIES[name], scratch, Path(tmp))
    for host in HOSTS:
        cluster[host].change(
            f"""
            mknod -m 666 /run/fuse c 10 229; mount --bind /run/fuse /dev/fuse
            mount -t tmpfs none {CACHE}
            mkdir /run/usr /run/usr-work
            mount -t overlay -o lowerdir=/usr,upperdir=/run/usr,workdir=/run/usr-work usr /usr
            rm -r /usr/lib/*/libmpi* /usr/lib/*/libopen-* /usr/lib/*/openmpi
            """
        )
    run = user.follow(step)
    assert sorted(run.lines) == hellos(*IN_BLOCKS)
    assert "WARNING" not in run.err

    large_messages = user.run(step.command.replace("/opt/hello", "/opt/alltoall 1048576"))
    assert [rank.bytes for rank in large_messages.records("checked")] == 4 * [4 << 20]

    cpus = user.has_hosts_of_two_real_cores()
    allowed = user.run(step.command.replace("/opt/hello", "/opt/affinity")).records("allowed")
    assert sorted((each.rank, each.cpu) for each in allowed) == list(enumerate(2 * cpus))

    # On its own, Open MPI leaves files in TMPDIR.
    cleared = step.command.replace("--sharens", f"--cleanenv --env TMPDIR={scratch}")
    user.run(cleared.replace("/opt/hello", "/opt/idle never"), 1).said("without muster's variables")


@pytest.mark.slow
@pytest.mark.usefixtures("slurm")
def test_a_slurm_batch_script(user, scratch):
    script, submit = recipe("A SLURM BATCH SCRIPT")
    (scratch / script.command.removeprefix("cat ")).write_text("\n".join([*script.shown, ""]))
    (user.home / ".ssh/authorized_keys").unlink()
    user.build("hybrid", "-fopenmp")
    user.follow(submit)
    output = (scratch / "job.out").read_text()
    found = threads(output)
    assert sorted(rank for rank, _ in found) == [0, 1], output
    assert len({host for _, host in found}) == 2
    assert [len(cpus) for cpus in found.values()] == [2, 2]
    assert len(output.splitlines()) == 4, output

    user.script("hybrid", '[ "$MUSTER_RANK" = 0 ] || exit 7')
    user.follow(submit, status=7)


def show(user, step, script):
    """The lines that the step's ranks print if they run a script in place of their program."""
    user.script("show", script)
    variables = {"PLAIN": "plain", "HF_TOKEN": "hush"}
    return sorted(user.run(step.command.replace("./hello", "./show"), env=variables).lines)


VARIABLES = "echo $CASE ${PLAIN-unset} ${HF_TOKEN-unset}"


@pytest.mark.slow
def test_from_open_mpi(user, scratch):
    old, new = recipe("FROM OPEN MPI'S MPIRUN")
    user.build("hello")
    # It would leave a folder in each host's /tmp.
    user.script("bin/mpirun", f'exec mpirun.openmpi --mca orte_tmpdir_base {scratch} "$@"')
    for step in old, new:
        assert sorted(user.follow(step).lines) == hellos("n1", "n2", "n1", "n2")
    assert show(user, old, VARIABLES) == 4 * ["7 unset unset"]
    assert show(user, new, VARIABLES) == 4 * ["7 plain unset"]

    user.has_the_pictured_hosts()
    user.run("mpirun -H n1 -np 2 hostname", FAILURE).said("not enough slots")
    assert user.run("muster -H n1 -np 2 hostname").lines == ["n1", "n1"]


@pytest.mark.slow
def test_from_hydra(user, scratch):
    old, new = recipe("FROM HYDRA'S MPIEXEC")
    prefix = user.install("mpich5", "n0", "n1", "n2")
    user.script("bin/mpiexec", f'exec {prefix}/bin/mpiexec.hydra "$@"')
    flags = f"-I{prefix}/include -L{prefix}/lib -Wl,-rpath,{prefix}/lib -lmpi"
    user.example("hello.c")
    user.run(f"gcc -o hello hello.c {flags}")
    for step in old, new:
        assert sorted(user.follow(step).lines) == hellos(*IN_BLOCKS)
    assert show(user, old, VARIABLES) == 4 * ["7 plain hush"]
    assert show(user, new, VARIABLES) == 4 * ["7 plain unset"]

    user.has_hosts_of_two_real_cores()
    assert show(user, old, "nproc") == 4 * [str(len(os.sched_getaffinity(0)))]
    assert show(user, new, "nproc") == 4 * ["1"]


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")
def test_from_torchrun(user, scratch):
    *old, new = recipe("FROM TORCHRUN")
    trained = [f"rank {rank} of 4: 1.50" for rank in range(4)]
    user.example("train.py")
    for run in [user.start(step.command, step.host) for step in old]:
        run.wait()
    logs = scratch.glob("old/**/stdout.log")
    assert sorted(log.read_text().strip() for log in logs) == trained

    assert sorted(user.follow(new).lines) == trained
    logs = [scratch / f"logs/1/rank.{rank}/stdout" for rank in range(4)]
    assert [log.read_text().strip() for log in logs] == trained
