#!/usr/bin/env bash
# teacher.sh WORK SRC-TGT
# Beyond the paper: choose the best model as the teacher, and cut the text that it is to translate
# into chunks. back-translate.sh then translates them.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

say "choosing the teacher"
if begin "$teacher"; then
  wmt17 step link-teacher "${models[@]}" --out "$partial"
  finish
fi

if [[ ! -e $sampled ]]; then
  rm -f "$sampled.txt"
  into "$sampled.txt" cat "${texts[@]}"
  wmt17 step sample "$sampled.txt" --out "$sampled" --chunk-size "$chunk_size" --seed 1
fi
rm -f "$sampled.txt"
