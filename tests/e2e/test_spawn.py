"""Dynamic processes across hosts. tests/mpi/spawner.c explains the steps that tests give it."""

import os
import re
import signal
from pathlib import Path

import pytest

from harness import FAILURE, ROOT, wait_until
from jobs import cpu_set, muster_tasks
from mpi_libraries import ACROSS_HOSTS

# A standing cluster has all the hosts from the start, with slots of its own choosing.
pytestmark = [pytest.mark.direct, pytest.mark.libraries(*ACROSS_HOSTS, "openmpi4-pmix3")]

two_protocols = pytest.mark.libraries("openmpi4", "mpich5")
# Open MPI drops the keys that it does not know.
mpich = pytest.mark.libraries("mpich5")


def spawn(cluster, mpi, hosts, *steps, options=(), parents=1, **more):
    program = mpi.program("spawner")
    return cluster.muster(*options, "-H", hosts, "-n", parents, program, *steps, **more)


def children(run, step):
    found = [child for child in run.records("child") if child.step == step]
    return sorted(found, key=lambda child: child.rank)


def hosts_of(run, step):
    return [child.host for child in children(run, step)]


def refused(run):
    return [record.step for record in run.records("refused")]


def logins(host):
    return host.log().count("Accepted publickey")


def await_exit_reported(cluster, host):
    """Waits until the HNP knows that the first job's one rank is the only one left."""
    wait_until(lambda: not cluster[host].tasks("spawner"), f"the child on {host} to exit")
    wait_until(lambda: len(living_ranks(cluster)) == 1, "the HNP to hear of it")


def living_ranks(cluster):
    return re.findall(
        '"state": ?"(?:started|connected|finalized)"', cluster.muster("--status", "--json").out
    )


def uses_libpmix(task):
    return "libpmix" in Path(f"/proc/{task.pid}/maps").read_text()


def tree_spills_onto_the_next_host(cluster, mpi):
    # Open MPI 5 can crash in MPI_Finalize while it is still connected to another job.
    parting = "disconnect" if mpi.name == "openmpi5" else "keep"
    run = cluster.muster("-H", "n1:2,n2:5", "-n", 1, mpi.program("spawn_tree"), 2, parting)
    started = run.records("started")
    assert sorted(r.name for r in started) == ["r", "ra", "raa", "rab", "rb", "rba", "rbb"]
    assert {r.host for r in started} == {"n1", "n2"}


def one_info_object_adds_hosts_twice(cluster, mpi):
    run = spawn(cluster, mpi, "n0:4", "n=2 add-host=n1,n2 stay=1", "add-host=n3")
    assert (hosts_of(run, 1), hosts_of(run, 2)) == (["n1", "n2"], ["n3"])


def a_communicator_grows_host_by_host(cluster, mpi):
    run = cluster.muster("-H", "n0", mpi.program("grow", "examples"), "n1", "n2", "n3")
    assert run.lines == [f"grew onto n{i}: {i + 1} processes" for i in (1, 2, 3)]


def join_siblings(cluster, mpi, first, second):
    run = cluster.muster("-H", "n0:3", "-n", 1, mpi.program("siblings"), first, second)
    joined = sorted((r.rank, r.name, r.host, r.size, r.sum) for r in run.records("joined"))
    assert joined == [
        (0, "parent", "n0", 3, 3),
        (1, "first", first, 3, 3),
        (2, "second", second, 3, 3),
    ]


def siblings_meet_through_their_parent(cluster, mpi):
    join_siblings(cluster, mpi, "n1", "n2")


def siblings_meet_on_one_host(cluster, mpi):
    join_siblings(cluster, mpi, "n0", "n0")


def a_client_finds_a_published_port(cluster, mpi):
    run = cluster.muster("-H", "n1", mpi.program("rendezvous"), "n2")
    assert [(r.host, r.answer, r.still_published) for r in run.records("client")] == [("n2", 42, 0)]


def failed_spawns_leave_the_ledger_as_it_was(cluster, mpi):
    cluster["n4"].crash()
    failures = [
        "n=3",
        "n=2 program=./no-such-program",
        "add-host=n4",
        "add-host=no-such-host",
        "n=2 wdir=/no/such/place",
    ]
    run = spawn(cluster, mpi, "n1:2,n2:1", *failures, "n=2")
    assert refused(run) == [1, 2, 3, 4, 5]
    assert [child.step for child in run.records("child")] == [6, 6]
    assert hosts_of(run, 6) == ["n1", "n2"]
    run.said("slots?", "no-such-program", "n4", "no-such-host", "/no/such/place")


@pytest.mark.libraries(*ACROSS_HOSTS)
def test_a_pool_reopens_with_no_slot_to_spare(cluster, mpi):
    run = cluster.muster("-H", "n1:2,n2:1", "-n", 1, mpi.python, ROOT / "tests/mpi/pool.py")
    assert [(r.turn, r.sum, r.workers) for r in run.records("pool")] == [(1, 285, 2), (2, 285, 2)]


SCENARIOS = [
    tree_spills_onto_the_next_host,
    one_info_object_adds_hosts_twice,
    a_communicator_grows_host_by_host,
    siblings_meet_through_their_parent,
    siblings_meet_on_one_host,
    a_client_finds_a_published_port,
    failed_spawns_leave_the_ledger_as_it_was,
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(cluster, mpi, scenario):
    scenario(cluster, mpi)


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario_repeatedly(cluster, mpi, scenario):
    for _ in range(int(os.environ.get("REPEATS", 50))):
        scenario(cluster, mpi)


def test_spawn_multiple_makes_one_job(cluster, mpi):
    run = cluster.muster("-H", "n1:2,n2:2", "-n", 1, mpi.program("spawn_multiple"), "n1", "n2")
    got = sorted((r.rank, r.app, r.host, r.sum) for r in run.records("child"))
    assert got == [(0, 0, "n1", 3), (1, 1, "n2", 3), (2, 1, "n2", 3)]


def test_parents_on_two_hosts_spawn_together(cluster, mpi):
    run = spawn(cluster, mpi, "n1:1,n2:1", "n=2 add-host=n3:2", parents=2)
    assert hosts_of(run, 1) == ["n3", "n3"]


@two_protocols
def test_a_repeated_name_counts_once_a_mention(cluster, mpi):
    run = spawn(cluster, mpi, "n0:4", "n=3 add-host=n1,n1,n2")
    assert hosts_of(run, 1) == ["n1", "n1", "n2"]


@two_protocols
def test_added_hosts_stay_and_keep_their_daemons(cluster, mpi):
    before = logins(cluster["n1"])
    steps = "add-host=n1:1", "n=1", "add-host=n1"
    run = spawn(cluster, mpi, "n0:1", *steps)
    assert [hosts_of(run, step) for step in (1, 2, 3)] == [["n1"]] * 3
    assert logins(cluster["n1"]) == before + 1


@two_protocols
def test_a_known_host_under_another_name_keeps_its_daemon(cluster, mpi, scratch):
    steps = "add-host=n1:2 stay=1", f"add-host={cluster['n1'].address} stay=1", "await=go"
    run = cluster.start_muster("-H", "n0:2", "-n", 1, mpi.program("spawner"), *steps)
    run.expect("^waiting")
    ranks = cluster["n1"].tasks("spawner")
    assert len(ranks) == 2 and ranks[0].parent == ranks[1].parent
    (scratch / "go").touch()
    run.wait()


@two_protocols
def test_two_spawns_that_add_one_host_share_a_connection(cluster, mpi):
    before = logins(cluster["n3"])
    run = cluster.muster("-H", "n1,n2", mpi.program("spawn_each"), "n3:2")
    assert [r.host for r in run.records("child")] == ["n3", "n3"]
    assert logins(cluster["n3"]) == before + 1


@two_protocols
def test_other_jobs_go_on_while_a_host_is_added(cluster, mpi):
    cluster["n3"].cut()
    run = cluster.start_muster("-H", "n1,n2", mpi.program("spawn_each"), "n3", "n4")
    run.expect("^child .*host=n4")
    cluster["n3"].mend()
    assert [r.host for r in run.wait().records("child")] == ["n4", "n3"]


def test_a_slot_returns_when_its_rank_exits(cluster, mpi):
    run = spawn(cluster, mpi, "n1:2", "times=4")
    assert hosts_of(run, 1) == ["n1"] * 4


@pytest.mark.libraries("mpich5")
def test_a_stalled_hostfile_holds_up_only_its_spawn(cluster, mpi, scratch):
    (scratch / "new").write_text("n2\n")
    # While a lease is held, opening the file blocks as on a file server that is down.
    hold = (
        "import fcntl, signal, time; signal.signal(signal.SIGIO, signal.SIG_IGN); f = open('new');"
        "fcntl.fcntl(f, fcntl.F_SETLEASE, fcntl.F_WRLCK); print('held', flush=True); time.sleep(99)"
    )
    server = cluster["n4"].start("/usr/bin/python3", "-c", hold)
    server.expect("held")
    line = "--link-timeout", 3, "-H", "n1", mpi.program("spawner"), "add-hostfile=new"
    run = cluster.start_muster(*line)
    run.expect("waiting to read .*/new", stream="err")
    assert "/new" in cluster.muster("--status", "-v").out
    server.signal(signal.SIGKILL)
    assert hosts_of(run.wait(), 1) == ["n2"]


def test_hosts_and_hostfiles_as_info(cluster, mpi, scratch):
    (scratch / "old").write_text("n2\n")
    (scratch / "new").write_bytes(b"\xef\xbb\xbfn3 slots=1\r\nn4 slots=1")
    run = spawn(cluster, mpi, "n1:3,n2:3", "host=n2", "hostfile=old", "n=2 add-hostfile=new")
    assert [hosts_of(run, step) for step in (1, 2, 3)] == [["n2"], ["n2"], ["n3", "n4"]]


def test_children_inherit_directory_and_variables_unless_told(cluster, mpi, scratch):
    (scratch / "sub").mkdir()
    steps = "n=1", "wdir=sub env=COLOUR=red"
    run = spawn(cluster, mpi, "n1:1,n2:2", *steps, options=("-x", "COLOUR=blue"))
    got = [(child.cwd, child.colour) for step in (1, 2) for child in children(run, step)]
    assert got == [(str(scratch), "blue"), (f"{scratch}/sub", "red")]


@mpich
def test_path_finds_the_program(cluster, mpi):
    run = spawn(cluster, mpi, "n1:2", f"program=spawner path={mpi.program('spawner').parent}")
    assert hosts_of(run, 1) == ["n1"]


@mpich
def test_soft_takes_what_fits(cluster, mpi):
    run = spawn(cluster, mpi, "n1:2,n2:1", "n=8 soft=1:8")
    assert [child.size for child in children(run, 1)] == [2, 2]


@pytest.mark.parametrize(
    "info, expected",
    [
        ("n=3 map_by=node", ["n1", "n2", "n1"]),
        ("n=3 map_by=node rank_by=slot", ["n1", "n1", "n2"]),
        ("n=2 npernode=1", ["n1", "n2"]),
    ],
)
def test_policies_as_info(cluster, mpi, info, expected):
    if mpi.name == "openmpi5":  # it refuses the value unless that repeats the key
        info = info.replace("ppr=", "ppr=ppr:")
    assert hosts_of(spawn(cluster, mpi, "n1:4,n2:4", info), 1) == expected


@two_protocols  # Open MPI 5 itself refuses this value
def test_ppr_as_info(cluster, mpi):
    assert hosts_of(spawn(cluster, mpi, "n1:4,n2:4", "n=2 ppr=1:node"), 1) == ["n1", "n2"]


@two_protocols
def test_children_inherit_the_runs_policy(cluster, mpi):
    run = spawn(cluster, mpi, "n1:4,n2:4", "n=2", options=("--map-by", "node"))
    assert sorted(hosts_of(run, 1)) == ["n1", "n2"]


def test_children_avoid_the_cores_of_living_ranks(cluster, mpi):
    options = "--bind-to", "hwthread", "--use-hwthread-cpus"
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it takes two CPUs")
    run = spawn(cluster, mpi, "n1:2", "n=1", "bind_to=none", options=options)
    parent, bound, unbound = (
        cpu_set(rank.cpus) for rank in run.records("parent") + children(run, 1) + children(run, 2)
    )
    assert len(parent) == len(bound) == 1 and parent != bound
    assert unbound == os.sched_getaffinity(0)


@two_protocols
def test_a_wrong_info_value_is_refused(cluster, mpi):
    steps = "map_by=moon", "add-host=-oProxyCommand", "add-hostfile=absent", "n=1"
    run = spawn(cluster, mpi, "n1:2", *steps).said("moon", "-oProxyCommand", "absent")
    assert refused(run) == [1, 2, 3] and hosts_of(run, 4) == ["n1"]


def test_a_spawn_that_fails_on_one_host_ends_what_it_started(cluster, mpi):
    cluster["n2"].change(f"cp {mpi.program('spawner')} /run/child")
    run = spawn(cluster, mpi, "n1:1,n2:1,n3:1", "n=2 program=/run/child", "n=2")
    assert refused(run.said("n3", "/run/child")) == [1]
    assert hosts_of(run, 2) == ["n2", "n3"]


@two_protocols
def test_a_failed_child_fails_the_run(cluster, mpi):
    spawn(cluster, mpi, "n1:1,n2:1", "fail=7", status=7).said("job 2", "n2")


def test_a_child_that_never_calls_mpi_init_fails_the_run(cluster, mpi):
    spawn(cluster, mpi, "n1:1,n2:1", "program=true", status=FAILURE).said("job 2", "n2")


@two_protocols
def test_losing_a_host_with_no_living_ranks_changes_no_status(cluster, mpi, scratch):
    steps = "add-host=n2", "await=go"
    run = cluster.start_muster("-H", "n1:2", "-n", 1, mpi.program("spawner"), *steps)
    run.expect("^waiting")
    await_exit_reported(cluster, "n2")
    cluster["n2"].crash()
    run.expect(r"\bn2\b", stream="err")
    (scratch / "go").touch()
    assert hosts_of(run.wait(), 2) == ["n1"]


@two_protocols
def test_tags_and_displays_name_the_job(cluster, mpi):
    options = "--tag-output", "--display-devel-map", "--display-plan"
    run = spawn(cluster, mpi, "n1:1", "n=2 add-host=n2,n3", options=options)
    assert [(p["job"], p["host"]) for p in run.plans()] == [(1, "n1"), (2, "n2"), (2, "n3")]
    assert "Num new daemons: 2" in run.out.split("Data for JOB 2")[1]
    assert any(line.startswith("[2,1]") and "host=n3" in line for line in run.lines)


@pytest.mark.slow
@pytest.mark.unsanitized
def test_a_thousand_spawns_leave_descriptors_and_memory_flat(cluster, mpi, scratch):
    steps = "times=100", "await=warm times=900", "await=end"
    run = cluster.start_muster("-H", "n1:1,n2:1", "-n", 1, mpi.program("spawner"), *steps)

    def measure(pauses, release):
        run.expect("^waiting", count=pauses, timeout=3600)
        await_exit_reported(cluster, "n2")
        tasks = muster_tasks(*cluster.hosts)
        figures = {task.pid: (task.descriptors(), task.kibibytes("RssAnon")) for task in tasks}
        (scratch / release).touch()
        return figures

    warm = measure(1, "warm")
    keepers = {task.pid for task in muster_tasks(*cluster.hosts) if uses_libpmix(task)}
    end = measure(2, "end")
    assert len(run.wait().records("child")) == 1001
    print(f"(descriptors, KiB) after 100 spawns: {warm}, after 1000: {end}; libpmix in {keepers}")
    for pid, (descriptors, memory) in end.items():
        assert descriptors <= warm[pid][0] + 2
        assert pid in keepers or memory <= warm[pid][1] + 512  # libpmix itself grows with each job


@pytest.mark.libraries("openmpi4")
def test_children_are_told_their_parents_pml_unless_the_user_chose(cluster, mpi):
    def childs_pml(*options):
        line = "-H", "n1:2", "-n", 1, "--display-plan", mpi.program("spawner"), "n=1"
        run = cluster.muster(*options, *line, env={"OMPI_MCA_pml": None})
        variables = run.plans()[1]["shared"]["apps"][0]["env"]
        return dict(entry.split("=", 1) for entry in variables)["OMPI_MCA_pml"]

    assert childs_pml() == "ob1"
    assert childs_pml("--mca", "pml", "^cm,ucx") == "^cm,ucx"
