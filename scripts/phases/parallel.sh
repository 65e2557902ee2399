#!/usr/bin/env bash
# parallel.sh WORK SRC-TGT [seedN]
# Section 3.2.1, Table 2: train on P at a constant rate until the validation perplexity stops
# falling, then shrink the rate every epoch.
# shellcheck source=scripts/phases/training.sh disable=SC2154
source "$(dirname "$0")/training.sh"

run=checkpoints/$direction/parallel$variant

say "training on P"
wmt17 step repair "$run"
"${launcher[@]}" fairseq-train data-bin/parallel "${train_flags[@]}" \
  --lr "$lr" --lr-scheduler plateau_decay "${schedule_flags[@]}" --max-epoch "$epochs" \
  --save-dir "$run"

say "writing the model folder"
wmt17 step epochs "$run" --data P
wmt17 step export "$run" --average "$average" --languages "$src" "$tgt" --text-model text-model \
  "${seen_flags[@]}" --out "models/$direction/parallel$variant"
prune_unless_scored "$run"
