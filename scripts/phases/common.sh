# Sourced by every phase script, each of which is called as SCRIPT WORK [SRC-TGT [NAME]].
# It enters the work folder, so that fairseq sees only plain relative paths, and loads the stage's
# variables from WORK/settings, where `wmt17 run` wrote them. They come from the function of the
# script's name in wmt17_plugin/recipe/phases.
# shellcheck shell=bash disable=SC2034,SC2154
set -eo pipefail
# Before 4.4, bash takes an empty array for an unset variable.
if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 404)); then set -u; fi

# The log has every command that does any work, on a line that begins with "$ ", ready to copy.
# These functions print the command of their name, and then run it.
quoted() { printf ' %q' "$@"; }
logged() {
  echo "\$$(quoted "$@")" >&2
  command "$@"
}
for name in wmt17 fairseq-preprocess cp ln mkdir mv rm; do
  eval "$name() { logged $name \"\$@\"; }"
done

# into FILE COMMAND…: the same for `COMMAND >> FILE`.
into() {
  echo "\$$(quoted "${@:2}") >>$(quoted "$1")" >&2
  command "${@:2}" >>"$1"
}

# piped COMMAND… '|' COMMAND…: and for a pipe. Its first command runs in $run_in, if that is set.
piped() {
  local bar=$#
  until [[ ${!bar} == '|' ]]; do bar=$((bar - 1)); done
  local writer=("${@:1:bar-1}") reader=("${@:bar+1}") shown
  shown=$(quoted "${writer[@]}")
  if [[ -n ${run_in:-} ]]; then shown=" (cd$(quoted "$run_in") &&$shown)"; fi
  echo "\$$shown |$(quoted "${reader[@]}")" >&2
  (cd "${run_in:-.}" && command "${writer[@]}") | command "${reader[@]}"
}

stage=$(basename "$0" .sh)
for argument in "${@:2}"; do stage+=".$argument"; done
if ! grep -qsx settings_version=3 "${1:-}/settings/$stage.sh"; then
  echo "Error: ${1:-WORK}/settings/$stage.sh is missing or out of date. Call this as" \
    "$0 WORK [SRC-TGT [NAME]], after wmt17 run CONFIG --work WORK --until prepare." >&2
  exit 2
fi
CDPATH='' logged cd -- "$1"
# shellcheck source=/dev/null
source "settings/$stage.sh"

direction=${2:-}
src=${direction%-*}
tgt=${direction#*-}
workers=${OMP_NUM_THREADS:-$(command wmt17 step cores)}
logged export PYTHONUTF8=1 PYTHONUNBUFFERED=1 WMT17_QUICK_START=1 OMP_NUM_THREADS="$workers"
# fairseq takes one --user-dir, so our plugin loads the config's model.user_dir beside itself.
if [[ -n $plugin_dir ]]; then logged export WMT17_USER_DIR="$plugin_dir"; fi

# Length is limited by filtering the training data: as a position limit it would refuse long test
# sentences. An architecture that needs a limit gets one in $training_flags, and keeps it.
no_position_limit=(--max-source-positions 1000000 --max-target-positions 1000000)
unaligned_flags=(
  --user-dir wmt17_plugin "${no_position_limit[@]}" --max-len-a 2 --max-len-b 10 --unkpen 1000
  --batch-size "$decoding_batch_size"
  --required-batch-size-multiple 1 --distributed-world-size 1 --num-workers 0 --log-format none
)
generate_flags=("${unaligned_flags[@]}" --print-alignment hard)
preprocess_flags=(
  --source-lang "$src" --target-lang "$tgt" --workers "$workers"
  --srcdict "text-model/dict.$src.txt" --tgtdict "text-model/dict.$tgt.txt"
)

# Names the step under way, for the log and the terminal.
say() { echo "== $*"; }

# `if begin PATH; then …; finish; fi` skips a file or folder that exists. Otherwise the block
# writes "$partial", which takes the name PATH only when it is whole.
begin() {
  [[ ! -e $1 ]] || return 1
  unfinished=$1
  partial=$1.partial
  [[ ! -e $partial ]] || rm -rf "$partial"
  [[ -d $(dirname "$1") ]] || mkdir -p "$(dirname "$1")"
}
finish() { mv "$partial" "$unfinished"; }

# binarise_test TEST DATA_BIN: each sentence of the source, as the model may have to read it.
binarise_test() {
  wmt17 step encode-source "corpus/$1.$src" --text-model text-model --lang "$src" \
    --out "$2/sentences.$src"
  fairseq-preprocess "${preprocess_flags[@]}" --only-source --testpref "$2/sentences" --destdir "$2"
  cp "text-model/dict.$tgt.txt" "$2"
}

# translate_test TEST CHECKPOINTS FILE FLAG...: FILE gets what `wmt17 translate --exact` gives.
translate_test() {
  local bin=$test_bins/$1
  if [[ ! -e $bin/sentences.$src ]]; then # an evaluation set, or a data-bin that may not fit
    bin=$3.tmp
    rm -rf "$bin"
    binarise_test "$1" "$bin"
  fi
  piped fairseq-generate "$bin" --task translation_by_sentence --path "$2" \
    --source-lang "$src" --target-lang "$tgt" "${generate_flags[@]}" "${@:4}" '|' \
    wmt17 step collect "corpus/$1.$src" --text-model text-model --lang "$src" --out "$3"
  [[ ! -e $3.tmp ]] || rm -rf "$3.tmp"
}

# load_search MODEL: sets model_search to the config's flags, and then those that tune.sh chose.
load_search() {
  local flags=
  if $has_own_search; then flags=$(wmt17 step search-flags "$1"); fi
  read -ra model_search <<<"$flags"
  model_search=("${search_flags[@]}" "${model_search[@]}")
}

# The number of pairs in P, which is a shard's size by default.
parallel_size() { wc -l <"encoded/parallel/text.$src" | tr -d ' '; }

# With WMT17_ARRAY_TASK=I/N, a script does only every Nth item of its work, from the Ith, and stops
# at end_of_array. N such tasks can run side by side; a plain run of the script then does the rest.
array_task=${WMT17_ARRAY_TASK:-1/1}
items=0
is_for_this_task() { ((items++ % ${array_task#*/} + 1 == ${array_task%/*})); }
end_of_array() { [[ -z ${WMT17_ARRAY_TASK:-} ]] || exit 0; }
