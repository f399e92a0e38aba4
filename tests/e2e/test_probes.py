"""--network auto, the default: ranks find a way that works on networks that get in their way."""

import importlib.util
import re
import subprocess

import pytest

from harness import FAILURE, MUSTER, ROOT
from jobs import THREE_HOSTS, TWO_HOSTS, UNTIL_GO, shell
from networks import (
    add_dead_end,
    add_ipv6,
    add_network,
    block,
    join_vpn,
    received_bytes,
    use_ipv6_alone,
)

ALL_LIBRARIES = pytest.mark.libraries("openmpi4", "openmpi5", "mpich5", "intelmpi")
MEGABYTE = 1 << 20
TRAIN = "--torch", "-H", "n1:2,n2:1", "/usr/bin/python3", ROOT / "examples/train.py"
TRAINED = [f"rank {rank} of 3: 1.00" for rank in range(3)]
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")


def exchange(cluster, mpi, *options, ranks=4, size=MEGABYTE):
    run = cluster.muster(*options, mpi.program("alltoall"), size)
    assert len(run.records("checked")) == ranks
    return run


def plans_of(cluster, *options, **more):
    return cluster.muster("--dry-run", "--display-plan", *options, "true", **more).plans()


def has_tunnel(cluster, *options, **more):
    return {"tunnel" in plan for plan in plans_of(cluster, *options, **more)} == {True}


def connections_accepted(host):
    names, counts = host.run("grep", "^Tcp:", "/proc/net/snmp").lines
    return int(counts.split()[names.split().index("PassiveOpens")])


@pytest.fixture
def homes(cluster):
    """n1 and n2 are in two homes with one subnet. Only a VPN joins them."""
    for name, address in ("n1", "192.168.1.5/24"), ("n2", "192.168.1.6/24"):
        add_dead_end(cluster[name], "wlan0", address)
        block(cluster[name], match="iifname eth0")
        join_vpn(cluster[name])


def test_a_healthy_cluster_gets_no_setting_and_no_library(cluster):
    run = cluster.muster("-H", "n1,n2,n3", "--explain", *shell("echo [$LD_PRELOAD$FI_TCP_IFACE]"))
    assert run.lines.count("[]") == 3 and run.err == ""
    assert re.search(r"n\[1-3\] reach each other on eth0 in [\d.]+ ms \(6 paths\)", run.out)


@pytest.mark.direct
def test_what_pays_nothing_is_not_probed(cluster):
    def probes(*options):
        before = connections_accepted(cluster["n2"])
        cluster.muster(*options, "true")
        return connections_accepted(cluster["n2"]) - before - 1

    cluster.muster("-H", "n2", "true")  # which may copy muster there
    assert probes("-H", "n1,n2") == probes("-H", "n1,n2", "--pmi", "none", "--torch") == 1
    assert probes("-H", "n2:2,n1:2", "-n", 2) == 0
    for option in ("--network", "direct"), ("--network", "ssh"), ("--pmi", "none"):
        assert probes("-H", "n1,n2", *option) == 0


@pytest.mark.direct
def test_a_standing_cluster_remembers_until_something_changes(cluster):
    def probes(command="true", status=0):
        before = connections_accepted(cluster["n2"])
        cluster.muster(*lab, command, status=status)
        return connections_accepted(cluster["n2"]) - before

    lab = "--cluster", "lab"
    cluster.muster(*lab, "--start", "-H", "n1,n2")
    try:
        assert [probes(), probes(), probes("false", 1), probes(), probes()] == [1, 0, 0, 1, 0]
        assert "muster" not in cluster["n2"].run("ss", "-Hltnp").out
    finally:
        cluster.muster(*lab, "--stop")


@ALL_LIBRARIES
@pytest.mark.slow_but_for("openmpi5")
@pytest.mark.parametrize(
    "action, why",
    [("drop", "no answer"), ("reject", "refused"), ("reject with tcp reset", "refused")],
)
def test_a_wall_is_passed_and_named_once(cluster, mpi, action, why):
    for name in "n1", "n2":
        block(cluster[name], action)
    (line,) = exchange(cluster, mpi, *TWO_HOSTS).err.splitlines()
    assert "between n[1-2] goes through ssh" in line and "ports 1024-65535" in line
    assert f"n[1-2] cannot reach each other on eth0: {why}" in line


def test_a_job_that_carries_nothing_hears_nothing(cluster):
    block(cluster["n2"])
    assert cluster.muster("-H", "n1,n2", "hostname").err == ""


@ALL_LIBRARIES
@pytest.mark.slow_but_for("openmpi4", "mpich5")
def test_a_second_network_that_joins_nothing(cluster, mpi):
    for name, address in ("n1", "10.1.0.1/24"), ("n2", "10.1.0.2/24"):
        add_dead_end(cluster[name], "ib0", address)
    assert exchange(cluster, mpi, *TWO_HOSTS).err == ""


@pytest.mark.libraries("openmpi4")
def test_the_users_exclusions_are_extended(cluster, mpi, homes):
    run = exchange(cluster, mpi, *TWO_HOSTS, "--mca", "btl_tcp_if_exclude", "lo", size=1000)
    assert run.err == ""


def test_a_silent_pair_is_not_hidden_by_a_network_that_answers(cluster):
    for name in "n1", "n2", "n3":
        add_network(cluster[name], "one", f"10.88.0.{name[1]}/24")
        add_network(cluster[name], "two", f"10.89.0.{name[1]}/24")
    block(cluster["n3"], match="ip saddr 10.88.0.1")
    for plan in plans_of(cluster, "-H", "n1,n2,n3"):
        assert "OMPI_MCA_btl_tcp_if_include=two" in plan["network"]


@pytest.mark.direct
def test_a_named_bridge_that_is_not_probed_is_trusted(cluster):
    for name in "n1", "n2":
        add_network(cluster[name], "cni0", f"10.244.{name[1]}.1/24")
    assert "fail" not in cluster.muster("--check", "-H", "n1,n2", "--iface", "cni0").out


@pytest.mark.libraries("mpich5")
def test_a_spawn_follows_the_users_variable(cluster, mpi, homes):
    line = "-H", "n1", mpi.program("grow", "examples"), "n2"
    run = cluster.muster(*line, env={"FI_TCP_IFACE": "tun0"})
    assert run.lines == ["grew onto n2: 2 processes"]


@ALL_LIBRARIES
@pytest.mark.slow_but_for("mpich5")
def test_the_faster_network_is_taken(cluster, mpi):
    """A macvlan has the speed of the device below it, which itself counts as virtual."""
    for name in "n1", "n2":
        add_network(cluster[name], "fast", f"10.88.0.{name[1]}/24")
    exchange(cluster, mpi, *TWO_HOSTS)
    assert received_bytes(cluster["n2"], "fast") > 4 * MEGABYTE


@ALL_LIBRARIES
@pytest.mark.slow_but_for("openmpi5", "mpich5")
def test_two_homes_use_their_vpn(cluster, mpi, homes):
    assert exchange(cluster, mpi, *TWO_HOSTS, size=MEGABYTE // 4).err == ""
    assert received_bytes(cluster["n2"], "tun0") > MEGABYTE


@needs_torch
@pytest.mark.slow
def test_torch_uses_the_vpn(cluster, homes):
    run = cluster.muster(*TRAIN)
    assert sorted(run.lines) == TRAINED and run.err == ""


def test_torch_is_given_the_vpns_address(cluster, homes):
    assert cluster.muster(*TRAIN[:3], *shell("echo $MASTER_ADDR")).lines == 3 * ["100.64.0.2"]


@needs_torch
@pytest.mark.slow
def test_torch_passes_a_wall(cluster):
    block(cluster["n1"])
    assert sorted(cluster.muster(*TRAIN).said("goes through ssh").lines) == TRAINED


@ALL_LIBRARIES
@pytest.mark.slow_but_for("mpich5")
@pytest.mark.parametrize("hosts", ["n1:4", "n1:2,n2:2"])
def test_a_vpn_that_drops_the_hosts_own_traffic(cluster, mpi, hosts):
    join_vpn(cluster["n1"])
    block(cluster["n1"], match="ip daddr 100.64.0.2", spared=())
    over_tcp = "-x", "MPIR_CVAR_NOLOCAL=1", "-x", "I_MPI_FABRICS=ofi", "--mca", "btl", "tcp,self"
    assert exchange(cluster, mpi, "-H", hosts, *over_tcp).err == ""
    assert "FI_TCP_IFACE=eth0" in plans_of(cluster, "-H", hosts)[0]["network"]


@pytest.mark.direct
@ALL_LIBRARIES
@pytest.mark.slow_but_for("openmpi4", "mpich5")
@pytest.mark.parametrize("version", [4, 6])
def test_two_servers_pass_the_laptop_by(cluster, mpi, version):
    """The head is the laptop: it can call out, but not be called. Each server gets 12 MiB from the
    other and 3 MiB from the laptop."""
    block(cluster.head)
    for name in ("n1", "n2") if version == 6 else ():
        add_ipv6(cluster[name])
        block(cluster[name], match="meta nfproto ipv4")
    cluster.muster("-H", "n1,n2", "true")  # which may copy muster there
    before = received_bytes(cluster.head, "eth0")
    run = exchange(cluster, mpi, "-H", "n0:1,n1:3,n2:3", ranks=7)
    run.said("between n0 and the other hosts goes through ssh")
    assert 6 * MEGABYTE < received_bytes(cluster.head, "eth0") - before < 8 * MEGABYTE


@needs_torch
@pytest.mark.slow
@pytest.mark.parametrize("version", [4, 6])
def test_torch_with_a_laptop(cluster, version):
    block(cluster["n3"])
    for name in ("n1", "n2") if version == 6 else ():
        add_ipv6(cluster[name])
        block(cluster[name], match="meta nfproto ipv4")
    assert sorted(cluster.muster("--torch", "-H", "n1,n2,n3", *TRAIN[3:]).lines) == TRAINED


@pytest.mark.libraries("openmpi4")
def test_a_translated_source_address_counts_as_a_wall(cluster, mpi):
    cluster["n1"].change(
        """
        ip addr add 10.77.9.9/32 dev lo
        nft 'table ip nat { chain out { type nat hook postrouting priority 100;
             ip daddr 10.77.0.3 tcp dport != 22 snat to 10.77.9.9; }; }'
        """
    )
    exchange(cluster, mpi, *TWO_HOSTS).said("NAT changes the source address")


@pytest.mark.direct
@ALL_LIBRARIES
@pytest.mark.slow_but_for("openmpi5", "mpich5")
def test_ipv6_alone(cluster, mpi):
    use_ipv6_alone(cluster)
    assert exchange(cluster, mpi, *TWO_HOSTS).err == ""
    block(cluster["n2"])
    exchange(cluster, mpi, *THREE_HOSTS, ranks=6).said("cannot reach n2 at fd77::3 on eth0")


@pytest.mark.direct
@needs_torch
def test_torch_with_ipv6_alone(cluster):
    use_ipv6_alone(cluster)
    assert sorted(cluster.muster(*TRAIN).lines) == TRAINED
    run = cluster.muster(*TRAIN[:3], *shell("echo $MASTER_ADDR $JAX_COORDINATOR_ADDRESS"))
    assert re.fullmatch(r"fd77::2 \[fd77::2\]:\d+", run.lines[0])


@ALL_LIBRARIES
@pytest.mark.slow_but_for("openmpi4")
@pytest.mark.parametrize("walled", ["ipv4", "ipv6"])
def test_a_wall_for_one_ip_version(cluster, mpi, walled):
    for name in "n1", "n2":
        add_ipv6(cluster[name])
        block(cluster[name], match=f"meta nfproto {walled}")
    assert exchange(cluster, mpi, *TWO_HOSTS).err == ""


@pytest.mark.slow_but_for("mpich5")
def test_a_range_of_ports_that_is_open_is_found(cluster, mpi, env):
    block(cluster["n2"], match="tcp dport != 20000-20099")
    assert has_tunnel(cluster, *TWO_HOSTS)
    env.update(
        OMPI_MCA_btl_tcp_port_min_v4=20000,
        FI_TCP_PORT_LOW_RANGE=20000,
        FI_TCP_PORT_HIGH_RANGE=20099,
    )
    assert exchange(cluster, mpi, *TWO_HOSTS).err == ""


@pytest.mark.slow_but_for("mpich5")
def test_a_spawn_gets_the_address_that_its_parents_reach(cluster, mpi, homes):
    add_dead_end(cluster["n3"], "wlan0", "192.168.1.5/24")
    block(cluster["n3"], match="iifname eth0")
    join_vpn(cluster["n3"])
    run = cluster.muster("-H", "n1:1,n2:1", mpi.program("grow", "examples"), "n3")
    assert run.lines[-1] == "grew onto n3: 3 processes" and "through ssh" not in run.err


@pytest.mark.libraries("openmpi5")
def test_open_mpi_5_grows_from_one_host_onto_any_of_its_networks(cluster, mpi, homes):
    run = cluster.muster("-H", "n1", mpi.program("grow", "examples"), "n2")
    assert run.lines[-1] == "grew onto n2: 2 processes"


@pytest.mark.libraries("openmpi4")
def test_open_mpi_4_grows_only_onto_its_first_network(cluster, mpi, homes):
    line = "-H", "n1", mpi.program("grow", "examples"), "n2"
    cluster.muster(*line, status=FAILURE).said("could not spawn", "--iface")
    assert cluster.muster("--iface", "tun0", *line).lines[-1] == "grew onto n2: 2 processes"


@pytest.mark.slow_but_for("openmpi4")
def test_a_spawn_that_only_a_tunnel_could_join_fails(cluster, mpi):
    block(cluster["n3"], "reject")
    run = cluster.muster("-H", "n1", mpi.program("grow", "examples"), "n2", "n3", status=FAILURE)
    run.said("could not spawn", r"n\[1-2\] cannot reach n3 at 10\.77\.0\.4", "--network ssh")
    assert run.lines == ["grew onto n2: 2 processes"]


@pytest.mark.slow_but_for("openmpi5")
def test_a_job_with_a_tunnel_grows_onto_any_host(cluster, mpi):
    for name in "n1", "n4":
        block(cluster[name], "reject")
    line = "-H", "n1:1,n2:1", "--explain", mpi.program("grow", "examples"), "n3", "n4"
    run = cluster.muster(*line)
    assert run.lines[-1] == "grew onto n4: 4 processes"
    assert "n[2-3] connect directly, on eth0" in run.out


@pytest.mark.direct
def test_ranks_that_may_be_called_directly_admit_no_stranger(cluster, scratch):
    serve = """if True:
        import os, socket
        listener = socket.create_server((os.environ["MUSTER_ADDRESS"], 7000))
        print("on", listener.getsockname()[0], flush=True)
        peer, source = listener.accept()
        print("from", source[0], peer.getpeername()[0], peer.getsockname()[0])"""
    call = "import socket, sys; socket.create_connection((sys.argv[1], 7000)).recv(1)"
    block(cluster["n3"], "reject")
    line = "-H", "n1", "-n", 1, "/usr/bin/python3", "-c", serve, ":", "-H", "n2", "-n", 1
    line += shell(f"{UNTIL_GO}; /usr/bin/python3 -c '{call}' 240.240.0.1")
    line += ":", "-H", "n3", "-n", 1, "true"
    run = cluster.start_muster(*line)
    run.expect("^on ")
    cluster["n4"].run("/usr/bin/python3", "-c", call, "n1")
    (scratch / "go").touch()
    assert run.wait().lines == ["on 240.240.0.1", "from 240.240.0.2 240.240.0.2 240.240.0.1"]
    assert run.err == ""


def test_a_restart_looks_again(cluster):
    wall = "table inet wall { chain input { type filter hook input priority 0;"
    wall += " tcp dport > 1023 ct state new reject; }; }"
    script = "echo $MUSTER_RESTART_COUNT ${MUSTER_ADDRESS+tunnel}; [ $MUSTER_RANK = 0 ] && exit"
    script += f"; [ $MUSTER_RESTART_COUNT = 1 ] || ! nft '{wall}'"
    cluster["n2"].changed = True
    run = cluster.muster("-H", "n1,n2", "--max-restarts", 1, "--grace", 0, *shell(script))
    assert "0" in run.lines and run.lines.count("1 tunnel") == 2


@pytest.mark.direct
def test_the_users_own_choice_wins(cluster):
    for name in "n1", "n2":
        add_network(cluster[name], "fast", f"10.88.0.{name[1]}/24")
    for option in ("--iface", "eth0"), ("--mca", "btl_tcp_if_include", "10.77.0.0/16"):
        assert "FI_TCP_IFACE=eth0" in plans_of(cluster, *TWO_HOSTS, *option)[0]["network"]
    block(cluster["n2"], "reject")
    assert has_tunnel(cluster, *TWO_HOSTS)
    assert not has_tunnel(cluster, *TWO_HOSTS, env={"FI_TCP_IFACE": "eth0"})
    for option in ("--iface", "eth0"), ("--network", "direct"):
        assert not has_tunnel(cluster, *TWO_HOSTS, *option)
        assert cluster.muster(*TWO_HOSTS, *option, "true").err == ""


@pytest.mark.slow
def test_a_named_interface_behind_a_wall_ends_the_job_with_the_cause(cluster, mpi):
    for name in "n1", "n2":
        block(cluster[name])
    line = *TWO_HOSTS, "--iface", "eth0", mpi.program("alltoall"), MEGABYTE
    cluster.muster(*line, status=FAILURE).said(r"cannot reach each other on eth0", "--iface")


def test_a_static_program_behind_a_wall_ends_with_the_cause(cluster, scratch):
    """It speaks PMI as a static MPICH would, and then waits for its peer, or not."""
    (scratch / "main.c").write_text(
        """#include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        static void ask(const char *line) {
            int fd = atoi(getenv("PMI_FD"));
            char answer[256];
            if (write(fd, line, strlen(line)) < 0 || read(fd, answer, sizeof answer) <= 0) exit(1);
        }
        int main(int argc, char **argv) {
            ask("cmd=init pmi_version=1 pmi_subversion=1\\n");
            if (argc > 1) pause();
            ask("cmd=finalize\\n");
        }"""
    )
    subprocess.check_call(["cc", "-static", "-o", "static", "main.c"], cwd=scratch)
    block(cluster["n2"], "reject")
    assert cluster.muster("-H", "n1,n2", "./static").err == ""
    run = cluster.muster("-H", "n1,n2", "./static", "wait", status=1)
    run.said("no way", r"n1 cannot reach n2 at 10\.77\.0\.3 on eth0: refused", "statically")


@pytest.mark.direct
def test_hosts_with_rdma_keep_it_behind_a_wall(cluster):
    for name in "n1", "n2":
        block(cluster[name], "reject")
        cluster[name].change(
            """
            mount -t tmpfs none /sys/class; mkdir -p /sys/class/infiniband/mlx5_0/ports/1
            echo '4: ACTIVE' >/sys/class/infiniband/mlx5_0/ports/1/state
            """
        )
    kept = plans_of(cluster, "-H", "n1,n2")[0]["network"]
    assert "UCX_NET_DEVICES=lo,mlx5_0:1" in kept and "FI_PROVIDER=tcp" not in kept
    assert "FI_PROVIDER=tcp" in plans_of(cluster, "-H", "n1,n2,n3")[0]["network"]


@pytest.mark.direct
def test_check_shows_each_way_to_a_user_who_is_not_root(cluster):
    def check(*options, status=0):
        line = MUSTER, "--check", "-H", "n1,n2,n3", *options
        return cluster.head.run(*line, account="guest", status=status).out

    out = check()
    assert "(6 paths tried)" in out and "n[1-3] reach each other on eth0" in out
    block(cluster["n2"], "reject with tcp reset")
    out = check()
    assert "n[1,3] cannot reach n2 at 10.77.0.3 on eth0: refused (2 paths)" in out
    assert "n[1,3] connect directly, on eth0" in out and "A job gets the tunnel" in out
    assert "An MPI job would fail" in check("--iface", "eth0", status=1)
    assert "paths" not in check("--network", "direct")


@pytest.mark.direct
def test_check_sees_what_a_vpn_joins(cluster, homes):
    out = cluster.muster("--check", "-H", "n1,n2").out
    assert "n[1-2]: ranks use tun0" in out and "n[1-2] reach each other on tun0" in out
    assert "n[1-2] cannot reach each other on wlan0" in out


@pytest.mark.direct
def test_a_probes_listener_tells_a_stranger_nothing(cluster):
    """n2 listens for as long as n1's probe of it waits for an answer."""
    block(cluster["n2"], match="ip saddr 10.77.0.2 tcp dport 20000")
    knock = """if True:
        import socket, time
        print("ready", flush=True)
        while (peer := socket.socket()).connect_ex(("n2", 20000)):
            time.sleep(0.01)
        peer.sendall(32 * b"0")
        print(peer.recv(100))"""
    stranger = cluster["n3"].start("/usr/bin/python3", "-c", knock)
    stranger.expect("ready")
    cluster.muster("--check", "-H", "n1,n2", env={"UCX_TCP_PORT_RANGE": "20000-20000"})
    assert stranger.wait(status=1).said("ConnectionResetError").lines == ["ready"]
