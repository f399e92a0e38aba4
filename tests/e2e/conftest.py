"""Fixtures and switches of the end-to-end tests. harness.py shows how to use them.

`mpi` runs a test once for each of Open MPI 4.1, Open MPI 5 and MPICH 5, and adds what the library
needs to `env`. @pytest.mark.libraries("mpich4", ...) chooses others.
"""

import contextlib
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from cluster_hosts import NEW_MOUNTS, Cluster, Testbed
from harness import MUSTER, ROOT, LocalHost, checked, eventually, libc
from mpi_libraries import ACROSS_HOSTS, CACHE, LIBRARIES
from setups import Lab
from ssh_setups import Setup

PR_SET_CHILD_SUBREAPER = 36
MS_REC, MS_SLAVE = 1 << 14, 1 << 19
CLEANUP_SECONDS = 20


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption("--standing", action="store_true", help="run jobs through a standing cluster")


def pytest_configure():
    """Under nohup or & these are ignored, which muster would inherit and honour."""
    for number in signal.SIGINT, signal.SIGHUP, signal.SIGTSTP:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_generate_tests(metafunc):
    if "mpi" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("libraries")
        kept = metafunc.definition.get_closest_marker("slow_but_for")
        names = [
            pytest.param(name, marks=pytest.mark.slow) if kept and name not in kept.args else name
            for name in (marker.args if marker else ACROSS_HOSTS)
        ]
        metafunc.parametrize("mpi", names, indirect=True)


def pytest_collection_modifyitems(config, items):
    unwanted = set() if config.getoption("slow") else {"slow"}
    if config.getoption("standing"):
        unwanted.add("direct")
    if MUSTER.exists() and re.search(b"__[at]san_init", MUSTER.read_bytes()):
        unwanted.add("unsanitized")
    dropped = {item for item in items if unwanted & {mark.name for mark in item.iter_markers()}}
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI skips nothing: {report.longrepr}"


@pytest.fixture(scope="session")
def is_privileged():
    """Readies pytest to find leftovers. With root, /dev/shm is its own from here on, and so is
    /proc, where the machine's other musters mark the CPUs that they have taken."""
    checked(libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
    if os.geteuid() != 0 or libc.unshare(NEW_MOUNTS) != 0:
        return False
    checked(libc.mount(None, b"/", None, MS_REC | MS_SLAVE, None))
    checked(libc.mount(b"shm", b"/dev/shm", b"tmpfs", 0, None))
    checked(libc.mount(b"proc", b"/proc", b"proc", 0, None))
    return True


@pytest.fixture(scope="session")
def workspace(is_privileged):
    """A directory that every host and account sees."""
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="e2e-", dir="/var/tmp") as path:
        os.chmod(path, 0o755)
        yield Path(path)


@pytest.fixture(scope="session")
def testbed(is_privileged):
    if not is_privileged:
        pytest.skip("the ssh cluster needs root and namespaces")
    bed = Testbed([path for path in (ROOT, MUSTER.parent, CACHE) if path.exists()])
    try:
        bed.up()
        yield bed
    finally:
        bed.command("down")


@pytest.fixture
def private(workspace):
    """The test's own directory; short, since socket paths are."""
    with tempfile.TemporaryDirectory(prefix="", dir=workspace) as path:
        os.chmod(path, 0o755)
        yield Path(path)


@pytest.fixture
def scratch(private):
    """An empty directory that all hosts see. Commands start in it."""
    (private / "work").mkdir()
    return private / "work"


@pytest.fixture
def env(private):
    """The variables of every command that the test starts. Change it at will."""
    log = f"log_path={private}/report"
    sanitizers = {f"{name}_OPTIONS": log for name in ("ASAN", "UBSAN", "TSAN")}
    return {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", **sanitizers}


@pytest.fixture
def mpi(request, env):
    library = LIBRARIES[request.param]
    if not library.is_installed():
        pytest.skip(f"{library.name} is not installed")
    env.update(library.env)
    return library


@pytest.fixture(autouse=True)
def local(request, env, scratch, private):
    host = LocalHost(env, scratch, private)
    if request.config.getoption("standing"):
        host.standing_options = []
    yield host
    problems = finish([host]) + take_reports(private)
    reap_orphans()
    assert not problems, "\n".join(problems)


@pytest.fixture
def cluster(request, testbed, env, scratch):
    hosts = Cluster(testbed, env, scratch)
    if request.config.getoption("standing"):
        hosts.head.standing_options = ["-H", ",".join(f"{host.name}:64" for host in hosts.hosts)]
    yield hosts
    try:
        problems = finish(hosts.hosts) + take_reports(testbed.dir / "reports")
    finally:
        for host in hosts.hosts:
            if host.changed or leftovers(host):
                host.reboot()
        testbed.restore_homes()
    assert not problems, "\n".join(problems)


@pytest.fixture
def lab(cluster, scratch):
    return Lab(cluster, scratch)


@pytest.fixture
def ssh(cluster):
    return Setup(cluster)


def is_litter(path):
    """All is, but the empty directory where muster keeps a user's standing clusters."""
    if path.name.startswith("tsan.rodata."):  # TSan makes and unlinks it before main()
        return False
    try:
        return not re.fullmatch(r"muster-clusters-\d+", path.name) or any(path.iterdir())
    except FileNotFoundError:
        return False


def leftovers(host):
    # The sshd of a login whose peer vanished lingers until TCP gives up: not muster's doing.
    tasks = [task for task in host.tasks() if task.name != "sshd"]
    return tasks + [path for path in host.files() if is_litter(path)]


def finish(hosts):
    """Lists what is left on the hosts once daemons have had time to go, and removes it."""
    for host in hosts:
        host.finish()
    eventually(lambda: not any(map(leftovers, hosts)), CLEANUP_SECONDS)
    problems = []
    for host in hosts:
        for thing in leftovers(host):
            problems.append(f"left on {host.name}: {thing}")
            if not isinstance(thing, Path):
                thing.kill()
            elif thing.is_dir():
                shutil.rmtree(thing, ignore_errors=True)
    return problems


def take_reports(directory):
    texts = []
    for path in directory.glob("report.*"):
        texts.append(path.read_text(errors="replace"))
        path.unlink()
    return texts


def reap_orphans():
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
