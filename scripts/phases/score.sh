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
    wmt17 step collect "corpus/$1.$src" --text-model text-model --lang "$src" --out "$3"
}

for test in "${tests[@]}"; do
  translate "$test" "models/$direction/$name/model.pt" "$out/$test"
  [[ $test == earlier ]] || continue
  last=checkpoints/$direction/${runs[${#runs[@]} - 1]}/checkpoint_last.pt
  for run in "${runs[@]}"; do
    for checkpoint in "checkpoints/$direction/$run"/checkpoint[0-9]*.pt; do
      # The last epoch is the phase's model, which has just been done.
      if [[ -e $checkpoint ]] && ! cmp -s "$checkpoint" "$last"; then
        epoch=${checkpoint##*/checkpoint}
        translate earlier "$checkpoint" "$out/$run.${epoch%.pt}"
      fi
    done
  done
done

say "scoring"
wmt17 step score "$direction" "$name" "${runs[@]}"
