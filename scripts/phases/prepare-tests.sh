#!/usr/bin/env bash
# prepare-tests.sh WORK SRC-TGT
# Encode and binarise the test sets' sources. Their references stay out of every data-bin here.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

for test in "${tests[@]}"; do
  say "binarising the $test test text"
  if begin "$test_bins/$test"; then
    binarise_test "$test" "$partial"
    finish
  fi
done
