"""The examples in muster(1) run as they are printed."""

import re

import pytest

from harness import MUSTER, ROOT


def examples():
    source = (ROOT / "man/muster.1").read_text().replace("\\e\n", "").replace("\\&", "")
    return re.findall(r"^(?:\.Dl )?\$ (.*)", source, re.MULTILINE)


@pytest.mark.direct
def test_every_example_runs(cluster, scratch, env):
    (scratch / "bin").mkdir()
    (scratch / "bin/muster").symlink_to(MUSTER)
    env.update(PATH=f"{scratch}/bin:{env['PATH']}", MUSTER_RUNTIME_DIR=scratch / "clusters")
    (scratch / "hosts").write_text("n1 slots=2\nn2 slots=2\n")
    (scratch / "input.dat").touch()
    for name in "solver", "manager", "worker":
        (scratch / name).write_text('#!/bin/sh\ncat /dev/null "$@"\n')
        (scratch / name).chmod(0o755)
    assert len(examples()) > 10
    for line in examples():
        cluster.head.run("sh", "-c", line)
