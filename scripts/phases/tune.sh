#!/usr/bin/env bash
# tune.sh WORK SRC-TGT MODEL
# Not in the paper: choose the model's beam and length penalty by BLEU on the validation set.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

say "choosing the search"
if is_for_this_task && [[ ! -e $model/search.json ]]; then
  wmt17 tune "$model" --valid "corpus/valid.$src" "corpus/valid.$tgt" --no-shortlist \
    "${tuning_flags[@]}"
fi
