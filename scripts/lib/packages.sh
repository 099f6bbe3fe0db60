# shellcheck shell=bash

# Installs those of the named Debian packages that are missing. Without apt, it only names them.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This needs your system's equivalents of these Debian packages: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  # One unreachable source fails the update, though the install may not need it.
  "${as_root[@]}" apt-get -qq update || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
    install --no-install-recommends "${missing[@]}" >/dev/null
}

# What building the library takes, and any further packages named.
need_build_packages() {
  local packages=(gcc libc6-dev make cmake libsimde-dev)
  [[ $(uname -m) != @(x86_64|i?86) ]] || packages+=(libcpu-features-dev)
  need_packages "${packages[@]}" "$@"
}

# conda_prefix NAME SPEC...: prints the path of a cached prefix with those conda-forge packages.
conda_prefix() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/normops/$1
  shift
  if [[ ! -s $prefix/conda-meta/history ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "This needs micromamba, to install from conda-forge: $*" >&2
      return 1
    fi
    micromamba create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge "$@" >&2 ||
      return
  fi
  echo "$prefix"
}

# Prints the path of the prefix with PyTorch, ONNX Runtime and Transformers.
python_prefix() {
  conda_prefix python python=3.12 pytorch-cpu 'onnxruntime=*=*cpu*' onnx transformers \
    matplotlib-base numpy pip
}
