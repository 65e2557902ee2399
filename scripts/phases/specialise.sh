#!/usr/bin/env bash
# specialise.sh WORK SRC-TGT specialised|specialised-without-final
# Section 3.2.3, Table 4: one more pass over T, which is the earlier test sets with their references
# and the final test's source with the model's own best translation.
# shellcheck source=scripts/phases/training.sh disable=SC2154
source "$(dirname "$0")/training.sh"

name=$3
encoded=encoded/$direction/$name
bin=data-bin/$direction/$name
run=checkpoints/$direction/$name

pairs=()
data=T
[[ $name == specialised ]] || data=T-final
for test in "${tests[@]}"; do
  if [[ $test == earlier ]]; then
    pairs+=(corpus/earlier)
    continue
  fi
  say "translating the final test"
  pairs+=("$run/own-translation")
  if begin "$run/own-translation.$src"; then
    fairseq-generate "data-bin/$direction/final" --path "$start_model/model.pt" \
      --source-lang "$src" --target-lang "$tgt" "${generate_flags[@]}" "${search_flags[@]}" |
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

say "training on $data"
wmt17 step mend "$run"
"${launcher[@]}" fairseq-train "$bin" "${train_flags[@]}" \
  --finetune-from-model "$start_model/model.pt" \
  --lr "$lr" --lr-scheduler fixed --max-epoch "$epochs" --save-dir "$run"

say "writing the model folder"
wmt17 step epochs "$run" --data "$data"
wmt17 step export "$run/checkpoint_last.pt" --languages "$src" "$tgt" --text-model text-model \
  "${seen_flags[@]}" --out "models/$direction/$name"
