#!/usr/bin/env bash
# synthetic.sh WORK SRC-TGT [roundN|seedN|roundN-seedN]
# Section 3.2.2, Table 3's last columns: shrink the learning rate every epoch, on the pairs of P
# and of M whose sources Moore-Lewis finds closest to the test sets'.
# shellcheck source=scripts/phases/training.sh disable=SC2154
source "$(dirname "$0")/training.sh"

task=(--task translation)
data=P+M
if ((${#in_domain[@]})); then
  text=$save_dir/in-domain.tmp
  rm -rf "$text"
  mkdir -p "$text"
  into "$text/raw" cat "${in_domain[@]}"
  wmt17 text encode text-model --lang "$src" -i "$text/raw" -o "$text/subwords.$src"
  task=(--task moore_lewis --in-domain "$text/subwords.$src" "${selection_flags[@]}")
  data="P'+M'"
fi

schedule=(--lr-scheduler plateau_decay --lr-shrink "$lr_shrink" --force-anneal 1)
# This training's length is known, so a linear decay can lower the learning rate with every update.
if $is_linear; then schedule=("${linear_decay[@]}"); fi

say "training on $data"
fairseq-train "$data_bin" "${task[@]}" "${train_flags[@]}" \
  --finetune-from-model "$shards_save_dir/checkpoint_last.pt" \
  --lr "$lr" "${schedule[@]}" --max-epoch "$epochs" --save-dir "$save_dir"

say "writing the model folder"
wmt17 step epochs "$save_dir" --data "$data"
wmt17 step export "$save_dir" --average "$average" "${export_flags[@]}" --out "$model"
prune_unless_scored "$shards_save_dir" "$save_dir"
