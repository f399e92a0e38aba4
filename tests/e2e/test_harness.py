"""The harness itself: its hosts behave like hosts, and it sees what a test leaves behind."""

import signal

from harness import ROOT, Task, wait_until


def test_hosts_reach_each_other_and_see_the_checkout(cluster, scratch):
    script = f"hostname; ls -d {ROOT}/tests/cluster {scratch}"
    for account in "root", "guest":
        assert cluster.head.run("ssh", "n1", "whoami", account=account).lines == [account]
    run = cluster.head.run("ssh", "n2", script)
    assert sorted(run.lines) == sorted(["n2", f"{ROOT}/tests/cluster", str(scratch)])


def test_hosts_fail_and_come_back(cluster):
    reach = "ssh", "-o", "ConnectTimeout=1", "n1", "true"
    cluster["n1"].cut()
    cluster.head.run(*reach, status=255)
    cluster["n1"].mend()
    cluster["n1"].crash()
    cluster.head.run("ssh", "n1", "true", status=255)
    cluster["n1"].reboot("Port 2222")
    cluster.head.run("ssh", "-p", 2222, "n1", "true")


def test_leftovers_on_a_host_are_seen(cluster):
    host = cluster["n1"]
    host.change("touch /tmp/a /dev/shm/b; setsid -f sleep 600 >&- 2>&-")
    wait_until(lambda: host.tasks("sleep"), "the stray process")
    assert sorted(path.name for path in host.files()) == ["a", "b"]
    host.reboot()
    assert not host.tasks("sleep") and not host.files()


def test_leftovers_on_this_machine_are_seen(local):
    local.run("sh", "-c", "touch $TMPDIR/a; setsid -f sleep 600 >&- 2>&-")
    (stray,) = wait_until(lambda: local.tasks("sleep"), "the stray process")
    (litter,) = local.files()
    stray.kill(signal.SIGTERM)
    litter.unlink()


def test_a_process_is_seen_though_its_parent_ends_during_the_search(local, monkeypatch):
    run = local.start("sh", "-c", "sleep 600 >&- 2>&- & wait")
    (child,) = wait_until(lambda: local.tasks("sleep"), "the child")
    children = Task.children

    def end_parent_first(pid):
        if pid == run.pid:
            run.close()
        return children(pid)

    monkeypatch.setattr(Task, "children", end_parent_first)
    assert [task.pid for task in local.tasks("sleep")] == [child.pid]
    child.kill()
