"""The examples in muster(1) and the README run as they are printed."""

import re

import pytest

from harness import MUSTER, ROOT


def examples():
    source = (ROOT / "man/muster.1").read_text().replace("\\e\n", "").replace("\\&", "")
    return re.findall(r"^(?:\.Dl )?\$ (.*)", source, re.MULTILINE)


def readme_commands():
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    return [line for block in blocks for line in block.splitlines() if "build.sh" not in line]


@pytest.fixture
def installed(scratch, env):
    (scratch / "bin").mkdir()
    (scratch / "bin/muster").symlink_to(MUSTER)
    env.update(PATH=f"{scratch}/bin:{env['PATH']}", MUSTER_RUNTIME_DIR=scratch / "clusters")


@pytest.mark.direct
@pytest.mark.libraries("openmpi4")
def test_the_readme_runs_from_the_top(cluster, scratch, installed, mpi):
    (scratch / "bin/mpicc").write_text(f'#!/bin/sh\nexec {mpi.compiler} "$@"\n')
    (scratch / "bin/mpicc").chmod(0o755)
    (scratch / "examples").symlink_to(ROOT / "examples")
    assert len(readme_commands()) > 5
    for line in readme_commands():
        cluster.head.run("sh", "-c", line)


@pytest.mark.direct
def test_every_example_runs(cluster, scratch, installed):
    (scratch / "hosts").write_text("n1 slots=2\nn2 slots=2\n")
    (scratch / "input.dat").touch()
    for name in "solver", "manager", "worker":
        (scratch / name).write_text('#!/bin/sh\ncat /dev/null "$@"\n')
        (scratch / name).chmod(0o755)
    assert len(examples()) > 10
    for line in examples():
        cluster.head.run("sh", "-c", line)
