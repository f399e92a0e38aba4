"""Maps as people read them."""

import shlex
import time
from xml.etree import ElementTree

import pytest

from harness import MUSTER, ROOT, Task

pytestmark = pytest.mark.direct

SMALL = "package:2 numa:1 core:2 pu:2"
SVG = "{http://www.w3.org/2000/svg}"

# docs/map.svg is the output of: muster --dry-run --map-svg docs/map.svg, and these words.
PICTURED = (
    "--topology 'package:2 core:8 pu:2' --map-by package:PE=2 "
    "-H head -n 1 ./coordinator : -H 'n[0001-1000]:8' -n 7997 ./solver"
)


def show(local, line, topology=SMALL, **options):
    return local.muster("--dry-run", "--topology", topology, *shlex.split(line), **options).out


def test_map(local):
    assert show(local, "--display-map --oversubscribe -H a:2 -n 2 x : -H b:1 -n 2 y") == (
        "Job 1: 4 ranks on 2 hosts, mapped by core, ranked by fill, bound to core\n"
        "  a: 2 ranks on 2 slots\n"
        "    rank 0  app 0  [BB/..][../..]  cpus 0-1\n"
        "    rank 1  app 0  [../BB][../..]  cpus 2-3\n"
        "  b: 2 ranks on 1 slot, oversubscribed\n"
        "    rank 2  app 1  UNBOUND\n"
        "    rank 3  app 1  UNBOUND\n"
    )


def test_a_rankfile_is_said_to_bind_to_cpus_whatever_the_binding(local):
    (local.scratch / "ranks").write_text("rank 0=a slot=1\n")
    assert "bound to core\n" in show(local, "--display-map -rf ranks --bind-to package x")


def test_allocation(local):
    assert show(local, "--display-allocation -H 'a,b slots=2 max_slots=3' -n 1 x") == (
        "Allocation of job 1: 6 slots\n"
        "  a: slots=4 max_slots=0 slots_inuse=0\n"
        "  b: slots=2 max_slots=3 slots_inuse=0\n"
    )


def test_bindings(local):
    assert show(local, "--report-bindings -H a,b --map-by node --bind-to hwthread -n 3 x") == (
        "Job 1 rank 0 on a: [B./..][../..]  cpus 0\n"
        "Job 1 rank 1 on b: [B./..][../..]  cpus 0\n"
        "Job 1 rank 2 on a: [.B/..][../..]  cpus 1\n"
    )


def test_open_mpi_5_spelling(local):
    assert show(local, "--display map,bind,allocation -H a x") == show(
        local, "--display-map --report-bindings --display-allocation -H a x"
    )


def test_devel_map_keeps_the_known_layout(local):
    assert show(local, "--display-devel-map -H n1:4 --map-by node --bind-to numa:if -n 1 x") == (
        " Data for JOB 1\n"
        "\n"
        " Mapping policy: BYNODE:NOOVERSUBSCRIBE  Ranking policy: NODE\n"
        " Binding policy: NUMA:IF-SUPPORTED  Cpu set: NULL  PPR: NULL  Cpus-per-rank: 1\n"
        " \tNum new daemons: 1\n"
        " \tNum nodes: 1\n"
        "\n"
        " Data for node: n1\n"
        " \tDaemon: 1\tDaemon launched: True\n"
        " \tNum slots: 4\tSlots in use: 1\tOversubscribed: FALSE\n"
        " \tNum slots allocated: 4\tMax slots: 0\n"
        " \tNum procs: 1\tNext node_rank: 1\n"
        " \tData for proc: [1,0]\n"
        " \t\tLocal rank: 0\tNode rank: 0\tApp rank: 0\n"
        " \t\tState: INITIALIZED\tApp_context: 0\n"
        " \t\tLocale: NODE\n"
        " \t\tBinding: [BB/BB][../..]\n"
    )


def test_devel_map_of_two_large_hosts(local):
    line = "-host a,b -map-by node --display-devel-map -n 4 hostname"
    head, a, b = show(local, line, "package:2 numa:1 core:12 pu:2").split(" Data for node: ")
    bound, idle = (f"[{'/'.join([mark] * 12)}]" for mark in ("BB", ".."))
    assert "Binding policy: NUMA:IF-SUPPORTED" in head
    for host, ranks in (a, (0, 2)), (b, (1, 3)):
        summary, first, second = host.split("Data for proc: ")
        assert "Num slots: 24\tSlots in use: 2\tOversubscribed: FALSE" in summary
        assert first.startswith(f"[1,{ranks[0]}]") and f"Binding: {bound}{idle}" in first
        assert second.startswith(f"[1,{ranks[1]}]") and f"Binding: {idle}{bound}" in second


def test_explain(local):
    line = "--explain --rank-by slot -H a,b:1,c:5 -n 9 x"
    assert show(local, line, env={"MUSTER_MAP_BY": "node"}) == (
        "Job 1: 9 ranks on 3 hosts\n"
        "  ranks             9            from -n\n"
        "  mapping           node         from MUSTER_MAP_BY\n"
        "  ranking           slot         from --rank-by\n"
        "  binding           numa         "
        "default: the mapping names no object, and there are more than 2 ranks\n"
        "  a CPU is          core         default: a core's hardware threads go together\n"
        "  oversubscription  refused      default: the hosts' slots are the limit\n"
        "  a: 3 ranks on 4 slots\n"
        "    slots: 4 cores, as a bare name states no limit\n"
        "  b: 1 rank on 1 slot\n"
        "    slots: 1 stated\n"
        "  c: 5 ranks on 5 slots\n"
        "    slots: 5 stated\n"
        "    unbound: more ranks (5) than CPUs (4)\n"
        "    its ranks are told to yield when idle, as they outnumber its CPUs\n"
    )


def test_explain_gives_the_reason_for_threads(local):
    env = {"OMP_NUM_THREADS": 2}
    assert "a CPU for each thread of OMP_NUM_THREADS" in show(local, "--explain -n 2 x", env=env)
    assert "unbound: 2 threads a rank do not fit" in show(local, "--explain -n 3 x", env=env)
    assert "but --bind-to decides" in show(local, "--explain --bind-to core -n 2 x", env=env)


def test_each_programs_policy_is_shown_with_the_objects_that_it_names(local):
    line = "-H a:2 --map-by numa -n 1 x : --map-by slot --bind-to l2cache -n 1 y"
    shape = "package:1 numa:2 l2:1 core:2 pu:1"
    assert show(local, f"--display-map {line}", shape) == (
        "Job 1: 2 ranks on 1 host\n"
        "  app 0: mapped by numa, ranked by fill, bound to numa\n"
        "  app 1: mapped by slot, ranked by slot, bound to l2cache\n"
        "  brackets: [package] {numa} <l2cache>\n"
        "  a: 2 ranks on 2 slots\n"
        "    rank 0  app 0  [{<B/B>}{<./.>}]  cpus 0-1  numa 0  l2cache 0\n"
        "    rank 1  app 1  [{<./.>}{<B/B>}]  cpus 2-3  numa 1  l2cache 1\n"
    )
    assert "Binding: [B/B/./.]\n" in show(local, f"--display-devel-map {line}", shape)
    assert {"numa 1", "L2 #1"} <= set(drawn(local, "--topology", shape, *line.split())[1])


def test_a_refused_map_shows_how_far_it_came(local):
    line = "-H a:8 --map-by ppr:3:package:PE=2 --explain --map-svg map.svg x"
    out = show(local, line, "package:2 numa:1 core:4 pu:2", status=2)
    assert "Job 1: refused, with 2 of 6 ranks placed\n" in out and "8 cores" in out
    assert out.endswith("    rank 1  [../../BB/BB][../../../..]  cpus 4-7\n")
    assert "refused" in (local.scratch / "map.svg").read_text()
    assert show(local, "-H a:1 -n 2 --display map:parseable,plan x", status=2) == ""


def test_open_mpi_5s_further_displays(local):
    assert "PKG[0]: 0-1\nPKG[1]: 2-3\n" in show(local, "--display cpus -H a x")
    out = show(local, "--display 'topo=b' -H a,b x")
    assert "NODE b" in out and "NODE a" not in out
    assert "\t\t\tType: Core L#3  Cpuset: 6-7\n" in out
    tree = ElementTree.fromstring(show(local, "--display map:parseable -H a:2 --map-by package x"))
    assert [[core.text for core in rank.iter("core")] for rank in tree.iter("rank")] == [
        ["0", "1"],
        ["2", "3"],
    ]


@pytest.mark.libraries("mpich5", "openmpi5")
def test_a_spawn_is_explained_and_drawn(cluster, mpi, scratch, env):
    env["OMPI_MCA_hwloc_base_binding_policy"] = None
    (cluster.home / ".bashrc").write_text("export HWLOC_SYNTHETIC='core:4 pu:1'\n")
    shown = "--display", "map,allocation,explain", "--map-svg", "map.svg"
    steps = "stay=1 host=n1 env=SECRET=1", "host=n2 n=2", "host=n1 n=9"
    run = cluster.muster("-H", "n1:2,n2:2", "-n", 1, *shown, mpi.program("spawner"), *steps)
    second = run.out[run.out.index("Allocation of job 2") : run.out.index("Allocation of job 3")]
    assert "  n2: slots=2 " in second and "spawned by        rank 0 on n1\n" in second
    assert "spawner with the info keys host=n1\n" in second and "from -n" not in second
    assert "other jobs hold cpus 0 (x)\n    rank 0  [x/B/./.]" in second
    assert "Job 4: refused, with 0 of 9 ranks placed" in run.out
    assert 'class="held"' in (scratch / "map.2.svg").read_text()
    texts = {node.text for node in ElementTree.parse(scratch / "map.all.svg").iter(f"{SVG}text")}
    assert {"The run: 3 jobs, 4 ranks on 2 hosts", "1:0", "2:0", "3:1"} <= texts


def drawn(local, *args):
    """The picture's bytes, and the texts in it."""
    local.muster("--dry-run", "--map-svg", "map.svg", *args)
    picture = (local.scratch / "map.svg").read_bytes()
    return picture, [node.text for node in ElementTree.fromstring(picture).iter(f"{SVG}text")]


def test_the_picture_in_the_docs_is_current_and_folds_its_hosts(local):
    picture, texts = drawn(local, *shlex.split(PICTURED))
    assert picture == (ROOT / "docs/map.svg").read_bytes()
    assert {"head", "n[0001-0999]", "n1000", "7997"} <= set(texts)
    assert len(texts) < 100


def test_a_files_name_stays_text_in_the_picture(local):
    name = "<b>&amp;\x01\udcff"
    (local.scratch / name).write_text("rank 0=a slot=0\nrank 1=a\n")
    _, texts = drawn(local, "--topology", SMALL, "--rankfile", name, "x")
    assert any("file=<b>&amp;" in text for text in texts)
    assert "unbound: 1" in texts


def test_displays_agree_on_oversubscription(local):
    out = show(local, "-hosts a,b -n 3 --explain --display-devel-map x")
    assert "oversubscription  allowed" in out and ":OVERSUBSCRIBE" in out


def uneven_plans(local, hosts):
    """Each of these plans lists every host's share, so together they are quadratic."""
    (local.scratch / "hosts").write_text("".join(f"h{i}:{1 + i * 7 % 31}\n" for i in range(hosts)))
    return "--topology", SMALL, *"--dry-run --hostfile hosts --map-by node --display-plan x".split()


@pytest.mark.unsanitized
def test_plans_are_written_as_they_are_made(local):
    began = time.monotonic()
    run = local.start_muster(*uneven_plans(local, 1000))
    size, lines = len(run.popen.stdout.read(1)), 0
    peak = Task.read(run.pid).kibibytes("VmHWM") << 10
    while piece := run.popen.stdout.read(1 << 20):
        lines += piece.count(b"\n")
        size += len(piece)
    run.wait()
    assert time.monotonic() - began < 30  # no part waits for a timer
    assert lines == 1000 and peak < size / 2


@pytest.mark.unsanitized
def test_a_display_that_lacks_memory_is_not_cut_short(local):
    """One host's part takes 50 MB."""
    line = "--topology", "package:2 core:2048 pu:2", *"--dry-run -H a:4096 --display-map x".split()
    run = local.run("prlimit", f"--as={48 << 20}", MUSTER, *line, status=255)
    assert run.said("out of memory").out == ""


def test_plans_that_cannot_be_written_fail_the_run(local):
    with open("/dev/full", "w") as full:
        local.muster(*uneven_plans(local, 500), stdout=full, status=1).said("cannot write")
