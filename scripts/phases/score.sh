#!/usr/bin/env bash
# score.sh WORK SRC-TGT MODEL
# The BLEU rows of Tables 2 to 4: every epoch's checkpoint translates the earlier test sets, and
# the phase's model the final one. No score picks a model.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

name=$3
out=translations/$direction/$name/epochs
mkdir -p "$out"

# translate TEST CHECKPOINT FILE
translate() {
  [[ ! -e $3 ]] || return 0
  say "translating the $1 test text with ${2#*/*/}"
  fairseq-generate "data-bin/$direction/$1" --path "$2" \
    --source-lang "$src" --target-lang "$tgt" "${generate_flags[@]}" "${search_flags[@]}" |
    wmt17 step collect --source "corpus/$1.$src" --out "$3"
}

for test in "${tests[@]}"; do
  if [[ $test == final ]]; then
    translate final "models/$direction/$name/model.pt" "$out/final"
    continue
  fi
  for run in "${runs[@]}"; do
    epoch=1
    while checkpoint=checkpoints/$direction/$run/checkpoint$epoch.pt && [[ -e $checkpoint ]]; do
      translate earlier "$checkpoint" "$out/$run.$epoch"
      epoch=$((epoch + 1))
    done
  done
done

say "scoring"
wmt17 step score "$direction" "$name" "${runs[@]}"
