#!/usr/bin/env bash
# bench.sh [--quick] [--only PART]... [--threads N] [--device D] [--data DIR]
# Measures our speed against the peers', after installing what it needs. Run nothing else meanwhile.
set -euo pipefail
# shellcheck source=scripts/python.sh
source "$(dirname "$0")/../python.sh"

root=$(CDPATH='' cd -- "$(dirname "$0")/../.." && pwd)
python=$("$root/scripts/install.sh")
exec "$python" -c "import sys; sys.path.insert(0, sys.argv.pop(1)); $run_module" "$root" experiments.benchmarks "$@"
