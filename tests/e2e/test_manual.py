"""The examples in the manual and the README run as they are printed, and the pages are sound."""

import re
import shutil
import subprocess

import pytest

from harness import MUSTER, ROOT

PAGES = {page.name: page for page in sorted(ROOT.glob("man/*.[1-8]"))}
# Their examples need real programs, and have tests of their own.
RUN_ELSEWHERE = "muster-debug.7", "muster-recipes.7"
FORMATTERS = {"groff": ["-mdoc", "-Tascii", "-ww"], "mandoc": ["-Tascii"]}


def examples(page):
    source = PAGES[page].read_text().replace("\\e\n", "").replace("\\&", "")
    return re.findall(r"^(?:\.Dl |\.It Li )?\$ (.*)", source, re.MULTILINE)


def readme_commands():
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    return [line for block in blocks for line in block.splitlines()]


@pytest.fixture
def installed(scratch, env):
    (scratch / "bin").mkdir()
    (scratch / "bin/muster").symlink_to(MUSTER)
    env.update(PATH=f"{scratch}/bin:{env['PATH']}", MUSTER_RUNTIME_DIR=scratch / "clusters")


@pytest.mark.direct
@pytest.mark.libraries("openmpi4")
def test_the_readme_runs_from_the_top(cluster, scratch, installed, mpi):
    """test_archive.py follows its first screen, which makes ./hello."""
    shutil.copy(mpi.program("hello", "examples"), scratch)
    assert len(readme_commands()) > 5
    for line in readme_commands():
        cluster.head.run("sh", "-c", line)


@pytest.mark.direct
@pytest.mark.parametrize("page", [p for p in PAGES if examples(p) and p not in RUN_ELSEWHERE])
def test_every_example_runs(cluster, scratch, installed, page):
    (scratch / "hosts").write_text("n1 slots=2\nn2 slots=2\n")
    for name in "input.dat", "train.py":
        (scratch / name).touch()
    scripts = dict.fromkeys(("solver", "manager", "worker", "bin/python3"), 'cat /dev/null "$@"')
    for name, script in {**scripts, "long-job": "exec sleep 600"}.items():
        (scratch / name).write_text(f"#!/bin/sh\n{script}\n")
        (scratch / name).chmod(0o755)
    profile, detached = cluster.home / ".bashrc", []
    try:
        for line in examples(page):
            gpus = f"export HWLOC_XMLFILE={ROOT}/tests/e2e/four-gpus.xml\n"
            profile.write_text(gpus if "--gpus-per-rank" in line else "")
            run = cluster.head.run("sh", "-c", line)
            if "--detach" in line:
                detached += run.lines
    finally:
        for id in detached:
            cluster.muster("--cancel", id)


def test_the_manual_opens_with_ten_commands():
    opening = PAGES["muster.1"].read_text().split(".Sh OPTIONS")[0]
    assert re.findall(r"^\.It Li \$ (.*)", opening, re.MULTILINE) == examples("muster.1")[:10]


def test_the_manual_lists_every_page_and_pages_name_only_those():
    def named(text):
        return {f"{a}.{b}" for a, b in re.findall(r"\bXr (muster-\S+) (\d)", text)}

    listed = named(PAGES["muster.1"].read_text().split(".Sh SEE ALSO")[1])
    assert listed == {*PAGES, *RUN_ELSEWHERE} - {"muster.1"}
    for page in PAGES.values():
        assert named(page.read_text()) <= listed, page


@pytest.mark.parametrize("formatter", FORMATTERS)
def test_the_pages_fit_80_columns(formatter):
    if not shutil.which(formatter):
        pytest.skip(f"{formatter} is not installed")
    for page in PAGES.values():
        done = subprocess.run([formatter, *FORMATTERS[formatter], page], capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        lines = re.sub(r".\x08|\x1b\[\d+m", "", done.stdout.decode()).splitlines()
        assert [line for line in lines if len(line) > 80] == [], page
