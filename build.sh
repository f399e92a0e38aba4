#!/usr/bin/env bash
# ./build.sh            install the missing Debian packages and build build/muster
# ./build.sh demo       run the MPI examples on this machine; no ssh is needed
# ./build.sh test       lint, unit, fuzz and end-to-end tests, the last also under ASan and UBSan
# ./build.sh test-all   the same, and the long repeats, a standing cluster, Slurm and TSan
# ./build.sh lint       the formatters and static checks alone
# ./build.sh bench      compare muster with other launchers on the test cluster (needs root)
set -euo pipefail
cd "$(dirname "$0")"

build_packages=(gcc libc6-dev make pkgconf libssh2-1-dev libssl-dev zlib1g-dev libhwloc-dev
    libjansson-dev libevent-dev libpmix-dev)
demo_packages=(openmpi-bin libopenmpi-dev)
lint_packages=(clang-format clang-tidy shellcheck flake8 mandoc git libcmocka-dev libmpich-dev
    libpmi2-0-dev)
test_packages=(clang libclang-rt-dev llvm python3-pytest python3-pytest-xdist python3-mpi4py
    mpich cmake procps openssh-client)
cluster_packages=(openssh-server iproute2 nftables zsh tcsh fish)
slurm_packages=(slurmctld slurmd slurm-client munge)

say() { echo "build.sh: $*" >&2; }

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

install_packages() {
    local package missing=() as_root=()
    if ! command -v apt-get >/dev/null; then
        say "this needs your system's equivalents of Debian's $*"
        return
    fi
    for package; do is_installed "$package" || missing+=("$package"); done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    if ! "${as_root[@]}" apt-get -qq update || ! "${as_root[@]}" \
        env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}"
    then
        say "as root, run: apt-get install ${missing[*]}"
        exit 1
    fi
}

# install_mpi NAME PACKAGE...: conda-forge packages that Debian lacks, in a prefix of their own.
install_mpi() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/muster-test/$1
    shift
    grep -qsxF "$*" "$prefix/complete" && return
    if command -v micromamba >/dev/null; then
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
    install_mpi mpich5 mpich=5.0.2 mpi4py
    [[ $(uname -m) != x86_64 ]] || install_mpi intelmpi impi_rt
}

# Its arguments are further packages for the test cluster, which only root can start.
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
    prepare_tests "${slurm_packages[@]}"
    tests/run all
    ;;
lint)
    install_packages "${build_packages[@]}" "${lint_packages[@]}"
    tests/lint
    ;;
bench)
    prepare_tests
    build bench
    ;;
*)
    sed -n '2,/^set /s/^# //p' "$(basename "$0")" >&2
    exit 2
    ;;
esac
