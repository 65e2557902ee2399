#!/usr/bin/env bash
# select.sh WORK SRC-TGT [roundN|seedN|roundN-seedN]
# Section 3.2.2, Table 3's last columns: shrink the rate every epoch, on the pairs of P and of M
# whose sources Moore-Lewis finds closest to the test sets'.
# shellcheck source=scripts/phases/training.sh disable=SC2154
source "$(dirname "$0")/training.sh"

run=checkpoints/$direction/selected$variant

task=(--task translation)
data=P+M
if ((${#in_domain[@]})); then
  cat "${in_domain[@]}" | wmt17 text encode text-model --lang "$src" -o "$run/in-domain.$src"
  task=(--task moore_lewis --in-domain "$run/in-domain.$src" "${selection_flags[@]}")
  data="P'+M'"
fi

schedule=(--lr-scheduler plateau_decay --lr-shrink "$lr_shrink" --force-anneal 1)
# This training's length is known, so a linear decay can lower the rate with every update.
if [[ -n ${decay_updates:-} ]]; then
  schedule=(--lr-scheduler polynomial_decay --total-num-update "$decay_updates")
fi

say "training on $data"
wmt17 step repair "$run"
"${launcher[@]}" fairseq-train "data-bin/$direction/P+M$round" "${task[@]}" "${train_flags[@]}" \
  --finetune-from-model "checkpoints/$direction/shards$variant/checkpoint_last.pt" \
  --lr "$lr" "${schedule[@]}" --max-epoch "$epochs" --save-dir "$run"

say "writing the model folder"
wmt17 step epochs "$run" --data "$data"
wmt17 step export "$run" --average "$average" --languages "$src" "$tgt" --text-model text-model \
  "${seen_flags[@]}" --out "models/$direction/synthetic$variant"
prune_unless_scored "checkpoints/$direction/shards$variant" "$run"
