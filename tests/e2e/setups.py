"""Software as people set it up, and bare hosts to compare it on."""

import subprocess

from bare_hosts import forbid_namespaces, give_to_guest, make_bare
from harness import MUSTER

PYTHON = "/usr/bin/python3"


class Lab:
    """The second account works in `job`, and has its software in `apps`. Neither n1 nor n2 has
    those, or any Python or MPI; n2 also forbids namespaces."""

    def __init__(self, cluster, scratch):
        self.cluster, self.job, self.apps = cluster, scratch / "job", scratch.parent / "apps"
        self.job.mkdir()
        self.apps.mkdir()
        self.home = cluster.dir / "home/guest"
        forbid_namespaces(cluster["n2"])
        make_bare(cluster, "n1", "n2", home=self.home)

    def write(self, path, text):
        """A relative path is in `job`. A script is made executable."""
        path = self.job / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)
        return path

    def sh(self, script):
        subprocess.run(["bash", "-ec", script], cwd=self.apps, check=True)

    def cc(self, path, source, flags=""):
        (self.apps / path).parent.mkdir(parents=True, exist_ok=True)
        line = f"cc -w -x c - -x none -o '{path}' {flags}"
        subprocess.run(line, shell=True, cwd=self.apps, input=source.encode(), check=True)
        return self.apps / path

    def venv(self, path):
        """Returns its folder of packages."""
        subprocess.check_call([PYTHON, "-m", "venv", "--without-pip", path])
        return next(path.glob("lib/*/site-packages"))

    def start(self, *line, **options):
        give_to_guest(self.job)
        return self.cluster.head.start(*line, account="guest", **{"cwd": self.job, **options})

    def muster(self, *line, status=0, **options):
        return self.start(MUSTER, *line, **options).wait(status, timeout=300)

    def compare(self, *command, expected, hosts=("n1", "n2"), options=(), **how):
        """The command must print the same on each host as it does at home."""
        assert self.start("env", *command, **how).wait().lines == expected
        run = self.muster("-H", ",".join(hosts), "-l", "--ship", *options, *command, **how)
        for rank in range(len(hosts)):
            tag = f"[{rank}] "
            assert [line[len(tag):] for line in run.lines if line.startswith(tag)] == expected, run
        return run

    def cached(self, pattern):
        return list(self.cluster["n1"].path(self.home / ".cache/muster-ship").rglob(pattern))
