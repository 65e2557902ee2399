#!/usr/bin/env bash
# baseline.sh WORK SRC-TGT [--try FLAGS]... [--trial-share SHARE] [--minutes MINUTES]
# Gives fairseq's own lstm a run's pairs and training time, and compares. A rerun goes on.
set -euo pipefail
# shellcheck source=scripts/python.sh
source "$(dirname "$0")/../python.sh"

root=$(CDPATH='' cd -- "$(dirname "$0")/../.." && pwd)
python=$("$root/scripts/install.sh")
PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} exec "$python" -c "$run_module" experiments.ablations.baseline "$@"
