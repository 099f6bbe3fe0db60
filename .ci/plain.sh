# shellcheck shell=bash
# For the stages that compile the sources without CMake. Source common.sh first.
# shellcheck disable=SC2154 # common.sh sets warnings

# copy_sources FOLDER: makes a new folder that holds only include and src.
copy_sources() {
  rm -rf "$1"
  mkdir -p "$1"
  cp -r include src "$1"
}

# build_plainly FOLDER COMPILER [FLAG...]: compiles every source into FOLDER/*.o, as the docs say.
build_plainly() {
  copy_sources "$1"
  (cd "$1" && find src -name '*.c' |
    quietly xargs -P "$CMAKE_BUILD_PARALLEL_LEVEL" -n 1 "${@:2}" "${warnings[@]}" -O2 -Iinclude -Isrc -c)
}

# link_test FOLDER NAME COMPILER [FLAG...]: builds tests/NAME.c on the objects of build_plainly.
link_test() {
  quietly "${@:3:1}" -O1 -ffp-contract=off -DUSUAL_EFFORT=10 -Iinclude -Itests/support -Itests/suite \
    "tests/$2.c" tests/support/*.c "$1"/*.o "${@:4}" -lm -lpthread -o "$1/$2"
}

# stops_with MESSAGE SOURCE COMPILER [FLAG...]: checks that this is the compiler's only error.
stops_with() {
  local errors
  errors=$("${@:3}" -Iinclude -Isrc -fsyntax-only "$2" 2>&1 | grep 'error: ') || true
  [[ $errors == *"$1"* && $errors != *$'\n'* ]] || fail "${*:3} did not stop with '$1': $errors"
}
