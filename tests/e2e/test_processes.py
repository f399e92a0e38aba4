"""What a rank is started with, and what becomes of its exit status."""

import os

import pytest

from jobs import THREE_HOSTS, TWO_HOSTS, UNTIL_GO, cpu_set, one_rank, shell

AWKWARD = [b"", b"two words", b"'\"$(x)`y`\\!*", b"line\nbreak\n", b"\xff\xfe\x80", "é✓".encode()]


def environment_of(run):
    return dict(item.split("=", 1) for item in run.out.split("\0") if item)


def test_arguments_arrive_unchanged(cluster):
    run = cluster.muster("-H", "n1", "printf", r"%s\0", *AWKWARD, "-n", "--help")
    assert run.stdout.split(b"\0")[:-1] == [*AWKWARD, b"-n", b"--help"]


def test_variables_arrive_unchanged(cluster):
    sent = {f"AWKWARD_{i}": value for i, value in enumerate(AWKWARD)}
    seen = environment_of(cluster.muster("-H", "n1", "env", "-0", env=sent))
    assert {name: os.fsencode(seen[name]) for name in sent} == sent


def test_a_directory_may_have_any_name(cluster, scratch):
    directory = scratch / os.fsdecode(b"it's a \xff $dir")
    directory.mkdir()
    assert cluster.muster("-H", "n1", "pwd", cwd=directory).lines == [str(directory)]
    assert cluster.muster("-H", "n1", "--wdir", directory.name, "pwd").lines == [str(directory)]


def test_variables_that_describe_the_head_stay_there(cluster):
    head = {name: f"/head/{name}" for name in ("DISPLAY", "SSH_CONNECTION", "SSH_TTY")}
    seen = environment_of(cluster.muster("-H", "n1", "env", "-0", env=head))
    assert not set(head.values()) & set(seen.values())
    assert seen["HOME"] == str(cluster.home)


def test_search_paths_keep_the_nodes_entries_last(cluster):
    (cluster.home / ".bashrc").write_text("export PATH=$PATH:/of/the/node\n")
    run = cluster.muster("-H", "n1", "printenv", "PATH", env={"PATH": "/of/the/head:/usr/bin"})
    path = run.out.strip().split(":")
    assert path[:2] == ["/of/the/head", "/usr/bin"] and "/of/the/node" in path


def test_x_sets_and_forwards(cluster):
    options = "-H", "n1", "-x", "A=b=c", "-x", "DISPLAY"
    run = cluster.muster(*options, "printenv", "A", "DISPLAY", env={"A": "old", "DISPLAY": ":7"})
    assert run.lines == ["b=c", ":7"]


@pytest.mark.parametrize(
    "names",
    [
        "$MUSTER_RANK $MUSTER_SIZE $MUSTER_LOCAL_RANK $MUSTER_LOCAL_SIZE",
        " ".join(f"$OMPI_COMM_WORLD_{x}" for x in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")),
        "$PMI_RANK $PMI_SIZE $MPI_LOCALRANKID $MPI_LOCALNRANKS",
    ],
    ids=["muster", "open-mpi", "hydra"],
)
def test_ranks_are_told_who_they_are(cluster, names):
    run = cluster.muster("-H", "n1:2,n2:1", *shell(f"echo {names} $(hostname)"))
    assert sorted(run.lines) == ["0 3 0 2 n1", "1 3 1 2 n1", "2 3 0 1 n2"]


@pytest.mark.parametrize(
    "offer, expected",
    [("pmi", {"PMI_FD"}), ("pmix", {"PMIX_NAMESPACE"}), ("none", set())],
)
def test_one_family_comes_with_its_variables_only(local, offer, expected):
    seen = environment_of(local.muster("--pmi", offer, "-n", 1, "env", "-0"))
    assert {"PMI_FD", "PMIX_NAMESPACE"} & set(seen) == expected


def test_programs_joined_by_a_colon_form_one_job(cluster):
    first = "-H", "n1", "-n", 1, *shell("echo a $MUSTER_RANK $MUSTER_SIZE $(hostname)")
    second = "-H", "n2:2", "-n", 2, *shell("echo b $MUSTER_RANK $MUSTER_SIZE $(hostname)")
    run = cluster.muster(*first, ":", *second)
    assert sorted(run.lines) == ["a 0 3 n1", "b 1 3 n2", "b 2 3 n2"]


def test_a_rank_inherits_no_stray_descriptor_or_signal_state(cluster):
    run = cluster.muster("-H", "n1", "--pmi", "none", *shell("ls /proc/$$/fd"))
    assert run.lines == ["0", "1", "2"]
    run = cluster.muster("-H", "n1", "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")
    assert [int(line.split()[1], 16) for line in run.lines] == [0, 0]


@pytest.mark.parametrize("binding", ["core", "none"])
def test_real_affinity_equals_the_plan(cluster, binding):
    script = "echo rank id=$MUSTER_RANK cpus=$(taskset -cp $$ | sed 's/.* //')"
    options = "-H", "n1:2,n2:2", "-n", 3, "--map-by", "node", "--display-plan"
    if binding == "core":
        binding += ":overload-allowed"  # the machine may have one core
    run = cluster.muster(*options, "--bind-to", binding, *shell(script))
    planned = {proc["rank"]: proc["cpus"] for plan in run.plans() for proc in plan["procs"]}
    assert all((cpus is None) == (binding == "none") for cpus in planned.values())
    expected = {r: cpu_set(c) if c else os.sched_getaffinity(0) for r, c in planned.items()}
    assert {r.id: cpu_set(r.cpus) for r in run.records("rank")} == expected
    assert len(expected) == 3


def test_a_missing_program_is_reported_once(cluster):
    run = cluster.muster(*THREE_HOSTS, "./no-such-program", status=127)
    run.said("n[123]")
    assert run.err.count("no-such-program") == 1 and run.out == ""


def test_a_program_missing_on_one_host_names_that_host(cluster):
    cluster["n1"].change("cp /bin/sleep /run/nap; mount -o remount,exec /run")
    run = cluster.muster(*TWO_HOSTS, "/run/nap", 600, status=127).said("n2", "/run/nap")
    assert "n1" not in run.err


def test_a_program_that_cannot_be_executed(cluster, scratch):
    (scratch / "data").write_text("text\n")
    cluster.muster(*TWO_HOSTS, "./data", status=126).said("n[12]", "data")


def test_a_program_in_the_current_directory_needs_no_dot_slash(cluster, scratch):
    (scratch / "mine").write_text("#!/bin/sh\necho found\n")
    (scratch / "mine").chmod(0o755)
    assert cluster.muster("-H", "n1", "mine").lines == ["found"]


def test_a_missing_directory_is_reported_once(cluster):
    run = cluster.muster(*THREE_HOSTS, "--wdir", "/no/such/place", "echo", "ran", status=None)
    run.said("n[123]")
    assert run.status in (126, 127) and run.err.count("/no/such/place") == 1 and run.out == ""


def test_a_request_that_does_not_fit_starts_nothing(cluster):
    run = cluster.muster(*TWO_HOSTS, "-n", 5, "echo", "ran", status=2).said("--oversubscribe")
    assert run.out == ""


def test_the_first_failure_is_the_status(cluster):
    others = "trap 'exit 9' TERM; touch go; while :; do sleep 0.02; done"
    run = cluster.muster("-H", "n1,n2", *one_rank(1, f"{UNTIL_GO}; exit 3", others), status=3)
    run.said("rank 1", "n2")


def test_the_run_waits_for_its_last_rank(cluster):
    program = one_rank(1, f"{UNTIL_GO}; sleep 0.2; echo last", others="touch go")
    assert cluster.muster("-H", "n1,n2", *program).lines == ["last"]


@pytest.mark.direct
def test_local_launcher_gives_each_name_a_daemon(local):
    run = local.muster("--launcher", "local", "-H", "a:2,b:1", *shell("echo $PPID"))
    assert sorted(map(run.lines.count, set(run.lines))) == [1, 2]
