#!/usr/bin/env bash
# shortlist.sh WORK SRC-TGT MODEL
# Not in the paper: learn which words the model needs for each source word. `wmt17 translate` then
# scores only those. No score of this run uses it.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

say "learning a shortlist"
if is_for_this_task && [[ ! -e $model/shortlist.npz ]]; then
  wmt17 step shortlist "$model" "corpus/parallel.$src" --precision "$precision"
fi
