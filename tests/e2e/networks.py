"""Networks that get in a job's way, laid over the test cluster for one test."""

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
        ip link add {name} link eth0 type macvlan; ip addr add {address} dev {name}
        ip link set {name} up
        """
    )


def block(host, action="drop", match=""):
    """Has the host's firewall treat so what is not ssh, or only what `match` matches of that."""
    rules = "".join(f"{rule} accept; " for rule in SSH_ONLY)
    chain = f"type filter hook input priority 0; {rules} {match} meta l4proto tcp {action};"
    host.change(f"nft 'table inet wall {{ chain input {{ {chain} }}; }}'")


def received_bytes(host, interface):
    for line in host.run("cat", "/proc/net/dev").lines:
        name, _, counts = line.partition(":")
        if name.strip() == interface:
            return int(counts.split()[0])
