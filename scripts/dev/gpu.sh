#!/usr/bin/env bash
# gpu.sh [--rehearse] [BENCH_ARGUMENT]...
# Runs tests/device on the GPU, and then the benchmark. --rehearse needs no GPU: the tests get the
# simulated device, and the benchmark the CPU.
#
# gpu.sh --pack
# For a machine without a network. This builds all that it lacks into wheels/, for the Python that
# PYTHON names. Where that folder is, the first form installs from it alone, beside the torch and
# numpy that PYTHON has.
set -euo pipefail
# shellcheck source=scripts/python.sh
source "$(dirname "$0")/../python.sh"

root=$(CDPATH='' cd -- "$(dirname "$0")/../.." && pwd)
wheels=$root/wheels
base=${PYTHON:-python3}

fail() {
  echo "Error: $*" >&2
  exit 1
}

platform_of() {
  "$1" -c 'import platform, sys; print("Python %d.%d" % sys.version_info[:2], "on", platform.machine())'
}

pack() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch" "$wheels.partial"' EXIT
  "$base" -m venv "$scratch/venv"
  local python=$scratch/venv/bin/python
  "$python" -m pip install --quiet --upgrade pip setuptools
  mkdir -p "$wheels.partial"
  # torch and numpy are the other machine's own, and nothing there draws a picture or needs the
  # CPU's runtimes.
  (cd "$root" && "$python" -c 'import runpy, setuptools
from wmt17_plugin.environment.installer import HYDRA, OMEGACONF
setuptools.setup = lambda install_requires, **_: print(*install_requires, sep="\n")
runpy.run_path("setup.py")
print("bitarray", f"hydra-core=={HYDRA}", f"omegaconf=={OMEGACONF}", "hypothesis", "pytest", sep="\n")') |
    grep -Ev '^(torch|matplotlib|onnx|onnxruntime|ml_dtypes|ctranslate2)\b' >"$wheels.partial/requirements.txt"
  local build=("$python" -m pip wheel --quiet --wheel-dir "$wheels.partial")
  echo "Building the wheels. fairseq and kenlm take a few minutes to compile." >&2
  "${build[@]}" pip setuptools --requirement "$wheels.partial/requirements.txt"
  "${build[@]}" --no-deps "fairseq==$(cd "$root" && "$python" -c \
    'from wmt17_plugin.environment.installer import FAIRSEQ; print(FAIRSEQ)')"
  rm "$wheels.partial"/numpy-*.whl
  platform_of "$python" >"$wheels.partial/platform.txt"
  rm -rf "$wheels"
  mv "$wheels.partial" "$wheels"
  echo "$wheels has $(du -sh "$wheels" | cut -f1), for $(cat "$wheels/platform.txt")."
}

# An environment of its own, which also sees all of PYTHON's packages and changes none.
install_from_wheels() {
  local venv=$root/work/gpu/venv
  [[ $(platform_of "$base") == "$(cat "$wheels/platform.txt")" ]] ||
    fail "$wheels is for $(cat "$wheels/platform.txt"), and $base is $(platform_of "$base")." \
      "Set PYTHON, here or for --pack."
  "$base" -c "$without_current_folder; import numpy, torch" 2>/dev/null ||
    fail "$base lacks torch or numpy. Set PYTHON to a Python that has both."
  python=$venv/bin/python
  "$base" -m venv --clear --without-pip "$venv"
  "$base" -c "$without_current_folder; print(*sys.path, sep='\n')" \
    >"$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/outer.pth"
  local pips=("$wheels"/pip-*.whl)
  local install=("$python" "${pips[0]}/pip" install --quiet --no-index --find-links "$wheels")
  "${install[@]}" "setuptools>=64" # which can install in place
  "${install[@]}" --requirement "$wheels/requirements.txt"
  "${install[@]}" --no-deps --no-build-isolation fairseq --editable "$root"
}

if [[ ${1:-} == --pack ]]; then
  pack
  exit
fi

tested_on=cuda
bench=(--device cuda --only small --only paper)
if [[ ${1:-} == --rehearse ]]; then
  tested_on=simulated
  bench=(--quick --repeats 1 --only small)
  shift
fi

if [[ -d $wheels ]]; then
  install_from_wheels
  bench+=(--offline)
else
  python=$("$root/scripts/install.sh" --dev)
fi
PATH=$(dirname "$python"):$PATH

if [[ $tested_on == cuda ]]; then
  "$python" -c "$without_current_folder; from wmt17_plugin.environment.machine import usable_gpus
sys.exit(not usable_gpus())" || fail "no GPU works here. docs/install.md says which torch to install."
fi
status=0 # a failed test does not keep the benchmark from running
(cd "$root" && "$python" -m pytest tests/device --device "$tested_on") || status=$?
"$root/scripts/dev/bench.sh" "${bench[@]}" "$@"
exit "$status"
