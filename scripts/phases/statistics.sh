#!/usr/bin/env bash
# statistics.sh WORK
# Table 1: the size of the parallel and the monolingual text.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

for file in "${files[@]}"; do
  say "counting $file"
  if begin "results/statistics/${file##*/}.json"; then
    into "$partial" wmt17 text stats "$file" --lang "${file##*.}" --workers "$workers" --json
    finish
  fi
done
