"""What muster withholds from other users and hosts, and refuses from its ranks and daemons."""

import json
import signal
import sys

import pytest

from bare_hosts import hide_directory
from harness import FAILURE, ROOT
from jobs import SLEEP, TWO_HOSTS, UNTIL_GO, one_rank, shell, start_and_await

# Prints how many bytes a request for the status gets from the socket that is named.
ASK_STATUS = """
import contextlib, socket, struct, sys
head = b'{"type":"submit","build":"","argv":["--status"],"cwd":"/"}'
answer = b""
with socket.socket(socket.AF_UNIX) as door, contextlib.suppress(PermissionError, ConnectionError):
    door.connect(sys.argv[1].replace("@", "\\0"))
    door.sendall(struct.pack(">BBHIIII", 3, 0, 0, 0, 0, len(head), 0) + head)
    answer = door.recv(4096)
print(len(answer))
"""

# Ranks 0 and 1 are on n1; the daemon of n2 sends these.
FORGERIES = {
    "not a frame": {"kind": 200},
    "a huge frame": {"size": 2**31},
    "not JSON": {"head": "{{{"},
    "deep JSON": {"head": "[" * 100_000},
    "no such message": {"head": {"type": "dance"}},
    "a message for daemons": {"head": {"type": "kill"}},
    "a reply to no request": {"head": {"type": "kill", "reply": 0}},
    "a malformed packet": {"kind": 5, "head": "short"},
    "output beyond its credit": {"kind": 1, "job": 1, "rank": 2, "data": "x", "repeat": 3 << 20},
    "no such rank": {"head": {"type": "rank", "job": 1, "rank": 99, "state": 4}},
    "no such job": {"head": {"type": "rank", "job": 99, "rank": 2, "state": 4}},
    "another host's exit": {"head": {"type": "rank", "job": 1, "rank": 0, "state": 4}},
    "another host's abort": {"head": {"type": "abort", "job": 1, "rank": 0, "code": 9}},
    "another host's barrier": {"head": {"type": "barrier", "job": 1, "ranks": [0]}},
    "another host's output": {"kind": 1, "job": 1, "rank": 0, "data": "forged\n"},
    "muster's own output": {"kind": 1, "job": 0, "data": "forged\n"},
    "another host's name": {
        "head": {"type": "publish", "id": 9, "job": 1, "entries": [{"key": "a", "value": "b"}]}
    },
    "another host's spawn": {
        "head": {
            "type": "spawn",
            "id": 9,
            "job": 1,
            "cwd": "/",
            "apps": [{"argv": ["true"], "size": 1}],
        }
    },
}


def end(run):
    run.signal(signal.SIGTERM)
    run.wait(status=143)


def test_only_the_user_reaches_the_status_socket(cluster):
    run = start_and_await(cluster, "-H", "n1", *shell(SLEEP), ranks=1)
    sockets = [line.split()[4] for line in cluster.head.run("ss", "-Hlx").lines]
    assert sockets
    for path in sockets:
        ask = sys.executable, "-c", ASK_STATUS, path
        assert int(cluster.head.run(*ask).out) > 0
        assert int(cluster.head.run(*ask, account="guest").out) == 0
    seen = cluster.head.run(cluster.muster_for_guest(), "--status", account="guest", status=None)
    assert "n1" not in seen.out
    end(run)


@pytest.mark.libraries("openmpi4")
@pytest.mark.parametrize("offer", [[], ["--pmi", "pmix"]], ids=["default", "pmix"])
def test_another_user_can_neither_pose_as_a_rank_nor_spawn(cluster, mpi, scratch, offer):
    """The guest is given all of the rank's variables, which it could not read by itself. The run's
    own user then does the same, and succeeds."""
    program = mpi.program("spawner")
    script = f"env -0 >variables; echo up; {UNTIL_GO}"
    run = start_and_await(cluster, *offer, "-H", "n1:2", "-n", 1, *shell(script), ranks=1)

    variables = dict(
        item.split("=", 1) for item in (scratch / "variables").read_text().split("\0")[:-1]
    )
    stolen = {name: text for name, text in variables.items() if name.startswith(("PMIX", "OMPI"))}
    tmp = scratch / "guest"
    tmp.mkdir()
    tmp.chmod(0o777)

    def pose(account, status):
        env = {**stolen, "TMPDIR": tmp}
        return cluster["n1"].run(program, "n=1", account=account, env=env, status=status)

    attempt = pose("guest", status=None)
    assert not attempt.records("spawned"), attempt
    control = pose("root", status=0)
    assert control.records("parent") and control.records("spawned"), control

    (scratch / "go").touch()
    assert [line.split()[0] for line in run.wait().lines] == ["up", "child"]


def test_a_runs_name_and_variables_never_show_in_ps_or_to_other_users(cluster):
    line = "--launcher", "ssh", "-x", "TOKEN", "-H", "n0,n1"
    program = shell(f"echo name $PMIX_NAMESPACE; {SLEEP}")
    run = start_and_await(cluster, *line, *program, ranks=2, env={"TOKEN": "hush-hush"})
    name = run.expect(r"^name (\S+)@")[0]
    for host in cluster.hosts[:2]:
        script = "ps -eww -o args; find /tmp /dev/shm -maxdepth 3; cat /proc/net/unix"
        visible = host.run(*shell(script), account="guest").out
        assert "hush-hush" not in visible and name not in visible
    end(run)


SECRETS = {"HF_TOKEN": "hush", "DB": "pg://u:hush@db", "MAX_TOKENS": 5}
SHOW = shell("echo $(hostname) $HF_TOKEN $DB $MAX_TOKENS")


def test_secrets_stay_on_the_head_unless_they_are_named(cluster):
    run = cluster.muster("-H", "n0,n1", *SHOW, env=SECRETS)
    assert sorted(run.lines) == ["n0 hush pg://u:hush@db 5", "n1 5"] and run.err == ""
    line = "-H", "n1", "-x", "DB", "printenv", "DB", "HF_TOKEN"
    run = cluster.muster(*line, env=SECRETS, status=1)
    assert run.said("-x HF_TOKEN").lines == [SECRETS["DB"]] and "hush" not in run.err
    assert "secret" not in cluster.muster("-H", "n0", "false", env=SECRETS, status=1).err
    assert "HF_TOKEN, DB" in cluster.muster("--check", "-H", "n1", env=SECRETS).out


@pytest.mark.direct
def test_an_allocation_gets_the_secrets_of_a_clusters_run(cluster, scratch):
    (scratch / "nodes").write_text("n1\n")
    lab = "--cluster", "lab"
    cluster.muster(*lab, "--start", env={"PBS_NODEFILE": scratch / "nodes", "OLD_TOKEN": "hush"})
    try:
        cluster.muster(*lab, "--add-host", "n2")
        run = cluster.muster(*lab, "-H", "n1,n2", "env", env=SECRETS)
    finally:
        cluster.muster(*lab, "--stop")
    assert [run.out.count(name) for name in ("HF_TOKEN", "MAX_TOKENS", "OLD_TOKEN")] == [1, 2, 0]


@pytest.mark.direct
@pytest.mark.libraries("openmpi4", "openmpi5")
@pytest.mark.slow_but_for("openmpi5")
def test_a_parent_on_the_head_does_not_pass_secrets_on(cluster, mpi, scratch):
    """Open MPI gives children the parent's variables that start with OMPI_MCA_."""
    program = mpi.program("spawner")
    (scratch / "child").write_text(f'#!/bin/sh\nCOLOUR=x$OMPI_MCA_db exec {program} "$@"\n')
    (scratch / "child").chmod(0o755)
    steps = "program=./child host=n0", "program=./child host=n1"
    run = cluster.muster("-H", "n0:2", "-n", 1, program, *steps, env={"OMPI_MCA_db": SECRETS["DB"]})
    colours = {child.host: child.colour for child in run.records("child")}
    assert colours == {"n0": "x" + SECRETS["DB"], "n1": "x"}


@pytest.mark.direct
@pytest.mark.slow_but_for("mpich5")
def test_a_spawn_reaches_neither_the_head_nor_its_files(cluster, mpi, private, scratch):
    (cluster.home / ".ssh/config").write_text("Host desk\nHostName n0\n")
    (private / "token").write_text("hush\n")
    heads = "add-host=localhost", f"host={cluster.head.address}", "add-host=desk"
    (scratch / "hosts").write_text("guest@n2\n")
    steps = *heads, "add-hostfile=../token", "add-hostfile=hosts", "add-host=n3", "add-host=n2"
    line = "--allow-add-host", "n[1-2],d*", "-H", "n1", mpi.program("spawner")
    run = cluster.muster(*line, *steps).said("not plainly", "user or port", "n3 is not among")
    assert run.err.count("-H localhost") == len(heads) and "hush" not in run.err
    assert [child.host for child in run.records("child")] == ["n2"]


@pytest.mark.direct
@pytest.mark.libraries("openmpi4")
def test_a_clusters_limit_on_spawns_holds_for_its_runs(cluster, mpi):
    lab, line = ("--cluster", "lab"), ("-n", 1, mpi.program("spawner"), "add-host=n3")
    cluster.muster(*lab, "--start", "--allow-add-host", "n[", status=2).said("bad range")
    cluster.muster(*lab, "--start", "-H", "n1", "--allow-add-host", "none")
    try:
        assert cluster.muster(*lab, *line).said("n3 is not among").records("child") == []
        assert len(cluster.muster(*lab, "--allow-add-host", "n2, n3", *line).records("child")) == 1
    finally:
        cluster.muster(*lab, "--stop")


def test_what_direnv_has_loaded_stays_at_home(cluster, scratch):
    for name in ".envrc", ".env.local", ".netrc", "input":
        (scratch / name).write_text(f"text of {name}\n")
    hide_directory(cluster, "n1")
    line = "-H", "n1", "--sync", "sh", "-c", "cat .[en]* input; echo $DIRENV_DIFF"
    assert cluster.muster(*line, env={"DIRENV_DIFF": "hush"}).out.strip() == "text of input"


@pytest.mark.direct
@pytest.mark.parametrize("launcher", ["libssh2", "ssh"])
def test_no_text_of_the_users_reaches_a_shell(cluster, scratch, launcher):
    text = f"'\"; touch {scratch}/ran; $(touch {scratch}/ran) `touch {scratch}/ran`"
    for option in "--wdir", "--prefix", "--daemon-path", "--pmix-library", "-H":
        line = "--launcher", launcher, option, text, "-H", "n1", "-x", f"A={text}", text, text
        cluster.muster(*line, status=FAILURE)
    assert not (scratch / "ran").exists()


@pytest.mark.parametrize("garbage", ["echo what is this", "cat /dev/zero"])
def test_a_rank_that_sends_garbage_is_cut_off(cluster, garbage):
    script = f"bash -c '{garbage} >&$PMI_FD' 2>&-; exec sleep 600"
    cluster.muster(*TWO_HOSTS, *one_rank(2, script), status=FAILURE).said("rank 2", "n2")


@pytest.mark.direct
@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_daemon_that_sends_garbage_is_cut_off(cluster, forgery):
    agent = f"{sys.executable} {ROOT}/tests/e2e/tampering_agent.py"
    env = {"FORGERY": json.dumps(FORGERIES[forgery])}
    run = cluster.muster("--launch-agent", agent, *TWO_HOSTS, "sleep", 600, env=env, status=255)
    assert run.said("n2").out == ""
