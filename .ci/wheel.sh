# shellcheck shell=bash
# shellcheck disable=SC2154 # common.sh sets work, strict and few_tiers

dist=$work/dist

# Runs scripts/wheel, unless an earlier stage already has on the same sources.
build_wheel() {
  local sources
  sources=$(git ls-files -z CMakeLists.txt pyproject.toml cmake include src bindings/python |
    xargs -0 sha256sum)
  [[ ! -f $dist/sources || $(<"$dist/sources") != "$sources" ]] || return 0
  rm -rf "$dist"
  CMAKE_ARGS="${strict[0]} $few_tiers ${CMAKE_ARGS-}" quietly scripts/wheel x86_64 "$dist"
  echo "$sources" >"$dist/sources"
}
