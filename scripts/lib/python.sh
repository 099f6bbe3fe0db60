# shellcheck shell=bash
# Source packages.sh first.

# torch_venv DIRECTORY [REQUIREMENT...]: makes a virtual environment with pytest, Diffusers and the
# further packages named. It sees the prefix of python_prefix, so PyTorch is installed only once.
torch_venv() {
  local conda
  conda=$(python_prefix) || return
  [[ -x $1/bin/python ]] || "$conda/bin/python" -m venv --system-site-packages --without-pip "$1"
  "$1/bin/python" -m pip install --quiet --no-compile pytest diffusers ml_dtypes "${@:2}" >&2
}
