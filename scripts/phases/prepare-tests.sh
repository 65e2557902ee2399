#!/usr/bin/env bash
# prepare-tests.sh WORK SRC-TGT
# Encode and binarise the test sets' sources. Their references stay out of every data-bin here.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

for test in "${tests[@]}"; do
  say "binarising the $test test text"
  if begin "$test_bins/$test"; then
    wmt17 step encode-source "corpus/$test.$src" --text-model text-model --lang "$src" \
      --out "$partial/text.$src"
    fairseq-preprocess "${preprocess_flags[@]}" --only-source \
      --testpref "$partial/text" --destdir "$partial"
    cp "text-model/dict.$tgt.txt" "$partial"
    finish
  fi
done
