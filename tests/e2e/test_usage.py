"""What ranks really do: --top, --report-usage, kills for memory, and --stall-timeout."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import wait_until
from jobs import AS_A_JOB, SLEEP, await_stalled, cpu_set, keeper_on, one_rank, shell
from jobs import start_and_await
from terminal import Terminal

SPIN = "while :; do :; done"
ONE_CORE = "--bind-to", "core"


def holding(mebibytes, then="pass"):
    return f'/usr/bin/python3 -c "import time; x = b\'x\' * ({mebibytes} << 20); {then}"'


def top(place):
    return json.loads(place.muster("--top", "--json").out)


def test_top_sets_the_ranks_against_the_plan(cluster):
    hog = holding(200, "import os; os.fork() and print('up', flush=True); time.sleep(600)")
    line = "-H", "n1,n2,n3", "--display-plan", *ONE_CORE, *one_rank(1, hog, SLEEP)
    run = start_and_await(cluster, *line, ranks=3)
    planned = [plan["procs"][0]["cpus"] for plan in run.plans()]
    other = max(os.sched_getaffinity(0) - cpu_set(planned[2]))
    os.sched_setaffinity(wait_until(lambda: cluster["n3"].tasks("sleep"), "sleep")[0].pid, {other})

    shown = top(cluster)
    ranks, sample = shown["ranks"], json.loads(Path(__file__).with_name("top-1.json").read_text())
    assert shown["version"] == 1 and shown.keys() >= sample.keys()
    assert all(isinstance(ranks[0][key], type(value)) for key, value in sample["ranks"][0].items())
    assert [rank["planned_cpus"] for rank in ranks] == planned
    assert [rank["cpus"] for rank in ranks] == [*planned[:2], str(other)]
    assert 200 <= ranks[1]["memory_mib"] < 260 and ranks[0]["memory_mib"] < 20

    text = cluster.muster("--top", shown["run"])
    assert [line.split()[0] for line in text.lines[2:]] == ["2", "1", "0"]
    assert "not on its planned CPUs" in text.lines[2] and "\033" not in text.out


def test_too_many_busy_threads_are_told_with_the_fix(cluster):
    script = f"({SPIN}) & ({SPIN}) & echo up; until [ -e go ]; do sleep 0.2; done"
    run = start_and_await(cluster, "-H", "n1", *ONE_CORE, "--report-usage", *shell(script), ranks=1)
    advice = r"rank 0 on n1: \d busy threads on 1 CPU\n  fix: .*OMP_NUM_THREADS=1"
    for _ in range(2):  # these looks count for the report too
        assert re.search(advice, cluster.muster("--top").out)
    (cluster.head.scratch / "go").touch()
    run.wait().said(advice)


@pytest.mark.direct
def test_top_refreshes_on_a_terminal_until_a_detached_run_ends(cluster):
    cluster.muster("--top", status=2).said("no run")
    run_id = cluster.muster("--detach", "-H", "n1,n2", *shell(SLEEP)).out.strip()
    terminal = Terminal(cluster.head)
    terminal.muster("--top")
    for _ in range(2):
        terminal.expect(rf"\x1b\[Hrun {run_id}, \d+ s old: 2 ranks")
    cluster.muster("--cancel", run_id)
    assert "is over" in terminal.expect_prompt(0)


@pytest.mark.direct
def test_top_does_not_wait_for_a_silent_host(cluster):
    run = start_and_await(cluster, "-H", "n1,n2", *shell(SLEEP), ranks=2)
    keeper = keeper_on(cluster["n2"])
    keeper.kill(signal.SIGSTOP)
    first, second = top(cluster)["ranks"]
    keeper.kill(signal.SIGCONT)
    assert first["cpus"] and second["cpus"] is None
    assert second["notes"] == ["its host does not answer"]
    run.signal(signal.SIGTERM)
    run.wait(status=143)


def test_the_report_names_the_ranks_at_the_ends(cluster):
    script = f"case $MUSTER_RANK in 0) ;; 1) {holding(100)};; 2) {holding(200)}; exit 3;; esac"
    line = "--report-usage", "--keep-going", "-H", "n1,n2,n3", *shell(script)
    run = cluster.muster(*line, status=3)
    row = r"peak memory, MiB +(\d+) \(rank 0 on n1\) +(\d+) +(\d+) \(rank 2 on n3\)"
    _, median, most = map(int, re.search(row, run.said("time, s", "CPU use").err).groups())
    assert 100 <= median < 150 and 200 <= most < 250
    assert run.out == "" and "busy" not in run.err


@pytest.mark.libraries("mpich5")
def test_the_report_counts_spawned_ranks(cluster, mpi):
    line = "-H", "n1", mpi.program("spawner"), "add-host=n2:2 n=2"
    cluster.muster(*line, env={"MUSTER_REPORT_USAGE": 1}).said("usage of 3 ranks")


def test_a_run_that_asks_for_nothing_is_not_sampled(cluster):
    def reads_in_a_while(*options):
        run = start_and_await(cluster, "-H", "n1", *options, *shell(SLEEP), ranks=1)
        counts = Path(f"/proc/{keeper_on(cluster['n1']).pid}/io")
        before = int(counts.read_text().split()[5])
        time.sleep(2)
        reads = int(counts.read_text().split()[5]) - before
        run.signal(signal.SIGTERM)
        run.wait(status=143)
        return reads

    assert reads_in_a_while() < 8 < reads_in_a_while("--report-usage")


@pytest.fixture
def small_cgroup():
    """The cgroup.procs of a new cgroup with 100 MiB and no swap."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    if "memory" in groups:
        folder = Path(f"/sys/fs/cgroup/memory{groups['memory']}")
        limits = {"limit_in_bytes": 100 << 20, "swappiness": 0}
    else:  # in version 2, a group that has processes cannot pass a controller on
        folder = Path(f"/sys/fs/cgroup{os.path.dirname(groups[''])}")
        limits = {"max": 100 << 20, "swap.max": 0}
    if not os.access(folder, os.W_OK):
        pytest.skip(f"no cgroup can be made in {folder}")
    folder /= f"muster-test-{os.getpid()}"
    folder.mkdir()
    for name, value in limits.items():
        (folder / f"memory.{name}").write_text(str(value))
    yield folder / "cgroup.procs"
    wait_until(lambda: not (folder / "cgroup.procs").read_text(), "the cgroup to empty")
    folder.rmdir()


@pytest.mark.slow
@pytest.mark.direct
@pytest.mark.unsanitized
@pytest.mark.parametrize("start", ["exec {}", "{}; exit $?"], ids=["itself", "behind a wrapper"])
def test_a_kill_for_memory_is_told_from_any_other(small_cgroup, cluster, start):
    is_version_1 = small_cgroup.with_name("memory.limit_in_bytes").exists()
    cluster["n2"].change(  # a test host has a /sys of its own
        "cd /sys/fs; mount -t tmpfs none cgroup; mkdir cgroup/memory; "
        "mount -t cgroup -o memory none cgroup/memory"
        if is_version_1
        else "mount -t cgroup2 none /sys/fs/cgroup"
    )
    (cluster.home / ".bashrc").write_text(f"[ $HOSTNAME != n2 ] || echo $$ >{small_cgroup}\n")
    hog = start.format(holding(400, "exit(1)"))
    run = cluster.muster("-H", "n1,n2", *one_rank(1, hog), status=137)
    run.said("rank 1 on n2 ran out of memory", "limit of its cgroup is 100 MiB")
    assert 50 < int(re.search(r"peak was (\d+) MiB", run.err)[1]) < 120
    run = cluster.muster("-H", "n1,n2", *one_rank(1, "kill -9 $$"), status=137)
    assert "memory" not in run.said("signal 9").err


@pytest.mark.libraries("openmpi4")
def test_a_stalled_job_shows_its_stacks_and_ends(cluster, mpi):
    stuck = mpi.program("stuck", "examples")
    run = cluster.muster("--stall-timeout", 2, "-H", "n1:2,n2:2", stuck, status=124)
    assert re.search(r"(?s)--stall-timeout.*\nrank.* > .*has stalled", run.err)


def test_a_stalled_job_starts_again(cluster):
    script = "echo attempt $MUSTER_RESTART_COUNT; [ $MUSTER_RESTART_COUNT = 1 ] || exec sleep 600"
    run = cluster.muster("--stall-timeout", 2, "--max-restarts", 1, "-H", "n1", *shell(script))
    assert run.said("stalled").lines == ["attempt 0", "attempt 1"]


def test_any_ranks_output_is_progress(cluster):
    dots = "for i in $(seq 20); do printf . >&2; sleep 0.2; done; touch go"
    program = one_rank(1, dots, "until [ -e go ]; do sleep 0.1; done")
    assert cluster.muster("--stall-timeout", 3, "-H", "n1,n2", *program).err == "." * 20


def test_a_slow_reader_is_no_stall(cluster):
    run = cluster.start_muster("--stall-timeout", 2, "-H", "n1", "seq", 5000000)
    await_stalled(cluster["n1"], "seq")
    time.sleep(3)
    assert run.wait().out.endswith("\n5000000\n")


@pytest.mark.direct
def test_a_stopped_job_is_no_stall(local):
    script = "echo up; until [ -e go ]; do sleep 0.1; done"
    run = start_and_await(local, "--stall-timeout", 2, "-n", 1, *shell(script), ranks=1, **AS_A_JOB)
    run.signal(signal.SIGTSTP)
    time.sleep(3)
    (local.scratch / "go").touch()
    run.signal(signal.SIGCONT)
    run.wait()
