#!/usr/bin/env bash
# store.sh NAME
# Makes stored/NAME.tar.xz with today's code: two tiny whole runs, their configs and their text.
set -euo pipefail

archive=$(CDPATH='' cd -- "$(dirname "$0")" && pwd)/stored/$1.tar.xz
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

# corpus NAME FIRST LAST: a toy language pair, in which numbers are spelt out digit by digit.
corpus() {
  seq "$2" "$3" | sed 's/0/null /g; s/1/Eins /g; s/2/ZWEI /g; s/[3-9]/viel /g; s/$/!/' >"$1.de"
  seq "$2" "$3" | sed 's/0/zero /g; s/1/One /g; s/2/TWO /g; s/[3-9]/many /g; s/$/!/' >"$1.en"
}
corpus train 1 300
corpus valid 1000 1003
corpus earlier 1100 1103
corpus final 1200 1203
corpus mono 2000 2040
cat >config.toml <<'TOML'
version = 1
languages = ["de", "en"]
directions = ["de-en"]
data = { parallel = "train.{lang}", valid = "valid.{lang}", tests = "earlier.{lang}", final_test = "final.{lang}", monolingual.en = "mono.en" }
text.merges = 40
model = { arch = "systran_lstm_tiny", hidden_size = 8, embed_dim = 8, dropout = 0 }
training = { batch_size = 8, keep_checkpoints = 0 }
parallel = { epochs = 6, force_anneal = 5 }
synthetic.decay_epochs = 1
specialise.lr = 0.7
TOML
wmt17 run config.toml --work work
wmt17 translate work/models/de-en/specialised --exact -i final.de -o translated.jsonl --format jsonl
wmt17 text encode work/text-model --lang de -i final.de -o pieces.de
wmt17 select train.de --in-domain mono.de --top 9 --scores scores.txt --out chosen

# Only the settings beyond the paper store an ensemble, a chosen search, Muon's state and an adaptation.
{ head -n 4 config.toml && cat; } >better.toml <<'TOML'
text = { merges = 40, joined_dictionary = true }
model = { arch = "systran_lstm_tiny", hidden_size = 8, embed_dim = 8, dropout = 0, decoder_layers = 2, residual = true, layer_norm = true, share_all_embeddings = true }
training = { optimizer = "muon", lr = 0.02, decay = "linear", batch_size = 8, seeds = 2, keep_checkpoints = 0 }
parallel = { epochs = 3, force_anneal = 2, decay_epochs = 4 }
back_translation.tag = true
synthetic.decay_epochs = 1
polish.epochs = 1
decoding = { tune_beam = [2], tune_length_penalty = [3.0], epoch_interval = 0 }
TOML
wmt17 run better.toml --work better
wmt17 translate better/models/de-en/polished-ensemble --exact -i final.de -o ensemble.jsonl \
  --format jsonl
rm -r {work,better}/{logs,.wmt17-lock} # they name this machine and its paths
tar -cJf "$archive" --owner 0 --group 0 --numeric-owner -- *
