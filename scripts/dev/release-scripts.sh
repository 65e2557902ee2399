#!/usr/bin/env bash
# Records the phase scripts as released, so that an upgrade to them reruns no stage of our users'.
# Run it before you commit a change to them.
set -euo pipefail

python=$("$(dirname "$0")/../install.sh")
CDPATH='' cd -- "$(dirname "$0")/../.."
"$python" -c 'from wmt17_plugin.workflow.scripts import release; release()'
