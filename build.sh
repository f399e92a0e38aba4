#!/usr/bin/env bash
# ./build.sh            install the missing packages, with apt or dnf, and build build/muster
# ./build.sh demo       run the MPI examples on this machine; no ssh is needed
# ./build.sh test       lint, unit, fuzz and end-to-end tests, under ASan and UBSan
# ./build.sh test-all   the same, and long repeats, a standing cluster, Slurm, TSan, other systems
# ./build.sh lint       the formatters and static checks alone
# ./build.sh bench      compare muster with other launchers on the test cluster (needs root)
# ./build.sh packages   list the Debian packages that a build needs
set -euo pipefail
cd "$(dirname "$0")"

build_packages=(gcc libc6-dev make pkgconf libssh2-1-dev libssl-dev zlib1g-dev libzstd-dev
    libgpg-error-dev libhwloc-dev libjansson-dev libevent-dev libpmix-dev libdw-dev)
demo_packages=(openmpi-bin libopenmpi-dev)
lint_packages=(clang-format clang-tidy shellcheck flake8 mandoc git libcmocka-dev libmpich-dev
    libpmi2-0-dev)
test_packages=(clang libclang-rt-dev llvm python3-pytest python3-pytest-xdist python3-mpi4py
    mpich gfortran cmake procps openssh-client valgrind zstd python3-torch gdb g++
    python3-pip python3-venv python3-wheel groff-base)
cluster_packages=(openssh-server iproute2 nftables zsh tcsh fish e2fsprogs systemd sshfs
    python3-h5py-mpi rsync)
bench_packages=(parallel)
slurm_packages=(slurmctld slurmd slurm-client munge)
distribution_packages=(mmdebstrap qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross)

# Fedora's names for the packages of the build and the demo.
declare -A rpm_names=([gcc]=gcc [libc6-dev]=glibc-devel [make]=make [pkgconf]=pkgconf-pkg-config
    [libssh2-1-dev]=libssh2-devel [libssl-dev]=openssl-devel [zlib1g-dev]=zlib-devel
    [libzstd-dev]=libzstd-devel [libgpg-error-dev]=libgpg-error-devel [libhwloc-dev]=hwloc-devel
    [libjansson-dev]=jansson-devel [libevent-dev]=libevent-devel [libpmix-dev]=pmix-devel
    [libdw-dev]=elfutils-devel [openmpi-bin]=openmpi [libopenmpi-dev]=openmpi-devel)

say() { echo "build.sh: $*" >&2; }

has() { command -v "$1" >/dev/null; }

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

install_with_apt() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    as_root apt-get -qq update && as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends "${missing[@]}" && return
    say "as root, run: apt-get install ${missing[*]}"
    exit 1
}

install_with_dnf() {
    local package missing=() unknown=()
    for package; do
        if [[ -z ${rpm_names[$package]-} ]]; then
            unknown+=("$package")
        elif ! rpm -q --whatprovides "${rpm_names[$package]}" >/dev/null; then
            missing+=("${rpm_names[$package]}")
        fi
    done
    ((${#unknown[@]} == 0)) || say "this needs your system's equivalents of Debian's ${unknown[*]}"
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    as_root dnf -q -y install "${missing[@]}" && return
    say "as root, run: dnf install ${missing[*]}"
    say "on RHEL, Rocky and Alma, first enable the repositories EPEL and CRB (PowerTools in 8)"
    exit 1
}

# Takes Debian's names.
install_packages() {
    if has apt-get; then
        install_with_apt "$@"
    elif has dnf; then
        install_with_dnf "$@"
    else
        say "this needs your system's equivalents of Debian's $*"
    fi
}

# install_mpi NAME PACKAGE...: conda-forge packages that Debian lacks, in a prefix of their own.
install_mpi() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/muster-test/$1
    shift
    grep -qsxF "$*" "$prefix/complete" && return
    if has micromamba; then
        say "installing $* in $prefix"
        rm -rf "$prefix"
        micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$@"
        echo "$*" >"$prefix/complete"
    else
        say "without micromamba there is no $1; its tests will be skipped"
    fi
}

install_other_mpis() {
    install_mpi openmpi5 openmpi=5.0.11 mpi4py
    install_mpi openmpi4-pmix3 openmpi=4.1.6
    install_mpi mpich5 mpich=5.0.2 mpi4py
    install_mpi pmix6 libpmix=6.1.0
    install_mpi py-spy py-spy
    [[ $(uname -m) != x86_64 ]] || install_mpi intelmpi impi_rt
}

# Its arguments are further packages for the tests that only root can run.
prepare_tests() {
    local packages=("${build_packages[@]}" "${demo_packages[@]}" "${lint_packages[@]}"
        "${test_packages[@]}")
    ((EUID != 0)) || packages+=("${cluster_packages[@]}" "$@")
    install_packages "${packages[@]}"
    install_other_mpis
}

build() { make -s -j"$(nproc)" "$@"; }

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

demo() {
    # Where Fedora keeps mpicc until its module is loaded.
    PATH+=:/usr/lib64/openmpi/bin
    # Every host of the demo is this machine, whatever its network is like.
    export OMPI_MCA_btl_tcp_if_include=lo
    build all examples
    show build/muster -n 4 --oversubscribe --display-map build/examples/hello
    show build/muster --launcher local -H first --bind-to none build/examples/grow second third
}

case ${1:-build} in
build)
    install_packages "${build_packages[@]}"
    build
    say "built build/muster"
    ;;
demo)
    install_packages "${build_packages[@]}" "${demo_packages[@]}"
    demo
    ;;
test)
    prepare_tests
    tests/run
    ;;
test-all)
    prepare_tests "${slurm_packages[@]}" "${distribution_packages[@]}"
    tests/run all
    ;;
lint)
    install_packages "${build_packages[@]}" "${lint_packages[@]}"
    tests/lint
    ;;
bench)
    prepare_tests "${bench_packages[@]}"
    build bench
    ;;
packages)
    echo "${build_packages[@]}"
    ;;
*)
    sed -n '2,/^set /s/^# //p' "$(basename "$0")" >&2
    exit 2
    ;;
esac
