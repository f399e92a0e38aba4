"""Logins that ask for a passphrase, a password or trust in a host key."""

import os

import pytest

from terminal import Terminal

pytestmark = pytest.mark.direct
THREE = "-H", "n1,n2,n3", "hostname"


@pytest.fixture
def asker(ssh, env):
    """Sets the script that answers. Returns a function that lists the questions so far."""

    def install(answer):
        log = ssh.scratch / "questions"
        log.touch()
        script = f'mkdir busy || exit; echo $1 >>{log}; {answer}; rmdir busy'
        env["SSH_ASKPASS"] = ssh.script("asker", script)
        return lambda: log.read_text().splitlines()

    return install


def want_password(host, password):
    host.reboot("PubkeyAuthentication no", "PasswordAuthentication yes", "PermitRootLogin yes")
    hashed = f"$(openssl passwd -6 {password})"
    host.change(f'sed -i "s|^root:[^:]*|root:{hashed}|" /etc/passwd /etc/shadow')


def test_a_passphrase_is_asked_once(ssh, cluster, asker):
    ssh.only_key("id_ed25519", "ed25519", "sesame")
    questions = asker("echo sesame")
    run = cluster.muster("-v", *THREE)
    assert sorted(run.lines) == ["n1", "n2", "n3"] and "sesame" not in run.err
    assert len(questions()) == 1 and "passphrase" in questions()[0]


def test_a_wrong_passphrase_is_asked_again(ssh, cluster, asker):
    ssh.only_key("id_ed25519", "ed25519", "sesame")
    questions = asker("if [ -e tried ]; then echo sesame; else touch tried; echo wrong; fi")
    cluster.muster("-H", "n1", "true")
    assert len(questions()) == 2


def test_each_host_gets_only_its_own_password(cluster, asker):
    for name in "n1", "n2":
        want_password(cluster[name], f"for-{name}")
    questions = asker('case $1 in "muster: n1:"*) echo for-n1 ;; *) echo for-n2 ;; esac')
    cluster.muster(*THREE)
    assert sorted(question.split(":")[1] for question in questions()) == [" n1", " n2"]
    assert "Failed password" not in cluster["n1"].log() + cluster["n2"].log()


def test_typing_is_not_a_timeout(ssh, cluster, asker):
    ssh.only_key("id_ed25519", "ed25519", "sesame")
    asker("sleep 6; echo sesame")
    cluster.muster("--connect-timeout", 5, *THREE)


@pytest.mark.parametrize("answer, status", [("yes", 0), ("no", 255)])
def test_a_new_host_key(ssh, cluster, asker, answer, status):
    ssh.know()
    questions = asker(f"echo {answer}")
    cluster.muster("-H", "n1", "true", status=status)
    assert "n1" in questions()[0] and "fingerprint" in questions()[0]
    assert bool(ssh.known_hosts.read_text()) == (answer == "yes")


def test_at_a_terminal(ssh, cluster):
    ssh.only_key("id_ed25519", "ed25519", "sesame")
    terminal = Terminal(cluster.head)
    terminal.muster("-H", "n1,n2", "sh", "-c", "echo up$MUSTER_RANK; sed s/^/got-/")
    terminal.expect("passphrase.*: ")
    terminal.type("sesame\n")
    shown = terminal.expect("up0")
    terminal.type("input\n\x04")
    shown += terminal.expect_prompt(0)
    os.close(terminal.fd)
    assert "got-input" in shown and "sesame" not in shown


def test_a_standing_cluster_asks_as_it_starts(ssh, cluster, asker):
    ssh.only_key("id_ed25519", "ed25519", "sesame")
    questions = asker("echo sesame")
    cluster.muster("--cluster", "lab", "--start", "-H", "n1,n2")
    try:
        assert sorted(cluster.muster("--cluster", "lab", "-N", 1, "hostname").lines) == ["n1", "n2"]
    finally:
        cluster.muster("--cluster", "lab", "--stop")
    assert len(questions()) == 1
