"""The ranks' resource limits, and their core files."""

import resource
from pathlib import Path

import pytest

from jobs import shell

STACK, CORE = resource.RLIMIT_STACK, resource.RLIMIT_CORE


def soft_limit(which, value):
    return lambda: resource.setrlimit(which, (value, resource.getrlimit(which)[1]))


def on_n1(cluster, script, *options, **more):
    return cluster.muster(*options, "-H", "n1", *shell(script), **more)


@pytest.mark.unsanitized  # ASan turns core files off
def test_the_heads_limits_reach_other_hosts(cluster):
    assert on_n1(cluster, "ulimit -s", preexec_fn=soft_limit(STACK, 100 << 20)).out == "102400\n"
    assert on_n1(cluster, "ulimit -c", preexec_fn=soft_limit(CORE, 1 << 20)).out == "2048\n"


def test_limits_are_never_lowered(cluster):
    own = cluster.head.run("ssh", "n1", "ulimit -s").out
    assert on_n1(cluster, "ulimit -s", preexec_fn=soft_limit(STACK, 1 << 20)).out == own


def test_a_hard_limit_caps_them(cluster):
    (cluster.home / ".bashrc").write_text("ulimit -s 20000; ulimit -S -s 8000\n")
    assert on_n1(cluster, "ulimit -s", "--limits", "stacksize").out == "20000\n"


def test_open_mpis_key(cluster):
    key = "--mca", "opal_set_max_sys_limits"
    assert on_n1(cluster, "ulimit -s", *key, "stacksize:102400000").out == "100000\n"
    on_n1(cluster, "true", *key, "stack", status=2).said("stack", "stacksize")


def test_a_rank_says_where_its_core_is(cluster, scratch):
    run = on_n1(cluster, "kill -SEGV $$", "--limits", "core", status=139)
    run.said("core")
    if "/" not in Path("/proc/sys/kernel/core_pattern").read_text():
        (core,) = scratch.iterdir()
        assert str(core) in run.err
