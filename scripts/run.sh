#!/usr/bin/env bash
# run.sh CONFIG [--work DIR] [--data DIR] [--set KEY=VALUE]... [--until STAGE] [--dry-run]
# Runs the recipe, after installing what it needs. The phases themselves are in phases/.
set -euo pipefail
# shellcheck source=scripts/python.sh
source "$(dirname "$0")/python.sh"

python=$("$(dirname "$0")/install.sh")
exec "$python" -c "$run_module" wmt17_plugin run "$@"
