#!/usr/bin/env bash
# score.sh WORK SRC-TGT MODEL
# The BLEU rows of Tables 2 to 4: every epoch's checkpoint translates the earlier test sets, and
# the phase's model all of them. No score picks a model. Then the old checkpoints are pruned.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

# translate TEST CHECKPOINTS FILE FLAG...
translate() {
  if ! is_for_this_task || [[ -e $3 ]]; then return; fi
  say "translating the $1 test text with ${2##*"$direction"/}"
  translate_test "$@"
}

load_search "$model"
for test in "${tests[@]}"; do
  translate "$test" "$checkpoints" "$translations/sets/$test" "${model_search[@]}"
  if [[ $test != earlier ]] || ((epoch_interval == 0)); then continue; fi
  for save_dir in "${save_dirs[@]}"; do
    last=${save_dirs[${#save_dirs[@]} - 1]}/checkpoint_last.pt
    for checkpoint in "$save_dir"/checkpoint[0-9]*.pt; do
      epoch=$(basename "${checkpoint##*/checkpoint}" .pt)
      if [[ ! -e $checkpoint ]] || ((epoch % epoch_interval)); then continue; fi
      if $is_last_epoch && cmp -s "$checkpoint" "$last"; then continue; fi
      # These translations outlive their checkpoints.
      translate earlier "$checkpoint" "$save_dir/$by_epoch/$epoch" "${search_flags[@]}"
    done
  done
done
end_of_array

say "scoring"
wmt17 step score "$model" "$translations" "${save_dirs[@]}" --by-epoch "$by_epoch" \
  --is-last-epoch "$is_last_epoch" --has-own-search "$has_own_search" \
  --with-attention "$draws_attention" --synthetic-pairs "$synthetic_pairs" --out "$results"
wmt17 step prune "${save_dirs[@]}" --keep "$keep_checkpoints"
