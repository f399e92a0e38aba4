"""A job that cannot go on fails at once, and one that waits says what for."""

import json
import signal

import pytest

from harness import FAILURE, wait_until
from jobs import SLEEP, TWO_HOSTS, UNTIL_GO, one_rank, shell, start_and_await

# One layout has the fence span hosts; in the other, PMIx never shows it to muster.
layouts = pytest.mark.parametrize("hosts, last", [("n1:2,n2:2", "n2"), ("n1:4", "n1")])


def await_status(place, *facts):
    """Returns the first `muster --status` that has all the facts."""

    def probe():
        run = place.muster("--status", "-v")
        return all(fact in run.out for fact in facts) and run

    return wait_until(probe, f"--status to show {facts}")


@layouts
@pytest.mark.parametrize("delay", [0, 2], ids=["before-the-others-wait", "while-they-wait"])
def test_a_rank_that_exits_0_before_mpi_init_fails_the_job(cluster, mpi, hosts, last, delay):
    program = one_rank(3, f"sleep {delay}", others=f"exec {mpi.program('allreduce')}")
    cluster.muster("-H", hosts, *program, status=FAILURE).said("rank 3", last, "MPI_Init")


@layouts
def test_a_rank_that_exits_0_without_mpi_finalize_fails_the_job(cluster, mpi, hosts, last):
    run = cluster.muster("-H", hosts, mpi.program("misbehave"), 3, "exit", 0, status=FAILURE)
    run.said("rank 3", last, "MPI_Finalize")


def test_keep_going_does_not_wait_in_a_fence_for_a_lost_host(cluster, mpi):
    program = one_rank(2, SLEEP, others=f"exec {mpi.program('allreduce')}")
    run = start_and_await(cluster, "--keep-going", "-H", "n1:2,n2:1", *program, ranks=1)
    cluster["n2"].crash()
    run.wait(status=255).said("n2", "ranks? 2")


def test_status_names_the_rank_that_others_wait_for(cluster, mpi, scratch):
    late = f"{UNTIL_GO}; exec {mpi.program('allreduce')}"
    program = one_rank(3, late, others=f"exec {mpi.program('allreduce')}")
    run = cluster.start_muster(*TWO_HOSTS, *program)
    await_status(cluster, "rank 3 on n2 has not called MPI_Init", "waited")
    (launcher,) = json.loads(cluster.muster("--status", "--json").out)["launchers"]
    wait = launcher["runs"][0]["waits"][0]
    assert (wait["kind"], wait["job"], wait["awaited_ranks"]) == ("init", 1, [3])
    (scratch / "go").touch()
    run.wait()


def test_status_shows_hosts_ranks_and_pids(cluster):
    run = start_and_await(cluster, "-H", "n1:2,n2:7", "-n", 3, *shell(f"echo $$; {SLEEP}"), ranks=3)
    pids = [line for line in run.lines if line.isdigit()]
    await_status(cluster, "n1", "n2", "started", *pids)
    status = cluster.muster("--status", "--json").out
    assert json.loads(status) and all(fact in status for fact in ("n1", "n2", "started", *pids))
    run.signal(signal.SIGTERM)
    run.wait(status=143)


@pytest.mark.direct
def test_status_shows_every_run_and_none_that_was_killed(cluster):
    runs = [
        start_and_await(cluster, "--launcher", "local", "-H", name, *shell(SLEEP), ranks=1)
        for name in ("alpha", "beta")
    ]
    await_status(cluster, "alpha", "beta")
    runs[0].signal(signal.SIGKILL)
    runs[0].wait(status=137)
    assert "alpha" not in await_status(cluster, "beta").out
    runs[1].signal(signal.SIGTERM)
    runs[1].wait(status=143)


@pytest.mark.libraries("openmpi4", "openmpi5")
def test_status_shows_who_waits_on_an_unpublished_name(cluster, mpi):
    run = cluster.start_muster("-H", "n1", mpi.program("lonely_server"))
    (port,) = run.expect(r"^accepting port=(\S+) ")
    await_status(cluster, port, "rank 0")
    run.signal(signal.SIGTERM)
    run.wait(status=143)


@pytest.mark.direct
@pytest.mark.libraries("openmpi4", "openmpi5")
def test_two_direct_runs_that_would_connect_are_pointed_to_a_cluster(local, mpi):
    server = local.start_muster("-n", 1, mpi.program("lonely_server"))
    (port,) = server.expect(r"^accepting port=(\S+) ")
    client = local.start_muster("-n", 1, mpi.program("lonely_server"), port)
    for run in server, client:
        run.expect("rank 0 .* another run.* --cluster", stream="err")
    for run in server, client:
        run.signal(signal.SIGTERM)
        assert run.wait(status=143).err.count("--cluster") == 1


def test_timeout_explains_the_wait(cluster, mpi):
    program = one_rank(1, "exec sleep 600", others=f"exec {mpi.program('allreduce')}")
    run = cluster.muster("--timeout", 6, "-H", "n1:1,n2:2", *program, status=124)
    run.said("rank 1 on n2 has not called MPI_Init", "0,2")


def test_timeout_by_hydras_variable(local):
    run = local.muster("-n", 1, "sleep", 600, env={"MPIEXEC_TIMEOUT": 1}, status=124)
    assert run.err and not run.out


@pytest.mark.direct
def test_timeout_covers_a_launch_that_hangs(cluster):
    cluster["n2"].drop_inbound()
    cluster.muster("--timeout", 2, *TWO_HOSTS, "true", status=124).said("n2")


@pytest.mark.direct
def test_ranges_keep_the_report_short(local):
    run = local.muster("--timeout", 3, "-n", 300, "--oversubscribe", "sleep", 600, status=124)
    assert len(run.said(r"\d+-\d+").err.splitlines()) < 15


@pytest.mark.slow
def test_a_stuck_libpmix_ends_the_run(local, scratch):
    calls = "init register_nspace deregister_nspace register_client deregister_client"
    calls += " setup_fork dmodex_request"
    stuck = "".join(f"void PMIx_server_{name}() {{ for (;;) pause(); }}" for name in calls.split())
    stuck += "void PMIx_Notify_event() { for (;;) pause(); }"
    local.run("cc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", "stuck.so", input=stuck)
    options = "--pmi", "pmix", "--pmix-library", scratch / "stuck.so", "-n", 1
    local.muster(*options, "true", status=255, timeout=120).said("libpmix", "stuck")
