#!/usr/bin/env bash
# specialise.sh WORK SRC-TGT specialised|specialised-without-final|specialised-seedN
# Section 3.2.3, Table 4: more training on T, which is the earlier test sets with their references
# and the final test's source with the model's own best translation.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

# The default, which is not in the paper: train as `wmt17 adapt --valid` does, in `adapt_to_tests` of
# recipe/phases/trained.py. It chooses a learning rate (from specialise.tune_lr, if given), and keeps
# the starting model unless fine-tuning beats it on validation.
if [[ -z $lr ]]; then
  say "adapting to the test sets"
  wmt17 step adapt "$start_model" "${tests[@]}" "${adapt_flags[@]}" "${seen_flags[@]}" --out "$model"
  exit
fi

# The rest is the paper's plain SGD, and runs only if specialise.lr is given.
lr_key=specialise.lr
# shellcheck source=scripts/phases/training.sh
source "$(dirname "$0")/training.sh"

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

say "training on $data at $lr"
fairseq-train "$data_bin" "${train_flags[@]}" --finetune-from-model "$start_model/model.pt" \
  --lr "$lr" --lr-scheduler fixed --max-epoch "$epochs" --save-dir "$save_dir"
wmt17 step export "$save_dir" "${export_flags[@]}" --out "$model"
wmt17 step epochs "$save_dir" --data "$data"
