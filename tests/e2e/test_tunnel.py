"""--network ssh: the ranks' own TCP inside muster's links, on hosts that admit only ssh."""

import signal
import subprocess
from pathlib import Path

import pytest

from harness import MUSTER, wait_until
from jobs import THREE_HOSTS, TWO_HOSTS, muster_tasks, shell
from networks import add_network, block, received_bytes

TUNNEL = "--network", "ssh"
MEGABYTE = 1 << 20


@pytest.fixture
def walled(cluster):
    for name in "n1", "n2", "n3":
        block(cluster[name])
    return cluster


def sockets(scenario, options=TUNNEL):
    program = "/usr/bin/python3", Path(__file__).with_name("sockets.py"), scenario
    return "-H", "n1,n2", *options, *program


@pytest.mark.libraries("openmpi4", "openmpi5", "mpich5", "intelmpi")
@pytest.mark.slow_but_for("openmpi5")
def test_a_large_all_to_all_arrives_whole(walled, mpi):
    """The user's own choice of interface would lead into the wall."""
    pins = {"OMPI_MCA_btl_tcp_if_exclude": "lo", "FI_TCP_IFACE": "eth0"}
    run = walled.muster(*THREE_HOSTS, *TUNNEL, mpi.program("alltoall"), 4 * MEGABYTE, env=pins)
    assert [rank.bytes for rank in run.records("checked")] == 6 * [24 * MEGABYTE]
    assert run.err == ""


@pytest.mark.libraries("openmpi5", "mpich5")
def test_libraries_that_would_choose_ucx_are_steered(walled, mpi):
    unset = {name: None for name in ("OMPI_MCA_pml", "MPIR_CVAR_CH4_NETMOD", "FI_PROVIDER")}
    assert len(walled.muster(*TWO_HOSTS, *TUNNEL, mpi.program("allreduce"), env=unset).lines) == 4


@pytest.mark.direct
@pytest.mark.libraries("openmpi4")
def test_a_user_who_is_not_root_on_hosts_with_one_address(walled, mpi):
    for name in "n0", "n1", "n2":
        add_network(walled[name], "home", "192.168.1.5/24")
    block(walled.head)
    line = MUSTER, "-H", "n0:2,n1:2,n2:2", mpi.program("alltoall"), MEGABYTE
    run = walled.head.run(*line, account="guest", env={"MUSTER_NETWORK": "ssh"})
    assert len(run.records("checked")) == 6


def test_a_job_grows_through_the_tunnel(walled, mpi):
    run = walled.muster("-H", "n1", *TUNNEL, mpi.program("grow", "examples"), "n2", "n3", "n1")
    assert run.lines[-1] == "grew onto n1: 4 processes"


def test_ranks_on_one_host_use_shared_memory(cluster, mpi):
    before = received_bytes(cluster["n1"], "lo")
    cluster.muster("-H", "n1:3", *TUNNEL, mpi.program("alltoall"), 4 * MEGABYTE)
    assert received_bytes(cluster["n1"], "lo") - before < MEGABYTE


@pytest.mark.parametrize("options", [TUNNEL, ()], ids=["asked", "unasked"])
def test_plain_sockets_by_name_or_address(walled, options):
    assert walled.muster(*sockets("echo", options)).lines == 2 * ["echoed"]


def test_a_full_backlog_only_delays(walled):
    assert walled.muster(*sockets("backlog")).lines == ["0 1 2 3 4 5 6 7"]


def test_listeners_may_share_a_port(walled):
    assert walled.muster(*sockets("reuseport")).lines == ["40 answered"]


def test_a_nonblocking_connect_does_not_wait_for_the_far_host(cluster, scratch):
    serve = "l = __import__('socket').create_server(('', 7000)); print('up', flush=True)\n"
    serve += "p = l.accept()[0]; p.sendall(p.makefile('rb').read().upper())"
    cluster["n2"].start("/usr/bin/python3", "-c", serve).expect("up")
    run = cluster.start_muster(*sockets("nonblocking"))
    run.expect("listening")
    daemons = muster_tasks(cluster["n2"])
    for task in daemons:
        task.kill(signal.SIGSTOP)
    (scratch / "stopped").touch()
    run.expect("begun; 0 ready")
    for task in daemons:
        task.kill(signal.SIGCONT)
    assert run.wait().lines[-1] == "hello hello ECONNREFUSED HELLO"


def test_what_is_sent_just_before_a_close_or_an_exit_arrives(cluster):
    serve = "import socket as s; l = s.create_server(('', 7000)); print('up', flush=True)\n"
    serve += "p = l.accept()[0]; input(); print(len(p.makefile('rb').read()))"
    stranger = cluster["n2"].start("/usr/bin/python3", "-c", serve, stdin=subprocess.PIPE)
    stranger.expect("up")
    assert cluster.muster(*sockets("hurried")).lines == ["200 arrived"]
    stranger.popen.stdin.write(b"\n")
    assert stranger.wait().lines[-1] == str(MEGABYTE)


@pytest.mark.direct
def test_a_removed_hosts_last_data_arrives(walled, scratch):
    lab = "--cluster", "lab"
    walled.muster(*lab, "--start", "-H", "n1,n2")
    try:
        run = walled.start_muster(*lab, *sockets("last_data"))
        (sent,) = run.expect(r"sent (\d+)")
        walled.muster(*lab, "--remove-host", "n2")
        wait_until(lambda: not muster_tasks(walled["n2"]), "n2 to leave")
        (scratch / "left").touch()
        assert run.wait().lines[-1] == f"read {sent}" and int(sent) > MEGABYTE
    finally:
        walled.muster(*lab, "--stop")


def test_only_the_runs_own_ranks_are_reached_and_the_rest_goes_direct(cluster):
    block(cluster["n2"], "reject with icmp type host-prohibited")
    listen = "import socket as s; l = s.create_server(('', 7000)); print('up', flush=True); input()"
    strangers = [
        cluster[name].start("/usr/bin/python3", "-c", listen, stdin=subprocess.PIPE)
        for name in ("n0", "n2")
    ]
    for stranger in strangers:
        stranger.expect("up")
    run = cluster.muster(*sockets("limits"))
    assert run.lines == ["ECONNREFUSED EHOSTUNREACH ok ECONNREFUSED ECONNREFUSED EHOSTUNREACH"]


def test_muster_listens_on_nothing_but_loopback(walled):
    run = walled.start_muster(*sockets("reset"))
    run.expect("connected")
    for host in walled.hosts[:3]:
        lines = [line for line in host.run("ss", "-Hltunp").lines if '"muster' in line]
        assert all(line.split()[4].startswith("127.") for line in lines), lines
    run.signal(signal.SIGINT)
    run.wait(status=130)


@pytest.mark.unsanitized
@pytest.mark.direct
def test_a_stalled_rank_holds_up_nobody_and_costs_bounded_memory(walled):
    run = walled.start_muster(*sockets("stall"))
    run.expect("answered")
    assert max(task.kibibytes("VmHWM") for task in muster_tasks(*walled.hosts)) < 64 << 10
    run.signal(signal.SIGINT)
    run.wait(status=130)


def test_resets_cross_and_a_lost_host_resets_its_streams(walled):
    run = walled.start_muster("--keep-going", *sockets("reset"))
    run.expect("connected")
    wait_until(lambda: walled["n2"].tasks("python3"), "the rank")
    for task in muster_tasks(walled["n2"]):
        task.kill(signal.SIGSTOP)
    walled["n2"].crash()
    run.wait(status=255)
    assert run.lines == [
        "reset ECONNRESET",
        "closed EPIPE",
        "connected",
        "lost ECONNRESET EHOSTUNREACH",
    ]


def test_a_program_that_cannot_be_served_is_told_so(local, scratch):
    (scratch / "main.c").write_text(
        """#include <unistd.h>
        int main(void) {
            static const char line[] = "cmd=init pmi_version=1 pmi_subversion=1\\ncmd=finalize\\n";
            char answer[256];
            return write(7, line, sizeof line - 1) < 0 || read(7, answer, sizeof answer) <= 0;
        }"""
    )
    subprocess.check_call(
        "cc -static -o static main.c && cc -o plain main.c", shell=True, cwd=scratch
    )
    line = "-n", 1, *TUNNEL
    local.muster(*line, "./static", status=126).said("--network ssh", "static", "statically")
    local.muster(*line, *shell("./static; true")).said("cannot serve", "statically")
    local.muster(*line, "env", "-u", "LD_PRELOAD", "./plain").said("cannot serve", "LD_PRELOAD")
    assert local.muster(*line, *shell("./plain; true")).err == ""
    titled = "$0 = 'x' x 9999; open(P, '+<&=7'); syswrite(P, qq(cmd=init pmi_version=1\\n))"
    titled += "; <P>; syswrite(P, qq(cmd=finalize\\n)); <P>"
    assert local.muster(*line, "perl", "-e", titled).err == ""
