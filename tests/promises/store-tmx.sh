#!/usr/bin/env bash
# store-tmx.sh NAME
# Makes stored/tmx/NAME.tar.xz with the `wmt17` on PATH: a run in de_AT, stopped after its parallel
# phase, from a TMX file with inline codes and a TSV file with a header.
set -euo pipefail

archive=$(CDPATH='' cd -- "$(dirname "$0")" && pwd)/stored/tmx/$1.tar.xz
mkdir -p "${archive%/*}"
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

german() { seq "$1" "$2" | sed 's/0/null /g; s/1/bzw. /g; s/2/Haus /g; s/[3-9]/Türen /g'; }
english() { seq "$1" "$2" | sed 's/0/zero /g; s/1/or /g; s/2/house /g; s/[3-9]/doors /g'; }
variant() { sed "s|.*|<tuv xml:lang='$1'><seg>&<ph>{0}</ph>$2<ph>\&lt;br/></ph>!</seg></tuv>|"; }
{
  echo '<tmx version="1.4"><body>'
  paste <(german 1 200 | variant de-AT Ende) <(english 1 200 | variant en end) |
    sed 's|.*|<tu>&</tu>|'
  echo '</body></tmx>'
} >memory.tmx
{ printf 'German\tEnglish\n' && paste <(german 1000 1003) <(english 1000 1003); } >valid.tsv
english 2000 2020 >mono.en
echo 'Das Haus bzw. Mr. Tür, z.B. am 3. Mai: Haustüren.' >sample.de
cat >config.toml <<'TOML'
version = 1
languages = ["de_AT", "en"]
directions = ["de_AT-en"]
data = { parallel = "memory.tmx", valid = "valid.tsv", monolingual.en = "mono.en" }
text.merges = 40
model = { arch = "systran_lstm_tiny", hidden_size = 8, embed_dim = 8, dropout = 0 }
training = { batch_size = 8, keep_checkpoints = 0 }
parallel.epochs = 2
synthetic.decay_epochs = 1
TOML
wmt17 run config.toml --work work --until parallel
wmt17 report work work
wmt17 report work --out elsewhere
wmt17 text encode work/text-model --lang de_AT -i sample.de -o sample.pieces
rm -r work/logs work/.wmt17-lock # they name this machine and its paths
tar -cJf "$archive" --owner 0 --group 0 --numeric-owner -- *
