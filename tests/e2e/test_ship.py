"""--ship: a job on hosts that have nothing but sshd, and the cache that it leaves there."""

import os
import re
import shutil
import subprocess
import tarfile

import pytest

from bare_hosts import land_in_root, make_bare, minimal_debian
from harness import FAILURE, MUSTER, ROOT
from jobs import SLEEP, TWO_HOSTS, shell, start_and_await
from networks import block

pytestmark = pytest.mark.usefixtures("bare")

SHIP = "--ship"
PYTHON_RANK = """
import helper
from mpi4py import MPI
print(helper.WORD, MPI.COMM_WORLD.allreduce(1))
"""


@pytest.fixture
def bare(cluster):
    make_bare(cluster, "n1", "n2")


def cache_on(cluster, name):
    return cluster[name].path(cluster.home / ".cache/muster-ship/1")


def build(scratch, word, name="tool", flags="", padding=0):
    source = f"#include <stdio.h>\nchar pad[{padding} + 1] = {{1}};\n"
    source += f'int main(void) {{ puts("{word}"); }}'
    subprocess.run(
        f"cc -x c - -o {name} {flags}", shell=True, cwd=scratch, input=source.encode(), check=True
    )


def bytes_sent(run):
    return int(re.search(r"all bytes +(\d+)", run.err)[1])


def test_an_mpi_program_runs_and_is_not_sent_twice(cluster, mpi):
    program = mpi.program("allreduce")
    cluster.muster(*TWO_HOSTS, program, status=127).said(SHIP)
    first = cluster.muster(*TWO_HOSTS, SHIP, program)
    assert [(rank.sum, rank.local_size) for rank in first.records("rank")] == 4 * [(6, 2)]
    assert first.err == ""
    again = cluster.muster(*TWO_HOSTS, "--timing", program, env={"MUSTER_SHIP": "1"})
    assert len(again.records("rank")) == 4 and bytes_sent(again) < 2 * 100_000


def test_a_job_grows_onto_bare_hosts_through_ssh_alone(cluster, mpi, scratch):
    shutil.copy(mpi.program("grow", "examples"), scratch)
    for name in "n0", "n1", "n2":
        block(cluster[name])
    run = cluster.muster("-H", "n0", SHIP, "--network", "ssh", "./grow", "n1", "n2")
    assert run.lines[-1] == "grew onto n2: 3 processes"


@pytest.mark.libraries("openmpi4")
def test_open_mpi_has_its_help_and_its_server_up_front(cluster, mpi):
    line = *TWO_HOSTS, SHIP, "--pmi", "pmix", mpi.program("allreduce")
    assert len(cluster.muster(*line).records("rank")) == 4
    run = cluster.muster("--mca", "pml", "none-such", *line, status=FAILURE)
    run.said("A requested component was not found")


@pytest.mark.libraries("openmpi4-pmix3")
def test_an_open_mpi_with_a_pmix_of_its_own(cluster, mpi):
    """n3 keeps its libpmix for the server, as only a release has one built in."""
    cluster["n3"].change(f"mount -t tmpfs none {mpi.prefix}")
    run = cluster.muster("-H", "n3:2", SHIP, mpi.program("allreduce"))
    assert len(run.records("rank")) == 2


@pytest.mark.libraries("openmpi4")
def test_wrappers(cluster, mpi, scratch):
    shutil.copy(mpi.program("allreduce"), scratch / "solver")
    (scratch / "run.sh").write_text("#!/bin/bash\ncd $(dirname $0); ./solver >out.$MUSTER_RANK\n")
    (scratch / "run.sh").chmod(0o755)
    for line in ["env", "A=1", "./solver"], shell("true; ./solver"):
        assert len(cluster.muster("-H", "n1,n2", SHIP, *line).records("rank")) == 2
    cluster.muster("-H", "n1,n2", SHIP, "./run.sh")
    assert sorted(path.name for path in scratch.glob("out.*")) == ["out.0", "out.1"]


def test_the_head_runs_the_originals_among_the_preloaded_files(cluster, scratch):
    build(scratch, "ran")
    (scratch / "input").touch()
    for line in ["./tool"], shell("true; ./tool"):
        run = cluster.muster("-H", "n0,n1", SHIP, "--preload-files", "input", *line)
        assert (run.lines, run.err) == (["ran", "ran"], "")


def test_a_hosts_old_copy_of_the_directory_is_not_used(cluster, scratch):
    build(scratch, "new")
    cluster["n1"].change(f"mkdir {scratch}; cd {scratch}; echo 'echo old' >tool; chmod +x tool")
    assert cluster.muster("-H", "n1", SHIP, *shell("true; ./tool")).lines == ["new"]


def test_valgrind(cluster, scratch):
    build(scratch, "checked")
    run = cluster.muster("-H", "n1", SHIP, "valgrind", "./tool").said("ERROR SUMMARY: 0")
    assert run.lines == ["checked"]


@pytest.mark.libraries("openmpi4", "mpich5")
def test_python_goes_with_its_environment(cluster, mpi, scratch):
    """A virtual environment on the system's Python and Open MPI, and a conda environment."""
    (scratch / "main.py").write_text(PYTHON_RANK)
    (scratch / "helper.py").write_text("WORD = 'sum'")
    line = [mpi.python, "main.py"]
    if not mpi.prefix:
        subprocess.check_call([mpi.python, "-m", "venv", "--without-pip", scratch / "venv"])
        (packages,) = scratch.glob("venv/lib/*/site-packages")
        shutil.copytree("/usr/lib/python3/dist-packages/mpi4py", packages / "mpi4py")
        (scratch / "main.py").write_text(f"#!{scratch}/venv/bin/python\n{PYTHON_RANK}")
        (scratch / "main.py").chmod(0o755)
        line = ["./main.py"]
    assert cluster.muster("-H", "n1,n2", SHIP, *line).lines == 2 * ["sum 2"]
    assert bytes_sent(cluster.muster("-H", "n1,n2", SHIP, "--timing", *line)) < 2 * 100_000


def test_the_shipped_library_wins_over_the_hosts_at_the_same_path(cluster, scratch):
    (scratch / "main.c").write_text("int f(void); int main(void) { return f(); }")
    for name, status in ("n0", 0), ("n3", 9):
        library = f"echo 'int f(void) {{ return {status}; }}' | cc -x c - -shared -o /run/libf.so"
        cluster[name].change(library)
    cluster.head.run(*"cc main.c -L/run -lf -Wl,--disable-new-dtags,-rpath,/run".split())
    cluster.muster("-H", "n3", "./a.out", status=9)
    cluster.muster("-H", "n3", SHIP, "./a.out")


def test_drivers_and_glibc_stay_the_hosts(cluster, scratch):
    for name, word in ("n0", "head"), ("n1", "host"):
        for stem in "cuda", "ibverbs":
            source = f'const char *{stem}(void) {{ return "{word}"; }}'
            (scratch / f"{stem}.c").write_text(source)
            subprocess.check_call(f"cc -shared -o {word}-{stem} {stem}.c", shell=True, cwd=scratch)
    (scratch / "main.c").write_text(
        "#include <stdio.h>\nchar *cuda(), *ibverbs(); "
        'int main() { printf("%s %s\\n", cuda(), ibverbs()); }'
    )
    (scratch / "lib").mkdir()
    (scratch / ".musterignore").write_text("lib")
    for stem in "cuda", "ibverbs":
        shutil.copy(scratch / f"head-{stem}", scratch / f"lib/lib{stem}.so")
        shutil.copy(scratch / f"host-{stem}", cluster["n1"].path(f"/usr/lib/lib{stem}.so"))
    shutil.copy(scratch / "host-cuda", cluster["n2"].path("/usr/lib/libcuda.so"))
    subprocess.check_call(
        f"cc main.c -Llib -lcuda -libverbs -Wl,-rpath,{scratch}/lib", shell=True, cwd=scratch
    )
    assert cluster.muster("-H", "n1", SHIP, "./a.out").lines == ["host host"]
    assert cluster.muster("-H", "n2", SHIP, "./a.out").lines == ["host head"]
    assert not list(cache_on(cluster, "n1").rglob("libc.so*"))


def test_a_rebuilt_or_damaged_program_is_sent_again(cluster, scratch):
    line = "-H", "n1", SHIP, "./tool"
    build(scratch, "old")
    times = (scratch / "tool").stat()
    assert cluster.muster(*line).lines == ["old"]
    build(scratch, "new")
    os.utime(scratch / "tool", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert cluster.muster(*line).lines == ["new"]
    for path in (cache_on(cluster, "n1") / "objects").iterdir():
        path.write_bytes(path.read_bytes().replace(b"new\0", b"bad\0"))
    assert cluster.muster(*line).lines == ["new"]
    assert cache_on(cluster, "n1").parent.stat().st_mode & 0o777 == 0o700


@pytest.mark.direct
def test_a_file_that_changes_before_it_is_sent_never_runs(cluster, scratch):
    lab = "--cluster", "lab"
    build(scratch, "old")
    cluster.muster(*lab, "--start", "-H", "n1:1")
    holder = start_and_await(cluster, *lab, *shell(SLEEP), ranks=1)
    queued = cluster.start_muster(*lab, SHIP, "./tool")
    queued.expect("waiting for room", stream="err")
    build(scratch, "new")
    holder.popen.terminate()
    assert queued.wait(126).said("tool changed while").out == ""
    assert cluster.muster(*lab, SHIP, "./tool").lines == ["new"]
    cluster.muster(*lab, "--stop")


def test_runs_at_once_share_a_cache_in_a_shared_home(cluster, scratch):
    build(scratch, "ran", padding=8 << 20)
    line = "-H", "n3,n4", SHIP, "--ship-cache", scratch, "./tool"
    runs = [cluster.start_muster(*line) for _ in range(4)]
    assert [run.wait().lines for run in runs] == 4 * [["ran", "ran"]]
    copies = scratch.glob(f"muster-ship-0/1/trees/*/muster-root{scratch}/tool")
    assert len({path.stat().st_ino for path in copies}) == 1


def test_the_cache_is_bounded_but_spares_what_runs(cluster, scratch):
    line = "-H", "n1", SHIP, "--ship-limit", 5
    build(scratch, "kept", "held", padding=2 << 20)
    waits = "echo up; read line; ./held"
    holder = start_and_await(cluster, *line, *shell(waits), ranks=1, stdin=subprocess.PIPE)
    for round in range(4):
        build(scratch, round, padding=2 << 20)
        assert cluster.muster(*line, "./tool").lines == [str(round)]
    assert sum(path.stat().st_size for path in cache_on(cluster, "n1").glob("objects/*")) <= 5 << 20
    holder.popen.stdin.close()
    assert holder.wait().lines == ["up", "kept"]


def test_a_cache_of_version_1_is_used_as_it_is(cluster, scratch):
    """The sample was left by shipping this very script."""
    cluster.head.change("printf '#!/bin/sh\\necho sample\\n' >/run/sample; chmod 755 /run/sample")
    with tarfile.open(ROOT / "tests/e2e/ship-cache-1.tar") as sample:
        sample.extractall(cache_on(cluster, "n1").parents[1])
    before = {path: path.stat().st_ino for path in cache_on(cluster, "n1").rglob("*")}
    assert cluster.muster("-H", "n1", SHIP, "/run/sample").lines == ["sample"]
    assert {path: path.stat().st_ino for path in cache_on(cluster, "n1").rglob("*")} == before


@pytest.mark.parametrize(
    "options, words", [("size=1m", "full.* MiB are needed"), ("noexec", "noexec")]
)
def test_a_host_that_cannot_take_the_files_stops_the_start(cluster, scratch, options, words):
    build(scratch, "ran", padding=2 << 20)
    cluster["n1"].change("mkdir /run/cache")
    cluster["n2"].change(f"mkdir /run/cache; mount -t tmpfs -o {options} none /run/cache")
    run = cluster.muster("-H", "n1,n2", SHIP, "--ship-cache", "/run/cache", "./tool", status=126)
    assert run.said("n2", words, "--ship-cache").out == ""


def test_another_architecture_is_refused(cluster, scratch):
    build(scratch, "ran")
    program = bytearray((scratch / "tool").read_bytes())
    program[18] = 243  # e_machine: RISC-V
    (scratch / "tool").write_bytes(program)
    cluster.muster("-H", "n1", SHIP, "./tool", status=126).said("n1", "architecture", "riscv64")


@pytest.mark.direct
@pytest.mark.libraries("openmpi4")
def test_dry_run_and_check_send_nothing(cluster, mpi):
    program = mpi.program("allreduce")
    lines = cluster.muster("-H", "n1", SHIP, "--dry-run", program).lines
    assert f"{program.stat().st_size:12}  {program}" in lines
    assert any("mca_pml_ob1.so" in line for line in lines) and "files to ship" in lines[-1]
    assert re.search(
        r"^n1 .* sent +sent ", cluster.muster("--check", "-H", "n1", SHIP, program).out, re.M
    )
    assert not cache_on(cluster, "n1").exists()


@pytest.mark.direct
@pytest.mark.libraries("openmpi4")
def test_a_user_who_is_not_root(cluster, mpi):
    make_bare(cluster, "n3", "n4", home=cluster.dir / "home/guest")
    line = MUSTER, "-H", "n3:2,n4:2", SHIP, mpi.program("allreduce")
    assert len(cluster.head.run(*line, account="guest").records("rank")) == 4


@pytest.fixture
def old_host(cluster):
    """Logins to n3 land in a minimal Debian 11, whose glibc is 2.31."""
    land_in_root(cluster["n3"], minimal_debian(11), cluster.home)


@pytest.mark.slow
@pytest.mark.direct
@pytest.mark.usefixtures("old_host")
def test_a_host_with_an_older_glibc(cluster, mpi, scratch):
    assert cluster.muster("-H", "n3", "getconf", "GNU_LIBC_VERSION").lines == ["glibc 2.31"]
    shutil.copy(mpi.program("allreduce"), scratch)
    for line in ["./allreduce"], shell("ls / >/dev/null && ./allreduce"):
        assert len(cluster.muster("-H", "n1:2,n3:2", SHIP, *line).records("rank")) == 4
    run = cluster.muster("-H", "n3", SHIP, mpi.program("grow", "examples"), "n1", "n3")
    assert run.lines[-1] == "grew onto n3: 3 processes"
    (scratch / "main.py").write_text(
        "import subprocess, sys, ssl; from mpi4py import MPI; "
        "subprocess.run([sys.executable, '-c', 'print(1)'])"
    )
    assert cluster.muster("-H", "n3", SHIP, mpi.python, "main.py").lines == ["1"]


@pytest.mark.slow
@pytest.mark.direct
@pytest.mark.usefixtures("old_host")
def test_a_virtual_environment_and_iconv_with_an_older_glibc(cluster, scratch):
    subprocess.check_call(["/usr/bin/python3", "-m", "venv", "--without-pip", scratch / ".venv"])
    (next(scratch.glob(".venv/lib/*/site-packages")) / "mine.py").write_text("print('mine')")
    tool = scratch / ".venv/bin/tool"
    tool.write_text(f"#!{scratch}/.venv/bin/python\nimport mine")
    tool.chmod(0o755)
    script = "source .venv/bin/activate; python -c 'import mine, os; os.system(\"tool; ls -d /\")'"
    for line in [".venv/bin/python", "-c", "import mine"], [tool], ["bash", "-c", script]:
        run = cluster.muster("-H", "n3", SHIP, *line)
        assert (sorted(run.lines), run.err) == (sorted(cluster.head.run(*line).lines), "")
    cluster["n3"].change("rm -r /run/root/usr/lib/*/gconv")
    line = "iconv", "-f", "utf-8", "-t", "utf-16be"
    assert cluster.muster("-H", "n3", SHIP, *line, input="a").out == "\0a"
