"""--ship with Python as people have it: each command prints on bare hosts what it does at home."""

import shutil

import pytest

from harness import FAILURE, MUSTER
from mpi_libraries import CACHE
from setups import PYTHON

pytestmark = pytest.mark.direct

PIP = "PYTHONPATH=/usr/lib/python3/dist-packages %s/bin/python -m pip -q"
PROJECT = """
from setuptools import setup
setup(name="{name}", version="1", packages=["{name}"], package_dir={{{layout}}},
      entry_points={{"console_scripts": ["{name}-tool={name}:main"]}})
"""
MODULE = """
from pathlib import Path
def main():
    print(__name__, (Path(__file__).parent / "word.txt").read_text())
"""
POOL = """
import socket, sys
from mpi4py.futures import MPIPoolExecutor
import helper

def work():
    return helper.WORD, socket.gethostname()

if __name__ == "__main__":
    for host in sys.argv[1:]:
        with MPIPoolExecutor(1, mpi_info={"add-host": host}) as pool:
            print(*pool.submit(work).result())
"""


def install_editable(lab, venv, project, name, is_renamed):
    """pip writes a finder for a package whose folder has another name, and else a .pth file."""
    layout, folder = (f"'{name}': 'code'", "code") if is_renamed else ("'': 'src'", f"src/{name}")
    lab.write(project / "setup.py", PROJECT.format(name=name, layout=layout))
    lab.write(project / folder / "__init__.py", MODULE)
    lab.write(project / folder / "word.txt", "found")
    lab.sh(f"{PIP % venv} install --no-index --no-build-isolation --use-pep517 -e {project}")
    return project / folder


def test_editable_packages_and_their_scripts(lab):
    venv, names = lab.job / ".venv", ["near", "near_renamed", "far", "far_renamed"]
    packages = lab.venv(venv)
    for name in names:
        project = (lab.job if "near" in name else lab.apps) / f"{name}-project"
        folder = install_editable(lab, venv, project, name, "renamed" in name)
        for secret in ".env", ".git/config", "notes.private":
            lab.write(folder / secret, "secret")
    assert len(list(packages.glob("__editable__*finder.py"))) == 2
    lab.write(packages / "installed/.env", "secret")
    lab.write(packages / "installed/table.private", "needed")
    lab.write(".musterignore", ".venv\n*.private\n")
    lab.write("main.py", f"import subprocess\nfor n in {names}: subprocess.run(n + '-tool')")
    lab.write("job.sh", "#!/bin/bash\nsource .venv/bin/activate\npython main.py\n")
    expected = [f"{name} found" for name in names]
    lab.compare("./job.sh", expected=expected)
    lab.compare("python", "main.py", expected=expected, env={"PATH": f"{venv}/bin:/usr/bin:/bin"})
    kept = {path.name for path in lab.cached("*") if path.is_file() and path.stat().st_size == 6}
    assert "table.private" in kept and not kept & {".env", "config", "notes.private"}


def test_a_script_activates_by_an_absolute_path_and_the_hosts_tools_still_work(lab):
    lab.write(lab.venv(lab.apps / "env") / "mine.py", "print('mine')")
    script = f"""#!/bin/bash
        cd "$(dirname "${{BASH_SOURCE[0]}}")"
        . {lab.apps}/env/bin/activate
        python -c 'import mine'; cat beside; echo "$0 $1"
        env | grep -Ec "^PYTHON(HOME|PATH)"; true"""
    lab.write("sub/job.sh", script)
    lab.write("sub/beside", "beside\n")
    run = lab.muster("-H", "n1,n2", "--ship", "sub/job.sh", "a b")
    assert sorted(line.split("sub/")[-1] for line in run.lines) == sorted(
        2 * ["mine", "beside", "job.sh a b", "0"]
    )


def test_an_environment_that_only_an_option_names(lab):
    lab.write(lab.venv(lab.apps / "env") / "mine.py", "print('mine')")
    lab.write("commands", "python -m mine")
    env, also = {"PATH": f"{lab.apps}/env/bin:/usr/bin:/bin"}, ["--ship-also", f"{lab.apps}/env"]
    lab.compare("sh", "-c", "sh <commands", expected=["mine"], env=env, options=also)


def test_modules_without_init_and_a_colon_in_the_directorys_name(lab):
    lab.venv(lab.apps / "env")
    python = str(lab.apps / "env/bin/python")
    lab.write(lab.apps / "code/pkg/train.py", "from tools.deep import helper")
    lab.write(lab.apps / "code/tools/deep/helper.py", "print('helped')")
    lab.write(lab.apps / "code/main.py", "import pkg.train")
    lab.compare(python, str(lab.apps / "code/main.py"), expected=["helped"])
    shutil.copytree(lab.apps / "code", lab.job / "run 12:30")
    for options in [], ["--preload-files", "main.py"]:
        command = python, "-u", "-m", "pkg.train"
        lab.compare(*command, expected=["helped"], options=options, cwd=lab.job / "run 12:30")


def test_the_python_that_was_named_or_chosen_is_the_one_that_goes(lab):
    for name in "one", "two":
        lab.write(lab.venv(lab.apps / name) / "which.py", f"print('{name}')")
    shim = f'#!/bin/sh\nexec {lab.apps}/$(cat .python-version)/bin/python "$@"\n'
    lab.write(lab.apps / "shims/python3", shim)
    lab.write(".python-version", "two")
    lab.write("main.py", "#!/usr/bin/env python3\nimport which")
    env = {"PATH": f"{lab.apps}/shims:/usr/bin:/bin"}
    lab.compare("./main.py", expected=["two"], env=env)
    lab.compare("sh", "-c", "true; python3 main.py", expected=["two"], env=env)
    env = {"PATH": f"{lab.apps}/one/bin:/usr/bin:/bin"}
    lab.compare("python3", "main.py", expected=["one"], env=env, options=["--genvnone"])


@pytest.mark.libraries("openmpi4")
@pytest.mark.parametrize("parent", ["n1", pytest.param("n2", marks=pytest.mark.slow), "n0"])
def test_a_pool_grows_onto_bare_hosts(lab, mpi, parent):
    packages = lab.venv(lab.apps / "env")
    shutil.copytree("/usr/lib/python3/dist-packages/mpi4py", packages / "mpi4py")
    folder = lab.apps / "code" if parent == "n0" else lab.job
    lab.write(folder / "helper.py", "WORD = 'worked'")
    others = [name for name in ("n1", "n2") if name != parent]
    line = str(lab.apps / "env/bin/python"), str(lab.write(folder / "main.py", POOL)), *others
    assert lab.muster("-H", parent, "--ship", *line).lines == [f"worked {n}" for n in others]


def test_py_spy_of_the_environment_gives_the_stacks(lab):
    lab.venv(lab.apps / "env")
    shutil.copy(CACHE / "py-spy/bin/py-spy", lab.apps / "env/bin")
    lab.write("main.py", "import time\ndef ponder():\n print(1); time.sleep(600)\nponder()")
    env = {"PATH": f"{lab.apps}/env/bin:/usr/bin:/bin"}
    run = lab.start(MUSTER, "-H", "n1", "--ship", "python", "-u", "main.py", env=env)
    run.expect("1")
    assert "ponder" in lab.muster("--stacks").out
    run.popen.terminate()
    run.wait(FAILURE)


@pytest.mark.slow
def test_the_systems_python_names_its_largest_packages_which_can_stay_out(lab):
    lab.write("main.py", "import mpi4py; print('ran')")
    lab.compare(PYTHON, "main.py", expected=["ran"], hosts=["n1"]).said("torch", "musterignore")
    assert lab.compare(PYTHON, "main.py", expected=["ran"], hosts=["n1"]).err == ""
    lab.write(".musterignore", "*torch\n")
    listed = lab.muster("-H", "n1", "--ship", "--dry-run", PYTHON, "main.py").out
    assert "libtorch" not in listed and "mpi4py/MPI" in listed


@pytest.fixture
def conda(lab):
    if shutil.which("micromamba") is None:
        pytest.skip("micromamba is not installed")

    def create(prefix, packages):
        lab.sh(f"micromamba create -q -y --override-channels -c conda-forge -p {prefix} {packages}")
        return prefix

    return create


@pytest.mark.slow
def test_conda_activates_and_its_files_find_their_prefix(lab, conda):
    base = conda(lab.apps / "forge", "conda python=3.12")
    conda(base / "envs/sci", "python=3.12")
    lab.write(
        "main.py",
        "import os, ssl, sys, zoneinfo\n"
        "authorities = ssl.create_default_context().get_ca_certs()\n"
        "print(os.path.basename(sys.prefix), len(authorities) > 99)\n"
        "print(zoneinfo.ZoneInfo('Asia/Tokyo'))",
    )
    for name in "n1", "n2":
        lab.cluster[name].change("rm -rf /usr/share/zoneinfo /etc/ssl/certs")
    expected, env = ["sci True", "Asia/Tokyo"], {"PATH": f"{base}/condabin:/usr/bin:/bin"}
    lab.compare(f"{base}/envs/sci/bin/python", "main.py", expected=expected)
    own = lab.write(lab.apps / ".bashrc", f"source {base}/etc/profile.d/conda.sh")
    for start in own.read_text(), 'eval "$(conda shell.bash hook)"', f"source {own}":
        lab.write("job.sh", f"#!/bin/bash\n{start}\nconda activate sci\npython main.py\n")
        lab.compare("./job.sh", expected=expected, env=env)
    lab.compare("conda", "run", "-n", "sci", "python", "main.py", expected=expected, env=env)


@pytest.mark.slow
def test_uv_run(lab, conda):
    uv = conda(lab.apps / "tools", "uv") / "bin/uv"
    lab.sh(f"mkdir bin; cp {uv} bin; rm -r tools")
    env = {"PATH": f"{lab.apps}/bin:/usr/bin:/bin", "UV_OFFLINE": "1"}
    lab.start("uv", "init", "--package", "--name", "demo", "--vcs", "none", env=env).wait()
    first = lab.muster("-H", "n1,n2", "--ship", "uv", "run", "demo", env=env)
    assert first.lines == 2 * ["Hello from demo!"]
    lab.write("job.sh", "#!/bin/sh\nuv run --frozen python -c 'import demo; demo.main()'\n")
    assert lab.compare("./job.sh", expected=["Hello from demo!"], env=env).err == ""
    for name in "n0", "n1", "n2":
        lab.cluster[name].run("sh", "-c", "rm -f /tmp/uv-*.lock", cwd="/")
