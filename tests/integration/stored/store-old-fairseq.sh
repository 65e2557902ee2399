#!/usr/bin/env bash
# store-old-fairseq.sh PYTHON FOLDER
# Writes old-fairseq.tar.xz: tiny checkpoints that earlier releases of fairseq really trained, each
# with that release's own translations. The flags for WMT19, mBART-50 and M2M-100 are those of
# fairseq's examples, at a small width.
#
# PYTHON is 3.8 with torch 1.9, numpy 1.23, omegaconf 2.0.6 and hydra 1.0.7. FOLDER has each release,
# from `pip install --no-deps --target FOLDER/fsVERSION fairseq==VERSION`.
set -euo pipefail
python=$1 releases=$2 archive=$(realpath "$(dirname "$0")")/old-fairseq.tar.xz
cd "$(mktemp -d)"

python - <<'END'
from pathlib import Path
import sentencepiece
from wmt17_plugin.recipe.datasets.demo import write_demo_corpus

write_demo_corpus(Path("demo"))
text = {x: Path(f"demo/train.{x}").read_text().splitlines()[:600] for x in ("en", "de")}
sentencepiece.SentencePieceTrainer.train(
    sentence_iterator=iter(text["en"] + text["de"]), model_prefix="spm", vocab_size=400,
    normalization_rule_name="identity", minloglevel=2)
model = sentencepiece.SentencePieceProcessor(model_file="spm.model")
for lang, lines in text.items():
    encoded = [" ".join(model.encode(line, out_type=str)) + "\n" for line in lines]
    Path(f"train.{lang}").write_text("".join(encoded))
    Path(f"test.{lang}").write_text("".join(encoded[:12]))
    Path(f"raw.{lang}").write_text("\n".join(lines[:12]) + "\n")
END
fairseq-preprocess -s en -t de --joined-dictionary --trainpref train --validpref test \
  --testpref test --destdir bin
mkdir makers # whose files the checkpoints name, and which is not stored
printf '%s\n' fr en it de >langs.txt
{ cat bin/dict.en.txt && printf '%s 1\n' __de__ __en__ __fr__ madeupwordforbt madeupword9000; } >model_dict.txt
cp langs.txt model_dict.txt makers

fairseq() {
  local code="from fairseq_cli.$2 import cli_main; cli_main()"
  # 0.9 searches with the integer division of torch 1.4.
  if [[ $1$2 == 0.9.0generate ]]; then code="import torch; torch.div = torch.floor_divide; $code"; fi
  PYTHONPATH=$releases/fs$1 "$python" -c "$code" "${@:3}"
}

# store NAME VERSION 'TASK FLAGS' MODEL_FLAG...
store() {
  local task
  read -ra task <<<"$3"
  fairseq "$2" train bin "${task[@]}" "${@:4}" --optimizer adam --lr 0.01 --max-tokens 600 \
    --max-epoch 12 --num-workers 0 --no-epoch-checkpoints --no-save-optimizer-state --save-dir "$1"
  mv "$1/checkpoint_last.pt" "$1.pt"
  fairseq "$2" generate bin "${task[@]}" --path "$1.pt" -s en -t de --batch-size 1 --num-workers 0 \
    --max-len-a 2 --max-len-b 10 --unkpen 1000 | grep '^[SH]-' >"$1.out"
}

small=(--{en,de}coder-{layers=1,embed-dim=32,ffn-embed-dim=32,attention-heads=2})
small+=(--dropout 0 --share-all-embeddings)
bleu=(--eval-bleu --eval-bleu-args '{"beam": 1, "max_len_b": 20}')
tags='--task translation_multi_simple_epoch --encoder-langtok src --decoder-langtok --lang-pairs en-de'

store wmt19 0.9.0 '' --arch transformer_wmt_en_de_big "${small[@]}"
store lstm-0.9 0.9.0 '' --arch lstm --{en,de}coder-embed-dim=32 --decoder-out-embed-dim 32
store bleu-0.10 0.10.2 '' --arch transformer "${small[@]}" "${bleu[@]}"
store mbart50 0.10.2 "$tags --lang-dict $PWD/makers/langs.txt" --arch mbart_large "${small[@]}" \
  --{en,de}coder-normalize-before --max-{source,target}-positions=128
store m2m100 0.10.2 "$tags --fixed-dictionary $PWD/makers/model_dict.txt" "${small[@]}" \
  --arch transformer_wmt_en_de_big --{en,de}coder-normalize-before
store bleu-0.11 0.11.1 '' --arch transformer "${small[@]}" "${bleu[@]}"

# Between 0.10 and 0.11, the main branch pickled the config as it held it.
PYTHONPATH=$releases/fs0.11.1 "$python" - <<'END'
import torch
from fairseq.checkpoint_utils import load_checkpoint_to_cpu
torch.save(load_checkpoint_to_cpu("bleu-0.11.pt"), "dictconfig.pt")
END
cp bleu-0.11.out dictconfig.out
rm -r makers
tar --owner=0 --group=0 -cJf "$archive" ./*.{pt,out,txt} spm.model raw.* test.* bin/{dict,train,valid}.*
