# shellcheck shell=bash
# The targets of scripts/cross. Needs packages.sh, and the checkout as the working directory.

# Prints the path of a target's toolchain file, or fails.
toolchain_of() {
  case $1 in
  windows) echo "$PWD/cmake/x86_64-w64-mingw32.cmake" ;;
  macos) echo "$PWD/cmake/macos.cmake" ;;
  wasm) echo "$PWD/cmake/wasm32-wasi.cmake" ;;
  aarch64 | riscv64) echo "$PWD/cmake/$1-linux-gnu.cmake" ;;
  arm) echo "$PWD/cmake/arm-linux-gnueabihf.cmake" ;;
  *) return 1 ;;
  esac
}

# Installs a target's compiler, and puts it on PATH.
need_cross_tools() {
  case $1 in
  windows) need_build_packages clang lld llvm gcc-mingw-w64-x86-64-win32 ;;
  wasm) need_build_packages clang lld llvm wasi-libc libclang-rt-dev-wasm32 ;;
  aarch64) need_build_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross ;;
  arm) need_build_packages gcc-arm-linux-gnueabihf libc6-dev-armhf-cross ;;
  riscv64) need_build_packages gcc-riscv64-linux-gnu libc6-dev-riscv64-cross ;;
  macos)
    need_build_packages llvm python3-venv
    local venv=$PWD/build-cross/zig
    if [[ ! -x $venv/bin/python-zig ]]; then
      /usr/bin/python3 -m venv "$venv"
      "$venv/bin/pip" install --quiet ziglang==0.17.1
    fi
    PATH=$venv/bin:$(llvm-config --bindir):$PATH
    ;;
  esac
}
