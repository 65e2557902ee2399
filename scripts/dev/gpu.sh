#!/usr/bin/env bash
# gpu.sh [BENCH_ARGUMENT]...
# Runs the GPU tests, and then the benchmark on the GPU. docs/install.md says how to get CUDA's torch.
set -euo pipefail
# shellcheck source=scripts/python.sh
source "$(dirname "$0")/../python.sh"

scripts=$(dirname "$0")/..
python=$("$scripts/install.sh" --dev)
if ! "$python" -c "$without_current_folder; import torch; sys.exit(not torch.cuda.is_available())"; then
  echo "Error: torch sees no GPU. Check the driver, and WMT17_TORCH in docs/install.md." >&2
  exit 1
fi
"$scripts/test.sh" -m gpu
"$scripts/dev/bench.sh" --device cuda --only small --only paper "$@"
