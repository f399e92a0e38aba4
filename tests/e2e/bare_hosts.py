"""Makes hosts of the test cluster bare: no MPI, no Python, and no directory of the head's."""

import subprocess

import pytest

from cluster_hosts import GUEST_ID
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
        mkdir -p /run/usr /run/usr-work {home}/.cache; mkdir -p -m 1777 /run/copies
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
    cluster.env["MUSTER_RUN_DIR"] = "/run/copies"  # not the machine's own /var/tmp


def hide_directory(cluster, *names):
    """The hosts keep their software, but see nothing of the test's directory."""
    for name in names:
        cluster[name].change(f"mount -t tmpfs -o mode=755 none {cluster.head.scratch.parent}")
        cluster[name].scratch = "/"


def forbid_namespaces(host):
    """As Ubuntu does. Logins land in a chroot, where the kernel refuses user namespaces."""
    host.reboot("ChrootDirectory /run/root")
    host.change("mkdir /run/root; mount --make-rshared /; mount --rbind / /run/root")


def debian_root(name, *arguments):
    """The path of a root that tests/debian-root has made."""
    line = ROOT / "tests/debian-root", name, *arguments
    made = subprocess.run(line, stdout=subprocess.PIPE, text=True)
    if made.returncode == 77:
        pytest.skip("no Debian root can be made here")
    made.check_returncode()
    return made.stdout.strip()


def minimal_debian(version):
    suite = {11: "bullseye", 13: "trixie"}[version]
    return debian_root(f"bare{version}", suite, "--variant=essential")


def mount_root(host, root, *shared):
    """Shows a layer over `root` at /run/root, with the host's accounts and these of its folders."""
    host.change(
        f"""
        cd /run; mkdir root upper work
        mount -t overlay -o lowerdir={root},upperdir=upper,workdir=work root root
        install -d -m 755 root/root  # the user's MPI may lie there
        for path in /proc /sys /dev /tmp {" ".join(map(str, shared))}; do
            mkdir -p root$path; mount --rbind $path root$path
        done
        cp /etc/hosts /etc/passwd root/etc
        """
    )


def land_in_root(host, root, home):
    """Logins land in that root, with an empty home."""
    host.reboot("ChrootDirectory /run/root")
    mount_root(host, root)
    host.change(f"mkdir -p /run/root{home}; chown --reference={home} /run/root{home}")


def give_to_guest(directory):
    subprocess.check_call(["chown", "-hR", f"{GUEST_ID}:{GUEST_ID}", directory])


def tree(directory):
    """Each file's text, and each link's target, without muster's records."""
    return {
        str(path.relative_to(directory)): (
            f"-> {path.readlink()}" if path.is_symlink() else path.read_text(errors="replace")
        )
        for path in directory.rglob("*")
        if (path.is_symlink() or path.is_file())
        and ".muster" not in path.relative_to(directory).parts
    }
