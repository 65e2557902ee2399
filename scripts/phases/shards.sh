#!/usr/bin/env bash
# shards.sh WORK SRC-TGT [roundN|seedN|roundN-seedN]
# Section 3.2.2, Table 3's first columns: go on from the parallel model at the full learning rate,
# on P and one shard of the synthetic pairs M in each epoch.
# shellcheck source=scripts/phases/training.sh disable=SC2154
source "$(dirname "$0")/training.sh"

shards=("$encoded_shards"/M*."$src")
bins=
for ((i = 1; i <= ${#shards[@]}; i++)); do
  bins+=${bins:+:}$shard_bins/P+M$i
done

say "training on P+Mi"
fairseq-train "$bins" "${train_flags[@]}" \
  --finetune-from-model "$start_model/model.pt" \
  --lr "$lr" --lr-scheduler fixed --max-epoch "${#shards[@]}" --save-dir "$save_dir"
wmt17 step epochs "$save_dir" --data 'P+M{epoch}'
