"""The MPI libraries that tests run against, and their programs."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")).resolve() / "muster-test"
PROGRAMS = ROOT / "build/mpi"

# All hosts share this machine's cores, so no rank may bind or spin.
UNBOUND = {"OMPI_MCA_hwloc_base_binding_policy": "none"}
OPEN_MPI = {
    **UNBOUND,
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^openib,ofi,uct",
}
MPICH = {
    **UNBOUND,
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "FI_PROVIDER": "tcp",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
}
INTEL_MPI = {**UNBOUND, "FI_PROVIDER": "tcp", "FI_PROVIDER_PATH": CACHE / "intelmpi/lib"}


@dataclass(frozen=True)
class Library:
    name: str
    compiler: str
    env: dict
    prefix: Path = None
    is_runtime_only: bool = False  # it has no compiler, but shares MPICH's ABI

    def is_installed(self):
        has_library = not self.is_runtime_only or (self.prefix / "lib/libmpi.so").exists()
        return has_library and shutil.which(self.compiler) is not None

    @property
    def python(self):
        """An interpreter whose mpi4py uses this library."""
        return (self.prefix or Path("/usr")) / "bin/python3"

    def program(self, name, directory="tests/mpi"):
        """The path of DIRECTORY/NAME.c, compiled with this library."""
        source, target = ROOT / directory / f"{name}.c", PROGRAMS / self.name / directory / name
        newest = max(path.stat().st_mtime for path in (source, *source.parent.glob("*.h")))
        if not target.exists() or target.stat().st_mtime < newest:
            self._compile(source, target)
        return target

    def _compile(self, source, target):
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_suffix(f".{os.getpid()}")
        flags = ["-std=c11", "-D_GNU_SOURCE", "-g", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}"]
        flags.append("-Wl,--export-dynamic-symbol=PMIx_*")  # so that late_death.c can step in
        if self.prefix:
            flags.append(f"-Wl,-rpath,{self.prefix}/lib")
        if self.is_runtime_only:
            flags += subprocess.check_output(["pkg-config", "--cflags-only-I", "mpich"]).split()
            flags += [f"-L{self.prefix}/lib", "-lmpi"]
        env = {**os.environ, "OMPI_CC": "gcc", "MPICH_CC": "gcc"}
        subprocess.check_call([self.compiler, "-o", draft, source, *flags], env=env)
        draft.replace(target)


def from_conda(name, env):
    return Library(name, f"{CACHE}/{name}/bin/mpicc", env, CACHE / name)


LIBRARIES = {
    library.name: library
    for library in (
        Library("openmpi4", "mpicc.openmpi", OPEN_MPI),
        from_conda("openmpi5", OPEN_MPI),
        from_conda("mpich5", MPICH),
        # As a default build from source is: with a PMIx 3 of its own.
        from_conda("openmpi4-pmix3", OPEN_MPI),
        # Debian's MPICH cannot spawn, and across hosts it often hangs at exit under any launcher.
        Library("mpich4", "mpicc.mpich", UNBOUND),
        Library("intelmpi", "gcc", INTEL_MPI, CACHE / "intelmpi", is_runtime_only=True),
    )
}
ACROSS_HOSTS = ["openmpi4", "openmpi5", "mpich5"]
