"""GPUs in the map and the ledger. four-gpus.xml has its first two beside its second package."""

import json
import re
from pathlib import Path

import pytest

from harness import FAILURE
from jobs import SLEEP, cpu_set, shell, start_and_await

MACHINE = Path(__file__).with_name("four-gpus.xml")
ONE_EACH = "--gpus-per-rank", 1
SHOW = "echo $MUSTER_RANK $CUDA_VISIBLE_DEVICES $MUSTER_GPUS"


def dry_run(local, *args, **options):
    return local.muster("--dry-run", "--topology", MACHINE, *args, "true", **options)


def placed(local, *args, **options):
    """Each rank's host, GPUs and CPUs."""
    plans = dry_run(local, "--display-plan", *args, **options).plans()
    ranks = {
        p["rank"]: (plan["host"], p["gpus"], p["cpus"]) for plan in plans for p in plan["procs"]
    }
    return [ranks[rank] for rank in sorted(ranks)]


def short(run):
    """The lines of SHOW, with each UUID cut to its GPU's number."""
    return sorted(re.sub(r"GPU-0{7}(\d)[-0]+", r"g\1", line) for line in run.lines)


@pytest.fixture
def gpu_hosts(cluster):
    """hwloc shows the daemons that machine. n2 may use only its last two GPUs."""
    (cluster.home / ".bashrc").write_text(
        f"export HWLOC_XMLFILE={MACHINE}; [ $HOSTNAME != n2 ] || export CUDA_VISIBLE_DEVICES=2,3\n"
    )
    return cluster


def test_each_rank_gets_a_gpu_and_an_equal_share_of_the_cores_beside_it(local):
    ranks = placed(local, "-H", "a,b", *ONE_EACH)
    assert [rank[:2] for rank in ranks] == [(host, [gpu]) for host in "ab" for gpu in range(4)]
    shares = [cpu_set(rank[2]) for rank in ranks[:4]]
    plans = dry_run(local, "--display-plan", "-n", 2, "--map-by", "package").plans()
    first, second = (cpu_set(rank["cpus"]) for rank in plans[0]["procs"])
    assert (shares[0] | shares[1], shares[2] | shares[3]) == (second, first)
    assert {len(share) for share in shares} == {len(first) // 2}

    assert placed(local, "-n", 1, *ONE_EACH)[0][2] == ranks[0][2]
    pairs = placed(local, "-H", "a", "--gpus-per-task", 2)
    assert [(gpus, cpu_set(cpus)) for _, gpus, cpus in pairs] == [([0, 1], second), ([2, 3], first)]


@pytest.mark.parametrize(
    "line, expected",
    [
        ("-H a,b -n 4 --gpus-per-rank 1", "a0 a1 b0 b1"),
        ("-H a:1,b:3 --gpus-per-rank 1", "a0 b0 b1 b2"),
        ("-H a:8,b:8 -n 6 --gpus-per-rank 1", "a0 a1 a2 a3 b0 b1"),
        ("-H a,b -n 3 --map-by node --gpus-per-rank 1", "a0 b0 a1"),
        ("-hosts a,b -ppn 2 -gpus-per-proc 2", "a01 a23 b01 b23"),
        ("-hosts a,b -gpus-per-proc 3", "a012 b012"),
        ("-H a --map-by ppr:2:gpu", "a0 a0 a1 a1 a2 a2 a3 a3"),
        ("-H a -n 3 --map-by ppr:2:device=gpu", "a0 a0 a1"),
        ("-H a -n 6 --map-by device=gpu:shared", "a0 a1 a2 a3 a0 a1"),
        ("-H a --gpus-per-rank 1 -x CUDA_VISIBLE_DEVICES=3,1", "a1 a3"),
    ],
)
def test_which_gpus(local, line, expected):
    ranks = placed(local, *line.split())
    assert " ".join(host + "".join(map(str, gpus)) for host, gpus, _ in ranks) == expected
    for name in "ab":
        shares = [cpu_set(cpus) for host, _, cpus in ranks if host == name]
        assert sum(map(len, shares)) == len(set().union(*shares))


def test_a_stated_binding_takes_from_the_share(local):
    whole = cpu_set(placed(local, *ONE_EACH)[0][2])
    assert cpu_set(placed(local, *ONE_EACH, "--bind-to", "core")[0][2]) < whole
    assert cpu_set(placed(local, *ONE_EACH, "--bind-to", "package")[0][2]) > whole
    assert placed(local, *ONE_EACH, "--bind-to", "none")[0][2] is None


def test_too_few_are_refused_with_the_numbers(local):
    dry_run(local, "-H", "a,b", "-n", 9, *ONE_EACH, status=2).said(
        "9 ranks need 9 GPUs; the hosts have 8 GPUs"
    )
    dry_run(local, "-H", "a,b,c", "-n", 4, "--gpus-per-rank", 3, status=2).said("on one host")
    dry_run(local, "-hosts", "a,b", "-ppn", 5, "-n", 6, *ONE_EACH, status=2).said(
        "5 ranks need 5 GPUs; a"
    )
    local.muster("--dry-run", "--topology", "core:2 pu:1", *ONE_EACH, "true", status=2).said(
        "have 0 GPUs"
    )


def test_displays_show_gpus_only_when_asked(local, scratch):
    for display in "--display-map", "--display-devel-map", "--explain":
        out = dry_run(local, display, *ONE_EACH).out
        assert "gpu 1 near mlx5_0" in out and "gpu 2 near mlx5_1" in out
    dry_run(local, "--map-svg", "map.svg", *ONE_EACH)
    assert "GPU 3 near mlx5_1" in (scratch / "map.svg").read_text()
    shown = "--display", "map,map-devel,plan,explain", "--map-svg", "map.svg"
    assert "gpu" not in (dry_run(local, *shown).out + (scratch / "map.svg").read_text()).lower()


def test_ranks_see_their_own_or_all(gpu_hosts):
    line = "-H", "n1:2,n2:4", *ONE_EACH
    assert short(gpu_hosts.muster(*line, *shell(SHOW))) == ["0 g0 0", "1 g1 0", "2 g2 0", "3 g3 0"]
    run = gpu_hosts.muster(*line, "--visible-gpus", "all", *shell(SHOW))
    assert short(run) == ["0 g0,g1,g2,g3 0", "1 g0,g1,g2,g3 1", "2 g2,g3 0", "3 g2,g3 1"]


@pytest.mark.parametrize("how", ["--gpus-per-rank=1", "--gpus-per-rank=2", "--map-by=ppr:2:gpu"])
@pytest.mark.parametrize("visible", [[], ["--visible-gpus=own"]], ids=["all", "own"])
def test_local_rank_names_the_ranks_own_gpu_for_torch(gpu_hosts, how, visible):
    script = "echo $RANK $(echo $CUDA_VISIBLE_DEVICES | cut -d, -f$((LOCAL_RANK + 1)))"
    run = gpu_hosts.muster(
        "-H", "n1:8,n2:8", "--torch", "--display-plan", how, *visible, *shell(script)
    )
    wanted = [f"{p['rank']} g{p['gpus'][0]}" for plan in run.plans() for p in plan["procs"]]
    assert [line for line in short(run) if line[0] != "{"] == sorted(wanted)


@pytest.mark.direct
def test_the_runs_of_a_standing_cluster_get_free_ones_or_wait(gpu_hosts):
    lab = "--cluster", "lab"
    assert (
        "n2: 4 NVIDIA GPUs, of which 2 may be used" in gpu_hosts.muster("--check", "-H", "n2").out
    )
    gpu_hosts.muster(*lab, "--start", "-H", "n1:16")
    first = start_and_await(gpu_hosts, *lab, "-n", 3, *ONE_EACH, *shell(SLEEP), ranks=3)
    assert short(gpu_hosts.muster(*lab, "-n", 1, *ONE_EACH, *shell(SHOW))) == ["0 g3 0"]
    assert "rank 2 on n1 has gpu 2 near mlx5_1" in gpu_hosts.muster(*lab, "--status", "-v").out
    (launcher,) = json.loads(gpu_hosts.muster(*lab, "--status", "--json").out)["launchers"]
    assert [rank["gpus"] for rank in launcher["runs"][0]["jobs"][0]["ranks"]] == [[0], [1], [2]]

    # It wants all four: the first run's come free one by one, in any order.
    second = gpu_hosts.start_muster(*lab, "-n", 4, *ONE_EACH, *shell(SHOW))
    second.expect("waiting for room", stream="err")
    first.popen.terminate()
    assert short(second.wait()) == ["0 g0 0", "1 g1 0", "2 g2 0", "3 g3 0"]
    gpu_hosts.muster(*lab, "--stop")


@pytest.mark.direct
@pytest.mark.libraries("mpich5")
def test_spawns_get_free_ones(gpu_hosts, mpi):
    line = "-H", "n2", "-n", 1, *ONE_EACH, "--display-plan", mpi.program("grow", "examples")
    run = gpu_hosts.muster(*line, "n2", "n1", "n2", status=FAILURE).said("of which 0 are free")
    assert [(plan["host"], plan["procs"][0]["gpus"]) for plan in run.plans()] == [
        ("n2", [2]),
        ("n2", [3]),
        ("n1", [0]),
    ]
