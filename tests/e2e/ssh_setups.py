"""What the tests of links share: the files in a cluster's ~/.ssh, and a launch that tells links."""

import re
import subprocess
from pathlib import Path


UNREACHABLE = 255


def links(run):
    """The kind of link that -v reported for each host."""
    return dict(
        re.findall(r"^muster: (\S+): link (libssh2|ssh|agent|slurm|local)\b", run.err, re.M)
    )


class Setup:
    """Changes root's ssh set-up on the test cluster. All hosts share the home."""

    def __init__(self, cluster):
        self.cluster, self.scratch = cluster, cluster.head.scratch
        self.dir = cluster.home / ".ssh"
        self.known_hosts = self.dir / "known_hosts"
        self.host_key = self.public(cluster.dir / "host_key")

    def reach(self, kind, *args, hosts="n1", on=None, **options):
        """Runs a rank on each host; checks where they ran, and over which kind of link."""
        names = hosts.split(",")
        run = self.cluster.muster("-v", *args, "-H", hosts, "hostname", **options)
        assert sorted(run.lines) == sorted(on or names), run
        assert links(run) == dict.fromkeys(names, kind), run
        return run

    def refused(self, *args, hosts="n1", **options):
        run = self.cluster.muster(*args, "-H", hosts, "hostname", status=UNREACHABLE, **options)
        assert run.out == "" and len(run.err.splitlines()) <= 2, run
        return run

    def configure(self, *lines):
        (self.dir / "config").write_text("".join(f"{line}\n" for line in lines))

    def know(self, *lines):
        self.known_hosts.write_text("".join(f"{line}\n" for line in lines))

    @staticmethod
    def public(key):
        return " ".join(Path(f"{key}.pub").read_text().split()[:2])

    @staticmethod
    def keygen(*args):
        subprocess.run(["ssh-keygen", "-q", *map(str, args)], check=True, capture_output=True)

    def new_key(self, name, kind="ed25519", passphrase="", *args):
        path = self.dir / name
        path.unlink(missing_ok=True)
        size = ["-b", 2048] if kind == "rsa" else []
        self.keygen("-t", kind, *size, "-N", passphrase, "-f", path, *args)
        return path

    def only_key(self, *args):
        """Makes a new key, the only one that the user has and the hosts accept."""
        for path in self.dir.glob("id_*"):
            path.unlink()
        key = self.new_key(*args)
        (self.dir / "authorized_keys").write_text(self.public(key) + "\n")
        return key

    def script(self, name, text):
        path = self.scratch / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def watch_ssh(self, env):
        """Returns a function that lists the arguments of each ssh that has been run since."""
        log = self.scratch / "ssh.log"
        log.touch()
        spy = self.script("spy/ssh", f'printf "%s\\n" "$*" >>{log}; exec /usr/bin/ssh "$@"')
        env["PATH"] = f"{spy.parent}:{env['PATH']}"
        return lambda: log.read_text().splitlines()

    def start_agent(self, env):
        socket = self.scratch / "agent"
        agent = self.cluster.head.start("ssh-agent", "-D", "-a", socket)
        agent.expect("Agent pid")  # its socket exists before it listens
        env["SSH_AUTH_SOCK"] = socket
        return agent

    def add_aliases(self, host, count):
        """Gives a host more names, which the head resolves and knows."""
        names = [f"alias{i}" for i in range(count)]
        self.cluster.head.change(
            f"echo {self.cluster[host].address} {' '.join(names)} >>/etc/hosts"
        )
        self.know(f"* {self.host_key}")
        return ",".join(names)
