#!/usr/bin/env bash
# polish.sh WORK SRC-TGT [seedN]
# Beyond the paper: go on from the synthetic model on P alone, while the learning rate
# falls to zero.
# shellcheck source=scripts/phases/training.sh disable=SC2154
source "$(dirname "$0")/training.sh"

say "training on P"
fairseq-train data-bin/parallel "${train_flags[@]}" \
  --finetune-from-model "$start_model/model.pt" \
  --lr "$lr" "${linear_decay[@]}" --max-epoch "$epochs" --save-dir "$save_dir"

say "writing the model folder"
wmt17 step epochs "$save_dir" --data P
wmt17 step export "$save_dir" "${export_flags[@]}" --out "$model"
