#!/usr/bin/env bash
# parallel.sh WORK SRC-TGT [seedN]
# Section 3.2.1, Table 2: train on P at a constant learning rate until the validation perplexity
# stops falling, then shrink it every epoch.
# shellcheck source=scripts/phases/training.sh disable=SC2154
source "$(dirname "$0")/training.sh"

if [[ -n $start_model ]]; then train_flags+=(--finetune-from-model "$start_model/model.pt"); fi

if $is_linear; then
  schedule=("${linear_decay[@]}")
  if [[ -n ${hours:-} ]]; then schedule+=("${fit_flags[@]}"); fi
else
  schedule=(--lr-scheduler plateau_decay "${schedule_flags[@]}")
fi

say "training on P"
fairseq-train data-bin/parallel "${train_flags[@]}" \
  --lr "$lr" "${schedule[@]}" --max-epoch "$epochs" --save-dir "$save_dir"

say "writing the model folder"
wmt17 step epochs "$save_dir" --data P
wmt17 step export "$save_dir" --average "$average" "${export_flags[@]}" --out "$model"
prune_unless_scored "$save_dir"
