"""What a keeper does for its ranks, in detail: PMI on the wire, programs, variables, pipes."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness import FAILURE, MUSTER, ROOT
from jobs import shell

TWO_DAEMONS = "--launcher", "local", "--bind-to", "none", "-H", "a:2,b:2"
YIELD = "OMPI_MCA_mpi_yield_when_idle"

CLIENT = """
import os, socket
wire = socket.socket(fileno=int(os.environ["PMI_FD"])).makefile("rw")
rank, size = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
def ask(line):
    print("cmd=" + line, file=wire, flush=True)
    return dict(word.split("=", 1) for word in wire.readline().split())
ask("init pmi_version=1 pmi_subversion=1")
job = ask("get_my_kvsname")["kvsname"]
def put(key, value):
    return ask(f"put kvsname={job} key={key} value={value}")["rc"]
def get(key):
    return ask(f"get kvsname={job} key={key}").get("value")
"""


def pmi_client(script):
    return sys.executable, "-Sc", f"{CLIENT}{script}\nask('finalize')"


def executable(path, content):
    path.write_bytes(content)
    path.chmod(0o755)
    return path


@pytest.mark.direct
def test_keys_of_small_and_large_barriers_mix(local):
    script = """
def turn(keys, value):
    for key in keys:
        put(f"{rank}-{key}", value)
    ask("barrier_in")
turn(["early"], "kept")
turn([*range(600), "changed"], "x" * 1000)
turn(["changed"], "new")
turn(range(600), "y" * 1000)
other = (rank + 2) % size
print(get(f"{other}-early"), get(f"{other}-changed"), get("never"))
"""
    assert local.muster(*TWO_DAEMONS, *pmi_client(script)).lines == 4 * ["kept new None"]


@pytest.mark.direct
@pytest.mark.parametrize("keys", [1, 600])
def test_puts_are_read_everywhere_and_may_be_overwritten(local, keys):
    script = f"""
for turn in "xy":
    for i in range({keys}):
        assert put(f"{{rank}}-{{i}}", turn * 1000 + str(i)) == "0"
    ask("barrier_in")
    for i in range({keys}):
        assert get(f"{{(rank + 2) % size}}-{{i}}") == turn * 1000 + str(i)
    assert get("late") == (None if turn == "x" else "here")
    ask("barrier_in")
    put("late", "here")
print(get("PMI_process_mapping"), put("long", "x" * 1025))
"""
    assert local.muster(*TWO_DAEMONS, *pmi_client(script)).lines == ["(vector,(0,2,2)) 1"] * 4


def test_an_abort_is_heard_from_a_rank_that_exits_at_once(local):
    local.muster("-n", 1, *shell("echo cmd=abort exitcode=42 >&$PMI_FD"), status=42)


def test_another_jobs_keys_are_out_of_reach(local):
    run = local.muster("-n", 1, *pmi_client("ask('get kvsname=x@1 key=k')"), status=FAILURE)
    run.said("rank 0", "not its own")


@pytest.mark.direct
def test_slurms_pmi_2_client(local, scratch):
    if not Path("/usr/include/slurm/pmi2.h").exists():
        pytest.skip("Slurm's libpmi2 is not installed")
    program = scratch / "client"
    subprocess.check_call(["cc", "-o", program, ROOT / "tests/pmi/slurm_client.c", "-lpmi2"])
    assert sorted(local.muster(*TWO_DAEMONS, program).lines) == [
        f"{rank}/4 from-{(rank + 1) % 4} from-{rank | 1} port-0 (vector,(0,2,2))"
        for rank in range(4)
    ]


@pytest.mark.direct
@pytest.mark.libraries("intelmpi")
def test_intel_mpi_spawns(local, mpi):
    line = "--launcher", "local", "--bind-to", "none", "-H", "a"
    run = local.muster(*line, mpi.program("grow", "examples"), "b", "c")
    assert run.lines == ["grew onto b: 2 processes", "grew onto c: 3 processes"]


@pytest.mark.direct
@pytest.mark.libraries("openmpi4")
def test_hosts_that_differ_only_in_their_domain_stay_apart(local, mpi):
    hosts = "--launcher", "local", "-H", "w.east:2,w.west:1"
    run = local.muster(*hosts, mpi.program("allreduce"), env={"OMPI_MCA_btl_tcp_if_include": "lo"})
    assert sorted(record.local_size for record in run.records("rank")) == [1, 2, 2]


@pytest.mark.direct
def test_ranks_connect_to_libpmix_while_it_forgets_other_jobs(local, scratch):
    program = scratch / "brood"
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "pmix"]).split()
    subprocess.check_call(["cc", "-o", program, ROOT / "tests/pmi/pmix_brood.c", *flags])
    local.muster("--oversubscribe", "--bind-to", "none", "-n", 1, program, 400)


def test_a_script_needs_no_interpreter_line(local, scratch):
    script = executable(scratch / "bare", b'echo "got $1"\n')
    assert local.muster("-n", 1, script, "a b").lines == ["got a b"]


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"#!/no/such/python\n", "interpreter /no/such/python"),
        (b"#!/bin/sh\r\ntrue\r\n", "CRLF"),
        (b"\x7fELF\0\0\0\0", "architecture"),
    ],
)
def test_a_file_that_cannot_run_says_why(local, scratch, content, cause):
    local.muster("-n", 1, executable(scratch / "bad", content), status=126).said(cause)


def test_an_outer_launchers_variables_are_dropped(local):
    outer = {"PMI_SPAWNED": 1, "PMIX_NAMESPACE": "x", "OMPI_PARENT_PORT": "x", "PMI_RANK": 7}
    run = local.muster("--pmi", "pmi", "-n", 1, "env", env=outer)
    assert [line for line in run.lines if line.split("=")[0] in outer] == ["PMI_RANK=0"]


@pytest.mark.direct
@pytest.mark.parametrize("ranks, own, expected", [(1, None, ""), (2, None, "1"), (2, 0, "0")])
def test_crowded_ranks_yield_unless_the_user_says(local, ranks, own, expected):
    line = "--oversubscribe", "-H", "localhost:1", "-n", ranks, *shell(f"echo ${YIELD}")
    assert local.muster(*line, env={YIELD: own}).lines == [expected] * ranks


def test_ranks_keep_the_descriptor_limit_that_muster_found(local):
    run = local.run(*shell('ulimit -Sn 300; exec "$0" -n 1 sh -c "ulimit -Sn"'), MUSTER)
    assert run.lines == ["300"]


def test_a_child_that_holds_the_pipe_cannot_hold_the_run(local):
    assert local.muster("-n", 1, *shell("printf last; sleep 600 &")).out == "last"


def test_a_child_that_never_stops_writing_cannot_hold_the_run(local):
    assert set(local.muster("-n", 1, *shell("echo y; while echo y; do :; done &")).lines) == {"y"}
