"""--check and --timing."""

import os
import re
import subprocess

import pytest


def rows(run):
    return {line.split()[0]: line.split()[1:] for line in run.out.split("\n\n")[0].splitlines()}


@pytest.mark.direct
def test_check_tabulates_healthy_hosts(cluster):
    run = cluster.muster("--check", "-H", "n0,n1", "hostname")
    cores, machine = str(len(os.sched_getaffinity(0))), os.uname().machine
    table = rows(run)
    assert table["n0"][:2] == ["yes", "local"] and table["n1"][:2] == ["yes", "libssh2"]
    assert table["n1"][5:] == [machine, "found", "found", "found"]
    assert 1 <= int(table["n1"][4]) <= int(cores)
    assert "No problem" in run.out


@pytest.mark.direct
def test_check_names_each_problem_once_with_its_hosts(cluster):
    cluster["n3"].drop_inbound()
    line = "--check", "-H", "n1,n2,n3", "--connect-timeout", 3, "--wdir", "/no/such", "absent"
    run = cluster.muster(*line, status=255)
    table = rows(run)
    assert table["n3"][0] == "no" and table["n1"][6:] == ["MISSING", "-", "MISSING"]
    for problem in r"n\[1-2\]: .*absent", r"n\[1-2\]: .*/no/such", r"n3: .*connect-timeout":
        assert len(re.findall(f"^{problem}", run.out, re.MULTILINE)) == 1, run


def test_check_finds_a_missing_library(cluster, scratch):
    (scratch / "lib.c").write_text("int f(void) { return 0; }")
    (scratch / "main.c").write_text("int f(void); int main(void) { return f(); }")
    build = "cc -shared -o libgone.so lib.c && cc main.c -L. -lgone"
    subprocess.check_call(build, shell=True, cwd=scratch)
    run = cluster.muster("--check", "-H", "n1", "./a.out", status=1)
    assert rows(run)["n1"][6:8] == ["found", "MISSING"] and "libgone.so" in run.out
    cluster.muster("--check", "-H", "n1", "./a.out", env={"LD_LIBRARY_PATH": scratch})


@pytest.mark.direct
def test_check_finds_a_virtual_environment_that_only_the_head_has(cluster, env):
    cluster.head.change("/usr/bin/python3 -m venv --without-pip /tmp/venv")
    env["PATH"] = f"/tmp/venv/bin:{env['PATH']}"
    for hosts in "n1,n2", "n0,n1,n2":
        run = cluster.muster("--check", "-H", hosts, "python3", status=1)
        assert list(rows(run)) == ["HOST", *hosts.split(",")]
        assert re.search(r"^  n\[1-2\]: /usr/(local/)?bin/python3 ", run.out, re.MULTILINE), run
        assert re.search(r"^  \w+: /tmp/venv/bin/python3 .*virtual", run.out, re.MULTILINE), run
    cluster.muster("--check", "-H", "n1,n2", "hostname")
    cluster.head.run("rm", "-r", "/tmp/venv")


@pytest.mark.direct
@pytest.mark.parametrize("changed", ["tool", "libmpi.so.1"])
def test_check_finds_a_file_that_differs_on_one_host(cluster, scratch, changed):
    (scratch / "lib.c").write_text("int f(void) { return 0; }")
    (scratch / "main.c").write_text("int f(void); int main(void) { return f(); }")
    build = "cc -shared -o libmpi.so.1 lib.c && cc -o tool main.c -L. -l:libmpi.so.1"
    subprocess.check_call(f"{build} -Wl,-rpath,/run", shell=True, cwd=scratch)
    for name in "n0", "n1", "n2", "n3":
        cluster[name].change("cp tool libmpi.so.1 /run")
    cluster.head.change(f"echo >>/run/{changed}")  # no rank runs there
    line = "--check", "-H", "n1,n2,n3", "/run/tool"
    cluster.muster(*line)
    cluster["n3"].change(f"echo >>/run/{changed}")
    run = cluster.muster(*line, status=1)
    assert run.out.count("not the same file") == 1
    assert ("MPI library" in run.out) == (changed != "tool")
    for hosts in r"n\[1-2\]", "n3":
        assert re.search(rf"^  {hosts}: /run/{changed} ", run.out, re.MULTILINE), run


def test_a_missing_working_directory_is_mentioned_once(cluster):
    for name in "n0", "n3":
        cluster[name].change("mkdir /run/here")
    run = cluster.muster("-H", "n1:2,n2:1,n3:1", "pwd", cwd="/run/here")
    assert sorted(run.lines) == sorted(3 * [str(cluster.home)] + ["/run/here"])
    assert re.fullmatch(rf"muster: n\[1-2\]: .*/run/here.* {cluster.home}\b.*\n", run.err), run
    assert not cluster.muster("-H", "n3", "pwd", cwd="/run/here").err


def test_timing_accounts_for_the_whole_run(local):
    run = local.muster("--timing", "-n", 1, "true")
    times = {name: float(ms) for name, ms in re.findall(r"(\S+) +([\d.]+) ms", run.err)}
    assert list(times) == ["connect", "map", "start", "run", "tear-down", "total"]
    assert sum(times.values()) == pytest.approx(2 * times["total"], abs=0.5)
    larger = local.muster("--timing", "-n", 1, "true", "x" * 5000)
    sizes = [int(re.search(r"plan bytes +(\d+)", each.err)[1]) for each in (run, larger)]
    assert sizes[1] - sizes[0] == len(',""') + 5000
