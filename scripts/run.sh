#!/usr/bin/env bash
# run.sh CONFIG [--work DIR] [--data DIR] [--set KEY=VALUE]... [--until STAGE] [--dry-run]
# Runs the recipe, after installing what it needs. The phases themselves are in phases/.
set -euo pipefail

python=$("$(dirname "$0")/install.sh")
# -I: a select.py or the like in the current folder must not shadow a module.
exec "$python" -I -m wmt17_plugin run "$@"
