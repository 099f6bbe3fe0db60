# shellcheck shell=bash
# Installs the peers. Source scripts/lib/packages.sh first.

onednn_prefix() { conda_prefix onednn 'onednn=*=omp*'; }

# Prints the path of a Python with PyTorch and ONNX Runtime. The latter comes from PyPI, since
# conda-forge's is older and has slower norms.
peers_python() {
  local conda venv
  conda=$(python_prefix) || return
  venv=$(dirname "$conda")/peers
  [[ -x $venv/bin/python ]] || "$conda/bin/python" -m venv --system-site-packages --without-pip "$venv"
  "$venv/bin/python" -m pip install --quiet --no-compile --upgrade onnxruntime >&2 || return
  echo "$venv/bin/python"
}
