#!/usr/bin/env bash
# prepare.sh WORK
# Section 3.1: learn the text model from the parallel text P, then encode and binarise P and the
# validation set. One data-bin serves both directions.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

first=${languages[0]}
second=${languages[1]}

if [[ -n $start_model && ! -e text-model ]]; then
  wmt17 step copy-text-model "$start_model" --out text-model
fi

say "learning the text model"
if begin text-model; then
  wmt17 text learn "${text_flags[@]}" --out "$partial" --workers "$workers" \
    --corpus "$first" "corpus/parallel.$first" --corpus "$second" "corpus/parallel.$second"
  if $seen_subwords_only; then wmt17 step drop-unseen-subwords "$partial"; fi
  if $has_placeholders; then wmt17 step add-placeholders "$partial"; fi
  finish
fi

say "encoding"
[[ -e encoded/parallel ]] || wmt17 step encode-pairs corpus/parallel --max-length "$max_length" \
  --languages "$first" "$second" --text-model text-model --workers "$workers" \
  "${augmenting_flags[@]}" --out encoded/parallel
[[ -e encoded/valid ]] || wmt17 step encode-pairs corpus/valid \
  --languages "$first" "$second" --text-model text-model --out encoded/valid

say "binarising"
if begin data-bin/parallel; then
  fairseq-preprocess --source-lang "$first" --target-lang "$second" --workers "$workers" \
    --srcdict "text-model/dict.$first.txt" --tgtdict "text-model/dict.$second.txt" \
    --trainpref encoded/parallel/text --validpref encoded/valid/text --destdir "$partial"
  finish
fi
