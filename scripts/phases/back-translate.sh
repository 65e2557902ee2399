#!/usr/bin/env bash
# back-translate.sh WORK SRC-TGT [roundN]
# Section 3.2.2: translate monolingual TGT text into SRC with the other direction's model. The
# real text stays the target. A rerun goes on from the last finished chunk.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

chunks=("$sampled"/[0-9]*)
for chunk in "${chunks[@]}"; do
  translated=$out/chunks/${chunk##*/}
  if ! in_this_share || [[ -e $translated || -e $out/text.$src ]]; then continue; fi
  number=$((10#${chunk##*/}))
  say "chunk $number of ${#chunks[@]}"
  bin=$translated.data-bin
  rm -rf "$bin"
  text=("$chunk" --text-model "$reverse_model/text-model" --lang "$tgt")
  # Such a line could not be trained on, even in other pieces, and its batch could exhaust a GPU.
  text+=(--blank-above $((3 * max_length)))
  wmt17 step encode-source "${text[@]}" --out "$bin/text.$tgt"
  fairseq-preprocess --source-lang "$tgt" --target-lang "$src" --only-source \
    --srcdict "$reverse_model/dict.$tgt.txt" --testpref "$bin/text" --destdir "$bin"
  cp "$reverse_model/dict.$src.txt" "$bin"
  fairseq-generate "$bin" --path "$reverse_model/model.pt" --seed $((seed + number)) \
    --source-lang "$tgt" --target-lang "$src" "${generate_flags[@]}" "${search_flags[@]}" |
    wmt17 step collect "${text[@]}" --out "$translated"
  rm -r "$bin"
done
end_of_shared_work

say "joining the chunks"
for side in "$out/chunks:$src" "$sampled:$tgt"; do
  if begin "$out/text.${side#*:}"; then
    for chunk in "${chunks[@]}"; do cat "${side%:*}/${chunk##*/}"; done >"$partial"
    finish
  fi
done
rm -rf "$out/chunks"
