"""Several runs on one machine, and several names of one machine in a run, share out its CPUs."""

import os
import signal

import pytest

from harness import MUSTER, wait_until
from jobs import SLEEP, UNTIL_GO, cpu_set, daemon_on, shell, start_and_await

pytestmark = pytest.mark.direct

AFFINITY = "echo rank cpus=$(taskset -cp $$ | sed 's/.* //')"
EIGHT_CORES = "package:2 numa:1 core:4 pu:1"


@pytest.fixture
def big(local, env):
    """This machine, with eight cores as far as maps go."""
    env["HWLOC_SYNTHETIC"] = EIGHT_CORES
    return local


@pytest.fixture
def real_cpus():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it takes two CPUs")
    return os.sched_getaffinity(0)


def planned(place, *args, **options):
    run = place.muster("--display-plan", *args, "true", **options)
    return [rank["cpus"] for plan in run.plans() for rank in plan["procs"]]


def hold(place, *args, ranks=1, **options):
    return start_and_await(place, "-n", ranks, *args, *shell(SLEEP), ranks=ranks, **options)


def affinities(*runs):
    return [cpu_set(rank.cpus) for run in runs for rank in run.records("rank")]


def test_the_default_binding_avoids_other_runs(big):
    hold(big, ranks=2)
    assert planned(big, "-n", 2) == ["2", "3"]
    assert planned(big, "-n", 2, "--map-by", "package") == ["2-3", "4-7"]
    assert planned(big, "-n", 1, "--map-by", "ppr:1:core") == ["2"]
    assert planned(big, "-n", 7) == [None] * 7
    assert "other runs are bound to cpus 0-1\n" in big.muster("--explain", "-n", 1, "true").out


def test_what_was_asked_for_and_dry_runs_take_no_notice(big):
    hold(big, "--bind-to", "core", ranks=2)
    assert planned(big, "-n", 1) == ["2"]
    assert planned(big, "-n", 2, "--bind-to", "core") == ["0", "1"]
    assert planned(big, "-n", 2, "--dry-run") == ["0", "1"]


def test_cpus_are_free_again_however_a_run_ends(big, env):
    env["MUSTER_TTY"] = "no"  # nobody will be left to remove a file
    first, second = hold(big), hold(big)
    assert planned(big, "-n", 1) == ["2"]
    second.signal(signal.SIGTERM)
    second.wait(status=143)
    assert planned(big, "-n", 2) == ["1", "2"]
    for task in big.tasks("muster"):
        task.kill()
    first.wait(status=137)
    wait_until(lambda: planned(big, "-n", 1) == ["0"], "the kernel to drop the locks")


def test_names_of_one_machine_share_out_its_cpus(big):
    names = "--launcher", "local", "-H", "a:2,b:2"
    assert planned(big, *names, "--dry-run") == ["0", "1", "2", "3"]
    assert planned(big, *names) == ["0", "1", "2", "3"]


def test_localhost_and_its_name(cluster, real_cpus):
    one, other = affinities(cluster.muster("-H", "localhost,n0", *shell(AFFINITY)))
    assert not one & other


def test_runs_that_start_together_are_not_stacked(local, real_cpus):
    loop = 'for i in 1 2 3 4; do "$@" & done; wait'
    run = local.start(*shell(loop), "sh", MUSTER, "-n", 1, *shell(f"{AFFINITY}; {UNTIL_GO}"))
    run.expect("^rank", count=4)
    (local.scratch / "go").touch()
    bound = [min(cpus) for cpus in affinities(run.wait()) if cpus != real_cpus]
    assert len(set(bound)) == len(bound)


def test_a_cpu_taken_since_the_map_is_not_shared(local, real_cpus):
    """The cluster's daemon is stopped, so its HNP maps on old facts."""
    local.muster("--cluster", "lab", "--start")
    probe = hold(local, "--cluster", "lab", "--bind-to", "none")
    daemon = daemon_on(local)
    daemon.kill(signal.SIGSTOP)
    hold(local)
    late = local.start_muster("--cluster", "lab", "--display-plan", "-n", 1, *shell(AFFINITY))
    late.expect('"if_free"')
    daemon.kill(signal.SIGCONT)
    assert affinities(late.wait().said("another run has just taken")) == [real_cpus]

    first = late.plans()[0]["procs"][0]["cpus"]
    wait_until(lambda: planned(local, "--cluster", "lab", "-n", 1) != [first], "the daemon's news")
    local.muster("--cluster", "lab", "--stop")
    probe.wait(status=143)


def test_another_users_run_counts_and_another_hosts_does_not(cluster):
    for host in cluster["n1"], cluster["n2"]:
        assert planned(host, "-n", 1, env={"HWLOC_SYNTHETIC": EIGHT_CORES}) == ["0"]
        hold(host, account="guest", env={"HWLOC_SYNTHETIC": EIGHT_CORES})
        assert planned(host, "-n", 1, env={"HWLOC_SYNTHETIC": EIGHT_CORES}) == ["1"]
