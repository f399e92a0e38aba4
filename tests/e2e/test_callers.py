"""The command lines that other software writes for Open MPI's mpirun and for Hydra."""

import shutil
import subprocess

import pytest

from harness import FAILURE, MUSTER, ROOT
from jobs import shell

TRANSPORT = "-bind-to none -map-by slot -mca pml ob1 -mca btl ^openib"


def report(*names):
    """A program that prints its rank, its host and some variables."""
    return shell(" ".join(["echo $MUSTER_RANK $(hostname)", *(f"${{{n}-unset}}" for n in names)]))


def placed(hosts, tail="", tagged=False):
    """The lines of report() for ranks on these hosts."""
    return [
        (f"[1,{rank}]<stdout>:" if tagged else "") + f"{rank} {host} {tail}".strip()
        for rank, host in enumerate(hosts.split())
    ]


def test_version_names_both_dialects(local):
    out = local.muster("--version").out
    assert out.startswith("muster ") and "Open MPI" in out and "MPICH" in out


@pytest.mark.direct
def test_horovod(cluster, scratch):
    key = shutil.move(next((cluster.home / ".ssh").glob("id_*[!b]")), scratch / "key")
    env = {f"SETTING_{i}": i for i in range(200)}
    run = cluster.muster(
        *f"--allow-run-as-root --tag-output -np 4 -H n1:2,n2:2 {TRANSPORT}".split(),
        *("--timestamp-output", "-mca", "plm_rsh_args", f"-p 22 -i {key}"),
        *"-mca btl_tcp_if_include eth0 -x NCCL_SOCKET_IFNAME=eth0 --output-filename logs".split(),
        *"-mca plm_rsh_no_tree_spawn true -mca plm_rsh_num_concurrent 1".split(),
        *(word for name in [*env, "PATH", "HOME"] for word in ("-x", name)),
        *report("OMPI_MCA_btl", "NCCL_SOCKET_IFNAME", "SETTING_199"),
        env=env,
    )
    lines = sorted(line.split(" ", 1)[1] for line in run.lines)
    assert lines == placed("n1 n1 n2 n2", "^openib eth0 199", tagged=True)
    assert (scratch / "logs/1/rank.3/stdout").read_text() == "3 n2 ^openib eth0 199\n"


@pytest.mark.direct
def test_an_agent_of_several_words(local, scratch):
    (scratch / "agent").write_text('echo "$1 $2 $3" >> calls; shift 3; exec sh -c "$*"')
    local.muster("-H", "a", "-mca", "plm_rsh_agent", "sh agent B64 B64", "true")
    assert set((scratch / "calls").read_text().splitlines()) == {"B64 B64 a"}


@pytest.mark.direct
def test_horovod_on_spark_is_told_that_its_agent_carries_no_stdin(local, scratch):
    (scratch / "agent").write_text('shift; sh -c "$*" </dev/null >/dev/null 2>&1 &')
    line = "-H", "a", "--connect-timeout", 600, "-mca", "plm_rsh_agent", "sh agent", "true"
    local.muster(*line, status=255).said("stdin")


def test_deepspeed(cluster, scratch):
    (scratch / "hosts").write_text("n1 slots=2\nn2 slots=1\n")
    line = "-n 3 -hostfile hosts --mca btl ^openib --mca btl_tcp_if_include eth0 -x K=V=W"
    run = cluster.muster(*line.split(), *report("K", "OMPI_MCA_btl_tcp_if_include"))
    assert sorted(run.lines) == placed("n1 n1 n2", "V=W eth0")


def test_deepspeed_for_mpich(cluster):
    line = "-n 4 -ppn 2 -genv K=V -genv MASTER_ADDR n1 -hosts n1,n2"
    run = cluster.muster(*line.split(), *report("K", "MASTER_ADDR"))
    assert sorted(run.lines) == placed("n1 n1 n2 n2", "V n1")


@pytest.mark.direct
def test_kubeflow(cluster, scratch):
    (scratch / "hosts").write_text("n1 slots=1\nn2\n")
    env = {
        "OMPI_MCA_orte_default_hostfile": scratch / "hosts",
        "OMPI_MCA_orte_set_default_slots": 3,
        "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
        "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10",
        "OMPI_ALLOW_RUN_AS_ROOT": 1,
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
    }
    line = f"--allow-run-as-root -np 4 -x NCCL_DEBUG=INFO -x LD_LIBRARY_PATH -x PATH {TRANSPORT}"
    run = cluster.muster(*line.split(), *report("NCCL_DEBUG"), env=env)
    assert sorted(run.lines) == placed("n1 n2 n2 n2", "INFO")


@pytest.mark.direct
@pytest.mark.parametrize("name", ["HYDRA_LAUNCH_EXTRA_ARGS", "HYDRA_LAUNCHER_EXTRA_ARGS"])
def test_kubeflow_for_mpich(cluster, scratch, name):
    (scratch / "hosts").write_text("n1:2\nn2:1\n")
    env = {"HYDRA_HOST_FILE": "hosts", name: "-o ConnectionAttempts=10"}
    assert sorted(cluster.muster(*report(), env=env).lines) == placed("n1 n1 n2")
    cluster.muster("true", env={**env, name: "-p 1"}, status=255).said("refused")


def test_sagemaker(cluster):
    line = f"""--host n1:2,n2:2 -np 4 --allow-run-as-root --display-map --tag-output
        -mca btl_tcp_if_include eth0 -mca oob_tcp_if_include eth0 -mca plm_rsh_no_tree_spawn 1
        {TRANSPORT} -mca orte_abort_on_non_zero_status 1
        -mca btl_vader_single_copy_mechanism none -x LD_PRELOAD=libm.so.6"""
    run = cluster.muster(*line.split(), *report("LD_PRELOAD"))
    output = sorted(line for line in run.lines if "<stdout>" in line)
    assert output == placed("n1 n1 n2 n2", "libm.so.6", tagged=True)
    assert len(run.lines) > len(output)


def test_petsc(local):
    assert "--oversubscribe" in local.muster("-help", "all").out
    assert "MUSTER_RANK=0" in local.muster("-n", 1, "printenv").lines
    assert "OMPI_COMM_WORLD" not in local.muster("-n", 1, "printenv", env={"MUSTER_PMI": "pmi"}).out
    run = local.muster("-n", 1, "sleep", 600, env={"MPIEXEC_TIMEOUT": 1}, status=124)
    run.said("MPIEXEC_TIMEOUT|APPLICATION TIMED OUT")


@pytest.mark.direct
@pytest.mark.libraries("openmpi4")
@pytest.mark.parametrize(
    "line, variables",
    [
        ("-n 1 -host localhost:3 PYTHON", {}),
        ("-n 1 -usize 3 PYTHON", {}),
        ("-n 1 PYTHON", {"MPIEXEC_UNIVERSE_SIZE": 3}),
        ("-n 3 PYTHON -m mpi4py.futures", {}),
    ],
)
def test_mpi4py_futures(local, mpi, line, variables):
    words = [mpi.python if word == "PYTHON" else word for word in line.split()]
    run = local.muster(*words, ROOT / "tests/mpi/pool.py", env=variables)
    assert [pool.sum for pool in run.records("pool")] == [285, 285]


def test_openfoam(cluster, scratch):
    (scratch / "hosts").write_text("n1 cpu=1\nn2 cpu=1\n")
    line = "-np 2 -hostfile hosts -x FOAM_SETTINGS echo -parallel"
    run = cluster.muster(*line.split(), stdin=subprocess.DEVNULL, env={"FOAM_SETTINGS": ""})
    assert run.lines == ["-parallel"] * 2
    (scratch / "schema").write_text("-np 1 echo one\n-np 1 echo two\n")
    assert sorted(cluster.muster("-app", "schema").lines) == ["one", "two"]


def test_nccl_tests(cluster):
    line = "-np 4 -N 2 -H n1:8,n2:8 -bind-to none"
    run = cluster.muster(*line.split(), *shell('echo $(hostname) "$@"'), *"sh -b 8 -f 2".split())
    assert sorted(run.lines) == ["n1 -b 8 -f 2"] * 2 + ["n2 -b 8 -f 2"] * 2


@pytest.mark.libraries("openmpi4", "mpich4")
def test_a_cmake_project_under_ctest(local, mpi, scratch):
    (scratch / "CMakeLists.txt").write_text(
        f"""
        cmake_minimum_required(VERSION 3.10)
        project(hello C)
        find_package(MPI REQUIRED)
        add_executable(hello "{ROOT}/examples/hello.c")
        target_link_libraries(hello MPI::MPI_C)
        enable_testing()
        add_test(NAME hello COMMAND ${{MPIEXEC_EXECUTABLE}} ${{MPIEXEC_NUMPROC_FLAG}} 3
            ${{MPIEXEC_PREFLAGS}} $<TARGET_FILE:hello> ${{MPIEXEC_POSTFLAGS}})
        """
    )
    (scratch / "mpiexec").symlink_to(MUSTER)
    launcher = f"-DMPIEXEC_EXECUTABLE={scratch}/mpiexec"
    local.run("cmake", "-B", "build", launcher, f"-DMPI_C_COMPILER={shutil.which(mpi.compiler)}")
    local.run("cmake", "--build", "build")
    assert local.run("ctest", "--test-dir", "build", "--verbose").out.count(" of 3") == 3


@pytest.mark.parametrize("option", ["-f", "-machinefile"])
def test_hydras_host_file(cluster, scratch, option):
    (scratch / "hosts").write_text("# two and one\nn1:2\nn2:1\n")
    assert sorted(cluster.muster(option, "hosts", *report()).lines) == placed("n1 n1 n2")


def test_hydras_ranks_wrap_round(cluster):
    run = cluster.muster("-hosts", "n1,n2", "-n", 3, *report())
    assert sorted(run.lines) == placed("n1 n2 n1")


@pytest.mark.parametrize(
    "options, first, second",
    [
        ("-genv A 3 -env A=4", "4 2", "3 2"),
        ("-genvnone", "unset unset", "unset unset"),
        ("-genvlist B", "unset 2", "unset 2"),
        ("-genvnone -envall", "1 2", "unset unset"),
        ("-genvall -envnone", "unset unset", "1 2"),
        ("-envlist A", "1 unset", "1 2"),
    ],
)
def test_hydras_environment(cluster, options, first, second):
    program = "-n", 1, *report("A", "B")
    line = "-hosts", "n1:2", *options.split(), *program, ":", *program
    run = cluster.muster(*line, env={"A": 1, "B": 2})
    assert sorted(run.lines) == [f"0 n1 {first}", f"1 n1 {second}"]


def test_hydras_configfile(cluster, scratch):
    (scratch / "sub dir").mkdir()
    text = "\ufeff# a job\r\n-hosts n1,n2 -n 1 -wdir 'sub dir' pwd\r\n\r\n-n 1 hostname"
    (scratch / "job").write_bytes(text.encode())
    run = cluster.muster("-l", "-configfile", "job")
    assert sorted(run.lines) == [f"[0] {scratch}/sub dir", "[1] n2"]


@pytest.mark.direct
@pytest.mark.parametrize("line", ["-launcher fork", "-bootstrap ssh -bootstrap-exec /usr/bin/ssh"])
def test_hydras_launchers(cluster, line):
    run = cluster.muster(*line.split(), *"-iface eth0 -membind none -HOSTS=n1 hostname".split())
    assert run.lines == ["n0" if "fork" in line else "n1"]


def test_all_exit_codes_are_listed(cluster):
    line = "-print-all-exitcodes", "-disable-auto-cleanup", "-hosts", "n1:3"
    run = cluster.muster(*line, *shell("exit $((MUSTER_RANK * 21))"), status=FAILURE)
    run.said(r"exit codes.*\b0\b.*\b21\b.*\b42")


def test_open_mpis_parameter_file(cluster):
    (cluster.home / ".openmpi").mkdir()
    text = "# mine\nrmaps_base_mapping_policy = node\nbtl = self,tcp\npml = cm\n"
    (cluster.home / ".openmpi/mca-params.conf").write_text(text)
    line = "-H", "n1:2,n2:2", *report("OMPI_MCA_btl", "OMPI_MCA_pml")
    run = cluster.muster(*line, env={"OMPI_MCA_pml": "ob1"})
    assert sorted(run.lines) == placed("n1 n2 n1 n2", "self,tcp ob1")


def test_prefix_and_path_find_the_program(cluster, scratch):
    (scratch / "mpi/bin").mkdir(parents=True)
    shutil.copy("/usr/bin/printenv", scratch / "mpi/bin/show")
    run = cluster.muster("-H", "n1", "--prefix", "mpi", "show", "LD_LIBRARY_PATH")
    assert run.lines[0].split(":")[0] == f"{scratch}/mpi/lib"
    run = cluster.muster("-H", "n1", "--path", scratch / "mpi/bin", "show", "MUSTER_RANK")
    assert run.lines == ["0"]


@pytest.mark.parametrize("name, folder", [("PATH", "bin"), ("LD_LIBRARY_PATH", "lib")])
def test_prefix_leads_an_exported_path(local, name, folder):
    run = local.muster("-n", 1, "--prefix", "/mpi", "-x", f"{name}=/usr/bin", "printenv", name)
    assert run.lines == [f"/mpi/{folder}:/usr/bin"]


def test_a_hostfile_may_be_a_pipe(cluster):
    run = cluster.muster("--hostfile", "/dev/stdin", *report(), input="n2 slots=1\n")
    assert run.lines == placed("n2")


def test_a_misspelt_option_gets_the_nearest(local):
    run = local.muster("--hostfiel", "hosts", "true", status=2)
    assert "--hostfile" in run.err and run.out == ""


@pytest.mark.libraries("intelmpi")
def test_intel_mpi(cluster, mpi):
    line = "-hosts n1,n2 -ppn 2 -bind-to none -genv FI_PROVIDER tcp"
    ranks = cluster.muster(*line.split(), mpi.program("allreduce")).records("rank")
    assert [(r.size, r.sum, r.local_size) for r in ranks] == [(4, 6, 2)] * 4
