"""Other launchers' ways to place ranks, against what those launchers did on the same topology.

The answers are from Hydra 5.0.2 under HYDRA_TOPO_DEBUG, Intel MPI 2021.17's I_MPI_PIN_INFO and Open
MPI 4.1's --report-bindings, each with HWLOC_XMLFILE set to this topology.
"""

import pytest

pytestmark = pytest.mark.direct

SIBLINGS = "indexes=0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15"
TOPOLOGY = f"package:2 l3:2 [numa] l2:2 l1:1 core:1 pu:2({SIBLINGS})"


def dry_run(local, line, **options):
    words = "--dry-run", "--topology", TOPOLOGY, "--display-plan", *line.split(), "x"
    return local.muster(*words, **options)


def ranks(run):
    found = {p["rank"]: (plan["host"], p["cpus"]) for plan in run.plans() for p in plan["procs"]}
    return [found[rank] for rank in sorted(found)]


def cpus(run):
    return " ".join(cpus or "-" for _, cpus in ranks(run))


HYDRA = [
    ("-n 5 -bind-to user:0+1,2+3", "0-1 2-3 - - -"),
    ("-n 4 -bind-to user:8,2-4,6x2", "8 2-4 6 6"),
    ("-bind-to user:0,1,2,3 -n 2 x : -n 2", "0 1 2 3"),
    ("-n 3 -bind-to rr", "0 1 2"),
    ("-n 2 -bind-to core:2", "0-1,8-9 2-3,10-11"),
    (
        "-n 6 -bind-to core:2 -map-by socket",
        "0-1,8-9 4-5,12-13 2-3,10-11 6-7,14-15 0-1,8-9 4-5,12-13",
    ),
    ("-n 4 -bind-to hwthread:2 -map-by socket", "0,8 4,12 1,9 5,13"),
    ("-n 4 -bind-to core:3 -map-by socket", "0-2,8-10 4-6,12-14 0-1,3,8-9,11 4-5,7,12-13,15"),
]


@pytest.mark.parametrize("line, expected", HYDRA)
def test_hydras_bindings(local, line, expected):
    assert cpus(dry_run(local, f"-hosts a {line}")) == expected


def test_rr_deals_ranks_out(local):
    assert [host for host, _ in ranks(dry_run(local, "-hosts a:2,b:2 -rr -n 4"))] == list("abab")


INTEL = [
    ("core", 2, "0,8 4,12"),
    ("core", 3, "0,8 1,9 4,12"),
    ("core", 4, "0,8 2,10 4,12 6,14"),
    ("core", 6, "0,8 1,9 2,10 4,12 5,13 6,14"),
    ("socket", 4, "0-3,8-11 4-7,12-15 0-3,8-11 4-7,12-15"),
    ("numa", 2, "0-1,8-9 4-5,12-13"),
    ("4", 2, "0-1,8-9 4-5,12-13"),
    ("omp", 2, "0,8 4,12"),
    ("auto", 3, "0-1,8-9 2-3,10-11 4-7,12-15"),
    ("auto", 5, "0,8 1,9 2-3,10-11 4-5,12-13 6-7,14-15"),
]


@pytest.mark.parametrize("domain, count, expected", INTEL)
def test_intels_domains(local, domain, count, expected):
    env = {"I_MPI_PIN_DOMAIN": domain, "OMP_NUM_THREADS": 2}
    assert cpus(dry_run(local, f"-n {count}", env=env)) == expected


def test_intels_settings_yield_to_options_and_may_come_from_genv(local):
    assert cpus(dry_run(local, "-n 1 --bind-to core", env={"I_MPI_PIN_DOMAIN": "socket"})) == "0,8"
    assert cpus(dry_run(local, "-n 1 -genv I_MPI_PIN_DOMAIN socket")) == "0-3,8-11"
    assert cpus(dry_run(local, "-n 1 x : -n 1 -env I_MPI_PIN_DOMAIN socket")) == "0,8 4-7,12-15"
    dry_run(local, "-n 1 -genv I_MPI_PIN_ORDER scatter").said("I_MPI_PIN_ORDER has no effect")
    assert cpus(dry_run(local, "-n 1", env={"I_MPI_PIN": "off"})) == "-"


def test_a_rankfile_joins_packages_with_a_comma(local, scratch):
    (scratch / "ranks").write_text("rank 0=a slot=0:0-1,1:0-1\nrank 1=a slot=0:2,3,1:3\n")
    assert cpus(dry_run(local, "-rf ranks")) == "0-1,4-5,8-9,12-13 2-3,7,10-11,15"


def test_prtes_parameter_file_wins_over_open_mpis(local):
    files = {
        ".openmpi": "hwloc_base_binding_policy = none",
        ".prte": "hwloc_default_binding_policy = package\r\nprte_x = 1",
    }
    for folder, text in files.items():
        (local.home / folder).mkdir()
        (local.home / folder / "mca-params.conf").write_text(text)
    assert cpus(dry_run(local, "-n 1")) == "0-3,8-11"
    assert "prte_x" not in local.muster("-n", 1, "--bind-to", "none", "env").out


@pytest.mark.parametrize(
    "name, value",
    [
        ("I_MPI_PIN_DOMAIN", "[0x3,0xc]"),
        ("I_MPI_PIN_PROCESSOR_LIST", "0,2"),
        ("HYDRA_BINDING", "core"),
        ("PRTE_MCA_rmaps", "ppr"),
    ],
)
def test_a_setting_that_would_have_moved_ranks_gets_a_note(local, name, value):
    run = dry_run(local, "-n 1", env={name: value}).said(f"{name} has no effect")
    assert cpus(run) == "0,8"


@pytest.mark.libraries("mpich5")
def test_mpichs_spawn_keys(cluster, mpi):
    steps = "hosts=n2,n3 n=2", "env=A=1\nCOLOUR=red\nB=2", "arch=x86 times=2"
    run = cluster.muster("-H", "n1:3", "-n", 1, mpi.program("spawner"), *steps)
    children = run.records("child")
    assert sorted((c.rank, c.host) for c in children if c.step == 1) == [(0, "n2"), (1, "n3")]
    assert [c.colour for c in children if c.step == 2] == ["red"]
    assert run.err.count("info key arch has no effect") == 1
