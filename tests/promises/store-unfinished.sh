#!/usr/bin/env bash
# store-unfinished.sh NAME
# Makes stored/unfinished/NAME.tar.xz with today's code: a run that was killed in the middle of its
# second training, and a `wmt17 back-translate` that was killed after its first chunk.
set -euo pipefail

archive=$(CDPATH='' cd -- "$(dirname "$0")" && pwd)/stored/unfinished/$1.tar.xz
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

# corpus NAME FIRST LAST: a toy language pair, in which numbers are spelt out digit by digit.
corpus() {
  seq "$2" "$3" | sed 's/0/null /g; s/1/Eins /g; s/2/ZWEI /g; s/[3-9]/viel /g; s/$/!/' >"$1.de"
  seq "$2" "$3" | sed 's/0/zero /g; s/1/One /g; s/2/TWO /g; s/[3-9]/many /g; s/$/!/' >"$1.en"
}

# kill_at FILE COMMAND...
kill_at() {
  setsid "${@:2}" &
  while [[ ! -e $1 ]]; do
    kill -0 $!
    sleep 0.02
  done
  kill -KILL -- -$!
}

corpus train 1 300
corpus valid 1000 1003
corpus earlier 1100 1103
corpus mono 2000 2040
cat >config.toml <<'TOML'
version = 1
languages = ["de", "en"]
directions = ["de-en"]
data = { parallel = "train.{lang}", valid = "valid.{lang}", tests = "earlier.{lang}", monolingual.en = "mono.en" }
text.merges = 40
model = { arch = "systran_lstm_tiny", hidden_size = 8, embed_dim = 8, dropout = 0 }
training = { optimizer = "muon", lr = 0.02, decay = "linear", max_tokens = 90, keep_checkpoints = 0 }
parallel = { schedule = "linear", epochs = 4 }
synthetic.decay_epochs = 4
specialise.epochs = 0
TOML
wmt17 run config.toml --work work --until prepare
wmt17 run config.toml --work work --until prepare --from statistics
kill_at work/checkpoints/de-en/synthetic/checkpoint2.pt wmt17 run config.toml --work work
kill_at bt/work/back-translated/chunks/000000001 \
  wmt17 back-translate mono.en --model work/models/en-de/parallel --chunk-size 21 --jobs 1 --out bt

# They name this machine and its paths.
rm -rf work/logs bt/work/{logs,reverse-model,settings}
truncate -s 0 {work,bt/work}/.wmt17-lock
mkdir -p "${archive%/*}"
tar -cJf "$archive" --owner 0 --group 0 --numeric-owner -- *
