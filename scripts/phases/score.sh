#!/usr/bin/env bash
# score.sh WORK SRC-TGT MODEL
# The BLEU rows of Tables 2 to 4: every epoch's checkpoint translates the earlier test sets, and
# the phase's model the final one. No score picks a model. Then the old checkpoints are pruned.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

name=$3

# translate TEST CHECKPOINT FILE
translate() {
  if ! in_this_share || [[ -e $3 ]]; then return; fi
  say "translating the $1 test text with ${2#*/*/}"
  fairseq-generate "data-bin/$direction/$1" --path "$2" \
    --source-lang "$src" --target-lang "$tgt" "${generate_flags[@]}" "${search_flags[@]}" |
    wmt17 step collect "corpus/$1.$src" --text-model text-model --lang "$src" --out "$3"
}

for test in "${tests[@]}"; do
  translate "$test" "models/$direction/$name/model.pt" "translations/$direction/$name/sets/$test"
  [[ $test == earlier ]] || continue
  last=checkpoints/$direction/${runs[${#runs[@]} - 1]}/checkpoint_last.pt
  for run in "${runs[@]}"; do
    for checkpoint in "checkpoints/$direction/$run"/checkpoint[0-9]*.pt; do
      # The last epoch is the phase's model. The others' translations outlive their checkpoints.
      if [[ -e $checkpoint ]] && ! cmp -s "$checkpoint" "$last"; then
        epoch=${checkpoint##*/checkpoint}
        translate earlier "$checkpoint" "checkpoints/$direction/$run/$by_epoch/${epoch%.pt}"
      fi
    done
  done
done
end_of_shared_work

say "scoring"
wmt17 step score "$direction" "$name" "${runs[@]}" --by-epoch "$by_epoch"
wmt17 step prune "${runs[@]/#/checkpoints/$direction/}" --keep "$keep_checkpoints"
