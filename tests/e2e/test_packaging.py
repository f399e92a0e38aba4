"""Installing, uninstalling, the tarball and the bash completion."""

import os
import shutil
import subprocess

import pytest

from harness import MUSTER, ROOT

pytestmark = pytest.mark.direct
BUILD_SECONDS = 900


@pytest.fixture
def make(local):
    """Runs a target of this checkout, with the muster under test as it is."""

    def run(*args, **options):
        settings = f"BUILD={MUSTER.parent}", f"--old-file={MUSTER}"
        return local.run("make", "-s", "-C", ROOT, *settings, *args, **options)

    return run


@pytest.fixture
def tracked():
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git clone")
    return subprocess.check_output(["git", "-C", ROOT, "ls-files"], text=True).splitlines()


def files_in(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


def make_tarball(local, scratch):
    local.run("make", "-s", "-C", ROOT, "dist", f"BUILD={scratch}")
    return next(scratch.glob("muster-*.tar.gz"))


def test_install_and_uninstall(make, local, scratch):
    stage = scratch / "it's staged"
    where = f"DESTDIR={stage}", "PREFIX=/opt/my tools"
    make("install-aliases", *where)
    make("install-aliases", *where)
    prefix = stage / "opt/my tools"
    manuals = {f"share/man/man{page.suffix[1]}/{page.name}" for page in ROOT.glob("man/*")}
    others = {"share/doc/muster/LICENSE", "share/bash-completion/completions/muster"}
    assert files_in(prefix) >= manuals | others
    for name in "muster", "mpirun", "mpiexec":
        assert local.run(prefix / "bin" / name, "-n", 1, "echo", name).lines == [name]
    make("uninstall", *where)
    assert not files_in(stage)


def test_another_launchers_mpirun_is_left_alone(make, scratch):
    (scratch / "bin").mkdir()
    (scratch / "bin/mpiexec").symlink_to("mpiexec.hydra")
    make("install-aliases", f"PREFIX={scratch}", status=2).said("mpiexec belongs to another")
    make("uninstall", f"PREFIX={scratch}")
    assert files_in(scratch) == {"bin/mpiexec"}


def test_the_tarball_holds_every_tracked_file(local, scratch, tracked):
    names = local.run("tar", "-tf", make_tarball(local, scratch)).lines
    assert set(tracked) <= {name.split("/", 1)[1] for name in names}


@pytest.mark.unsanitized
@pytest.mark.parametrize("origin", ["tarball", pytest.param("clone", marks=pytest.mark.slow)])
def test_an_installed_muster_needs_no_source(request, local, cluster, scratch, origin):
    source = scratch / "source"
    source.mkdir()
    if origin == "clone":
        request.getfixturevalue("tracked")
        subprocess.check_call(["git", "clone", "-q", ROOT, source])
    else:
        local.run("tar", "-xf", make_tarball(local, scratch), "-C", source, "--strip-components=1")
    settings = f"-j{os.cpu_count()}", "CFLAGS=-O0", f"PREFIX={scratch}/installed"
    local.run("make", "-s", "-C", source, "install", *settings, timeout=BUILD_SECONDS)
    shutil.rmtree(source)
    run = cluster.head.run(scratch / "installed/bin/muster", "-H", "n1,n2", "hostname")
    assert sorted(run.lines) == ["n1", "n2"]
    assert "muster-ssh" in local.run(scratch / "installed/bin/muster", "--help", "ssh").out


@pytest.mark.parametrize(
    "line, expected",
    [
        ("--hostf", ["--hostfile"]),
        ("-n 2 --bind-to n", ["none", "numa"]),
        ("--launcher=l", ["libssh2", "local"]),
        ("--hostfile my", ["my dir", "my hosts"]),
        ("--wdir my", ["my dir"]),
        ("-n ", []),
        ("--help ma", ["manual", "mapping"]),
        ("--help=a", ["all"]),
        ("-h --map", ["--map-by", "--map-svg"]),
        ("--mca a b -genv A=1 -l --tag-", ["--tag-output"]),
        ("-n 2 ./program --hostf", []),
        ("-n 2 ./program : --pm", ["--pmi", "--pmi-port", "--pmix-library", "--pmixmca"]),
        ("--oversubscribe printen", ["printenv"]),
    ],
)
def test_completion(local, scratch, line, expected):
    (scratch / "my hosts").touch()
    (scratch / "my dir").mkdir()
    script = """. "$0"; COMP_LINE="muster $2"; COMP_POINT=${#COMP_LINE}
        _muster "$1" "${COMP_LINE##*[ =]}"; for word in "${COMPREPLY[@]}"; do echo "$word"; done"""
    run = local.run("bash", "-c", script, ROOT / "packaging/muster.bash", MUSTER, line)
    assert sorted(set(run.lines)) == expected


# zsh's own compadd works only within its line editor.
OTHER_SHELLS = {
    "zsh": 'compadd() { print -l -- ${(M)@:#$PREFIX*}; }; words=(muster ${=2}); CURRENT=$#words; '
    "PREFIX=$words[-1]; . $1",
    "fish": 'source $argv[1]; complete -C "muster $argv[2]"',
}


@pytest.mark.parametrize("shell", OTHER_SHELLS)
def test_completion_in_other_shells(local, env, shell):
    env["PATH"] = f"{MUSTER.parent}:{env['PATH']}"
    script = shell, "-c", OTHER_SHELLS[shell], *["zsh"] * (shell == "zsh")
    for line, expected in ("--hostf", ["--hostfile"]), ("--help s", ["ship", "spawn", "ssh"]):
        run = local.run(*script, ROOT / f"packaging/muster.{shell}", line)
        assert sorted(run.lines) == expected
