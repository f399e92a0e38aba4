"""What the Makefile and build.sh decide. tests/distributions builds on real systems."""

import shutil

import pytest

from harness import ROOT

pytestmark = pytest.mark.direct


@pytest.fixture
def make(local, scratch):
    def run(*args, **options):
        return local.run("make", "-s", "-C", ROOT, f"BUILD={scratch}/build", *args, **options)

    return run


def make_up_library(scratch, name, version, private=""):
    """Returns the variable by which pkg-config prefers it to the real one."""
    (scratch / f"{name}.pc").write_text(
        f"Name: {name}\nDescription: -\nVersion: {version}\n"
        f"Libs: -l{name}\nLibs.private: {private}\n"
    )
    return {"PKG_CONFIG_PATH": scratch}


def test_a_warning_stops_only_a_build_that_asks_for_it(make):
    assert "-Werror" not in make("-n").out
    assert "-Werror" in make("-n", "WERROR=1").out


def test_a_missing_static_library_makes_the_build_dynamic(make, scratch):
    assert "-Bstatic" in make("-n").out
    env = make_up_library(scratch, "hwloc", "2.9.0", private="-lnowhere")
    assert "-Bstatic" not in make("-n", env=env).out
    assert "-lnowhere" in make("-n", "LINK=static", env=env).out


def test_a_library_that_is_too_old_is_named_before_anything_is_compiled(make, scratch):
    run = make(env=make_up_library(scratch, "pmix", "3.2.3"), status=2)
    assert "pmix >= 4" in run.err and not (scratch / "build").exists(), run


@pytest.fixture
def fedora(local, scratch):
    """Runs build.sh where there is no apt-get, and rpm knows every package but two."""

    def run(dnf_status, status):
        scripts = {
            "rpm": '[ "$3" != hwloc-devel ] && [ "$3" != pmix-devel ]',
            "dnf": f'echo dnf "$@"; exit {dnf_status}',
            "make": "echo make",
            "sudo": 'exec "$@"',
        }
        for name, text in scripts.items():
            (scratch / name).write_text(f"#!/bin/sh\n{text}\n")
            (scratch / name).chmod(0o755)
        for name in "bash", "dirname", "nproc":
            (scratch / name).symlink_to(shutil.which(name))
        return local.run(ROOT / "build.sh", env={"PATH": scratch}, status=status)

    return run


def test_dnf_installs_what_is_missing(fedora):
    run = fedora(dnf_status=0, status=0)
    assert run.lines == ["dnf -q -y install hwloc-devel pmix-devel", "make"]
    assert "equivalents" not in run.err


def test_when_dnf_fails_the_command_is_given(fedora):
    run = fedora(dnf_status=1, status=1)
    assert "dnf install hwloc-devel pmix-devel" in run.err and "make" not in run.lines
