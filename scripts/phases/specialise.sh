#!/usr/bin/env bash
# specialise.sh WORK SRC-TGT specialised|specialised-without-final|specialised-seedN
# Section 3.2.3, Table 4: more training on T, which is the earlier test sets with their references
# and the final test's source with the model's own best translation.
# shellcheck source=scripts/phases/training.sh disable=SC2154
source "$(dirname "$0")/training.sh"

# Not in the paper: without a given rate, train as `wmt17 adapt --valid` does. It finds its rate, and
# keeps the model as it is if that is better on the validation set, which is not in T.
if ((${#rates[@]} == 0)); then
  say "adapting to the test sets"
  wmt17 step adapt "$start_model" "${tests[@]}" "${adapt_flags[@]}" "${seen_flags[@]}" --out "$model"
  exit
fi

export WMT17_WATCH=specialise.lr

pairs=()
for test in "${tests[@]}"; do
  if [[ $test == earlier ]]; then
    pairs+=(corpus/earlier)
    continue
  fi
  say "translating the final test"
  pairs+=("$save_dir/own-translation")
  if begin "$save_dir/own-translation.$src"; then
    load_search "$start_model"
    translate_test final "$start_model/model.pt" "$save_dir/own-translation.$tgt" \
      "${model_search[@]}"
    cp "corpus/final.$src" "$partial"
    finish
  fi
done

say "binarising $data"
[[ -e $encoded ]] || wmt17 step encode-pairs "${pairs[@]}" --out "$encoded" \
  --languages "$src" "$tgt" --text-model text-model --workers "$workers" \
  --max-length "$max_length" --known-only
if begin "$data_bin"; then
  fairseq-preprocess "${preprocess_flags[@]}" --trainpref "$encoded/text" \
    --validpref encoded/valid/text --destdir "$partial"
  finish
fi

# train RATE SAVE_DIR
train() {
  say "training on $data at $1"
  resumably "$2" fairseq-train "$data_bin" "${train_flags[@]}" \
    --finetune-from-model "$start_model/model.pt" \
    --lr "$1" --lr-scheduler fixed --max-epoch "$epochs" --save-dir "$2"
}

# Not in the paper: of several rates, take the best on the validation set. That is a rate of 0,
# which changes no weight, if none beats the model as it is.
lr=${rates[0]}
if ((${#rates[@]} > 1)); then
  WMT17_WATCH=specialise.tune_lr
  for rate in "${rates[@]}"; do
    trial=$save_dir/trials/$rate
    if [[ -e $save_dir/rates.json || -e $trial/model ]]; then continue; fi
    if train "$rate" "$trial"; then
      wmt17 step export "$trial" "${export_flags[@]}" --out "$trial/model"
    else
      wmt17 step drop-trial "$trial"
    fi
  done
  say "choosing the rate"
  lr=$(wmt17 step choose-rate "$save_dir/trials" --start "$start_model" --out "$save_dir/rates.json")
  rm -rf "$save_dir/trials"
fi

train "$lr" "$save_dir"
wmt17 step export "$save_dir" "${export_flags[@]}" --out "$model"
wmt17 step epochs "$save_dir" --data "$data"
