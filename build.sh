#!/usr/bin/env bash
# ./build.sh            build build/muster; what is missing comes from apt, dnf or conda-forge
# ./build.sh demo       run the MPI examples on this machine; no ssh is needed
# ./build.sh release    make the archives for x86-64 and aarch64 in build/release (on Debian)
# ./build.sh test       lint, unit, fuzz and end-to-end tests, under ASan and UBSan
# ./build.sh test-all   the same, and long repeats, a standing cluster, Slurm, TSan, other systems
# ./build.sh lint       the formatters and static checks alone
# ./build.sh bench      compare muster with other launchers on the test cluster (needs root)
# ./build.sh packages   list the Debian packages that a build needs
set -euo pipefail
cd "$(dirname "$0")"

build_packages=(gcc libc6-dev make pkgconf libssh2-1-dev libssl-dev zlib1g-dev libzstd-dev
    libgpg-error-dev libhwloc-dev libjansson-dev libevent-dev libpmix-dev libdw-dev groff-base)
demo_packages=(openmpi-bin libopenmpi-dev)
lint_packages=(clang-format clang-tidy shellcheck flake8 mandoc git libcmocka-dev libmpich-dev
    libpmi2-0-dev)
test_packages=(clang libclang-rt-dev llvm python3-pytest python3-pytest-xdist python3-mpi4py
    mpich gfortran cmake procps openssh-client valgrind zstd python3-torch gdb g++
    python3-pip python3-venv python3-wheel zsh fish)
cluster_packages=(openssh-server iproute2 nftables tcsh e2fsprogs systemd sshfs
    python3-h5py-mpi rsync)
bench_packages=(parallel)
slurm_packages=(slurmctld slurmd slurm-client munge)
distribution_packages=(mmdebstrap qemu-user qemu-user-static gcc-aarch64-linux-gnu
    libc6-dev-arm64-cross strace)
release_packages=(make pkgconf groff-base libdw-dev dpkg-dev debian-archive-keyring autoconf
    automake libtool flex zstd)

# conda-forge has libpmix's headers only within this Open MPI, which also serves the demo.
conda_libraries=(pkg-config libssh2 openssl zlib zstd jansson elfutils liblzma-devel openmpi=5.0.5)
cache=${XDG_CACHE_HOME:-$HOME/.cache}
conda=$(type -P micromamba || type -P mamba || type -P conda || true)

# Fedora's names for the packages of the build and the demo.
declare -A rpm_names=([gcc]=gcc [libc6-dev]=glibc-devel [make]=make [pkgconf]=pkgconf-pkg-config
    [libssh2-1-dev]=libssh2-devel [libssl-dev]=openssl-devel [zlib1g-dev]=zlib-devel
    [libzstd-dev]=libzstd-devel [libgpg-error-dev]=libgpg-error-devel [libhwloc-dev]=hwloc-devel
    [libjansson-dev]=jansson-devel [libevent-dev]=libevent-devel [libpmix-dev]=pmix-devel
    [libdw-dev]=elfutils-devel [groff-base]=groff-base [openmpi-bin]=openmpi
    [libopenmpi-dev]=openmpi-devel)

say() { echo "build.sh: $*" >&2; }

has() { command -v "$1" >/dev/null; }

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

can_be_root() { ((EUID == 0)) || sudo -n true 2>/dev/null; }

# Sets `missing` to those of the packages, given by Debian's names, that apt or dnf could install.
find_missing() {
    local package unknown=()
    missing=()
    for package; do
        if has apt-get; then
            [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
                missing+=("$package")
        elif ! has dnf || [[ -z ${rpm_names[$package]-} ]]; then
            unknown+=("$package")
        elif ! rpm -q --whatprovides "${rpm_names[$package]}" >/dev/null; then
            missing+=("${rpm_names[$package]}")
        fi
    done
    ((${#unknown[@]} == 0)) || say "this needs your system's equivalents of Debian's ${unknown[*]}"
}

install_with_apt() {
    as_root apt-get -qq update && as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends "$@" && return
    say "as root, run: apt-get install $*"
    return 1
}

install_with_dnf() {
    as_root dnf -q -y install "$@" && return
    say "as root, run: dnf install $*"
    say "on RHEL, Rocky and Alma, first enable the repositories EPEL and CRB (PowerTools in 8)"
    return 1
}

# Takes Debian's names.
install_packages() {
    local missing
    find_missing "$@"
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    if has apt-get; then install_with_apt "${missing[@]}"; else install_with_dnf "${missing[@]}"; fi
}

# install_with_conda FOLDER PACKAGE...: the folder holds just these, and what they need.
install_with_conda() {
    local folder=$1 said
    shift
    grep -qsxF "$*" "$folder/complete" && return
    say "installing $* from conda-forge into $folder"
    rm -rf "$folder"
    # With -q, micromamba would not say why it fails.
    said=$("$conda" create -y -p "$folder" --override-channels -c conda-forge "$@" 2>&1) ||
        { tail -n 40 <<<"$said" >&2 && exit 1; }
    echo "$*" >"$folder/complete"
}

# The libraries come all together, as the system's may not go with conda-forge's. The settings go
# into a file, so that a later `make install` has them too.
prepare_build_with_conda() {
    local folder=$cache/muster-build/tools packages=("${conda_libraries[@]}") compiler=cc
    has make || packages+=(make)
    has groff || packages+=(groff)
    if ! cc -E -include stdio.h - </dev/null &>/dev/null; then
        packages+=(gcc binutils "sysroot_linux-$(uname -m | sed s/x86_//)=2.28")
        compiler=$folder/bin/gcc
    fi
    install_with_conda "$folder" "${packages[@]}"
    PATH+=:$folder/bin
    mkdir -p build
    cat >build/config.mk <<END
export PATH := \$(PATH):$folder/bin
CC := $compiler
MPICC := OMPI_CC=$compiler $folder/bin/mpicc
PKG_CONFIG := PKG_CONFIG_LIBDIR=$folder/lib/pkgconfig $folder/bin/pkg-config
LDFLAGS += -Wl,-rpath,$folder/lib
LINK := dynamic
END
    say "using conda-forge's packages in $folder; build/muster needs that folder to stay"
}

# Whether the system lacks some of these packages, and will not give them without a password.
must_do_without() {
    local missing
    if has apt-get || has dnf; then
        find_missing "$@"
        ((${#missing[@]})) && ! can_be_root
    else
        ! has cc || ! has groff || ! make -s libraries &>/dev/null
    fi
}

prepare_build() {
    if [[ $conda ]] && { [[ -e build/config.mk ]] || must_do_without "$@"; }; then
        prepare_build_with_conda
    elif ! install_packages "$@"; then
        [[ $conda ]] || say "without root, put micromamba, mamba or conda on the PATH, and try again"
        exit 1
    fi
}

# install_mpi NAME PACKAGE...: conda-forge packages that Debian lacks, in a prefix of their own.
install_mpi() {
    if [[ $conda ]]; then
        install_with_conda "$cache/muster-test/$1" "${@:2}"
    elif [[ ! -e $cache/muster-test/$1/complete ]]; then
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

release() {
    local folder=$cache/muster-build compilers=(gcc_impl_linux-{64,aarch64}"=15.2")
    if ! has apt-get || [[ ! $conda ]]; then
        say "a release needs Debian, for its libraries' sources, and micromamba, for the compilers"
        exit 1
    fi
    install_packages "${release_packages[@]}"
    install_with_conda "$folder/compilers" "${compilers[@]}" sysroot_linux-{64,aarch64}=2.28
    PATH=$PATH:$folder/compilers/bin packaging/release "$folder/release"
    say "made" build/release/*
}

case ${1:-build} in
build)
    prepare_build "${build_packages[@]}"
    build
    say "built build/muster"
    ;;
demo)
    prepare_build "${build_packages[@]}" "${demo_packages[@]}"
    demo
    ;;
release)
    release
    ;;
test)
    prepare_tests
    tests/run
    ;;
test-all)
    prepare_tests "${slurm_packages[@]}" "${distribution_packages[@]}" "${bench_packages[@]}"
    install_mpi apptainer apptainer=1.4.5
    release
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
