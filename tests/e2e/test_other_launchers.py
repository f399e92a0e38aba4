"""Each option of Open MPI's mpirun and of Hydra works, or is refused with advice."""

import re

import pytest

from harness import wait_until
from jobs import TWO_HOSTS, shell

# From the manuals and help texts of Open MPI 4.1 and 5.0, and of Hydra 4.3.
OPTIONS = """
add-host add-hostfile allow-run-as-root am app app-pmix-prefix append-env bind-to bind-to-core
bind-to-socket bootstrap bootstrap-exec bycore bynode byslot c cartofile cf configfile continuous
cpu-list cpu-set cpus-per-proc cpus-per-rank d debug debug-daemons debug-daemons-file debug-devel
debugger default-hostfile demux disable-auto-cleanup disable-hostname-propagation disable-recovery
disable-x display display-allocation display-devel-allocation display-devel-map
display-diffable-map display-map display-topo do-not-launch do-not-resolve dvm enable-auto-cleanup
enable-hostname-propagation enable-instant-on-support enable-recovery enable-x env envall envlist
envnone errfile-pattern f forward-signals fwd-mpirun-port genv genvall genvlist genvnone
get-stack-traces gmca gpmixmca gprtemca gpu-subdevs-per-proc gpu-support gpus-per-proc H
hetero-nodes hnp host hostfile hosts hybrid-hosts iface index-argv-by-rank keepalive l launch-agent
launcher launcher-exec leave-session-attached localhost machinefile map-by max-restarts max-vm-size
mca membind memory-alloc-kinds merge-stderr-to-stdout N n nameserver no-app-prefix no-ready-msg
nolocal nooversubscribe noprefix novm np npernode npersocket ompi-server order-nodes outfile-pattern
output output-filename output-from output-proctable oversubscribe path pernode personality pmi-port
pmix-prefix pmixmca ppn ppr prefix preload-binary preload-files prepend-env prepend-pattern
prepend-rank print-all-exitcodes profile prtemca pset q quiet rank-by rankfile rankmap
report-bindings report-child-jobs-separately report-events report-pid report-state-on-timeout
report-uri rf rmk runtime-options s set-cwd-to-session-dir set-env set-sid show-progress singleton
skip-launch-node spawn-timeout stdin stop-in-app stop-in-init stop-on-exec stream-buffering
system-server tag-output timeout timestamp-output tmpdir topolib tune tv unset-env use-hwthread-cpus
use-regexp usize v verbose wd wdir with-ft x xml xml-file xterm
""".split()
DRY = "--dry-run", "--topology", "package:2 core:4 pu:2", "--display-plan"


def cpus(run):
    return [rank["cpus"] for plan in run.plans() for rank in plan["procs"]]


@pytest.mark.direct
def test_no_option_is_unknown(local):
    for name in OPTIONS:
        assert "unknown option" not in local.muster(f"--{name}", status=2).err
    local.muster("--xterm", 0, "true", status=2).said("--xterm", "gdb")


@pytest.mark.parametrize(
    "binding, expected", [("core:2", ["0-3", "4-7"]), ("hwthread:3", ["0-2", "3-5"])]
)
def test_hydras_count_of_objects(local, binding, expected):
    assert cpus(local.muster(*DRY, "-n", 2, "-bind-to", binding, "true")) == expected


@pytest.mark.parametrize(
    "option, value, advice",
    [
        ("-bind-to", "socket:2", "core:N"),
        ("-map-by", "core:2", "PE=N"),
        ("-machinefile", "hosts", "-f"),
    ],
)
def test_hydras_meanings_get_their_equivalent(local, scratch, option, value, advice):
    (scratch / "hosts").write_text("n1:2\n")
    assert advice in local.muster(*DRY, option, value, "-n", 3, "true", status=2).err


def test_launcher_keys_are_obeyed_or_noted(local):
    run = local.muster(*DRY, "-mca", "rmaps_base_cpus_per_proc", 2, "-n", 1, "true")
    assert (cpus(run), run.err) == (["0-3"], "")
    local.muster("-mca", "plm", "rsh", "-n", 1, "true").said("plm has no effect", "--launcher")
    assert local.muster("-n", 1, "true", env={"OMPI_MCA_plm": "rsh"}).err == ""


def test_tune(local, scratch):
    text = "\ufeff# ours\r\n-x A=1 --mca btl self\r\npml = 'ob1'\r\n-mca orte_tag_output 1 -x B=1"
    (scratch / "tune").write_text(text)
    show = "-n", 1, *shell("echo $A $B $OMPI_MCA_btl $OMPI_MCA_pml")
    assert local.muster("--tune", "tune", "-x", "B=2", *show).out == "[1,0]<stdout>:1 2 self ob1\n"
    (scratch / "tune").write_text("-np 4\n")
    local.muster("--tune", "tune", *show, status=2).said("tune", "-np")


@pytest.mark.parametrize(
    "line, value",
    [("a = b  # why", "b"), ("a\u00a0=\u00a0b", "b"), ("a = 'b # c' # d", "b # c"), ("a=#b", "#b")],
)
def test_a_value_in_a_tune_file(local, scratch, line, value):
    (scratch / "tune").write_text(line, encoding="utf-8")
    assert local.muster("--tune", "tune", "-n", 1, "printenv", "OMPI_MCA_a").out == f"{value}\n"


@pytest.mark.parametrize("key", ["orte_tmpdir_base", "prte_tmpdir_base"])
@pytest.mark.libraries("openmpi4", "openmpi5")
def test_the_runs_directories_can_be_moved(cluster, mpi, scratch, key):
    base = scratch / "new/base"
    script = f"{mpi.program('hello', 'examples')} && find $PWD {base} /tmp -maxdepth 1"
    line = "--mca", key, base, "--collect", "out", "-H", "n1"
    found = cluster.muster(*line, *shell(script)).lines
    ours = {path for path in found if re.search(r"/(muster(-work)?|ompi|pmix)\.", path)}
    assert len(ours) == 2 and all(path.startswith(f"{base}/") for path in ours), found
    wait_until(lambda: not any(base.iterdir()), "the directories to go")


def test_unset_env(local):
    run = local.muster("--unset-env", "A", "-n", 1, *shell("echo ${A-unset}"), env={"A": 1})
    assert run.out == "unset\n"


def test_a_lone_colon(local):
    assert local.muster("--one-program", "-n", 1, "echo", "a", ":", "-b").out == "a : -b\n"
    local.muster("-n", 1, "echo", "a", ":", "-b", status=2).said("--one-program")
    local.muster("-n", 1, "echo", ":", "-n", 1, "no-such", status=127).said("--one-program")


@pytest.mark.libraries("mpich5")
def test_pmi_port(cluster, mpi):
    twice = "import subprocess, sys; [subprocess.check_call(sys.argv[1]) for _ in (1, 2)]"
    job = *TWO_HOSTS, "python3", "-c", twice, mpi.program("hello", "examples")
    assert cluster.muster("-pmi-port", *job).out.count("add up to 6") == 8
    cluster.muster(*job, status=1).said("add --pmi-port")
