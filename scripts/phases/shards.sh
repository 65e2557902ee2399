#!/usr/bin/env bash
# shards.sh WORK SRC-TGT
# Section 3.2.2, Table 3's first columns: go on from the parallel model at the full rate, on P and
# one shard of the synthetic pairs M in each epoch.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

encoded=encoded/$direction
run=checkpoints/$direction/shards

say "encoding the synthetic pairs"
[[ -e $encoded/synthetic ]] || wmt17 step encode-pairs "${pairs[@]}" --out "$encoded/synthetic" \
  --languages "$src" "$tgt" --text-model text-model --workers "$workers" \
  --max-length "$max_length" --known-only
[[ -e $encoded/shards ]] || wmt17 step deal "$encoded/synthetic/text" --out "$encoded/shards" \
  --languages "$src" "$tgt" --size "${shard_size:-$(parallel_size)}" --seed "$seed"

shard_files=("$encoded"/shards/M*."$src")
bins=
for ((i = 1; i <= ${#shard_files[@]}; i++)); do
  say "binarising M$i"
  bin=data-bin/$direction/shards/P+M$i
  if begin "$bin"; then
    fairseq-preprocess "${preprocess_flags[@]}" --trainpref "$encoded/shards/M$i" \
      --destdir "$partial"
    add_parallel_data
    finish
  fi
  bins+=${bins:+:}$bin
done

say "training on P+Mi"
fairseq-train "$bins" "${train_flags[@]}" "${model_flags[@]}" "${training_flags[@]}" \
  --finetune-from-model "models/$direction/parallel/model.pt" \
  --lr "$lr" --lr-scheduler fixed --max-epoch "${#shard_files[@]}" --save-dir "$run"
wmt17 step epochs "$run" --data 'P+M{epoch}'
