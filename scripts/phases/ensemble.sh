#!/usr/bin/env bash
# ensemble.sh WORK SRC-TGT MODEL
# Not in the paper: bundle every seed's model as one model folder.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

say "bundling ${#members[@]} models"
rm -rf "$model"
wmt17 ensemble "${members[@]}" --out "$model"
