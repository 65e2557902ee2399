#!/usr/bin/env bash
# store-shortlist.sh NAME
# Makes stored/shortlist/NAME.npz with today's code, for a model of stored/v4.tar.xz. That has too
# few words to learn one, so this is synthetic: "many" is on it only for a sentence with "viel".
set -euo pipefail

stored=$(CDPATH='' cd -- "$(dirname "$0")" && pwd)/stored
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
tar -xf "$stored/v4.tar.xz" -C "$folder"
mkdir -p "$stored/shortlist"

python - "$folder/work/models/de-en/specialised" "$stored/shortlist/$1.npz" <<'PYTHON'
import sys
from pathlib import Path

import numpy as np

from wmt17_plugin.search.shortlist import NO_WORD
from wmt17_plugin.search.shortlist import Shortlist
from wmt17_plugin.search.shortlist import save_shortlist
from wmt17_plugin.translation.folder import ModelFolder

folder = ModelFolder.open(Path(sys.argv[1]))
words = list(dict.fromkeys(map(str.lower, folder.target.symbols)))
many = words.index("many")
row_of = np.array([each.lower() == "viel" for each in folder.source.symbols], int)
shortlist = Shortlist(np.delete(np.arange(len(words)), many), row_of, np.array([[NO_WORD], [many]]))
save_shortlist(Path(sys.argv[2]), shortlist, folder.shortlist_traits)
PYTHON
