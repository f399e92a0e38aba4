"""A spawn's paths in the run's own directory and in shipped trees, and paths that only look so.
tests/mpi/spawner.c explains the steps."""

import re
import shutil

import pytest

from bare_hosts import make_bare
from harness import FAILURE, wait_until
from jobs import shell
from mpi_libraries import ACROSS_HOSTS

FILES = "--preload-files", "sub", "--collect", "out"
WORK = r"/muster-work\.[0-9a-f]{16}"

mpich = pytest.mark.libraries("mpich5")  # Open MPI has no key `path`
with_pmix3 = pytest.mark.libraries(*ACROSS_HOSTS, "openmpi4-pmix3")


@pytest.fixture(autouse=True)
def preloaded(scratch):
    (scratch / "sub").mkdir()
    (scratch / "sub/input").write_text("given")


@pytest.fixture
def own_tmpdirs(cluster):
    """n1's is a link, and ends in a slash. n2's is /run/n2, and n3's /run/n3."""
    for name in "n1", "n2", "n3":
        cluster[name].change(f"mkdir /run/{name}; ln -s {name} /run/link")
    choice = "case $(hostname) in n1) TMPDIR=/run/link/;; n[23]) TMPDIR=/run/$(hostname);; esac"
    (cluster.home / ".bashrc").write_text(f"export TMPDIR; {choice}\n")


def spawn(cluster, mpi, *steps, options=FILES, on="n1:8", program=None):
    run = cluster.muster("-H", on, "-n", 1, *options, program or mpi.program("spawner"), *steps)
    assert "cannot enter" not in run.err, run
    return run


def places(run):
    """Each child's host and directory, in which the run's own is called WORK."""
    return sorted((child.host, re.sub(WORK, "/WORK", child.cwd)) for child in run.records("child"))


def given(run):
    return [(each.arg, each.holds) for each in sorted(run.records("given"), key=lambda r: r.step)]


def results(directory):
    return {str(p.relative_to(directory)) for p in directory.rglob("*") if not p.is_dir()}


def tool(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@with_pmix3
@pytest.mark.parametrize("way", ["wdir=sub", "cd=sub"])
def test_children_start_in_a_preloaded_directory(cluster, scratch, mpi, way):
    run = spawn(cluster, mpi, f"add-host=n2 {way} arg=input write=result")
    (parent,), (child,) = run.records("parent"), run.records("child")
    assert (child.host, child.cwd) == ("n2", f"{parent.cwd}/sub")
    assert results(scratch / "out") == {"n2/sub/result"}


@pytest.mark.direct
def test_each_host_has_a_tmpdir_of_its_own(cluster, scratch, mpi, own_tmpdirs):
    run = spawn(
        cluster,
        mpi,
        "add-host=n2:8 wdir=sub arg=@/sub/input write=a",
        "host=n2 wdir=@/sub arg=%/sub/input write=b",
        "host=n2 wdir=%/sub/ arg=--in=%/sub/input write=%/c",
        "host=n1 cd=sub arg=%/sub/input write=d",
        "host=n2 wdir=.. write=e",
    )
    assert places(run) == [
        ("n1", "/run/n1/WORK/sub"),
        ("n2", "/run/n2/WORK"),
        *3 * [("n2", "/run/n2/WORK/sub")],
    ]
    assert [holds for _, holds in given(run)] == 4 * ["given"]
    assert results(scratch / "out") == {"n2/sub/a", "n2/sub/b", "n2/c", "n1/sub/d", "n2/e"}


@pytest.mark.direct
def test_a_directory_that_the_parent_made_reaches_grandchildren(cluster, scratch, mpi, own_tmpdirs):
    run = spawn(
        cluster,
        mpi,
        "cd=new cd=deep add-host=n2:2 write=a then=add-host=n3,write=b,arg=@/../../sub/input",
        "cd=@/other cd=@ host=n2 wdir=other write=c",
    )
    assert given(run)[0][1] == "given"
    assert results(scratch / "out") == {"n2/new/deep/a", "n3/new/deep/b", "n2/other/c"}


def test_a_directory_that_nobody_has_is_an_error(cluster, mpi):
    line = "-H", "n1", *FILES, mpi.program("spawner"), "add-host=n2 wdir=typo"
    run = cluster.muster(*line, status=None).said("n2", "typo")
    assert not run.records("child")


@pytest.mark.direct
def test_the_program_is_the_one_in_the_childrens_directory(cluster, scratch, mpi, own_tmpdirs):
    for folder, colour in (".", "top"), ("sub", "below"):
        tool(scratch / folder / "tool", f'COLOUR={colour} exec {mpi.program("spawner")} "$@"')
    run = spawn(
        cluster,
        mpi,
        "add-host=n2:8 program=@/sub/tool",
        "host=n2 cd=sub program=./tool",
        "host=n2 program=%/tool",
        "host=n2 program=../tool",
        options=("--preload-files", "sub,tool"),
    )
    colours = {child.step: child.colour for child in run.records("child")}
    assert colours == {1: "below", 2: "below", 3: "top", 4: "top"}


@mpich
@pytest.mark.direct
@pytest.mark.parametrize("ship", [(), ("--ship",)], ids=["preloaded", "shipped"])
def test_the_path_key(cluster, scratch, mpi, own_tmpdirs, ship):
    shutil.copy(mpi.program("spawner"), scratch / "sub/child")
    steps = "add-host=n2:2 program=child path=/none:@/sub", "host=n2 program=child path=sub"
    assert len(places(spawn(cluster, mpi, *steps, options=(*FILES, *ship)))) == 2


@pytest.mark.direct
def test_a_preloaded_binary_spawns_itself(cluster, scratch, mpi, own_tmpdirs):
    steps = "add-host=n2:2 program=^/spawner", "host=n2 wdir=^ arg=^/spawner"
    run = spawn(cluster, mpi, *steps, options=["-s"])
    assert places(run) == [("n2", "/run/n2/WORK"), ("n2", str(scratch))]
    assert given(run)[0][0].startswith("/run/n2/")


def test_hostfiles_are_the_parents(cluster, scratch, mpi):
    (scratch / "sub/hosts").write_text("n2 slots=2\n")
    (scratch / "unsent").write_text("n4\n")
    tool(scratch / "choose", "echo n3 >hosts")
    run = spawn(
        cluster,
        mpi,
        "cd=sub add-hostfile=hosts",
        "hostfile=@/sub/hosts",
        f"run={scratch}/choose add-hostfile=hosts",
        "add-hostfile=../unsent",
    )
    assert [host for host, _ in places(run)] == ["n2", "n2", "n3", "n4"]


@pytest.mark.parametrize("options", [(), ("-s",), ("--ship",)], ids=["plain", "binary", "ship"])
def test_a_users_directory_may_have_any_name(cluster, scratch, mpi, options):
    folders = [scratch / "muster-root", scratch / "muster-work.0123456789abcdef"]
    for folder in folders:
        folder.mkdir()
        (folder / "input").write_text("mine")
        (folder / "hosts").write_text("n2 slots=2\n")
        shutil.copy(mpi.program("spawner"), folder / "child")
    steps = [f"cd={at} program={at}/child arg={at}/input hostfile=hosts" for at in folders]
    run = spawn(cluster, mpi, *steps, options=options)
    assert given(run) == [(f"{folder}/input", "mine") for folder in folders]
    assert {child.cwd for child in run.records("child")} == set(map(str, folders))


def test_a_link_into_a_users_muster_root_is_a_result(cluster, scratch):
    cluster.muster("-H", "n1", "--collect", "out", "ln", "-s", "/data/muster-root/x", "link")
    assert results(scratch / "out") == {"n1/link"}


@pytest.mark.direct
def test_shipped_children_on_bare_hosts(cluster, scratch, private, mpi):
    (private / "elsewhere").mkdir()
    shutil.copy(mpi.program("spawner"), private / "elsewhere/child")
    shutil.copy(mpi.program("spawner"), scratch)
    make_bare(cluster, "n1", "n2")
    run = spawn(
        cluster,
        mpi,
        "add-host=n2:8 wdir=sub write=a",
        "host=n2 cd=new program=../spawner write=b",
        "host=n2 program=^/spawner write=c",
        "host=n2 cd=@/elsewhere program=./child write=d",
        "host=n2 cd=@ wdir=^ program=./spawner",
        options=("--ship", "--preload-files", f"sub,{private}/elsewhere", "--collect", "out"),
        program="./spawner",
    )
    assert len(places(run)) == 5
    assert results(scratch / "out") == {"n2/sub/a", "n2/new/b", "n2/new/c", "n2/elsewhere/d"}


@pytest.mark.direct
def test_hosts_that_share_a_tmpdir_keep_their_files_apart(cluster, scratch, private, mpi):
    (private / "shared").mkdir()
    (cluster.home / ".bashrc").write_text(f"export TMPDIR={private}/shared\n")
    spawn(cluster, mpi, "cd=sub add-host=n2 write=@/a", "add-host=n3 write=b", "host=n1 write=c")
    assert results(scratch / "out") == {"n2/a", "n3/sub/b", "n1/sub/c"}
    assert not list((private / "shared").iterdir())


@mpich
def test_what_a_lost_keeper_left_under_the_name_stays(cluster, scratch, mpi):
    step = f"await={scratch}/go add-host=n2 wdir=sub write=a"
    run = cluster.start_muster("-H", "n1", "-n", 1, *FILES, mpi.program("spawner"), step)
    (work,) = run.expect(f"cwd=(/tmp{WORK})")
    cluster["n2"].change(f"mkdir {work}; echo old >{work}/result")
    (scratch / "go").touch()
    run.wait()
    assert results(scratch / "out") == {"n2/sub/a"}
    assert results(cluster["n2"].path(work)) == {"result"}
    cluster["n2"].run("rm", "-r", work)


@pytest.mark.direct
def test_keepers_on_one_machine_keep_their_files_apart(local, scratch):
    line = "--launcher", "local", "-H", "a,b,c", *FILES
    local.muster(*line, *shell("cp sub/input $MUSTER_RANK"))
    assert results(scratch / "out") == {"a/0", "b/1", "c/2"}


def test_the_name_is_the_runs_own_and_not_its_secret(cluster):
    line = "-H", "n1,n2", "--collect", "out", *shell("echo $PWD $PMIX_NAMESPACE")
    (first,), (second,) = (set(cluster.muster(*line).lines) for _ in range(2))
    directory, secret = first.split()
    assert directory != second.split()[0] and directory[-8:] not in secret


def test_a_restarted_parent_spawns_among_the_same_files(cluster, scratch, mpi):
    steps = "add-host=n2 wdir=sub write=$MUSTER_RESTART_COUNT"
    script = f'{mpi.program("spawner")} "{steps}"; exit 3'
    cluster.muster("-H", "n1", "--max-restarts", 1, *FILES, *shell(script), status=FAILURE)
    assert results(scratch / "out") == {"n2/sub/0", "n2/sub/1"}


@pytest.mark.direct
def test_a_detached_runs_children_find_their_files(cluster, scratch, mpi):
    spawn(cluster, mpi, "add-host=n2 cd=sub write=a", options=("--detach", *FILES))
    wait_until(lambda: not cluster.head.tasks(), "the run to end")
    assert results(scratch / "out") == {"n2/sub/a"}
