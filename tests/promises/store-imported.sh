#!/usr/bin/env bash
# store-imported.sh NAME
# Makes stored/imported/NAME.tar.xz with the `wmt17` on PATH: model folders of a stock Transformer,
# one with SentencePiece and one with subword-nmt after Moses, and what each gives for a sample.
set -euo pipefail

archive=$(CDPATH='' cd -- "$(dirname "$0")" && pwd)/stored/imported/$1.tar.xz
mkdir -p "${archive%/*}"
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

printf '%s\n' {Der,Ein}\ {Hund,Mann,Vogel}\ {rennt,singt,wartet}. >raw.de
printf '%s\n' {The,A}\ {dog,man,bird}\ {runs,sings,waits}. >raw.en
python - <<'END'
import sentencepiece

sentencepiece.SentencePieceTrainer.train(input="raw.de,raw.en", model_prefix="spm", vocab_size=35)
model = sentencepiece.SentencePieceProcessor(model_file="spm.model")
for lang in ("de", "en"):
    with open(f"raw.{lang}") as raw, open(f"sentencepiece.{lang}", "w") as pieces:
        pieces.writelines(" ".join(model.encode(line.strip(), out_type=str)) + "\n" for line in raw)
END
sed 's/\./ ./' raw.de raw.en | subword-nmt learn-bpe -s 30 >codes
for lang in de en; do sed 's/\./ ./' "raw.$lang" | subword-nmt apply-bpe -c codes >"moses.$lang"; done

# store NAME EXPORT_OPTION...
store() {
  fairseq-preprocess -s de -t en --trainpref "$1" --validpref "$1" --destdir "$1-bin"
  fairseq-train "$1-bin" --arch transformer --{en,de}coder-{layers=1,attention-heads=2} \
    --{en,de}coder-{,ffn-}embed-dim=16 --dropout 0 --optimizer adam --lr 0.02 --batch-size 24 \
    --max-epoch 60 --save-interval 60 --validate-interval 60 --num-workers 0 --save-dir "$1-run"
  wmt17 export "$1-run/checkpoint_last.pt" --dictionaries "$1-bin" "${@:2}" --out "$1"
  wmt17 translate "$1" -i raw.de --format jsonl -o "$1/translated.jsonl"
}
store sentencepiece --sentencepiece spm.model
store moses --bpe-codes codes --moses
tar -cJf "$archive" --owner 0 --group 0 --numeric-owner -- sentencepiece moses
