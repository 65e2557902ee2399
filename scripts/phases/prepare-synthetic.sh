#!/usr/bin/env bash
# prepare-synthetic.sh WORK SRC-TGT [roundN]
# Section 3.2.2: encode the synthetic pairs M, and binarise them beside P: whole, for selection,
# and spread over the shards M1, M2, …
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

# beside_parallel PREFIX DATA_BIN: the pairs become train1, beside links to P and the validation set.
beside_parallel() {
  local file up
  begin "$2" || return 0
  say "binarising ${2##*/}"
  fairseq-preprocess "${preprocess_flags[@]}" --trainpref "$1" --destdir "$partial"
  for file in "$partial"/train.*; do mv "$file" "$partial/train1.${file##*/train.}"; done
  up=$(sed -E 's|[^/]+|..|g' <<<"$partial")
  for file in data-bin/parallel/{train,valid}.*; do ln -s "$up/$file" "$partial/"; done
  finish
}

say "encoding the synthetic pairs"
if $is_back_translated; then augmenting_flags+=(--back-translated); fi
[[ -e $encoded ]] || wmt17 step encode-pairs "${pairs[@]}" --out "$encoded" \
  --languages "$src" "$tgt" --text-model text-model --workers "$workers" \
  --max-length "$max_length" --known-only "${augmenting_flags[@]}"
beside_parallel "$encoded/text" "$data_bin"

say "making the shards"
[[ -e $encoded_shards ]] || wmt17 step shard "$encoded/text" --out "$encoded_shards" \
  --languages "$src" "$tgt" --size "${shard_size:-$(parallel_size)}" --seed "$seed"
for file in "$encoded_shards"/M*."$src"; do
  shard=${file%.*}
  beside_parallel "$shard" "$shard_bins/P+${shard##*/}"
done
