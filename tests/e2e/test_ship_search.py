"""What --ship finds with the real loader and Python, as --dry-run lists it."""

import subprocess

import pytest

pytestmark = pytest.mark.direct

OLD, NEW = "-Wl,--disable-new-dtags,-rpath,", "-Wl,--enable-new-dtags,-rpath,"


@pytest.fixture
def apps(private):
    (private / "apps").mkdir()
    return private / "apps"


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def link(path, *flags):
    """A program, or by its name a library, that needs the libraries among the flags."""
    put(path)
    kind = ["-shared", f"-Wl,-soname,{path.name}"] if ".so" in path.name else []
    line = ["cc", "-xc", "-", "-xnone", "-o", path, "-Wl,--no-as-needed", *kind, *flags]
    subprocess.run(line, input=b"int main(void) { return 0; }", check=True, capture_output=True)
    return path


def listed(local, apps, *command, **options):
    lines = local.muster("-n", 1, "--dry-run", "--ship", *command, **options).lines
    return " ".join(sorted(line.split(f"  {apps}/")[1] for line in lines if f"  {apps}/" in line))


def test_origin_is_the_folder_of_the_real_program(local, apps):
    inner = link(apps / "app/lib/more/libb.so")
    outer = link(apps / "app/lib/liba.so", inner, NEW + "${ORIGIN}/more")
    link(apps / "lib/liba.so")
    link(apps / "app/tools/solve", outer, NEW + "$ORIGIN/../lib")
    (apps / "solve").symlink_to("app/tools/solve")
    assert listed(local, apps, apps / "solve") == (
        "app/lib/liba.so app/lib/more/libb.so app/tools/solve"
    )


def test_the_order_is_rpath_variable_runpath(local, apps):
    own, env = link(apps / "own/liba.so"), {"LD_LIBRARY_PATH": "../apps/given"}
    link(apps / "given/liba.so")
    old = link(apps / "old", own, f"{OLD}{apps}/own")
    new = link(apps / "new", own, f"{NEW}{apps}/own")
    assert listed(local, apps, old, env=env) == "old own/liba.so"
    assert listed(local, apps, new, env=env) == "given/liba.so new"
    assert listed(local, apps, new) == "new own/liba.so"


def test_drivers_may_be_missing_and_other_libraries_not(local, apps):
    drivers = link(apps / "gone/libcuda.so.1"), link(apps / "gone/libcxi.so.1")
    assert listed(local, apps, link(apps / "solve", *drivers)) == "solve"
    program = link(apps / "solve", *drivers, link(apps / "gone/libnowhere.so"))
    local.muster("-n", 1, "--dry-run", "--ship", program, status=127).said("libnowhere.so")


def test_nothing_in_the_directory_gets_to_change_this_machine(local, scratch):
    """An earlier run's host may have left it there."""
    source = f'__attribute__((constructor)) void f() {{ creat("{scratch}/ran", 0600); }}'
    for line in "-shared -fPIC -o audit.so", "-o python3 -nostartfiles -Wl,-e,f":
        subprocess.run(f"cc -w -xc - {line}", shell=True, cwd=scratch, input=source.encode())
    link(scratch / "solve", f"-Wl,--audit,{scratch}/audit.so")
    local.muster("-n", 1, "--dry-run", "--ship", "./solve")
    local.muster("-n", 1, "--dry-run", "--ship", "./python3", status=127)
    assert not (scratch / "ran").exists()
    for name in "./solve", "./python3":
        local.run(name, status=None)
        (scratch / "ran").unlink()


def test_plugins_come_from_the_librarys_own_install(local, apps):
    """The help texts above it are another's, and its folder's name is no pattern."""
    pmix, hashing = link(apps / "v[2]/lib/libpmix.so.2"), link(apps / "other/libhash.so")
    link(apps / "v[2]/lib/pmix/mca_gds.so", hashing, f"{NEW}{apps}/other")
    link(apps / "v[2]/lib/pmix/mca_bad.so", link(apps / "other/libbad.so"), f"{NEW}{apps}/other")
    for name in "other/libbad.so", "v[2]/lib/pmix/mca_gds.la", "v[2]/share/x", "share/pmix/x.txt":
        put(apps / name, 100 * "no library")
    link(apps / "v2/lib/pmix/mca_other.so")
    assert listed(local, apps, link(apps / "solve", pmix, f"{NEW}{pmix.parent}")) == (
        "other/libhash.so solve v[2]/lib/libpmix.so.2 v[2]/lib/pmix/mca_bad.so "
        "v[2]/lib/pmix/mca_gds.so"
    )


def test_a_shared_prefix_gives_the_data_that_has_the_programs_name(local, apps):
    prefix = apps / ".local"
    library = link(prefix / "lib/libFlow_mpi.so.3")
    for name in "share/flow/table", "share/flow/doc/guide", "share/solve/mesh", "share/other/x":
        put(prefix / name, "data")
    assert listed(local, prefix, link(prefix / "bin/solve", library, NEW + "$ORIGIN/../lib")) == (
        "bin/solve lib/libFlow_mpi.so.3 share/flow/table share/solve/mesh"
    )


def test_a_script_brings_the_data_that_it_names_beside_itself(local, apps):
    put(apps / "tool/job.sh", f"D=$(dirname $0); cat $D/../table $D/.key {apps}/diary")
    for name in "table", "tool/unnamed", "tool/.key", "diary":
        put(apps / name, "text")
    assert listed(local, apps, "sh", apps / "tool/job.sh") == "table tool/job.sh"


def test_python_brings_its_base_without_packages_and_the_modules_beside_the_script(local, apps):
    subprocess.check_call(["/usr/bin/python3", "-m", "venv", "--without-pip", apps / "env"])
    for name in "main.py notes.txt pkg/__init__.py pkg/table.csv plain/x.py plain/big.dat".split():
        put(apps / "src" / name)
    put(apps / "more/extra.py")
    line = apps / "env/bin/python", apps / "src/main.py"
    assert listed(local, apps / "src", *line) == "main.py pkg/__init__.py pkg/table.csv plain/x.py"
    run = local.muster("-n", 1, "--dry-run", "--ship", *line, env={"PYTHONPATH": apps / "more"})
    assert "more/extra.py" in run.out and "/os.py" in run.out and "dist-packages" not in run.out


def test_in_the_home_directory_only_the_folders_that_the_script_names_go(local):
    subprocess.check_call(["/usr/bin/python3", "-m", "venv", "--without-pip", local.home / ".env"])
    put(local.home / "main.py", "import tools.x")
    for name in "tools/x.py", "diary/y.py":
        put(local.home / name)
    names = listed(local, local.home, ".env/bin/python", "main.py", cwd=local.home).split()
    assert "tools/x.py" in names and "diary/y.py" not in names
