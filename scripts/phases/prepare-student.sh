#!/usr/bin/env bash
# prepare-student.sh WORK SRC-TGT
# Beyond the paper: encode and binarise the teacher's translations D, beside the validation set.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

say "encoding the teacher's translations"
# The first language is the one that a model wrote, and is checked for loops.
[[ -e $encoded ]] || wmt17 step encode-pairs "$translated/text" --out "$encoded" \
  --languages "$tgt" "$src" --back-translated --text-model text-model --workers "$workers" \
  --max-length "$max_length" --known-only "${augmenting_flags[@]}"

if begin "$data_bin"; then
  fairseq-preprocess "${preprocess_flags[@]}" --trainpref "$encoded/text" \
    --validpref encoded/valid/text --destdir "$partial"
  finish
fi
