"""`wmt17 back-translate` at two sizes ten times apart: the peak memory of all its processes."""

from itertools import islice
from pathlib import Path

from tabulate import tabulate

from experiments.benchmarks.growing_text import growing_lines
from experiments.benchmarks.peak_memory import measure
from experiments.benchmarks.workload import TRAINING_TEXT, corpus_file
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import write_lines

_REAL_PAIRS, _WORDS = 2000, 4
# A tiny stock model reads a few words and writes two subwords, so that a large size is quick.
_MODEL = """wmt17 text learn --corpus en real.en --corpus de real.de --merges 1000 --out text-model
for l in en de; do wmt17 text encode text-model --lang $l -i real.$l -o subwords.$l; done
fairseq-preprocess -s de -t en --trainpref subwords --validpref subwords --destdir data-bin
fairseq-train data-bin --user-dir wmt17_plugin --arch lstm --encoder-embed-dim 16 \
--decoder-embed-dim 16 --decoder-out-embed-dim 16 --optimizer adam --lr 0.01 --batch-size 16 \
--max-epoch 1 --num-workers 0"""
_COMMAND = """wmt17 back-translate mono --path checkpoints/checkpoint_last.pt --data-bin data-bin \
-s de -t en --out out --jobs 1 --sampling --noise --tag --batch-size 256 \
--chunk-size {chunk_size} -- --max-len-a 0 --max-len-b 2"""


def back_translation_report(data: Path, work: Path, lines: int) -> str:
    real = {
        lang: list(islice(read_lines(corpus_file(data, TRAINING_TEXT, lang)), _REAL_PAIRS))
        for lang in ("en", "de")
    }
    for lang, text in real.items():
        write_lines(work / f"real.{lang}", text)
    if not (work / "checkpoints" / "checkpoint_last.pt").exists():
        measure(f"rm -rf data-bin; {_MODEL}", work)
    rows = []
    for size in (lines // 10, lines):
        whole = islice(growing_lines(real["de"], seed=1), size)
        write_lines(work / "raw", (" ".join(line.split()[:_WORDS]) for line in whole))
        measure("rm -rf out; wmt17 text encode text-model --lang de -i raw -o mono", work)
        usage = measure(_COMMAND.format(chunk_size=min(20_000, lines // 10)), work)
        rows.append([f"{size:,}", f"{usage.cpu_seconds:,.0f}", f"{usage.peak_bytes / 1e6:,.0f}"])
    table = tabulate(rows, ["Lines", "CPU seconds", "Peak MB"], "github", disable_numparse=True)
    return f"## wmt17 back-translate\n\n{table}\n"
