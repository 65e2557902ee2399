#!/usr/bin/env bash
# specialise.sh WORK SRC-TGT specialised|specialised-without-final|specialised-seedN
# Section 3.2.3, Table 4: one more pass over T, which is the earlier test sets with their references
# and the final test's source with the model's own best translation.
# shellcheck source=scripts/phases/training.sh disable=SC2154
source "$(dirname "$0")/training.sh"

name=$3
encoded=encoded/$direction/$name
bin=data-bin/$direction/$name
run=checkpoints/$direction/$name
export WMT17_WATCH=specialise.lr

pairs=()
for test in "${tests[@]}"; do
  if [[ $test == earlier ]]; then
    pairs+=(corpus/earlier)
    continue
  fi
  say "translating the final test"
  pairs+=("$run/own-translation")
  if begin "$run/own-translation.$src"; then
    choose_search "$start_model"
    fairseq-generate "data-bin/$direction/final" --path "$start_model/model.pt" \
      --source-lang "$src" --target-lang "$tgt" "${generate_flags[@]}" "${chosen_search[@]}" |
      wmt17 step collect "corpus/final.$src" --text-model text-model --lang "$src" \
        --out "$run/own-translation.$tgt"
    cp "corpus/final.$src" "$partial"
    finish
  fi
done

say "binarising $data"
[[ -e $encoded ]] || wmt17 step encode-pairs "${pairs[@]}" --out "$encoded" \
  --languages "$src" "$tgt" --text-model text-model --workers "$workers" \
  --max-length "$max_length" --known-only
if begin "$bin"; then
  fairseq-preprocess "${preprocess_flags[@]}" --trainpref "$encoded/text" \
    --validpref encoded/valid/text --destdir "$partial"
  finish
fi

# train RATE SAVE_DIR
train() {
  say "training on $data at $1"
  wmt17 step repair "$2" || exit
  "${launcher[@]}" fairseq-train "$bin" "${train_flags[@]}" \
    --finetune-from-model "$start_model/model.pt" \
    --lr "$1" --lr-scheduler fixed --max-epoch "$epochs" --save-dir "$2"
}
export_flags=(--languages "$src" "$tgt" --text-model text-model "${seen_flags[@]}")

# Not in the paper: of several rates, take the best on the validation set, which is not in T.
lr=${rates[0]}
if ((${#rates[@]} > 1)); then
  WMT17_WATCH=specialise.tune_lr
  for rate in "${rates[@]}"; do
    trial=$run/trials/$rate
    if [[ -e $run/rates.json || -e $trial/model ]]; then continue; fi
    if train "$rate" "$trial"; then
      wmt17 step export "$trial" "${export_flags[@]}" --out "$trial/model"
    else
      wmt17 step drop-trial "$trial"
    fi
  done
  say "choosing the rate"
  lr=$(wmt17 step choose-rate "$run/trials" --start "$start_model" --out "$run/rates.json")
  rm -rf "$run/trials"
fi

train "$lr" "$run"
wmt17 step export "$run" "${export_flags[@]}" --out "models/$direction/$name"
wmt17 step epochs "$run" --data "$data"
