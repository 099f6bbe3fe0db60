# shellcheck shell=bash
# Sourced by the stages that check scripts/cross, in place of common.sh.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
source scripts/lib/cross.sh

# install_target TARGET [OPTION...]: runs scripts/cross into $installed.
install_target() {
  installed=$work/$1/prefix
  rm -rf "$installed"
  scripts/cross "$1" "$installed" "${strict[@]}" "${@:2}"
}

# build_clients TARGET [OPTION...]: builds tests/platform/cross against $installed, in $clients.
build_clients() {
  clients=$work/$1/clients
  need_cross_tools "$1"
  build tests/platform/cross "$clients" --toolchain "$(toolchain_of "$1")" \
    -DCMAKE_BUILD_TYPE=Release -Dnormops_DIR="$installed/lib/cmake/normops" "${@:2}"
}
