"""Small jobs that several test files need, and ways to find muster's processes."""

import re
from pathlib import Path

from harness import MUSTER, Task, wait_until

# As a shell starts a job: in a process group that is not orphaned, so that it can be stopped.
AS_A_JOB = {"start_new_session": False, "process_group": 0}
TWO_HOSTS = "-H", "n1:2,n2:2"
THREE_HOSTS = "-H", "n1:2,n2:2,n3:2"

SLEEP = "echo up; exec sleep 600"
# A signal for the rank also reaches its sleep, whose death must not become the loop's status.
UNTIL_GO = "until [ -e go ]; do sleep 0.02 || :; done"


def shell(script):
    return "sh", "-c", script


def one_rank(rank, script, others="exec sleep 600"):
    """A program in which one rank does something else than the others."""
    return shell(f'if [ "$MUSTER_RANK" = {rank} ]; then {script}; else {others}; fi')


def release_of(binary):
    """Its version and the hash of its source, as it tells them to its peers."""
    (release,) = set(re.findall(rb"\d+\.\d+\.\d+\+[0-9a-f]{12}(?=\0)", binary.read_bytes()))
    return release.decode()


def altered_muster(path, old, new):
    path.write_bytes(MUSTER.read_bytes().replace(old, new))
    path.chmod(0o755)
    return path


def other_release(folder):
    """A copy of muster that claims to be built from another source."""
    release = release_of(MUSTER).encode()
    return altered_muster(folder / "other", release, release[:-12] + b"0" * 12)


def start_and_await(place, *args, ranks, **options):
    """Starts muster and returns once `ranks` ranks have printed "up"."""
    run = place.start_muster(*args, **options)
    run.expect(r"\bup$", count=ranks)
    return run


def keeper_on(host, program="sleep"):
    """The parent of the host's ranks."""
    return Task.read(wait_until(lambda: host.tasks(program), f"a rank on {host.name}")[0].parent)


def daemon_on(host, program="sleep"):
    return Task.read(keeper_on(host, program).parent)


def muster_tasks(*hosts):
    """The processes of muster itself. A copy that it sent to a node may have a longer name."""
    return [task for host in hosts for task in host.tasks() if task.name.startswith("muster")]


def await_no_ranks(host):
    wait_until(lambda: not host.tasks("sleep"), f"the ranks on {host.name} to end")


def await_stalled(host, program):
    """Returns the process once it has written more than muster passes on to an idle reader."""
    task = wait_until(lambda: host.tasks(program), program)[0]
    counts = Path(f"/proc/{task.pid}/io")
    wait_until(lambda: int(counts.read_text().split()[3]) > 2 << 20, f"{program} to fill the pipes")
    return task


def cpu_set(text):
    """Reads Linux's list form, such as 0-1,8."""
    spans = [span.split("-") for span in str(text).split(",")]
    return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}
