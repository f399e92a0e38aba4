"""Makes hosts of the test cluster bare: no MPI, no Python, and no directory of the head's."""

from harness import ROOT
from mpi_libraries import CACHE

INSTALLED = """
    lib/*/{libmpi*,libopen-*,libmca_*,libpmix*,libhwloc*,libevent*,libmunge*,libfabric*,libuc[mpst]*}
    lib/*/{openmpi,pmix2,hwloc,ucx,libibverbs*,librdmacm*,libgfortran*}
    share/{openmpi,pmix} {bin,lib,libexec}/valgrind* {bin,lib}/python3* lib/debug
"""


def strip_script(home, *hidden):
    """For bash, as root on the host. It also gets a cache of its own."""
    return f"""
        mkdir -p /run/usr /run/usr-work {home}/.cache
        chown --reference={home} {home}/.cache
        mount -t overlay -o lowerdir=/usr,upperdir=/run/usr,workdir=/run/usr-work usr /usr
        cd /usr; rm -rf {" ".join(INSTALLED.split())} /etc/openmpi
        for path in {home}/.cache {" ".join(map(str, hidden))}; do mount -t tmpfs none $path; done
    """


def make_bare(cluster, *names, home=None):
    for name in names:
        host = cluster[name]
        host.changed = True
        script = strip_script(home or cluster.home, CACHE, ROOT, host.scratch.parent)
        host.run("bash", "-ec", script)
        host.scratch = "/"
