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
CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)
export CMAKE_BUILD_PARALLEL_LEVEL CMAKE_EXPORT_COMPILE_COMMANDS=ON

warnings=(-Wall -Wextra -Werror)
strict=(-DNORMOPS_WERROR=ON "-DCMAKE_C_FLAGS=${warnings[*]}")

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
run_tests() { ctest --test-dir "$@" --parallel "$(nproc)" --output-on-failure --no-tests=error; }

# tidy [OPTION...]: runs clang-tidy on the files named on standard input.
tidy() {
  xargs -P "$(nproc)" -I {} clang-tidy --quiet {} "$@" 2>&1 | sed '/ warnings* generated\.$/d'
}

need_micromamba() {
  command -v micromamba >/dev/null && return
  echo "This stage needs micromamba, for packages from conda-forge."
  exit 77
}

build_release() { build . build -DBUILD_TESTING=ON; }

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

# emulated_hash TIER COMMAND...: checks that output_hash passes on that tier, and gives the bits
# that this machine gives. sse4 has no FMA, so it is compared with this machine's sse4.
emulated_hash() {
  local tier=$1 native expected actual
  shift
  if [[ $tier == sse4 ]]; then
    native=$(NORMOPS_ISA=sse4 build/tests/output_hash)
  else
    native=$(build/tests/output_hash)
  fi
  expected="isa $tier"$'\n'$(grep '^hash ' <<<"$native")
  actual=$("$@" 2>"$work/emulator.log") || fail "$* failed: $actual $(<"$work/emulator.log")"
  [[ $actual == "$expected" ]] || fail "$* printed"$'\n'"$actual"$'\n'"instead of"$'\n'"$expected"
  echo "${actual//$'\n'/, }: ${*:1:3}"
}
