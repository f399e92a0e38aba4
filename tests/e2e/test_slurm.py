"""Inside an allocation of a real Slurm, daemons start through srun."""

import hashlib
import os
import shutil

import pytest

from harness import MUSTER, wait_until
from jobs import UNTIL_GO, shell
from ssh_setups import links

pytestmark = pytest.mark.direct

CONFIGURATION = """
ClusterName=test
SlurmctldHost=n0
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=/run/munge.socket
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run/slurm-spool
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SlurmctldLogFile=/run/slurmctld.log
SlurmdLogFile=/run/slurmd.log
GresTypes=gpu
NodeName=n[1-3] CPUs=2 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES State=UP
"""


@pytest.fixture
def slurm(cluster, env, scratch):
    """slurmctld on n0 and slurmd on n1 to n3. Gives a function that runs muster under salloc."""
    if not shutil.which("slurmctld", path=env["PATH"]):
        pytest.skip("Slurm is not installed")
    env["SLURM_CONF"] = scratch / "slurm.conf"
    env["SLURM_CONF"].write_text(CONFIGURATION)
    # No plugin here uses cgroups, but slurmd looks for them unless it is told a version.
    (scratch / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (scratch / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
    key = scratch / "munge.key"
    key.write_bytes(os.urandom(128))
    key.chmod(0o600)
    hosts = cluster.hosts[:4]
    for host in hosts:
        host.change(
            "mkdir /run/slurm-spool\n"
            f"munged --force --key-file={key} --socket=/run/munge.socket --log-file=/run/munge.log"
            " --pid-file=/run/munge.pid --seed-file=/run/munge.seed >/dev/null 2>&1\n"
            f"{'slurmctld' if host is cluster.head else 'slurmd'} >/dev/null 2>&1"
        )

    def idle():
        return cluster.head.run("sinfo", "-hN", "-o", "%T", status=None).lines == ["idle"] * 3

    def allocated(*args, **options):
        return cluster.head.run("salloc", "-Q", "-w", "n1,n2", "-n", 4, MUSTER, *args, **options)

    wait_until(idle, "Slurm's nodes")
    yield allocated
    left = [task for host in hosts for task in host.tasks("muster")]
    for host in hosts:
        host.reboot()
    assert not left


@pytest.mark.slow
def test_an_allocation_needs_no_ssh(cluster, slurm):
    (cluster.home / ".ssh/authorized_keys").unlink()
    shutil.rmtree(cluster.home / ".cache/muster", ignore_errors=True)
    run = slurm("-v", "--oversubscribe", "hostname")
    assert sorted(run.lines) == ["n1", "n1", "n2", "n2"]
    assert links(run) == {"n1": "slurm", "n2": "slurm"}

    assert slurm("-n", 1, "printenv", "HF_TOKEN", env={"HF_TOKEN": "hush"}).lines == ["hush"]

    data = os.urandom(4 << 20)
    run = slurm("-n", 1, "cat", input=data)
    assert hashlib.sha1(run.stdout).digest() == hashlib.sha1(data).digest()
    slurm("-n", 3, "sh", "-c", "[ $MUSTER_RANK = 2 ] && exit 7; exec sleep 600", status=7)


@pytest.mark.slow
def test_mpi_in_an_allocation(slurm, mpi):
    slurm("--bind-to", "none", mpi.program("allreduce"))


def salloc(cluster, request, *command, **options):
    return cluster.head.run("salloc", "-Q", *request.split(), *command, **options)


GPUS = shell("echo $(hostname) ${CUDA_VISIBLE_DEVICES-none}")


@pytest.mark.slow
@pytest.mark.parametrize("gpus", ["--gpus=4", "--gpus-per-node=2", "--gpus-per-task=1"])
def test_ranks_get_the_gpus_of_their_job(cluster, slurm, gpus):
    run = salloc(cluster, f"-w n1,n2 -n4 {gpus}", MUSTER, "-v", *GPUS)
    assert sorted(run.lines) == ["n1 0,1"] * 2 + ["n2 0,1"] * 2
    assert links(run) == {"n1": "slurm", "n2": "slurm"}


@pytest.mark.slow
def test_each_host_keeps_its_own_grant(cluster, slurm, scratch):
    other = cluster.head.start("srun", "-w", "n1", "--gpus=1", *shell(f"echo up; {UNTIL_GO}"))
    other.expect("up")
    inside = "srun", "-N1", "-n1", "-w", "n1", "--overlap", MUSTER, "-n", 2, "--map-by", "node"
    run = salloc(cluster, "-w n1,n2 -n2 --gpus-per-node=1", *inside, *GPUS)
    assert sorted(run.lines) == ["n1 1", "n2 0"]
    (scratch / "go").touch()
    other.wait()


@pytest.mark.slow
def test_muster_inside_a_step(cluster, slurm):
    step = "srun", "-N1", "-n1", "-w", "n1", MUSTER
    run = salloc(cluster, "-w n1,n2 -n4", *step, "hostname")
    assert sorted(run.lines) == ["n1", "n1", "n2", "n2"]
    assert salloc(cluster, "-w n1,n2 -n4", *step, "-H", "localhost", "hostname").out == "n1\n"


@pytest.mark.slow
def test_a_heterogeneous_job(cluster, slurm):
    run = salloc(cluster, "-w n1 -n1 : -w n2 -n2", MUSTER, "-v", "hostname")
    assert sorted(run.lines) == ["n1", "n2", "n2"]
    assert links(run) == {"n1": "slurm", "n2": "slurm"}


@pytest.mark.slow
def test_leaving_the_allocation_is_said(cluster, slurm):
    assert slurm("-H", "n3", "hostname").said("n3", "outside|allocation").out == "n3\n"


@pytest.mark.parametrize("name", ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"])
def test_gpu_variables_of_the_head(cluster, name):
    def seen(value):
        return cluster.muster("-H", "n1", *shell(f"echo ${{{name}-none}}"), env={name: value}).out

    assert (seen("0,1"), seen("GPU-5ebe9f43")) == ("0,1\n", "none\n")
    (cluster.home / ".bashrc").write_text(f"export {name}=3\n")
    assert seen("0,1") == "3\n"


def test_ssh_is_used_where_srun_fails(cluster, env, scratch):
    (scratch / "srun").write_text("#!/bin/sh\necho 'srun: error: no such job' >&2; exit 1\n")
    (scratch / "srun").chmod(0o755)
    env.update(PATH=f"{scratch}:{env['PATH']}", SLURM_JOB_ID=1)
    assert links(cluster.muster("-v", "-H", "n1", "true").said("no such job")) == {"n1": "libssh2"}
    cluster.muster("--launcher", "slurm", "-H", "n1", "true", status=255).said("n1", "no such job")
