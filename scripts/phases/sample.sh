#!/usr/bin/env bash
# sample.sh WORK SRC-TGT [roundN]
# Section 3.2.2: choose the monolingual TGT text to back-translate, and cut it into chunks.
# shellcheck source=scripts/phases/common.sh disable=SC2154
source "$(dirname "$0")/common.sh"

say "sampling the monolingual text"
[[ -e $out ]] || wmt17 step sample "corpus/mono-$tgt.$tgt" --out "$out" \
  --limit $((${shards:-0} * ${shard_size:-$(parallel_size)})) \
  --chunk-size "$chunk_size" --seed "$seed"
