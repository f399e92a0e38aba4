"""If `ssh host` works, muster works: keys, host keys, configurations and servers."""

import hashlib
import json
import os
import re
import resource
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

from harness import MUSTER, wait_until
from jobs import muster_tasks
from ssh_setups import links

pytestmark = pytest.mark.direct
BOTH_CLIENTS = pytest.mark.parametrize("launcher", ["auto", "ssh"])


def test_an_ordinary_set_up_runs_no_ssh_process(ssh, env):
    commands = ssh.watch_ssh(env)
    run = ssh.cluster.muster("-v", "-H", "n0,n1,n2", "true")
    assert links(run) == {"n0": "local", "n1": "libssh2", "n2": "libssh2"}
    assert commands() == []


def test_the_heads_own_names_need_no_ssh(ssh):
    for name in "localhost", "N0", "127.0.0.1", ssh.cluster.head.address, "root@n0":
        run = ssh.cluster.muster("-v", "-H", name, "true")
        assert list(links(run).values()) == ["local"], run


def test_the_launcher_can_be_chosen(ssh):
    ssh.reach("ssh", "--launcher", "ssh", hosts="n1,n2")
    ssh.reach("libssh2", "--launcher", "libssh2")
    ssh.reach("local", "--launcher", "local", hosts="a,b", on=["n0", "n0"])


@BOTH_CLIENTS
def test_bulk_data_survives_both_ways_and_rekeying(ssh, launcher):
    ssh.cluster["n1"].reboot("RekeyLimit 1M")
    data = os.urandom(16 << 20)
    run = ssh.cluster.muster("--launcher", launcher, "-H", "n1", "cat", input=data)
    assert hashlib.sha1(run.stdout).digest() == hashlib.sha1(data).digest()


# The user's keys


@pytest.mark.parametrize(
    "key, kind",
    [
        (("id_ecdsa", "ecdsa"), "libssh2"),
        (("id_ecdsa", "ecdsa", "", "-b", "384"), "libssh2"),
        (("id_ecdsa", "ecdsa", "", "-b", "521"), "libssh2"),
        (("id_rsa", "rsa"), "ssh"),
        (("id_ecdsa", "ecdsa", "", "-m", "PEM"), "ssh"),
    ],
)
def test_key_files(ssh, key, kind):
    ssh.only_key(*key)
    ssh.reach(kind)


def test_a_key_needs_no_public_half(ssh):
    (ssh.dir / "id_ed25519.pub").unlink()
    ssh.reach("libssh2")


@pytest.mark.parametrize(
    "files, in_agent, accepted, kind",
    [
        ("rsa", "", "rsa", "ssh"),
        ("", "rsa", "rsa", "ssh"),
        ("rsa ed25519", None, "rsa", "ssh"),
        ("ed25519", "rsa", "rsa", "ssh"),
        ("rsa", "ed25519", "rsa", "ssh"),
        ("rsa ed25519", None, "ed25519", "libssh2"),
        ("", "rsa ed25519", "ed25519", "libssh2"),
    ],
)
def test_no_login_fails_for_an_rsa_key(ssh, env, files, in_agent, accepted, kind):
    keys = {name: ssh.new_key(f"id_{name}", name) for name in ("rsa", "ed25519")}
    lines = [f"{'' if name == accepted else '# '}{ssh.public(keys[name])}\n" for name in keys]
    (ssh.dir / "authorized_keys").write_text("".join(lines))
    if in_agent is not None:
        ssh.start_agent(env)
    for name, key in keys.items():
        if name in (in_agent or ""):
            ssh.cluster.head.run("ssh-add", key)
        if name not in files:
            key.unlink()
    before = len(ssh.cluster["n1"].log())
    ssh.reach(kind)
    log = ssh.cluster["n1"].log()[before:]
    assert log.count("Accepted") == 1 and "preauth" not in log, log


def test_a_host_with_other_authorized_keys_than_ours(ssh):
    rsa, ours = ssh.new_key("id_rsa", "rsa"), ssh.dir / "authorized_keys"
    ssh.cluster["n1"].reboot(f"AuthorizedKeysFile {rsa}.pub")
    ssh.cluster["n2"].reboot(f"AuthorizedKeysFile {ssh.dir}/id_ed25519.pub")
    ssh.reach("ssh").said("refused the keys")
    ssh.refused("--launcher", "libssh2").said("n1", "libssh2", "refused the keys")
    ours.unlink()
    ssh.reach("libssh2", "--launcher", "libssh2", hosts="n2")
    rsa.unlink()
    ssh.reach("libssh2", hosts="n2")


@pytest.mark.parametrize("algorithm, kind", [("ed25519", "libssh2"), ("rsa", "ssh")])
def test_a_passphrase_goes_through_the_agent(ssh, env, algorithm, kind):
    key = ssh.only_key(f"id_{algorithm}", algorithm, "secret")
    asker = ssh.script("asker", "echo secret")
    asking = {"SSH_ASKPASS": asker, "SSH_ASKPASS_REQUIRE": "force"}
    ssh.refused().said("n1", "passphrase", "ssh-add")
    ssh.start_agent(env)
    ssh.cluster.head.run("ssh-add", key, env=asking)
    ssh.reach(kind, hosts="n1,n2")


def test_identities_only_keeps_the_agents_other_keys_back(ssh, env):
    key = ssh.only_key("wanted")
    ssh.start_agent(env)
    ssh.cluster.head.run("ssh-add", *(ssh.new_key(f"other{i}") for i in range(7)), key)
    key.unlink()
    ssh.configure("IdentitiesOnly yes", f"IdentityFile {key}.pub")
    ssh.reach("libssh2")


def test_an_agent_that_hangs_is_named(ssh, env):
    ssh.start_agent(env).signal(signal.SIGSTOP)
    ssh.refused("--connect-timeout", 3).said("n1", "timed out", "agent")


def test_a_user_certificate(ssh):
    authority = ssh.new_key("authority")
    ssh.keygen("-s", authority, "-I", "test", "-n", "root", ssh.dir / "id_ed25519.pub")
    (ssh.dir / "authorized_keys").write_text(f"cert-authority {ssh.public(authority)}\n")
    ssh.reach("ssh").said("certificate")


@BOTH_CLIENTS
def test_a_refused_key_says_what_to_run(ssh, launcher):
    (ssh.dir / "authorized_keys").write_text("")
    run = ssh.refused("--launcher", launcher)
    assert "n1: ssh refused your key (tried ~/.ssh/id_ed25519); run: ssh-copy-id n1" in run.err


def test_a_key_that_others_can_read_is_not_used(ssh):
    (ssh.dir / "id_ed25519").chmod(0o644)
    ssh.refused().said("chmod 600")


def test_a_password_with_nobody_to_ask(ssh):
    ssh.cluster["n1"].reboot("PubkeyAuthentication no", "PasswordAuthentication yes")
    ssh.refused().said("n1", "password", "no terminal or SSH_ASKPASS")


# Host keys


def test_hashed_wildcard_and_odd_lines(ssh):
    ssh.keygen("-H", "-f", ssh.known_hosts)
    ssh.reach("libssh2")
    ssh.know("rubbish", "n9 ssh-future AAAA", f"N?,!n2 {ssh.host_key} a comment\r")
    ssh.reach("libssh2")
    ssh.refused(hosts="n2").said("not in known_hosts", "ssh n2")


@BOTH_CLIENTS
def test_a_changed_host_key_is_fatal(ssh, env, launcher):
    ssh.know("# comment", f"n1 {ssh.public(ssh.new_key('other'))}")
    commands, log = ssh.watch_ssh(env), ssh.cluster["n1"].log()
    ssh.refused("--launcher", launcher).said("changed", "known_hosts:2", "ssh-keygen", "-R 'n1'")
    assert len(commands()) == (launcher == "ssh")
    assert "Accepted" not in ssh.cluster["n1"].log()[len(log) :]


@BOTH_CLIENTS
def test_a_revoked_host_key_is_fatal(ssh, launcher):
    ssh.know(f"n1 {ssh.host_key}")
    (ssh.dir / "known_hosts2").write_text(f"@revoked * {ssh.host_key}\n")
    ssh.refused("--launcher", launcher).said("n1", "revoked")


def test_known_hosts_that_fail_to_open_are_left_to_ssh(ssh):
    (ssh.dir / "known_hosts2").symlink_to("known_hosts2")
    ssh.reach("ssh").said("known_hosts")


def test_a_list_of_revoked_keys_is_obeyed(ssh):
    ssh.configure(f"RevokedHostKeys {ssh.cluster.dir}/host_key.pub")
    ssh.refused().said("n1", "revoked")


def test_an_unknown_host_is_left_to_ssh(ssh):
    ssh.know()
    ssh.refused().said("n1", "not in known_hosts")
    assert ssh.known_hosts.read_text() == ""
    ssh.configure("StrictHostKeyChecking accept-new")
    ssh.reach("ssh")
    ssh.reach("libssh2")


def test_the_key_that_ssh_would_ask_for_is_the_one_judged(ssh):
    second = ssh.new_key("host_ecdsa", "ecdsa")
    ssh.cluster["n1"].reboot(f"HostKey {second}", f"HostKey {ssh.cluster.dir}/host_key")
    ssh.know(f"n1 {ssh.public(second)}")
    ssh.reach("libssh2")
    ssh.know(f"n1 {ssh.public(second)}", f"n1 {ssh.public(ssh.new_key('other'))}")
    ssh.cluster.head.run("ssh", "-oBatchMode=yes", "n1", "true", status=255)
    ssh.refused().said("changed")


def test_a_port_has_its_own_host_key(ssh):
    ssh.cluster["n1"].reboot("Port 2222")
    ssh.configure("Port 2222")
    ssh.know(f"[n1]:2222 {ssh.host_key}")
    ssh.reach("libssh2")
    ssh.know(f"n1 {ssh.host_key}", f"[n1]:2222 {ssh.public(ssh.new_key('other'))}")
    ssh.refused().said("changed")


@BOTH_CLIENTS
def test_a_port_in_the_place_of_the_slots(ssh, launcher):
    ssh.cluster["n1"].reboot("Port 2222")
    ssh.know(f"[n1]:2222 {ssh.host_key}")
    (ssh.scratch / "hosts").write_text("n1:2222\n")
    line = "--launcher", launcher, "-n", 1
    for hosts in ("-H", "n1:2222"), ("--hostfile", "hosts"):
        ssh.cluster.muster(*line, *hosts, "true", status=255).said("port 22", "'n1 port=2222'")
    assert "port=" not in ssh.refused(*line, hosts="n1:64").err
    ssh.cluster.muster(*line, "-H", "n1 port=2222", "true")


def test_a_host_certificate(ssh):
    authority, key = ssh.new_key("authority"), ssh.new_key("host")
    ssh.keygen("-s", authority, "-h", "-I", "test", "-n", "n1", f"{key}.pub")
    ssh.cluster["n1"].reboot(f"HostKey {key}", f"HostCertificate {key}-cert.pub")
    ssh.know(f"@cert-authority * {ssh.public(authority)}", f"n1 {ssh.host_key}")
    ssh.reach("ssh")


def test_an_rsa_host_key(ssh):
    key = ssh.new_key("host", "rsa")
    ssh.cluster["n1"].reboot(f"HostKey {key}")
    ssh.know(f"n1 {ssh.public(key)}")
    ssh.reach("ssh")


# ssh_config


def test_an_alias_with_a_user_a_port_and_a_key(ssh):
    ssh.cluster["n2"].reboot("Port 2222")
    key = ssh.cluster.dir / "home/guest/.ssh/id_ed25519"
    (ssh.dir / "key-guest").write_bytes(key.read_bytes())
    (ssh.dir / "key-guest").chmod(0o600)
    (ssh.dir / "more.conf").write_text("HostName n2\nUser guest\nPort 2222\nHostKeyAlias n4\n")
    ssh.configure("Host work", "Include *.conf", "IdentityFile ~/.ssh/key-%r")
    run = ssh.cluster.muster("-v", "-H", "work", "sh", "-c", "hostname; id -un")
    assert run.lines == ["n2", "guest"] and links(run) == {"work": "libssh2"}


def test_ssh_is_asked_once_for_each_group(ssh, env):
    ssh.configure("Host n1 n2 n3", "User root", "Host n3", "Port 22", "Host github.com", "User git")
    commands = ssh.watch_ssh(env)
    ssh.reach("libssh2", hosts="n1,n2,n3,n4")
    assert len(commands()) == 2 and all(" -G " in line for line in commands())


def test_match_blocks(ssh):
    ssh.configure("Match originalhost n1 exec true", "HostName n3")
    ssh.reach("libssh2", hosts="n1,n2", on=["n3", "n2"])


def test_a_bad_configuration_is_reported(ssh):
    ssh.configure("Prot 22")
    ssh.refused().said("n1", "prot", "line 1")


@pytest.mark.parametrize(
    "line, negotiated",
    [
        ("Ciphers aes256-gcm@openssh.com,aes256-ctr", "cipher: aes256-"),
        ("Ciphers ^aes192-ctr", "cipher: aes192-ctr"),
        ("Ciphers -aes1*,chacha*", "cipher: aes256-"),
        ("Ciphers +aes128-cbc", "cipher: (aes128-ctr|chacha20)"),
        ("KexAlgorithms -ecdh-*", "algorithm: curve25519"),
        ("Ciphers aes128-ctr\nMACs hmac-sha2-512", "MAC: hmac-sha2-512"),
    ],
)
def test_algorithm_lists_are_obeyed_in_process(ssh, env, line, negotiated):
    ssh.cluster["n1"].reboot("LogLevel DEBUG1")
    ssh.configure(line)
    commands = ssh.watch_ssh(env)
    ssh.reach("libssh2")
    assert commands() == []
    assert re.search(negotiated, ssh.cluster["n1"].log())


@pytest.mark.parametrize(
    "line, cipher",
    [
        ("", "chacha20"),  # ssh was not asked for its list
        ("ProxyCommand ssh -W %h:%p n2", "aes128-gcm"),
        ("Ciphers aes256-ctr,aes128-gcm@openssh.com", "aes256-ctr"),
    ],
)
def test_ssh_gets_the_quickest_cipher_unless_the_user_has_a_list(ssh, line, cipher):
    if "aes" not in Path("/proc/cpuinfo").read_text().split():
        cipher = cipher.replace("aes128-gcm", "chacha20")
    ssh.cluster["n1"].reboot("LogLevel DEBUG1")
    ssh.configure(f"Host n1\n{line}")
    ssh.cluster.muster("--launcher", "ssh", "-H", "n1", "true")
    assert f"cipher: {cipher}" in ssh.cluster["n1"].log()


def test_a_list_that_libssh2_cannot_meet_goes_to_ssh(ssh):
    ssh.configure("MACs umac-128-etm@openssh.com")
    ssh.reach("ssh").said("MACs")


def test_a_hardened_server(ssh):
    ssh.cluster["n1"].reboot("Ciphers aes256-ctr", "MACs umac-128-etm@openssh.com")
    ssh.reach("ssh").said("algorithms")
    ssh.refused("--launcher", "libssh2").said("n1", "algorithms")


@pytest.mark.parametrize("proxy", ["ProxyJump n1", "ProxyCommand ssh -W %h:%p n1"])
def test_a_host_that_only_a_jump_host_can_resolve(ssh, proxy):
    ssh.cluster["n1"].change(f"echo {ssh.cluster['n2'].address} inner >>/etc/hosts")
    ssh.know(f"n1,inner,absent {ssh.host_key}")
    ssh.configure("Host inner absent", proxy)
    ssh.reach("ssh", hosts="inner", on=["n2"]).said(proxy.split()[0])
    ssh.refused(hosts="absent").said("absent", "open failed")


def test_a_jump_host_that_refuses_is_named(ssh):
    ssh.configure("Host n2", "ProxyJump guest@n1")
    ssh.refused(hosts="n2").said("jump host", "guest@n1")


def test_a_master_connection_is_used_and_left_open(ssh):
    socket = ssh.scratch / "m"
    ssh.configure("ControlMaster auto", f"ControlPath {socket}", "ControlPersist 600")
    ssh.reach("ssh")
    try:
        (ssh.dir / "authorized_keys").write_text("")
        ssh.reach("ssh")
    finally:
        ssh.cluster.head.run("ssh", "-O", "exit", "n1")


def test_settings_for_interactive_logins_are_overridden(ssh):
    ssh.configure("RemoteCommand top", "RequestTTY force", "StdinNull yes")
    ssh.reach("libssh2")
    ssh.reach("ssh", "--launcher", "ssh")


def test_arguments_for_ssh_as_horovod_and_kubeflow_give_them(ssh):
    key = ssh.only_key("special")
    ssh.cluster["n1"].reboot("Port 2222")
    ssh.know(f"[n1]:2222 {ssh.host_key}")
    words = ["--mca", "plm_rsh_args", f"-p 2222 -i {key} -o ConnectionAttempts=10"]
    ssh.reach("libssh2", *words)
    ssh.reach("ssh", "--launcher", "ssh", *words)


def test_another_configuration_file(ssh):
    (ssh.scratch / "config").write_text("Host a\nHostName n1\nHost b\nHostName n2\n")
    ssh.reach("libssh2", "--launch-args", "-F config", hosts="a,b", on=["n1", "n2"])


def test_connection_attempts_wait_for_a_late_sshd(ssh):
    def resets():
        rows = [row.split() for row in ssh.cluster.head.run("cat", "/proc/net/snmp").lines]
        names, values = (row for row in rows if row[0] == "Tcp:")
        return int(values[names.index("AttemptFails")])

    ssh.cluster["n1"].crash()
    before = resets()
    words = "--launch-args", "-o ConnectionAttempts=60", "--connect-timeout", 80
    run = ssh.cluster.start_muster(*words, "-H", "n1", "hostname")
    wait_until(lambda: resets() > before, "a refused connection")
    ssh.cluster["n1"].reboot()
    assert run.wait().lines == ["n1"]


# Servers


@pytest.mark.parametrize("launcher", ["libssh2", "ssh"])
def test_many_names_of_one_sshd_stay_below_max_startups(ssh, launcher):
    ssh.cluster["n1"].reboot("MaxStartups 10", "KexAlgorithms curve25519-sha256")
    hosts = ssh.add_aliases("n1", 30)
    ssh.reach(launcher, "--launcher", launcher, hosts=hosts, on=["n1"] * 30)
    assert "MaxStartups" not in ssh.cluster["n1"].log()


@pytest.mark.parametrize("kind, line", [("libssh2", ""), ("ssh", "ProxyJump n1")])
def test_dropped_connections_are_tried_again(ssh, kind, line):
    ssh.cluster["n1"].reboot("MaxStartups 2")
    hosts = ssh.add_aliases("n1" if kind == "libssh2" else "n2", 8)
    ssh.configure("KexAlgorithms curve25519-sha256", "Host alias*", line)
    if line:
        ssh.cluster["n1"].change(
            f"echo {ssh.cluster['n2'].address} {hosts} | tr , ' ' >>/etc/hosts"
        )
    ssh.reach(kind, hosts=hosts, on=["n2" if line else "n1"] * 8)
    assert "MaxStartups" in ssh.cluster["n1"].log()


def test_a_long_stop_while_connecting_is_no_timeout(ssh):
    agent = ssh.script("agent", 'touch called; read -r _ <go; exec /bin/sh -c "$2"')
    os.mkfifo(ssh.scratch / "go")
    words = "--launch-agent", agent, "--daemon-path", MUSTER, "--connect-timeout", 4
    run = ssh.cluster.start_muster(*words, "-H", "n1", "true")
    wait_until((ssh.scratch / "called").exists, "the agent")
    run.signal(signal.SIGSTOP)
    time.sleep(7)
    run.signal(signal.SIGCONT)
    (ssh.scratch / "go").write_text("\n")
    run.wait()


def test_a_node_need_not_resolve_the_head(ssh):
    ssh.cluster["n1"].change(": >/etc/hosts")
    ssh.reach("libssh2")


@BOTH_CLIENTS
def test_hosts_that_cannot_be_reached(ssh, launcher):
    ssh.know(f"* {ssh.host_key}")
    ssh.cluster["n1"].crash()
    ssh.refused("--launcher", launcher).said("n1", "refused", "sshd")
    ssh.refused("--launcher", launcher, hosts="absent").said("absent", "resolve")


@BOTH_CLIENTS
def test_a_forced_command_runs_once_and_is_blamed(ssh, launcher):
    ssh.cluster["n1"].reboot(f"ForceCommand echo ran | tee -a {ssh.scratch}/runs")
    ssh.refused("--launcher", launcher).said("n1", "ForceCommand", "ran")
    assert (ssh.scratch / "runs").read_text() == "ran\n"


# Login shells


@pytest.mark.parametrize(
    "shell, start_up",
    [
        ("bash", ".bashrc"),
        ("dash", ".profile"),
        ("zsh", ".zshenv"),
        ("tcsh", ".cshrc"),
        ("fish", ".config/fish/config.fish"),
    ],
)
def test_every_login_shell_with_a_noisy_start_up_file(ssh, shell, start_up):
    ssh.cluster["n1"].change(f"sed -i '/^root:/s|/bin/bash|/usr/bin/{shell}|' /etc/passwd")
    noise = ssh.script("noise", "seq 20000; seq 20000 >&2; printf 'no newline \\0\\377'")
    path = ssh.cluster.home / start_up
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{noise}\n")
    shutil.rmtree(ssh.cluster.home / ".cache/muster", ignore_errors=True)
    ssh.reach("libssh2")
    ssh.reach("ssh", "--launcher", "ssh")
    odd = ssh.scratch / "it's a \\ $path!"
    odd.symlink_to(MUSTER)
    ssh.reach("libssh2", "--daemon-path", odd)


def test_a_start_up_file_that_waits_or_never_stops_printing(ssh):
    (ssh.cluster.home / ".bashrc").write_text("read -r answer || exit\n")
    ssh.refused("--connect-timeout", 3).said("n1", "timed out", "start-up files")
    (ssh.cluster.home / ".bashrc").write_text("yes; exit\n")
    ssh.refused().said("n1", "prints without end", "start-up files")


# Other agents


def test_an_agent_is_called_with_its_words_the_host_and_a_command(ssh):
    agent = ssh.script("agent", 'echo "$1 $2 $3 $#" >called; exec ssh "$3" "$4"')
    ssh.reach("agent", "--launch-agent", f"{agent} one", "--launch-args", "two")
    assert (ssh.scratch / "called").read_text() == "one two n1 4\n"


@pytest.mark.parametrize(
    "text",
    ['exec ssh -n "$@"', 'ssh "$@" </dev/null >/dev/null 2>&1 &', 'sleep 600 | ssh "$@"'],
    ids=["closed", "background", "silent"],
)
def test_an_agent_without_stdin_fails_before_the_timeout(ssh, text):
    agent = ssh.script("agent", text)
    ssh.refused("--launch-agent", agent, "--connect-timeout", 600).said("n1", "stdin")


def test_an_agent_that_is_missing_or_fails(ssh):
    ssh.refused("--launch-agent", "no-such-agent").said("n1", "no-such-agent", "not found")
    agent = ssh.script("agent", "echo no such pod >&2; exit 3")
    ssh.refused("--launch-agent", agent).said("n1", "status 3", "no such pod")


def test_a_limit_on_connections_under_way(ssh):
    agent = ssh.script("agent", 'mkdir busy || exit; ssh "$1" true; rmdir busy; exec ssh "$@"')
    limit = "--mca", "plm_rsh_num_concurrent", 1
    ssh.reach("agent", "--launch-agent", agent, *limit, hosts="n1,n2,n3")


# A standing cluster

LAB = "--cluster", "lab"


def test_a_standing_cluster_sees_a_revocation_while_another_host_is_slow(ssh, env):
    cluster, go = ssh.cluster, ssh.scratch / "go"
    os.mkfifo(go)
    slow = ssh.script("slow/ssh", f'touch {go}.awaited; read -r _ <{go}; exec /usr/bin/ssh "$@"')
    env["PATH"] = f"{slow.parent}:{env['PATH']}"
    ssh.configure("Host n1", "Port 22")  # so that n1 alone waits for `ssh -G`
    cluster.muster(*LAB, "--start", "-H", "n0", "--connect-timeout", 600)
    adding = cluster.start_muster(*LAB, "--add-host", "n1")
    wait_until((ssh.scratch / "go.awaited").exists, "ssh -G")
    cluster.muster(*LAB, "--add-host", "n3")  # has known_hosts read
    ssh.know(f"* {ssh.host_key}", f"@revoked n2 {ssh.host_key}")
    cluster.muster(*LAB, "--add-host", "n2", status=255).said("n2", "revoked")
    go.write_text("\n")
    adding.wait()
    cluster.muster(*LAB, "--stop")


@pytest.mark.unsanitized
def test_a_standing_cluster_outlives_a_lack_of_descriptors(ssh):
    cluster = ssh.cluster
    cluster.muster(*LAB, "--start", "-H", "n1")
    (hnp,) = muster_tasks(cluster.head)
    hard = resource.prlimit(hnp.pid, resource.RLIMIT_NOFILE)[1]
    failures = []
    for limit in range(hnp.descriptors() + 1, hard):  # each fails one step later than the last
        resource.prlimit(hnp.pid, resource.RLIMIT_NOFILE, (limit, hard))
        run = cluster.muster(*LAB, "--add-host", "n2", status=None)
        if run.status == 0:
            break
        failures.append(run.said("n2", "ulimit -n"))
    assert failures and cluster.muster(*LAB, "-H", "n2", "hostname").lines[0] == "n2"
    cluster.muster(*LAB, "--stop")


@pytest.mark.unsanitized
def test_a_standing_cluster_outlives_a_lack_of_threads(ssh):
    def as_guest(*args, **options):
        return ssh.cluster.head.run(*args, account="guest", **options)

    lab = ssh.cluster.muster_for_guest(), *LAB
    as_guest(*lab, "--start", "-H", "n1")
    pid = json.loads(as_guest(*lab, "--status", "--json").out)["launchers"][0]["pid"]
    as_guest("prlimit", "--pid", pid, "--nproc=1:")
    as_guest(*lab, "--add-host", "n2", status=255).said("n2", "thread", "ulimit -u")
    as_guest("prlimit", "--pid", pid, "--nproc=1000:")
    as_guest(*lab, "--add-host", "n2")
    as_guest(*lab, "--stop")


def threads(task):
    return len(os.listdir(f"/proc/{task.pid}/task"))


@pytest.mark.unsanitized
def test_an_agent_that_accepts_nobody_keeps_no_thread(ssh, env):
    cluster = ssh.cluster
    env["SSH_AUTH_SOCK"] = path = str(ssh.scratch / "agent")
    with socket.socket(socket.AF_UNIX) as agent, socket.socket(socket.AF_UNIX) as earlier:
        agent.bind(path)
        agent.listen(0)
        earlier.connect(path)  # fills the backlog, as retries do to an agent that hangs
        cluster.muster(*LAB, "--start", "-H", "n0", "--connect-timeout", 3)
        (hnp,) = [task for task in muster_tasks(cluster.head) if "--start" in task.args]
        cluster.muster(*LAB, "--add-host", "n1", status=255).said("n1", "timed out", "agent")
        wait_until(lambda: threads(hnp) == 1, "the login's thread to end")
    cluster.muster(*LAB, "--stop")


@pytest.mark.unsanitized
def test_no_thread_outlasts_its_login(ssh):
    cluster, go = ssh.cluster, ssh.scratch / "go"
    cluster.muster(*LAB, "--start", "-H", "n1")
    (hnp,) = muster_tasks(cluster.head)
    os.mkfifo(go)
    (cluster.home / ".bashrc").write_text(f"touch {go}.awaited; read -r _ <{go}\n")
    adding = cluster.start_muster(*LAB, "--add-host", "n2")
    wait_until((ssh.scratch / "go.awaited").exists, "the login")
    wait_until(lambda: threads(hnp) == 1, "the loop's thread alone")
    go.write_text("\n")
    adding.wait()
    cluster.muster(*LAB, "--stop")
