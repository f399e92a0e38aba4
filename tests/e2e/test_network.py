"""The interfaces that ranks are told to use, unasked and with --iface. See also test_probes.py."""

import re

import pytest

from harness import FAILURE, wait_until
from jobs import TWO_HOSTS, shell
from networks import add_bridge, add_network, block, received_bytes

ALL_LIBRARIES = "openmpi4", "openmpi5", "mpich5", "intelmpi"
INCLUDE, EXCLUDE = "OMPI_MCA_btl_tcp_if_include", "OMPI_MCA_btl_tcp_if_exclude"
MEGABYTE = 1 << 20


def settings(run):
    """Each host's variables, from --display-plan."""
    return {
        plan["host"]: dict(entry.split("=", 1) for entry in plan.get("network", []))
        for plan in run.plans()
    }


def plan_for(cluster, *args, **options):
    return settings(cluster.muster("--dry-run", "--display-plan", *args, "true", **options))


def seen_by_rank(cluster, *args, **options):
    lines = cluster.muster("-H", "n1", *args, **options).lines
    return dict(line.split("=", 1) for line in lines if "=" in line)


@pytest.fixture
def two_networks(cluster):
    """n1 and n2 are also on 10.88.0.0/24, under different names."""
    add_network(cluster["n1"], "fast1", "10.88.0.1/24")
    add_network(cluster["n2"], "fast2", "10.88.0.2/24")


@pytest.mark.libraries(*ALL_LIBRARIES)
def test_ranks_keep_off_a_bridge_that_both_hosts_have(cluster, mpi):
    for name in "n1", "n2":
        add_bridge(cluster[name])
    run = cluster.muster(*TWO_HOSTS, "--explain", mpi.program("alltoall"), MEGABYTE)
    assert len(run.records("checked")) == 4 and "warning" not in run.err
    assert re.search(r"n\[1-2\]: ranks use eth0; the fastest network that joins all", run.out)


def test_a_run_that_begins_on_one_host_can_grow(cluster, mpi):
    for name, bridge in ("n1", "docker0"), ("n2", "virbr0"), ("n3", "other"):
        add_bridge(cluster[name], bridge)
    add_network(cluster["n2"], "extra", "10.88.0.2/24")
    run = cluster.muster("-H", "n1", mpi.program("grow", "examples"), "n2", "n3")
    assert run.lines[-1] == "grew onto n3: 3 processes"


@pytest.mark.parametrize("option", [("--network", "direct"), ("--pmi", "none")], ids=str)
def test_without_probes_only_something_suspicious_gets_a_setting(cluster, two_networks, option):
    for name in "n2", "n3":
        add_bridge(cluster[name], "lab", "192.168.9.1/24")
    plans = plan_for(cluster, *option, "-H", "n1,n2,n3,n4")
    assert plans["n1"] == plans["n4"] == {}
    assert plans["n2"] == {
        INCLUDE: "eth0,fast2",
        "FI_TCP_IFACE": "eth0",
        "FI_SOCKETS_IFACE": "eth0",
        "UCX_NET_DEVICES": "eth0,fast2",
        "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE": "eth0",
        "NCCL_SOCKET_IFNAME": "=eth0",
        "GLOO_SOCKET_IFNAME": "eth0",
    }
    assert plan_for(cluster, *option, "-H", "n1,n2") == {"n1": {}, "n2": {}}


def test_a_bridge_is_kept_for_a_host_that_is_its_guest(cluster):
    add_network(cluster["n1"], "virbr0", "192.168.122.1/24")
    add_network(cluster["n2"], "ens3", "192.168.122.7/24")
    assert plan_for(cluster, "--network", "direct", "-H", "n1,n2")["n1"] == {}
    block(cluster["n1"], match="iifname eth0")
    assert plan_for(cluster, "-H", "n1,n2")["n1"][INCLUDE] == "virbr0"
    assert plan_for(cluster, "--network", "direct", "-H", "n1,n3")["n1"][INCLUDE] == "eth0"


@pytest.mark.direct
def test_infiniband_stays_open_to_ucx(cluster):
    add_bridge(cluster["n1"])
    cluster["n1"].change(
        """
        mount -t tmpfs none /sys/class; cd /sys/class
        mkdir -p infiniband/mlx5_0/ports/1 infiniband/mlx5_0/ports/2
        echo '4: ACTIVE' >infiniband/mlx5_0/ports/1/state
        echo '1: DOWN' >infiniband/mlx5_0/ports/2/state
        """
    )
    for option in [], ["--iface", "eth0"]:
        assert plan_for(cluster, "-H", "n1", *option)["n1"]["UCX_NET_DEVICES"] == "eth0,mlx5_0:1"


def test_what_the_user_set_wins(cluster, scratch):
    add_bridge(cluster["n1"])
    assert seen_by_rank(cluster, "env")[INCLUDE] == "eth0"
    seen = seen_by_rank(
        cluster, "--mca", "btl_tcp_if_exclude", "lo", "env", env={"FI_TCP_IFACE": "x"}
    )
    assert INCLUDE not in seen and (seen["FI_TCP_IFACE"], seen["UCX_NET_DEVICES"]) == ("x", "eth0")

    (scratch / "wrapper").write_text(f"#!/bin/sh\nexport {EXCLUDE}=lo,docker0\nexec env\n")
    (scratch / "wrapper").chmod(0o755)
    for line in ["./wrapper"], ["sh", "wrapper"]:
        assert INCLUDE not in seen_by_rank(cluster, *line)
    assert INCLUDE not in seen_by_rank(cluster, "env", f"{EXCLUDE}=lo", "env")


@pytest.mark.libraries("openmpi4")
def test_a_hosts_own_settings_files_win(cluster, mpi):
    for name in "n1", "n2":
        add_bridge(cluster[name])
    cluster["n1"].change(
        """
        echo 'btl_tcp_if_exclude = lo,docker0' >>/etc/openmpi/openmpi-mca-params.conf
        echo NCCL_SOCKET_IFNAME=ib >/etc/nccl.conf
        """
    )
    seen = seen_by_rank(cluster, "env")
    assert INCLUDE not in seen and "NCCL_SOCKET_IFNAME" not in seen and "FI_TCP_IFACE" in seen
    for option in [], ["--network", "ssh"]:
        cluster.muster(*TWO_HOSTS, *option, mpi.program("allreduce"))


@pytest.mark.direct
def test_a_standing_cluster_hears_of_a_new_bridge(cluster):
    lab = "--cluster", "lab"
    cluster.muster(*lab, "--start", "-H", "n1,n2")
    try:
        assert plan_for(cluster, *lab)["n1"] == {}
        add_bridge(cluster["n1"])
        wait_until(lambda: plan_for(cluster, *lab)["n1"], "the new setting")
    finally:
        cluster.muster(*lab, "--stop")


@pytest.mark.libraries(*ALL_LIBRARIES)
def test_iface_takes_a_subnet_whatever_its_interfaces_are_called(cluster, mpi, two_networks):
    for name in "n1", "n2":
        block(cluster[name], match="iifname eth0")
    cluster.muster(*TWO_HOSTS, "--iface", "10.88.0.0/24", mpi.program("alltoall"), MEGABYTE)
    assert received_bytes(cluster["n2"], "fast2") > 4 * MEGABYTE


def test_iface_names_what_a_host_has_instead(cluster, two_networks):
    assert (
        seen_by_rank(cluster, "env", env={"MUSTER_IFACE": "fast1"})["GLOO_SOCKET_IFNAME"] == "fast1"
    )
    assert plan_for(cluster, "-H", "n1,n2", "-iface", "fast1,fast2")["n2"][INCLUDE] == "fast2"
    run = cluster.muster("-H", "n1,n2", "--iface", "fast1", *shell("echo started"), status=2)
    run.said("n2", "fast1", r"eth0 10\.77\.0\.3/16", r"fast2 10\.88\.0\.2/24")
    assert run.out == ""
    cluster.muster("--iface", "10.88.0/24", "true", status=2).said("not a subnet")


@pytest.mark.libraries("openmpi4")
def test_a_spawn_onto_a_host_without_the_interface_fails(cluster, mpi, two_networks):
    line = "-H", "n1", "--iface", "10.88.0.0/24", mpi.program("grow", "examples"), "n2", "n3"
    run = cluster.muster(*line, status=FAILURE).said(r"n3: it has no interface 10\.88\.0\.0/24")
    assert run.lines == ["grew onto n2: 2 processes"]
