"""Networks that get in a job's way, laid over the test cluster for one test."""

from pathlib import Path

SSH_ONLY = "iif lo", "tcp dport 22", "ct state established"


def add_bridge(host, name="docker0", address="172.17.0.1/16"):
    """As a container manager leaves one with a container running. Libraries take it first."""
    host.change(
        f"""
        ip link add {name} index 1000 type bridge; ip addr add {address} dev {name}
        ip link add {name}-in type veth peer name {name}-out; ip link set {name}-in master {name}
        for link in {name} {name}-in {name}-out; do ip link set $link up; done
        until ip link show {name} | grep -q 'state UP'; do sleep 0.01; done
        """
    )


def add_network(host, name, address):
    """A second interface on the cluster's switch, which answers only for its own address."""
    host.change(
        f"""
        sysctl -q net.ipv4.conf.all.arp_ignore=1
        ip link add {name} link eth0 type macvlan; ip link set {name} addrgenmode none up
        ip addr add {address} dev {name} {"nodad" if ":" in address else ""}
        """
    )


def add_dead_end(host, name, address):
    """A network that no other host is on, such as that of a home."""
    host.change(
        f"""
        ip link add {name} type veth peer name {name}-out
        ip addr add {address} dev {name}; ip link set {name} up; ip link set {name}-out up
        until ip link show {name} | grep -q 'state UP'; do sleep 0.01; done
        """
    )


def join_vpn(host):
    """As Tailscale and WireGuard do: a point-to-point device with a /32 address."""
    host.changed = True
    host.start("/usr/bin/python3", Path(__file__).with_name("vpn.py")).expect("up")
    host.change(
        f"""
        ip addr add {host.address.replace("10.77.", "100.64.")}/32 dev tun0
        ip link set tun0 mtu 1280 addrgenmode none up; ip route add 100.64.0.0/10 dev tun0
        until ip link show tun0 | grep -q 'LOWER_UP.*state U'; do sleep 0.01; done
        """
    )


def add_ipv6(host):
    """Gives eth0 an IPv6 address too: fd77::N for 10.77.0.N."""
    host.change(f"ip addr add fd77::{host.address.split('.')[-1]}/64 dev eth0 nodad")


def use_ipv6_alone(cluster):
    names = "".join(f"fd77::{i + 1} {host.name}\\n" for i, host in enumerate(cluster.hosts))
    for host in cluster.hosts:
        add_ipv6(host)
        host.change(f"ip -4 addr flush dev eth0; printf '::1 localhost\\n{names}' >/etc/hosts")


def wall(action="drop", match="", spared=SSH_ONLY):
    """The command of a firewall that treats so what is not ssh, or what `match` picks of that."""
    rules = "".join(f"{rule} accept; " for rule in spared)
    chain = f"type filter hook input priority 0; {rules} {match} meta l4proto tcp {action};"
    return f"nft 'table inet wall {{ chain input {{ {chain} }}; }}'"


def block(host, *args, **options):
    host.change(wall(*args, **options))


def received_bytes(host, interface):
    for line in host.run("cat", "/proc/net/dev").lines:
        name, _, counts = line.partition(":")
        if name.strip() == interface:
            return int(counts.split()[0])
