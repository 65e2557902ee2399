#!/usr/bin/env bash
# install.sh [--dev]
# Makes sure that wmt17_plugin and fairseq are installed, and prints the Python that has them: the
# active environment's if they are there already, and otherwise .venv's. --dev adds the test tools.
#
#   PYTHON        the interpreter to build .venv with
#   WMT17_TORCH   pip arguments for another build of torch, such as "torch --index-url URL"
set -euo pipefail
# shellcheck source=scripts/python.sh
source "$(dirname "$0")/python.sh"

root=$(CDPATH='' cd -- "$(dirname "$0")/.." && pwd)
venv=$root/.venv
extras=
modules=(wmt17_startup wmt17_plugin fairseq kenlm)
if [[ ${1:-} == --dev ]]; then
  extras='[dev]'
  modules+=(pytest xdist hypothesis ruff mypy importlinter uvicorn libretranslatepy)
fi

fail() {
  echo "Error: $*" >&2
  exit 1
}

# has PYTHON MODULE...
has() {
  "$1" -c "$without_current_folder; from importlib.util import find_spec
sys.exit(not all(map(find_spec, sys.argv[1:])))" "${@:2}" 2>/dev/null
}

is_supported() {
  "$1" -c 'import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, 12))' 2>/dev/null
}

choose_python() {
  local candidate
  if [[ -n ${PYTHON:-} ]]; then
    is_supported "$PYTHON" || fail "PYTHON=$PYTHON is not Python 3.10, 3.11 or 3.12." \
      "Point PYTHON at one of them."
    echo "$PYTHON"
    return
  fi
  for candidate in python3 python3.11 python3.12 python3.10; do
    if is_supported "$candidate"; then
      echo "$candidate"
      return
    fi
  done
  fail "fairseq 0.12.2 needs Python 3.10, 3.11 or 3.12, and none was found." \
    "Install one, and put it on PATH or name it as in PYTHON=/path/to/python3.11."
}

require_build_tools() {
  local compiler=${CXX:-c++}
  command -v "${compiler%% *}" >/dev/null ||
    fail "fairseq and kenlm are built from source, and there is no C++ compiler ($compiler)." \
      "Run 'apt-get install build-essential', or on macOS 'xcode-select --install'."
  [[ -f $("$1" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] ||
    fail "Python's C headers are missing. Run 'apt-get install python3-dev'."
}

# install WHAT PIP_ARGUMENT...
install() {
  echo "Installing $1" >&2
  "$python" -m pip install "${@:2}" >>"$venv/install.log" 2>&1 && return
  tail -n 15 "$venv/install.log" >&2
  fail "installing $1 failed. The whole log is $venv/install.log; run this again to go on."
}

active=$(command -v python3 || true)
if [[ -n $active && ! ${active%/*} -ef $venv/bin ]] &&
  has "$active" "${modules[@]}"; then
  echo "$active"
  exit
fi

python=$venv/bin/python
stamp=$(cat "$root"/{setup.py,requirements-*.txt} "$0" "$root"/wmt17_plugin/compat/wmt17_startup.* | cksum)$root
if [[ $(cat "$venv/installed" 2>/dev/null) != "$stamp" ]] || ! has "$python" "${modules[@]}"; then
  if has "$python" pip && is_supported "$python"; then base=$python; else base=$(choose_python); fi
  has "$python" fairseq kenlm || require_build_tools "$base"
  if [[ $base != "$python" ]]; then
    echo "Making $venv. The first install takes a few minutes." >&2
    "$base" -m venv --clear "$venv" >&2 ||
      fail "$base cannot make a virtual environment. Run 'apt-get install python3-venv'."
  fi
  read -ra torch <<<"${WMT17_TORCH:-torch==2.13.0}"
  if [[ -n ${WMT17_TORCH:-} ]] || ! has "$python" torch; then install torch "${torch[@]}"; fi
  install "wmt17_plugin and its libraries" -e "$root$extras"
  "$python" -c "$run_module" wmt17_plugin install-fairseq
  echo "$stamp" >"$venv/installed"
fi
echo "$python"
