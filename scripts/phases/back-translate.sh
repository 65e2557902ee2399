#!/usr/bin/env bash
# back-translate.sh WORK SRC-TGT
# Section 3.2.2: translate monolingual TGT text into SRC with the other direction's model. The
# real text stays the target. A rerun goes on from the last finished chunk.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

out=back-translated/$direction

say "drawing the monolingual text"
[[ -e $out/chunks ]] || wmt17 step draw "corpus/mono-$tgt.$tgt" --out "$out/chunks" \
  --limit $((${shards:-0} * ${shard_size:-$(parallel_size)})) \
  --max-length "$max_length" --seed "$seed"

chunks=("$out"/chunks/[0-9]*)
for chunk in "${chunks[@]}"; do
  [[ ! -e $chunk/translated ]] || continue
  say "chunk $((10#${chunk##*/})) of ${#chunks[@]}"
  bin=$chunk/data-bin
  rm -rf "$bin"
  text=("$chunk/raw" --text-model "$reverse_model/text-model" --lang "$tgt")
  wmt17 step encode-source "${text[@]}" --out "$bin/text.$tgt"
  fairseq-preprocess --source-lang "$tgt" --target-lang "$src" --only-source \
    --srcdict "$reverse_model/dict.$tgt.txt" --testpref "$bin/text" --destdir "$bin"
  cp "$reverse_model/dict.$src.txt" "$bin"
  fairseq-generate "$bin" --path "$reverse_model/model.pt" \
    --source-lang "$tgt" --target-lang "$src" "${generate_flags[@]}" "${search_flags[@]}" |
    wmt17 step collect "${text[@]}" --out "$chunk/translated"
  rm -r "$bin"
done

for side in "translated:$src" "raw:$tgt"; do
  if begin "$out/text.${side#*:}"; then
    for chunk in "${chunks[@]}"; do cat "$chunk/${side%:*}"; done >"$partial"
    finish
  fi
done
