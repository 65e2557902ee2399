#!/usr/bin/env bash
# bench.sh [--quick] [--only small|paper|text|scale|hook]... [--threads N] [--device D] [--data DIR]
# Measures our speed against the peers', after installing what it needs. Run nothing else meanwhile.
set -euo pipefail

root=$(CDPATH='' cd -- "$(dirname "$0")/.." && pwd)
python=$("$root/scripts/install.sh")
# -I: the current folder must not shadow a module, though relative paths still start from it.
exec "$python" -I -c 'import runpy, sys
sys.path.insert(0, sys.argv.pop(1))
runpy.run_module("benchmarks", run_name="__main__")' "$root" "$@"
