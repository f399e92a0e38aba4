"""--ship onto bare hosts, beside tar and zstd through ssh, and hosts that have everything."""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path

from bare_hosts import strip_script
from harness import MUSTER, ROOT
from measure import figure, medians, ratio, table
from mpi_libraries import CACHE, LIBRARIES, Library

HOSTS = 8


def on_each(hosts: list[str], script: str) -> None:
    logins = [subprocess.Popen(["ssh", host, script]) for host in hosts]
    assert not any([login.wait() for login in logins])


def copy_by_hand(files: Path, hosts: list[str], launch: str) -> dict[str, list[str]]:
    pack, unpack = (
        f"tar -cPhT {files} | zstd -q",
        "'mkdir -p /tmp/copy; zstd -d | tar -xC /tmp/copy'",
    )
    logins = [f"ssh {host} {unpack} 2>/dev/null" for host in hosts]
    each = "".join(f"{pack} | {login} & " for login in logins)
    once = f"{pack} | tee {' '.join(f'>({login})' for login in logins)} >/dev/null; "
    return {
        "each": ["bash", "-c", f"{each}wait; {launch}"],
        "once": [
            "bash",
            "-c",
            f"{once}wait; while pgrep -x ssh >/dev/null; do sleep 0.005; done; {launch}",
        ],
    }


def measure(library: Library, bare: list[str], full: list[str], repeats: int) -> list[str]:
    program = library.program("hello", "examples")
    shipped = [MUSTER, "--ship", "--ship-cache", "/tmp/cache", "--run-dir", "/tmp/cache"]
    shipped += "-H", ",".join(bare), program
    plain = [MUSTER, "--wdir", "/", "-H", ",".join(full), program]
    listing = subprocess.check_output([MUSTER, "--dry-run", *shipped[1:]], text=True)
    with tempfile.NamedTemporaryFile("w") as files:
        print(
            *re.findall(r"^ *\d+  (/\S*)$", listing, re.MULTILINE), sep="\n", file=files, flush=True
        )
        lines = {
            **copy_by_hand(Path(files.name), bare, " ".join(map(str, plain))),
            "muster": shipped,
        }
        first = medians(
            lines,
            repeats,
            prepare=lambda: on_each(bare, "rm -rf /tmp/cache /tmp/copy"),
            env=library.env,
        )
    second = medians({"muster": shipped, "plain": plain}, repeats, env=library.env)
    report = subprocess.run(
        [MUSTER, "--timing", *shipped[1:]],
        env={**os.environ, **library.env},
        capture_output=True,
        text=True,
    )
    sent = int(re.search(r"all bytes +(\d+)", report.stderr)[1]) // len(bare)
    return [
        f"{int(listing.splitlines()[-1].split()[0]) >> 20}",
        figure(first["muster"], 0),
        *(figure(ratio(first["muster"], first[peer]), 2) for peer in ("each", "once")),
        figure(second["muster"], 0),
        figure(ratio(second["muster"], second["plain"]), 2),
        str(sent),
    ]


def ship(options: argparse.Namespace) -> None:
    """It leaves its hosts bare, so it takes the last ones, and comes last."""
    count = min(HOSTS, options.hosts // 2)
    names = [f"n{i}" for i in range(1, options.hosts + 1)]
    bare, full = names[-count:], names[:count]
    on_each(bare, strip_script(Path.home(), CACHE, ROOT))
    os.chdir(tempfile.mkdtemp(dir="/run"))  # an empty directory, which --ship copies too
    columns = "MiB", "First, ms", "to tar for each", "to one tar", "Second, ms", "to a plain launch"
    row = table(
        f"--ship to {count} bare hosts (median of {options.repeats})",
        "MPI hello",
        *columns,
        "Bytes a host",
    )
    for name in "openmpi4", "openmpi5", "mpich5":
        if LIBRARIES[name].is_installed():
            row(name, *measure(LIBRARIES[name], bare, full, options.repeats))
