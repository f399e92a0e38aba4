"""GPUs in the map and the ledger. four-gpus.xml has its first two beside its second package."""

import json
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
        ("-H a -n 1 --gpus-per-rank 2 true : -n 2 --gpus-per-rank 1", "a01 a2 a3"),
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


def test_threads_that_outgrow_a_share_take_other_cores(local):
    def cores(*args):
        ranks = placed(local, "-H", "a:8", *args)
        return [cpu_set(cpus) if cpus else None for _, _, cpus in ranks]

    shares = cores(*ONE_EACH)
    assert cores("-n", 2, *ONE_EACH, "--threads-per-rank", 4) == [
        shares[0] | shares[1],
        shares[2] | shares[3],
    ]
    assert cores("-n", 3, *ONE_EACH, "-x", "OMP_NUM_THREADS=4") == [None] * 3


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
    run = gpu_hosts.muster(*line, *shell(SHOW))
    assert sorted(run.lines) == ["0 0 0", "1 1 0", "2 2 0", "3 3 0"]
    run = gpu_hosts.muster(*line, "--visible-gpus", "all", *shell(SHOW))
    assert sorted(run.lines) == ["0 0,1,2,3 0", "1 0,1,2,3 1", "2 2,3 0", "3 2,3 1"]


def test_numbers_come_with_the_order_that_they_count_in(gpu_hosts):
    show = shell("echo $CUDA_DEVICE_ORDER")
    env = {"CUDA_DEVICE_ORDER": "FASTEST_FIRST"}
    assert gpu_hosts.muster("-H", "n1:1", *ONE_EACH, *show, env=env).out == "PCI_BUS_ID\n"


def test_only_the_program_that_asks_gets_gpus(gpu_hosts):
    show = shell("echo $MUSTER_RANK ${CUDA_VISIBLE_DEVICES-unset}")
    run = gpu_hosts.muster("-H", "n1:3", "-n", 1, *show, ":", "-n", 2, *ONE_EACH, *show)
    assert sorted(run.lines) == ["0 unset", "1 0", "2 1"]


@pytest.mark.parametrize("how", ["--gpus-per-rank=1", "--gpus-per-rank=2", "--map-by=ppr:2:gpu"])
@pytest.mark.parametrize("visible", [[], ["--visible-gpus=own"]], ids=["all", "own"])
def test_local_rank_is_unique_and_leads_to_the_ranks_own_gpu(gpu_hosts, how, visible):
    script = "echo rank id=$RANK local=$LOCAL_RANK sees=$CUDA_VISIBLE_DEVICES"
    run = gpu_hosts.muster(
        "-H", "n1:8,n2:8", "--torch", "--display-plan", how, *visible, *shell(script)
    )
    planned = {p["rank"]: p for plan in run.plans() for p in plan["procs"]}
    assert len(run.records("rank")) == len(planned)
    for rank in run.records("rank"):
        sees = [int(gpu) for gpu in str(rank.sees).split(",")]
        assert rank.local == planned[rank.id]["local_rank"]
        assert sees[rank.local % len(sees)] in planned[rank.id]["gpus"]


SMI_WITH_MIG = """#!/bin/sh
echo 'GPU 0: A100 (UUID: GPU-aaaa)'
echo '  MIG 3g.20gb     Device  0: (UUID: MIG-1111)'
echo '  MIG 3g.20gb     Device  1: (UUID: MIG-2222)'
"""


@pytest.mark.direct
def test_torch_gives_each_rank_one_mig_instance_that_only_nvidia_smi_knows(local, scratch, env):
    (scratch / "nvidia-smi").write_text(SMI_WITH_MIG)
    (scratch / "nvidia-smi").chmod(0o755)
    env["PATH"] = f"{scratch}:{env['PATH']}"
    run = local.muster("--torch", *ONE_EACH, *shell("echo $LOCAL_RANK $CUDA_VISIBLE_DEVICES"))
    assert sorted(run.lines) == ["0 MIG-1111", "1 MIG-2222"]


@pytest.mark.direct
def test_check_fails_a_host_with_too_few_to_use(gpu_hosts):
    check = "--check", "-H", "n1,n2"
    gpu_hosts.muster(*check, *ONE_EACH)
    run = gpu_hosts.muster(*check, "--gpus-per-rank", 3, status=1)
    assert "n2: a rank needs 3 GPUs, and it has only 2" in run.out
    run = gpu_hosts.muster(*check, *ONE_EACH, "-x", "CUDA_VISIBLE_DEVICES=", status=1)
    assert "none of its GPUs may be used" in run.out


@pytest.mark.direct
def test_direct_runs_avoid_each_others_gpus(local, env):
    env["HWLOC_XMLFILE"] = MACHINE
    first = start_and_await(local, "-n", 3, *ONE_EACH, *shell(SLEEP), ranks=3)
    assert local.muster("-n", 1, *ONE_EACH, *shell(SHOW)).lines == ["0 3 0"]
    run = local.muster("-n", 2, *ONE_EACH, *shell(SHOW)).said("GPU 0", "shared with another run")
    assert sorted(run.lines) == ["0 3 0", "1 0 0"]
    first.popen.terminate()
    first.wait(status=143)
    assert local.muster("-n", 1, *ONE_EACH, *shell(SHOW)).lines == ["0 0 0"]


@pytest.mark.direct
def test_the_runs_of_a_standing_cluster_get_free_ones_or_wait(gpu_hosts):
    lab = "--cluster", "lab"
    assert (
        "n2: 4 NVIDIA GPUs, of which 2 may be used" in gpu_hosts.muster("--check", "-H", "n2").out
    )
    gpu_hosts.muster(*lab, "--start", "-H", "n1:16")
    first = start_and_await(gpu_hosts, *lab, "-n", 3, *ONE_EACH, *shell(SLEEP), ranks=3)
    assert gpu_hosts.muster(*lab, "-n", 1, *ONE_EACH, *shell(SHOW)).lines == ["0 3 0"]
    assert "rank 2 on n1 has gpu 2 near mlx5_1" in gpu_hosts.muster(*lab, "--status", "-v").out
    (launcher,) = json.loads(gpu_hosts.muster(*lab, "--status", "--json").out)["launchers"]
    assert [rank["gpus"] for rank in launcher["runs"][0]["jobs"][0]["ranks"]] == [[0], [1], [2]]

    # It wants all four: the first run's come free one by one, in any order.
    second = gpu_hosts.start_muster(*lab, "-n", 4, *ONE_EACH, *shell(SHOW))
    second.expect("waiting for room", stream="err")
    first.popen.terminate()
    assert sorted(second.wait().lines) == ["0 0 0", "1 1 0", "2 2 0", "3 3 0"]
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
