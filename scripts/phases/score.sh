#!/usr/bin/env bash
# score.sh WORK SRC-TGT MODEL
# The BLEU rows of Tables 2 to 4: every epoch's checkpoint translates the earlier test sets, and
# the phase's model all of them. No score picks a model. Then the old checkpoints are pruned.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

name=$3
model=models/$direction/$name
sets=translations/$direction/$name/sets

# translate TEST CHECKPOINTS FILE FLAG...
translate() {
  if ! in_this_share || [[ -e $3 ]]; then return; fi
  say "translating the $1 test text with ${2##*"$direction"/}"
  fairseq-generate "data-bin/$direction/$1" --path "$2" \
    --source-lang "$src" --target-lang "$tgt" "${generate_flags[@]}" "${@:4}" |
    wmt17 step collect "corpus/$1.$src" --text-model text-model --lang "$src" --out "$3"
}

choose_search "$model"
for test in "${tests[@]}"; do
  translate "$test" "$checkpoints" "$sets/$test" "${chosen_search[@]}"
  if [[ $test != earlier ]] || ((epoch_interval == 0)); then continue; fi
  for run in "${runs[@]}"; do
    last=checkpoints/$direction/${runs[${#runs[@]} - 1]}/checkpoint_last.pt
    for checkpoint in "checkpoints/$direction/$run"/checkpoint[0-9]*.pt; do
      epoch=$(basename "${checkpoint##*/checkpoint}" .pt)
      if [[ ! -e $checkpoint ]] || ((epoch % epoch_interval)); then continue; fi
      if $is_last_epoch && cmp -s "$checkpoint" "$last"; then continue; fi
      # These translations outlive their checkpoints.
      translate earlier "$checkpoint" "${checkpoint%/*}/$by_epoch/$epoch" "${search_flags[@]}"
    done
  done
done
end_of_shared_work

say "scoring"
options=(--by-epoch "$by_epoch")
if $is_last_epoch; then options+=(--is-last-epoch); fi
if $is_tuned; then options+=(--is-tuned); fi
if $draws_attention; then options+=(--with-attention); fi
wmt17 step score "$direction" "$name" "${runs[@]}" "${options[@]}"
wmt17 step prune "${runs[@]/#/checkpoints/$direction/}" --keep "$keep_checkpoints"
