#!/usr/bin/env bash
# test.sh [--full] [PYTEST_ARGUMENT]...
# Installs what it needs, then runs the static checks and the tests. --full adds the slow tests.
set -euo pipefail

python=$("$(dirname "$0")/install.sh" --dev)
CDPATH='' cd -- "$(dirname "$0")/.."
PATH=$("$python" -c 'import sysconfig; print(sysconfig.get_path("scripts"))'):$PATH

ruff check .
ruff format --check .
mypy
lint-imports
shellcheck -x scripts/*.sh scripts/{dev,phases}/*.sh tests/support/*.sh tests/promises/*.sh .ci/run
# The tests start wmt17 hundreds of times, and containers often set PYTHONDONTWRITEBYTECODE.
"$python" -m compileall -q wmt17_plugin
# Only the whole suite is worth several processes, under which -s and --pdb do not work.
if [[ -z $* || $* == --full ]]; then set -- -n auto --maxprocesses 4 --dist loadgroup "$@"; fi
"$python" -m pytest "$@"
