#!/usr/bin/env bash
# distill.sh WORK SRC-TGT
# Beyond the paper: train the student on its teacher's translations D, while the learning rate
# falls to zero.
# shellcheck source=scripts/phases/training.sh disable=SC2154
source "$(dirname "$0")/training.sh"

if [[ -n $start ]]; then train_flags+=(--finetune-from-model "$start"); fi

say "training the student"
fairseq-train "$data_bin" "${train_flags[@]}" \
  --lr "$lr" "${linear_decay[@]}" --max-epoch "$epochs" --save-dir "$save_dir"

say "writing the model folder"
wmt17 step epochs "$save_dir" --data D
wmt17 step export "$save_dir" "${export_flags[@]}" --beam 1 --out "$model"
