"""--ship with compiled programs as people have them, and what a spawn may have shipped."""

import shutil

import pytest

from bare_hosts import give_to_guest, make_bare
from harness import FAILURE
from jobs import TWO_HOSTS

pytestmark = pytest.mark.direct

MAIN = "char *word(); int main() { puts(word()); }"
READER = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    void show(char *folder, char *name) {
        char text[999];
        snprintf(text, 999, "%s/%s", folder, name);
        puts(fgets(text, 999, fopen(text, "r")));
    }
"""


def library(lab, path, word, flags=""):
    return lab.cc(path, f'char *word() {{ return "{word}"; }}', f"-shared -fPIC {flags}")


def test_libraries_are_those_that_the_loader_takes(lab):
    """Past one of another word size, by $LIB, and for a plugin by the program's RPATH."""
    lab.cc("own/libdeep.so", 'char *deep() { return "deep"; }', "-shared -fPIC")
    lab.cc("lib/plugin.so", "char *deep(); char *word() { return deep(); }", "-shared -Lown -ldeep")
    folder = lab.start("/bin/sh", "-c", "echo lib/$(cc -dumpmachine)").wait().lines[0]
    wrong = bytearray(library(lab, f"multi/{folder}/libw.so", "right").read_bytes())
    wrong[4] = 1  # ELFCLASS32
    lab.write(lab.apps / "narrow/libw.so", "").write_bytes(wrong)
    source = """#include <dlfcn.h>
        char *word();
        int main() {
            puts(word());
            puts(((char *(*)())dlsym(dlopen("$ORIGIN/../lib/plugin.so", RTLD_NOW), "word"))());
        }"""
    program = lab.cc(
        "bin/solve", source, f"-Lmulti/{folder} -lw -Wl,--disable-new-dtags,-rpath,{lab.apps}/own"
    )
    env = {"LD_LIBRARY_PATH": f"{lab.apps}/narrow:{lab.apps}/multi/$LIB"}
    lab.compare(str(program), expected=["right", "deep"], env=env)


def test_a_private_loader_and_a_library_beside_a_directory_with_a_colon(lab):
    lab.sh("mkdir glibc; ldd /bin/sh | grep -o '/[^ ]*' | xargs cp -t glibc; mv glibc/ld* glibc/ld")
    lab.job /= "12:30/bin"
    library(lab, lab.job.parent / "lib/libw.so", "loaded")
    flags = f"-L{lab.job.parent}/lib -lw -Wl,-rpath,'$ORIGIN/../lib':{lab.apps}/glibc"
    lab.cc(lab.job / "solve", MAIN, f"{flags} -Wl,--dynamic-linker={lab.apps}/glibc/ld")
    lab.compare("./solve", expected=["loaded"])


def test_a_library_that_is_missing_at_home_is_an_error_before_anything_is_sent(lab):
    gone = library(lab, "libgone.so", "gone")
    lab.cc(lab.job / "solve", MAIN, "-L. -lgone")
    gone.rename(lab.write(lab.apps / "lib/libgone.so", ""))
    for line in ["./solve"], ["env", "A=1", "./solve"], ["sh", "-c", "true; ./solve"]:
        lab.muster("-H", "n1", "--ship", *line, status=127).said("libgone.so", "LD_LIBRARY_PATH")
    assert not lab.cached("trees/*")
    lab.compare("env", f"LD_LIBRARY_PATH={lab.apps}/lib", "./solve", expected=["gone"])
    lab.write("job.sh", f"#!/bin/sh\nexport LD_LIBRARY_PATH={lab.apps}/lib\n./solve\n")
    lab.compare("./job.sh", expected=["gone"])


def test_the_hosts_tools_keep_their_libraries_and_a_copied_program_its_own(lab):
    library(lab, "own/libselinux.so.1", "mine")  # which ls needs
    lab.cc(lab.job / "solve", MAIN, f"-Lown -l:libselinux.so.1 -Wl,-rpath,{lab.apps}/own")
    lab.write("job.sh", "#!/bin/sh\nls job.sh; cp solve /run/copies/moved; /run/copies/moved\n")
    lab.cluster.head.change("mkdir -m 1777 /run/copies")
    assert lab.compare("./job.sh", expected=["job.sh", "mine"]).err == ""


def test_a_program_beside_the_directory_and_one_that_only_an_option_names(lab):
    library(lab, "build/libw.so", "beside")
    program = lab.cc("build/solve", MAIN, "-Lbuild -lw -Wl,-rpath,'$ORIGIN'")
    lab.write("job.sh", '#!/bin/sh\ncd "$(dirname "$0")"\n../../apps/build/solve\n')
    lab.compare("./job.sh", expected=["beside"])
    lab.write("job.sh", "#!/bin/sh\n$(echo evlos | rev)\n")
    env = {"PATH": f"{program.parent}:/usr/bin:/bin"}
    lab.compare("./job.sh", expected=["beside"], env=env, options=["--ship-also", str(program)])


def test_a_run_from_the_home_directory_which_holds_the_hosts_cache(lab):
    source = """char *word(); int main(int count, char **words) {
        *strrchr(words[0], '/') = 0;
        show(words[0], "../share/table");
        puts(word());
    }"""
    library(lab, "opt/lib/libw.so", "loaded")
    lab.cc("opt/bin/solve", READER + source, "-Lopt/lib -lw -Wl,-rpath,'$ORIGIN/../lib'")
    lab.write(lab.apps / "opt/share/table", "table")
    lab.venv(lab.apps / "env")
    script = '#!/bin/sh\nOWN_FOLDER=$(dirname "$0"); cd "$OWN_FOLDER"; echo result >out\n'
    lab.write(lab.apps / "project/job.sh", script)
    give_to_guest(lab.apps)
    lab.cluster.head.change(f"cp -a {lab.home}/.ssh {lab.apps}; mount --bind {lab.apps} {lab.home}")
    lab.compare("opt/bin/solve", expected=["table", "loaded"], cwd=lab.home)
    lab.compare("env/bin/python", "-c", "print(1)", expected=["1"], cwd=lab.home)
    lab.muster("-H", "n1", "--ship", "project/job.sh", cwd=lab.home)
    assert (lab.apps / "project/out").read_text() == "result\n"


def test_a_host_without_converters_is_sent_them(lab):
    source = 'long iconv_open(); int main() { puts(iconv_open("UTF-8", "KOI8-R") < 0 ? "n":"y"); }'
    lab.cluster["n1"].change("rm -r /usr/lib/*/gconv")
    lab.compare(str(lab.cc("convert", source)), expected=["y"])
    assert lab.cached("KOI8-R.so")
    assert not list(lab.cluster["n2"].path(lab.home / ".cache").rglob("KOI8-R.so"))


def test_data_goes_by_the_prefix_a_variable_or_an_option(lab):
    source = """int main(int count, char **words) {
        *strrchr(words[0], '/') = 0;
        show(words[0], "../share/solve/table");
        show(getenv("SOLVE_POTENTIALS"), "iron");
        if (count > 1) show(FIXED, "constants");
    }"""
    program = str(lab.cc("opt/bin/solve", READER + source, f"""-DFIXED='"{lab.apps}/fixed"'"""))
    for path in "opt/share/solve/table", "potentials/iron", "fixed/constants", "other/private":
        lab.write(lab.apps / path, path.split("/")[-1])
    env = {"SOLVE_POTENTIALS": lab.apps / "potentials", "UNREAD_DATA": lab.apps / "other"}
    lab.compare(program, expected=["table", "iron"], env=env)
    assert not lab.cached("private") and not lab.cached("constants")
    folder = env["SOLVE_POTENTIALS"]
    lab.cluster["n2"].change(f"mkdir -p {folder}; echo own >{folder}/iron")
    assert "own" in lab.muster("-H", "n2", "--ship", program, env=env).lines
    also = "--ship-also", str(lab.apps / "fixed")
    expected = ["table", "iron", "constants"]
    lab.compare(program, "all", expected=expected, env=env, hosts=["n1"], options=also)
    lab.muster("-H", "n1", "--ship-also", "none-such", program, status=127).said("none-such")


def test_a_conda_program_and_its_library_find_the_prefix_that_is_compiled_in(lab):
    path = f'char path[300] = "{lab.apps}/env/share";'
    lab.cc("env/lib/libw.so", f"static {path} char *word() {{ return path; }}", "-shared -fPIC")
    source = f'{path} char *word(); int main() {{ show(path, "a"); show(word(), "a"); }}'
    program = lab.cc("env/bin/solve", READER + source, "-Lenv/lib -lw -Wl,-rpath,'$ORIGIN/../lib'")
    for name in "conda-meta/history", "share/a":
        lab.write(lab.apps / "env" / name, "found")
    lab.compare(str(program), expected=["found", "found"], hosts=["n2"])


@pytest.mark.libraries("intelmpi")
def test_intel_mpi(cluster, mpi):
    make_bare(cluster, "n1", "n2")
    run = cluster.muster(*TWO_HOSTS, "--ship", mpi.program("allreduce"))
    assert [(rank.sum, rank.local_size) for rank in run.records("rank")] == 4 * [(6, 2)]


@pytest.mark.libraries("openmpi4")
def test_a_spawn_gets_no_text_of_the_heads_and_runs_nothing_there(lab, mpi):
    """The rank writes in its directory, which comes home before each spawn is served."""
    secret = lab.write(lab.apps / "private/secret.py", "#!/bin/sh\n# words of the head")
    planted = lab.job / "planted"
    audit = f'__attribute__((constructor)) void f() {{ creat("{planted}", 0600); }}'
    lab.cc(lab.job / "audit.so", audit, "-shared -fPIC")
    lab.cc(lab.job / "audited", "int main() {}", f"-Wl,--audit,{lab.job}/audit.so")
    lab.venv(lab.job / "env")
    source = """#include <mpi.h>
        int main(int count, char **words) {
            MPI_Comm children;
            MPI_Info info;
            MPI_Init(0, 0);
            MPI_Info_create(&info);
            MPI_Info_set(info, "ompi_non_mpi", "true");
            MPI_Info_set(info, "add-host", "n2");
            system(getenv("PREPARE"));
            char *line[9] = {strtok(getenv("SPAWN"), " ")};
            for (int i = 1; line[i - 1]; i++) line[i] = strtok(0, " ");
            MPI_Comm_spawn(line[0], line + 1, 1, info, 0, MPI_COMM_SELF, &children, 0);
            abort();
        }"""
    source = "#include <stdlib.h>\n#include <string.h>\n" + source
    lab.cc(lab.job / "manager", source, "$(mpicc.openmpi --showme:compile) -lmpi")
    shutil.copy("/bin/true", lab.job / "true")
    for prepare, spawn in [
        ("true", f"{secret}"),
        (f"ln -s {secret} linked.py", f"./true {secret} linked.py --in={secret.parent}"),
        (f"echo {secret.parent} | tee env/lib/*/site-packages/x.pth", "env/bin/python -V"),
        (f"printf '#!/bin/sh\\ntouch {planted}' >python3; chmod +x python3", "./true ./python3"),
        ("true", "./true ./audited"),
    ]:
        env = {"PREPARE": prepare, "SPAWN": f" {spawn}"}  # the blank keeps it from being a path
        run = lab.muster("-H", "n1", "--ship", "--timeout", 3, "./manager", env=env, status=FAILURE)
        copies = [lab.cluster["n2"].path(path) for path in (lab.home / ".cache", "/run/copies")]
        files = [path for at in copies for path in at.rglob("*.py") if not path.is_symlink()]
        assert not [path for path in files if b"words of the head" in path.read_bytes()], run
        assert not planted.exists(), run
