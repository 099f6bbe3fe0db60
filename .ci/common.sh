# shellcheck shell=bash
# Sourced by every stage. They work in build-ci/, and share the release build in build/.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/lib/packages.sh
need_build_packages libcmocka-dev git pkgconf

work=$PWD/build-ci
prefix=$work/prefix
mkdir -p "$work"
CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
export CMAKE_BUILD_PARALLEL_LEVEL CMAKE_EXPORT_COMPILE_COMMANDS=ON

warnings=(-Wall -Wextra -Werror)
strict=(-DNORMOPS_WERROR=ON "-DCMAKE_C_FLAGS=${warnings[*]}")
# For the stages that check how the library is packaged, and not its kernels.
# shellcheck disable=SC2034
few_tiers=-DNORMOPS_TIERS=avx2,neonbf16

fail() {
  echo "error: $*" >&2
  exit 1
}

# Shows a command's output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || fail "$*"$'\n'"$output"
}

# configure SOURCE BUILD [OPTION...]
configure() { quietly cmake -S "$1" -B "$2" "${strict[@]}" "${@:3}"; }

# build SOURCE BUILD [OPTION...]
build() {
  configure "$@"
  quietly cmake --build "$2"
}

# run_tests BUILD [OPTION...]
run_tests() {
  ctest --test-dir "$@" --parallel "$CMAKE_BUILD_PARALLEL_LEVEL" --output-on-failure --no-tests=error
}

# tidy [OPTION...]: runs clang-tidy on the files named on standard input.
tidy() {
  xargs -P "$CMAKE_BUILD_PARALLEL_LEVEL" -I {} clang-tidy --quiet {} "$@" 2>&1 |
    sed '/ warnings* generated\.$/d'
}

need_micromamba() {
  command -v micromamba >/dev/null && return
  echo "This stage needs micromamba, for packages from conda-forge."
  exit 77
}

build_release() { build . build -DBUILD_TESTING=ON; }

# build_targets BUILD TARGET...
build_targets() { quietly cmake --build "$1" --target "${@:2}"; }

# configure_front BUILD [OPTION...]: a build that borrows the kernels of the release build.
configure_front() {
  build_release
  configure . "$1" -DCMAKE_PROJECT_normops_INCLUDE="$PWD/.ci/borrow.cmake" "${@:2}"
}

# configure_parent BUILD [OPTION...]
configure_parent() {
  configure tests/packaging/fetch_content "$@" -DREPOSITORY="file://$PWD" \
    -DCOMMIT="$(git rev-parse HEAD)"
}

# Builds $parent_library as the subproject of a parent that has hostile flags, where neither SIMDe
# nor cpu_features can be found. It has the tiers that qemu can run. FetchContent sees only what is
# committed.
# shellcheck disable=SC2034 # for the stages
parent_library=$work/parent/_deps/normops-build/libnormops.so
build_parent() {
  configure_parent "$work/parent" -DNORMOPS_INSTALL=ON -DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF \
    "-DNORMOPS_TIERS=sse4;avx2"
  build_targets "$work/parent" all
  ! grep -qE 'NORMOPS_USE_(SIMDE|CPU_FEATURES)' "$work/parent/compile_commands.json" ||
    fail "the parent's build found a dependency"
}

# Prints the x86 tiers that this machine can run.
host_tiers() {
  local tier
  for tier in scalar sse4 avx2 avx512 avx512bf16; do
    [[ $(NORMOPS_ISA=$tier build/tests/output_hash) != "isa $tier"$'\n'* ]] || echo "$tier"
  done
}

# Prints the functions that the header declares.
declared_functions() {
  sed -nE 's/^NORMOPS_API .*NORMOPS_CALL (normops_\w+)\(.*/\1/p' include/normops.h | sort
}

# Prints the symbols that a shared object exports.
exported_functions() {
  nm --dynamic --defined-only "$1" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort
}

project_version() { sed -nE 's/^#define NORMOPS_VERSION "(.*)"$/\1/p' src/platform/version.h; }

# Installs the release build where CMake, pkg-config and the loader will find it.
install_release() {
  build_release
  rm -rf "$prefix"
  quietly cmake --install build --prefix "$prefix"
  export CMAKE_PREFIX_PATH=$prefix PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
}

# Puts the Python tools on PATH. Debian's are too old, so they come from PyPI.
use_python() {
  need_packages python3-venv
  [[ -x $work/venv/bin/pip ]] || /usr/bin/python3 -m venv "$work/venv"
  PATH=$work/venv/bin:$PATH
  quietly pip install -r .ci/requirements.txt
}

# emulated_hash TIER COMMAND...: checks that an output_hash passes on that tier, and gives the bits that
# the release build gives here. Tiers without FMA are compared with its sse4.
emulated_hash() {
  local tier=$1 native=scalar expected actual
  shift
  [[ $tier != @(sse4|simd128) ]] || native=sse4
  expected="isa $tier"$'\n'$(NORMOPS_ISA=$native build/tests/output_hash | grep '^hash ')
  actual=$("$@" 2>"$work/emulator.log" | tr -d '\r') ||
    fail "$* failed: $actual $(<"$work/emulator.log")"
  [[ $actual == "$expected" ]] || fail "$* printed"$'\n'"$actual"$'\n'"instead of"$'\n'"$expected"
  echo "${actual//$'\n'/, }: ${*:1:3}"
}
