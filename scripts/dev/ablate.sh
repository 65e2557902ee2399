#!/usr/bin/env bash
# ablate.sh NAME --data DATA [--work DIR] [--corpus captions|news] [--set KEY=VALUE]...
# Answers one question of experiments/README.md, over three seeds. A rerun goes on. --help lists them.
set -euo pipefail
# shellcheck source=scripts/python.sh
source "$(dirname "$0")/../python.sh"

root=$(CDPATH='' cd -- "$(dirname "$0")/../.." && pwd)
python=$("$root/scripts/install.sh")
PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} exec "$python" -c "$run_module" experiments.ablations "$@"
