#!/usr/bin/env bash
# add-pairs.sh WORK SRC-TGT
# The last stage of `wmt17 back-translate` and `forward-translate`, whose work folder is in --out:
# clean the new pairs, binarise them, and put them there beside the user's own data-bin.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

turned=()
if ${is_forward:-false}; then # the real text is the source
  src=${direction#*-} tgt=${direction%-*} turned=(--is-forward true)
fi

binarise() {
  say "binarising ${1##*/}"
  fairseq-preprocess --source-lang "$src" --target-lang "$tgt" --workers "$workers" \
    --srcdict "$reverse_model/dict.$src.txt" --tgtdict "$reverse_model/dict.$tgt.txt" \
    --dataset-impl "$dataset_impl" --trainpref "$1" --destdir "$1.data-bin"
}

say "cleaning the pairs"
rm -rf "$pairs"
wmt17 step clean-pairs "$translated/text" --languages "$src" "$tgt" --model "$reverse_model" \
  --seed "$seed" --workers "$workers" "${pair_flags[@]}" "${turned[@]}" --out "$pairs"

if [[ -n $data_bin ]]; then binarise "$pairs/subwords"; fi
if ((shard_size)); then
  wmt17 step shard "$pairs/subwords" --languages "$src" "$tgt" --size "$shard_size" \
    --seed "$seed" --out "$pairs/shards"
  for file in "$pairs"/shards/M*."$src"; do binarise "${file%.*}"; done
fi

say "moving the results into place"
wmt17 step publish "$pairs" --languages "$src" "$tgt" --data-bin "$data_bin" \
  --fingerprint "$fingerprint" "${turned[@]}" --out "$out"
rm -rf "${pairs:?}"/*
