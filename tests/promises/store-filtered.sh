#!/usr/bin/env bash
# store-filtered.sh NAME
# Makes stored/filtered/NAME.tar.xz with the `wmt17` and `python` on PATH: a whole run of a config
# that `wmt17 init` wrote, so with its filters, but with a tiny model.
set -euo pipefail

archive=$(CDPATH='' cd -- "$(dirname "$0")" && pwd)/stored/filtered/$1.tar.xz
mkdir -p "${archive%/*}"
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

python -c 'from pathlib import Path
from wmt17_plugin.recipe.datasets.demo import write_demo_corpus
write_demo_corpus(Path("demo"))'
head -n 600 demo/train.en >train.en
head -n 600 demo/train.de >train.de
rm -r demo
# Releases differ on whether these pairs have other numbers.
printf '%s\n' 'The town is 40 miles away.' 'In 2015 and 2016 the old neighbour paid 4,750.' >>train.en
printf '%s\n' 'Die Stadt ist 64 Kilometer entfernt.' '2015 und 2016 zahlte der alte Nachbar 475.' >>train.de
wmt17 init 'train.{lang}' --languages en de --hours 0.05 -o mine.toml
sed -i -E 's/^(hidden_size|embed_dim) = [0-9]+/\1 = 8/; s/^(epochs|seeds|jobs) = [0-9]+/\1 = 1/' mine.toml
wmt17 run mine.toml --work work
# These name this machine and its paths.
rm -r work/logs work/.wmt17-lock work/report*
find work -name preprocess.log -delete
tar -cJf "$archive" --owner 0 --group 0 --numeric-owner -- *
