"""Where ranks go: placements recorded from Open MPI, the rules beyond them, and real machines.

The rules are those of man/muster-mapping.7. A placement is written "host:cpus" for each rank in
turn, with "-" for an unbound one.
"""

import json
import os
import shlex
from pathlib import Path

import pytest

from harness import FAILURE
from jobs import cpu_set, shell

pytestmark = pytest.mark.direct

RECORDED = Path(__file__).with_name("mapping_cases.jsonl").read_text().splitlines()
CORES = "package:2 numa:1 l3:1 l2:4 core:1 pu:1"
THREADS = "package:2 numa:1 core:2 pu:2"
AFFINITY = "$(taskset -pc $$ | sed 's/.* //')"


def placement(run):
    ranks = {p["rank"]: [plan["host"], p["cpus"]] for plan in run.plans() for p in plan["procs"]}
    return [ranks[rank] for rank in range(len(ranks))]


def spelled(run):
    return " ".join(f"{host}:{cpus or '-'}" for host, cpus in placement(run))


def dry_run(local, topology, *args, files=None, status=0):
    for name, text in (files or {}).items():
        (local.scratch / name).write_bytes(text.encode())
    return local.muster("--dry-run", "--topology", topology, "--display-plan", *args, status=status)


def test_recorded_placements(local):
    wrong = {}
    for case in map(json.loads, RECORDED):
        run = dry_run(local, case["topology"], *case["args"], files=case["files"], status=None)
        refused = run.status == 2 and run.err.startswith("muster: ") and not run.out
        outcome = placement(run) if run.status == 0 else "refused" if refused else str(run)
        if outcome != case["expect"]:
            wrong[case["id"]] = outcome
        run.close()
    assert len(RECORDED) == 410
    assert not wrong


FILES = {
    "uneven": "a slots=3\nb slots=5\n",
    "limited": "a slots=1 max_slots=2\nb slots=1 max_slots=9\nc slots=1\n",
    "twice": "a slots=1\nb slots=1\na slots=2\n",
    "open": "a slots=1 max_slots=1\na slots=*\n",
    "other": "c slots=2\n",
    "hydra": "a:2\nb\na\n",
    "order": "b\na\nb\n",
    "ranks": "rank 1=b slot=1:0\nrank 0=a slot=0-1\nrank 2=a\n",
    "shared": "rank 0=a slot=0\nrank 1=a slot=0-1\n",
}

RULES = [
    # Binding spreads.
    ("-H a:4,b:4 --map-by node -n 4", "a:0-3 b:0-3 a:4-7 b:4-7"),
    ("-H a:4 --map-by slot --bind-to l3cache -n 3", "a:0-3 a:4-7 a:0-3"),
    # The default binding never moves or refuses a rank; one that was asked for may.
    ("-H a:9,b:9 -n 10", "a:- " * 9 + "b:0"),
    ("-H a:9,b:9 -n 10 --bind-to core", "a:0 a:1 a:2 a:3 a:4 a:5 a:6 a:7 b:0 b:1"),
    ("-H a:16 --map-by slot -n 2", "a:0 a:1"),
    ("-H a:4 --map-by ppr:2:core -n 2", "a:- a:-"),
    ("-H a:2,b:2 -n 2 --oversubscribe", "a:0 a:1"),
    ("-H a:1,b:3 -n 4 --map-by node --bind-to none --oversubscribe", "a:- b:- b:- b:-"),
    ("-H a:2 -n 2 --bind-to l1cache:if-supported", "a:- a:-"),
    # Excess ranks are shared equally, within max_slots.
    ("-H a:1,b:2 -n 4 --oversubscribe", "a:- a:- b:0 b:1"),
    ("--hostfile limited -n 8 --oversubscribe", "a:- a:- b:- b:- b:- c:- c:- c:-"),
    ("--hostfile limited -n 7 --map-by node:oversubscribe", "a:- b:- c:- a:- b:- c:- b:-"),
    ("-H a:1,b:1 --oversubscribe -n 3 true : -n 1", "a:- a:- b:- b:-"),
    ("--hostfile uneven --map-by node --bind-to none", "a:- b:- a:- b:- a:- b:- b:- b:-"),
    # A bare name in --host states no limit.
    ("-H a,b", "a:0 b:0"),
    ("-H a,b -n 5", "a:0 a:1 a:2 b:0 b:1"),
    ("-H a,a,b -n 5", "a:0 a:1 a:2 b:0 b:1"),
    ("-H a:1,b -n 4", "a:0 b:0 b:1 b:2"),
    ("-H a,b -n 1 true : -n 1 true : -n 2", "a:0 b:0 a:1 b:1"),
    ("-H a,b -n 2 true : -H a,b -n 2", "a:0 b:0 a:1 b:1"),
    ("-H a,b -N 2 --bind-to core", "a:0 a:1 b:0 b:1"),
    ("--hostfile uneven -H b,a -n 7", "b:0 b:1 b:2 b:3 a:0 a:1 a:2"),
    # Hydra's lists go round.
    ("-hosts a,b -n 5", "a:0 b:0 a:1 b:1 a:2"),
    ("-hosts a,b -ppn 2 -n 5", "a:0 a:1 b:0 b:1 a:2"),
    ("-f hydra", "a:0 a:1 b:0 a:2"),
    ("-f hydra -n 1 true : -n 5", "a:0 a:1 b:0 a:2 a:3 a:4"),
    ("-hosts a,b -n 1 true : -H a -n 1 true : -n 1", "a:0 a:1 b:0"),
    ("-hosts a -n 9", "a:- " * 8 + "a:-"),
    # Counts add up, and a rankfile or seq file needs no other list.
    ("--hostfile open -n 3", "a:0 a:1 a:2"),
    ("--hostfile twice", "a:0 a:1 a:2 b:0"),
    ("--hostfile uneven -n 1 true : --hostfile other -n 2", "a:0 c:0 c:1"),
    ("--map-by seq:file=order", "b:0 a:0 b:1"),
    ("--map-by seq:file=order -n 1 true : -n 1", "b:0 a:0"),
    ("-rf ranks", "a:0-1 b:4 a:-"),
    ("-rf ranks -n 2 --oversubscribe", "a:0-1 b:4"),
    ("-rf ranks --bind-to l1cache", "a:0-1 b:4 a:-"),
    ("-rf ranks --bind-to l1cache:if-supported", "a:0-1 b:4 a:-"),
    ("-rf shared --bind-to core:overload-allowed", "a:0 a:0-1"),
    # What only Open MPI 4 accepts.
    ("-H a:4 --map-by socket --rank-by core --bind-to core", "a:0 a:1 a:4 a:5"),
    ("-H a:6 --map-by core --rank-by socket", "a:0 a:4 a:1 a:5 a:2 a:3"),
    ("-H a:2,b:2 --map-by socket --rank-by socket:span", "a:0-3 a:4-7 b:0-3 b:4-7"),
    ("-H a:5 --map-by core --bind-to socket", "a:0-3 a:0-3 a:0-3 a:0-3 a:4-7"),
    ("-H a:2 --map-by core:PE=3", "a:0-2 a:3-5"),
    ("-H a:2 --cpu-list 5,2 --bind-to cpu-list:ordered", "a:5 a:2"),
    ("-H a:2 -map-by=socket -bind-to core", "a:0 a:4"),
    # Each program has its own policy, and the first one's is the default.
    ("-H a:4,b:4 -n 4 true : --map-by node -n 2", "a:0 a:1 a:2 a:3 b:0-3 b:4-7"),
    ("-H a:4,b:4 --map-by node --bind-to core -n 2 true : -n 2", "a:0 b:0 a:1 b:1"),
    ("-H a:4 -n 1 true : --bind-to none -n 1 true : -n 1", "a:0 a:- a:1"),
    ("-H a:4 --map-by slot:PE=3 -n 1 true : --map-by core -n 2", "a:0-2 a:3 a:4"),
    ("-H a:2,b:2 -n 1 true : --map-by node --rank-by slot --bind-to core -n 3", "a:0 a:1 b:0 b:1"),
    ("-H a:4,b:4 --cpu-set 7 -n 1 true : -rf ranks -n 2", "a:7 a:0-1 b:4"),
    ("-H a:1 -n 1 true : --oversubscribe -n 1", "a:- a:-"),
    # Threads widen the default binding, and change nothing else.
    ("-x OMP_NUM_THREADS=4 -H a:8 -n 2", "a:0-3 a:4-7"),
    ("-x OMP_NUM_THREADS=3 -H a:2", "a:0-2 a:4-6"),
    ("-x OMP_NUM_THREADS=2,3 -H a", "a:0-5"),
    ("-x OMP_NUM_THREADS=4 -H a:3,b:1", "a:- a:- a:- b:0-3"),
    ("-x OMP_NUM_THREADS=2 -H a:2 --map-by package", "a:0-1 a:4-5"),
    ("-x OMP_NUM_THREADS=4 -H a:2 --bind-to core", "a:0 a:1"),
    ("-x OMP_NUM_THREADS=4 -H a:2 --map-by slot:PE=2", "a:0-1 a:2-3"),
    ("-x OMP_NUM_THREADS=many -H a:2", "a:0 a:1"),
    ("-H a:3 -n 1 true : -env OMP_NUM_THREADS 2 -n 2", "a:0 a:1-2 a:4-5"),
    ("--threads-per-rank 4 -H a,b", "a:0-3 a:4-7 b:0-3 b:4-7"),
    ("--threads-per-rank 4 -H a:8,b:8 -n 3", "a:0-3 a:4-7 b:0-3"),
    ("--threads-per-rank 2 -H a:1", "a:0-1"),
    ("--threads-per-rank 4 -H a -n 3 --oversubscribe", "a:- a:- a:-"),
    ("-H a:8 -n 1 true : --threads-per-rank 4 -n 1", "a:0 a:4-7"),
    ("-H a:8 --threads-per-rank 1 -n 1 true : -x OMP_NUM_THREADS=4 -n 1", "a:0 a:4-7"),
    # What Open MPI 5 gets wrong.
    ("-H a:4 --map-by slot:PE=6", "a:0-5"),
    ("-H a:4 --cpu-set 2-5 -n 3", "a:2-5 a:2-5 a:2-5"),
    ("-H a:8 --map-by ppr:2:package -n 3", "a:0-3 a:0-3 a:4-7"),
    ("-H a:8,b:8 -N 2 --bind-to core -n 1 true : -n 2", "a:0 a:1 b:0"),
    ("-H a:8 --map-by ppr:2:core --bind-to core:overload-allowed -n 3", "a:0 a:0 a:1"),
]

OTHER_SHAPES = [
    (THREADS, "-H a:3 --map-by core --bind-to hwthread", "a:0 a:2 a:4"),
    (THREADS, "-H a:3 --bind-to hwthread", "a:0 a:1 a:2"),
    (THREADS, "-H a:2 --map-by slot:PE=2 --bind-to hwthread", "a:0-1 a:2-3"),
    (THREADS, "-H a:2 --map-by slot:PE=2:HWTCPUS --bind-to core", "a:0-3 a:4-7"),
    ("package:2 core:3 pu:1", "-H a:3,b:3 --map-by slot:PE=2 -n 3", "a:0-1 a:3-4 b:0-1"),
    ("package:2 core:3 pu:1", "-H a:3 --map-by slot:PE=2", "a:0-1 a:3-4 a:2,5"),
    ("core:3 pu:1(indexes=4,9,200)", "-H a:3", "a:4 a:9 a:200"),
]


@pytest.mark.parametrize("topology, line, expected", [(CORES, *r) for r in RULES] + OTHER_SHAPES)
def test_rule(local, topology, line, expected):
    assert spelled(dry_run(local, topology, *shlex.split(line), "true", files=FILES)) == expected


REFUSALS = [
    ("--hostfile uneven -n 9", ["9 ranks", "8 slots", r"3 on a \+ 5 on b", "--oversubscribe"]),
    ("-H n[1-100]:2 -n 201", ["200 slots", "192 on 96 more hosts"]),
    ("-H a,b -n 17", ["16 slots", "--oversubscribe"]),
    ("--hostfile limited -H a,b -n 12 --oversubscribe", ["11 slots", "max_slots"]),
    ("--hostfile uneven -H c", ["c", "hostfile"]),
    ("-n 9 --nooversubscribe", ["8 slots", "--nooversubscribe"]),
    ("-n 9 --bind-to core", ["room for 8", "core:overload-allowed"]),
    ("-H a --map-by package:PE=5", ["package", "lower PE"]),
    ("--cpu-set 0-1 --cpus-per-proc 3", ["lower PE or list more CPUs"]),
    ("--nolocal", ["--nolocal", "--host"]),
    ("-H a,b -N 1 -n 1 true : -n 2", ["3 ranks", "-N"]),
    ("-N 2 --map-by node", ["-N", "--map-by"]),
    ("-H a,b --map-by seq -n 3", ["seq", "3 ranks"]),
    ("-H a --map-by seq:file=order", ["order", "b"]),
    ("-rf ranks -n 4", ["ranks has 3"]),
    ("-H a:1,b:1 -rf ranks", ["2 ranks", "1 on a"]),
    ("-rf shared", ["rank 1", "core 0", "overload-allowed"]),
    ("--threads-per-rank 4 -H a -n 3", ["3 ranks", "4 cores a rank", "--threads-per-rank"]),
    ("--oversubscribe -n 1 true : --nooversubscribe -n 1", ["all programs"]),
    ("-bind-to user:0,99 -n 2", ["CPU 99"]),
    ("-bind-to user:0+ -n 2", ["list of CPU sets"]),
    ("--topology core:1", ["--topology", "one already"]),
    ("-n 1 true : --topology pu:2 -n 1", ["--topology", "names none"]),
    ("--hostfile ranks", ["ranks:1", "1=b"]),
    ("-H ,-oProxyCommand", ["option of ssh"]),
]


@pytest.mark.parametrize("line, facts", REFUSALS)
def test_refusal(local, line, facts):
    run = dry_run(local, CORES, *shlex.split(line), "true", files=FILES, status=2).said(*facts)
    assert len(run.err.splitlines()) == 1 and not run.out


def test_this_machine_alone_takes_any_count_with_a_note(local):
    run = dry_run(local, CORES, "-n", 9, "true").said("oversubscribed")
    assert [cpus for _, cpus in placement(run)] == [None] * 9
    assert len(run.err.splitlines()) == 1
    assert dry_run(local, CORES, "-n", 9, "--oversubscribe", "true").err == ""
    assert dry_run(local, CORES, "-n", 8, "true").err == ""


@pytest.mark.slow
@pytest.mark.parametrize("common", [["--hostfile", "hosts"], []])
def test_a_program_for_each_host_of_a_large_allocation(local, env, common):
    """Counting the whole list again for each program would take many minutes."""
    hosts = [f"n{number}" for number in range(20000, 0, -1)]
    env["SLURM_JOB_NODELIST"] = "n[1-20000]"
    files = {"hosts": "n[1-20000]", "app": "".join(f"-n 1 -H {host} x\n" for host in hosts)}
    for name, text in files.items():
        (local.scratch / name).write_text(text)
    options = "--dry-run", "--topology", "core:1 pu:1", "--report-bindings", "--app", "app"
    assert [line.split()[5] for line in local.muster(*options, *common).lines] == [
        f"{host}:" for host in hosts
    ]


def test_a_hostfile_from_windows_with_every_kind_of_name(local):
    text = "\ufeffme@w.east\tSlots = 1\r\n\r\nw.west:1 # b\r\n[::2]:1\r\n::3 cpu=1\r\nn[09-10]:1"
    run = dry_run(local, CORES, "--hostfile", "hosts", "true", files={"hosts": text})
    assert [host for host, _ in placement(run)] == ["w.east", "w.west", "::2", "::3", "n09", "n10"]


def test_a_topology_from_xml(local):
    threads = "".join(
        f'<object type="PU" os_index="{cpu}" cpuset="{1 << cpu:#x}" complete_cpuset="{1 << cpu:#x}"'
        ' nodeset="0x1" complete_nodeset="0x1"/>'
        for cpu in (2, 5)
    )
    sets = 'cpuset="0x24" complete_cpuset="0x24" nodeset="0x1" complete_nodeset="0x1"'
    xml = (
        f'<?xml version="1.0"?>\n<topology version="2.0">\n<object type="Machine" {sets}>'
        f'<object type="NUMANode" os_index="0" {sets}/>{threads}</object></topology>\n'
    )
    for text in xml, "\ufeff" + xml.replace("\n", "\r\n"):
        run = dry_run(local, "t.xml", "-H", "a:2", "true", files={"t.xml": text})
        assert spelled(run) == "a:2 a:5"


def test_uneven_hosts_are_rehearsed(local, scratch):
    line = "-H a:1 -n 1 x : -H b:1 --topology 'core:1 pu:4' -n 1 y : -H c:1 -n 1 z"
    assert spelled(dry_run(local, "core:1 pu:2", *shlex.split(line))) == "a:0-1 b:0-3 c:0-1"

    (scratch / "lab").mkdir()
    files = {
        "lab/hosts": "a\r\nb[1-2] topology=small.txt # old\r\n",
        "lab/small.txt": "\ufeff# one core\r\ncore:1\r\npu:3\r\n",
    }
    run = dry_run(local, "core:2 pu:1", "--hostfile", "lab/hosts", "x", files=files)
    assert spelled(run) == "a:0 a:1 b1:0-2 b2:0-2"
    (scratch / "lab/small.txt").unlink()
    dry_run(local, "core:2 pu:1", "--hostfile", "lab/hosts", "x", status=2).said("small.txt")


def test_a_hostfiles_topology_counts_only_in_a_dry_run(cluster, scratch):
    (scratch / "hosts").write_text("n1 slots=1 topology=./odd\nn2 slots=1\n")
    (scratch / "odd").write_text("core:1 pu:1(indexes=77)")
    line = "--hostfile", "hosts", "--display-plan", "true"
    first = min(os.sched_getaffinity(0))
    for options, expected in (["--dry-run"], [77, first]), ([], [first, first]):
        ranks = placement(cluster.muster(*options, *line))
        assert [min(cpu_set(cpus)) for _, cpus in ranks] == expected


def test_threads_really_get_their_cores(cluster):
    cores = len(cluster.muster("-H", "n1:*", "echo").lines)
    show = shell(f"echo rank threads=$OMP_NUM_THREADS cpus={AFFINITY}")
    by_variable = cluster.muster("-H", "n1,n2", *show, env={"OMP_NUM_THREADS": cores})
    line = "-H", "n1,n2", "--threads-per-rank", cores, *show
    by_option = cluster.muster(*line, env={"OMP_NUM_THREADS": 1})
    for run in by_variable, by_option:
        ranks = [(rank.threads, cpu_set(rank.cpus)) for rank in run.records("rank")]
        assert ranks == [(cores, os.sched_getaffinity(0))] * 2


@pytest.mark.libraries("mpich5", "openmpi5")
def test_spawns_get_cores_for_their_threads(cluster, mpi):
    (cluster.home / ".bashrc").write_text("export HWLOC_SYNTHETIC='core:8 pu:1'\n")
    steps = "stay=1", "stay=1 env=OMP_NUM_THREADS=3"
    env = {"OMPI_MCA_hwloc_base_binding_policy": None, "OMP_NUM_THREADS": 2}
    run = cluster.muster("--display-plan", "-H", "n1", mpi.program("spawner"), *steps, env=env)
    assert [plan["procs"][0]["cpus"] for plan in run.plans()] == ["0-1", "2-3", "4-6"]


def test_only_a_binding_that_was_asked_for_has_to_succeed(local):
    absent = {"env": {"HWLOC_SYNTHETIC": "core:1 pu:1(indexes=60000)"}}
    for options in [], ["--bind-to", "core:if-supported"]:
        assert local.muster(*options, "echo", "ran", **absent).lines == ["ran"]
    local.muster("--bind-to", "core", "true", status=FAILURE, **absent).said("bind", "60000")


POLICIES = [
    "slot",
    "node",
    "hwthread",
    "core",
    "l2cache",
    "l3cache",
    "numa",
    "package",
    "package:SPAN",
    "ppr:2:node",
    "ppr:2:package",
    "slot:PE=1",
    "seq:file=order",
    "rankfile:file=ranks",
    "pe-list=0,1",
]


def run_on_pretend_hosts(local, policy, *options, env=None):
    """Two ranks on a host of two cores that lie on CPUs this process really has."""
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("this needs two CPUs")
    shape = f"package:1 numa:1 l3:1 l2:2 core:1 pu:1(indexes={cpus[0]},{cpus[1]})"
    (local.scratch / "order").write_text("a\na\n")
    (local.scratch / "ranks").write_text("rank 0=a slot=0\nrank 1=a slot=1\n")
    program = shell("echo rank yields=${OMPI_MCA_mpi_yield_when_idle-unset}")
    line = "--launcher", "local", "--display-devel-map", "-n", 2, "--map-by", policy, *options
    return local.muster(*line, *program, env={"HWLOC_SYNTHETIC": shape, **(env or {})})


@pytest.mark.parametrize("policy", POLICIES)
def test_oversubscription_is_a_fact_about_the_host(local, policy):
    for options in [], ["--oversubscribe"]:
        run = run_on_pretend_hosts(local, policy, "-H", "a:2", *options)
        assert "Oversubscribed: FALSE" in run.out and "UNBOUND" not in run.out
        assert [rank.yields for rank in run.records("rank")] == ["unset"] * 2
    run = run_on_pretend_hosts(local, policy, "-H", "a:1", "--oversubscribe")
    assert "Oversubscribed: TRUE" in run.out
    assert [rank.yields for rank in run.records("rank")] == [1, 1]


def test_the_users_own_yield_setting_wins(local):
    options = "slot", "-H", "a:1", "--oversubscribe"
    by_variable = run_on_pretend_hosts(local, *options, env={"OMPI_MCA_mpi_yield_when_idle": 0})
    by_option = run_on_pretend_hosts(local, *options, "--mca", "mpi_yield_when_idle", 0)
    for run in by_variable, by_option:
        assert [rank.yields for rank in run.records("rank")] == [0, 0]


def test_only_the_crowded_host_yields(cluster):
    many = os.cpu_count() + 1
    program = shell("echo rank host=$(hostname) yields=${OMPI_MCA_mpi_yield_when_idle-unset}")
    run = cluster.muster("-H", f"n1:{many},n2:1", "--map-by", "node", *program)
    assert {(r.host, r.yields) for r in run.records("rank")} == {("n1", 1), ("n2", "unset")}


def test_taskset_bounds_slots_and_bindings(local):
    cpu = max(os.sched_getaffinity(0))
    confined = {"preexec_fn": lambda: os.sched_setaffinity(0, {cpu})}
    program = shell(f"echo rank cpus={AFFINITY}")
    run = local.muster("--display-plan", *program, **confined)
    assert [cpus for _, cpus in placement(run)] == [str(cpu)]
    run = local.muster("-n", 2, *program, **confined).said("oversubscribed")
    assert [cpu_set(rank.cpus) for rank in run.records("rank")] == [{cpu}, {cpu}]
    local.muster("-n", 2, "--bind-to", "core", "true", status=2, **confined).said("room for 1")


def test_a_cgroup_quota_bounds_slots(cluster):
    cluster["n1"].change(
        "mount -t tmpfs none /sys/fs/cgroup; echo 50000 100000 >/sys/fs/cgroup/cpu.max"
    )
    run = cluster.muster("-H", "n1:*", "--explain", *shell("echo rank id=$MUSTER_RANK"))
    assert len(run.records("rank")) == 1
    assert "n1: 1 rank on 1 slot\n" in run.out


def test_each_host_is_mapped_on_its_own_shape(cluster):
    cluster["n1"].reboot('SetEnv HWLOC_SYNTHETIC="package:2 core:2 pu:2"')
    cluster["n2"].reboot('SetEnv HWLOC_SYNTHETIC="package:3 core:1 pu:1(indexes=1,7,70)"')
    options = "--dry-run", "--display-plan", "-H", "n1:*,n2:*"
    assert spelled(cluster.muster(*options, "true")) == (
        "n1:0-1 n1:2-3 n1:4-5 n1:6-7 n2:1 n2:7 n2:70"
    )
    assert spelled(cluster.muster(*options, "--npersocket", 1, "true")) == (
        "n1:0-3 n1:4-7 n2:1 n2:7 n2:70"
    )


SOURCE_FILES = {
    "h": "a slots=4\nb slots=4\n",
    "hydra": "a:2 binding=user:0,1\n",
    "app": "-n 2 x\n-n 2 y\n",
    "mixed": "-n 1 x\n-n 1 -H b y\n",
    "ranks": "rank 0=a slot=1\n",
}
LENIENT = "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe"


@pytest.mark.parametrize(
    "variables, line, expected",
    [
        ("", "--hostfile h -H b --app app", "b:0 b:1 b:2 b:3"),
        ("", "--hostfile h -H c --app app", "refused"),
        ("", "-H a:2 --app app", "refused"),
        ("", "-H a:2,b:2 --app app", "a:0 a:1 b:0 b:1"),
        ("", "-H a --app mixed", "a:0 b:0"),
        ("", "-f hydra -pmi-port x", "a:0 a:1"),
        ("MUSTER_BIND_TO=none", "-rf ranks x", "a:1"),
        ("OMPI_MCA_hwloc_base_binding_policy=none", "-rf ranks x", "a:1"),
        ("", "-rf ranks --bind-to none x", "a:-"),
        (LENIENT, "-H a:1 -n 2 --map-by slot x", "a:- a:-"),
        (LENIENT, "-H a:1 -n 2 --byslot x", "a:- a:-"),
        (f"{LENIENT} MUSTER_OVERSUBSCRIBE=0", "-H a:1 -n 2 x", "refused"),
        ("MUSTER_OVERSUBSCRIBE=0", "-hosts a -n 2 x", "a:0 a:1"),
        ("MUSTER_MAP_BY=socket:PE=4", "-H a -N 4 --bind-to core x", "a:0 a:1 a:2 a:3"),
        ("MUSTER_MAP_BY=node", "-H a:2,b:2 -n 2 --map-by :OVERSUBSCRIBE x", "a:0 b:0"),
        ("MUSTER_MAP_BY=ppr:1:node", "-hosts a,b -ppn 2 -n 4 x", "a:0 a:1 b:0 b:1"),
        ("MUSTER_MAP_BY=junk", "-H a --bycore x", "a:0"),
        ("MUSTER_MAP_BY=junk", "-H a x", "refused"),
    ],
)
def test_sources_combine(local, env, variables, line, expected):
    env.update(pair.split("=", 1) for pair in variables.split())
    run = dry_run(local, CORES, *line.split(), files=SOURCE_FILES, status=None)
    assert ("refused" if run.status == 2 else spelled(run)) == expected
