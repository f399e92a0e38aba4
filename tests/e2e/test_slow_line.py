"""A head behind a slow line: files may fill it, but little must wait in front of a message."""

import os
import signal
import time

import pytest

from harness import wait_until

pytestmark = pytest.mark.direct

HOSTS = "-H", "n1,n2,n3,n4"
MEGABYTE = 10**6


def received(host):
    counters = host.path("/proc/1/net/dev").read_text()
    return int(counters.split("eth0:")[1].split()[0])


def bytes_under_way(run, count):
    """Stops muster once a transfer is in full flow, and counts what ssh still moves."""
    start = count()
    wait_until(lambda: count() > start + 3 * MEGABYTE, "the transfer")
    run.popen.send_signal(signal.SIGSTOP)
    stopped, last = count(), None
    while last != (last := count()):
        time.sleep(0.3)
    run.popen.send_signal(signal.SIGCONT)
    return last - stopped


@pytest.mark.slow
def test_little_is_under_way_in_either_direction(cluster, scratch):
    content = os.urandom(4 * MEGABYTE)
    (scratch / "data").write_bytes(content)
    cluster.muster(*HOSTS, "true")  # which copies muster
    cluster.head.shape(mbits=25)
    job = "sh", "-c", "cp data copy.$MUSTER_RANK"
    run = cluster.start_muster(*HOSTS, "--launcher", "ssh", "--preload-files", "data", *job)
    there = bytes_under_way(run, lambda: sum(received(h) for h in cluster.hosts[1:]))
    home = bytes_under_way(run, lambda: received(cluster.head))
    run.wait()
    assert there < 2.5 * MEGABYTE and home < 2.5 * MEGABYTE
    assert [path.read_bytes() == content for path in scratch.rglob("copy.*")] == [True] * 4


@pytest.mark.parametrize("launcher", ["libssh2", pytest.param("ssh", marks=pytest.mark.slow)])
def test_ctrl_c_does_not_wait_for_the_files(cluster, scratch, launcher):
    (scratch / "data").write_bytes(os.urandom(4 * MEGABYTE))
    cluster.muster(*HOSTS, "true")
    cluster.head.shape(mbits=25)

    def arrived():
        return sum(received(host) for host in cluster.hosts[1:])

    start = arrived()
    run = cluster.start_muster(*HOSTS, "--launcher", launcher, "--preload-files", "data", "true")
    wait_until(lambda: arrived() > start + MEGABYTE, "the transfer")
    run.popen.send_signal(signal.SIGINT)
    interrupted = arrived()
    run.wait(status=130)
    assert arrived() - interrupted < 2.5 * MEGABYTE
