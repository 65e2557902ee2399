#!/usr/bin/env bash
# matrix.sh [PYTEST_ARGUMENT]...
# Installs the package in each way that docs/install.md lists, into new environments, and uses it
# there. It needs micromamba, mamba or conda, the network, and 10 GB of temporary space.
set -euo pipefail

python=$("$(dirname "$0")/../install.sh" --dev)
CDPATH='' cd -- "$(dirname "$0")/../.."
exec "$python" -m pytest tests/matrix --matrix -rA "$@"
