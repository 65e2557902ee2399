#!/usr/bin/env bash
# back-translate.sh WORK SRC-TGT [roundN|student]
# Section 3.2.2: translate monolingual TGT text into SRC with the other direction's model. The
# real text stays the target. A rerun goes on from the last finished chunk.
# `wmt17 back-translate` runs this too, and sets the variables that have a default here.
# So does distillation, whose pairs are then used the other way round.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

# A published model may have codes of its own for the two languages, such as deu_Latn.
reads=${reads:-$tgt}
writes=${writes:-$src}
# A longer line could not be trained on, even in other subwords, and its batch could exhaust a GPU.
form=(--lang "$reads" --blank-above "${longest_source:-$((3 * max_length))}")
if [[ -d $reverse_model/text-model ]]; then
  form+=(--text-model "$reverse_model/text-model")
else # the text is in the model's subwords, so nothing is copied along the alignment
  generate_flags=("${unaligned_flags[@]}")
fi

if [[ -z ${checkpoints:-} && -e $reverse_model/1.pt ]]; then # a teacher, which may be an ensemble
  checkpoints=$(printf '%s:' "$reverse_model"/[0-9]*.pt)
  checkpoints=${checkpoints%:}
  tuned=$reverse_model/length-penalty
  if [[ -e $tuned ]]; then search_flags+=("--lenpen=$(<"$tuned")"); fi
fi

chunks=("$sampled"/[0-9]*)
for chunk in "${chunks[@]}"; do
  translated=$out/chunks/${chunk##*/}
  if ! is_for_this_task || [[ -e $translated || -e $out/text.$src ]]; then continue; fi
  number=$((10#${chunk##*/}))
  say "chunk $number of ${#chunks[@]}"
  bin=$translated.tmp
  rm -rf "$bin"
  wmt17 step encode-source "$chunk" "${form[@]}" --out "$bin/text.$reads"
  fairseq-preprocess --source-lang "$reads" --target-lang "$writes" --only-source \
    --srcdict "$reverse_model/dict.$reads.txt" --testpref "$bin/text" --destdir "$bin"
  cp "$reverse_model/dict.$writes.txt" "$bin"
  # With $run_in, the paths in the user's own flags begin where the command was typed.
  piped fairseq-generate "${work_dir:-.}/$bin" --path "${checkpoints:-$reverse_model/model.pt}" \
    --source-lang "$reads" --target-lang "$writes" --seed $((seed + number)) \
    "${generate_flags[@]}" "${search_flags[@]}" "${pruning_flags[@]}" '|' \
    wmt17 step collect "$chunk" "${form[@]}" --out "$translated"
  rm -rf "$bin"
done
end_of_array

say "joining the chunks"
for side in "$out/chunks:$src" "$sampled:$tgt"; do
  if begin "$out/text.${side#*:}"; then
    for chunk in "${chunks[@]}"; do into "$partial" cat "${side%:*}/${chunk##*/}"; done
    finish
  fi
done
rm -rf "$out/chunks"
