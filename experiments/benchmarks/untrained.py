"""Model folders of given sizes, with real vocabularies and untrained weights."""

from itertools import islice
from pathlib import Path

from experiments.benchmarks.peak_memory import measure
from experiments.benchmarks.sizes import Size
from experiments.benchmarks.workload import TRAINING_TEXT, corpus_file
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import write_lines

_MERGES = 70_000  # which gives each language about 30,000 words
_TEXT = f"""rm -rf text
wmt17 text learn --corpus en real.en --corpus de real.de --merges {_MERGES} --out text
for l in en de; do head -n 8 real.$l | wmt17 text encode text --lang $l -o few.$l; done
wmt17 text encode text --lang de -i raw.de -o subwords.de"""
_CHECKPOINT = """rm -rf {name} {name}-bin
fairseq-preprocess -s de -t en --trainpref few --validpref few --destdir {name}-bin \
--srcdict {words}/dict.de.txt --tgtdict {words}/dict.en.txt {test}
fairseq-train {name}-bin --user-dir wmt17_plugin --optimizer sgd --lr 0 --batch-size 8 \
--max-epoch 1 --num-workers 0 --disable-validation --no-epoch-checkpoints \
--save-dir {name} {flags}"""


def write_text(data: Path, work: Path, lines: int, prefix: str = "") -> None:
    """The text model `text`, and so many lines of news as `raw.de` and `subwords.de`.

    `prefix` comes before the shell's commands.
    """
    work.mkdir(parents=True, exist_ok=True)
    for lang in ("en", "de"):
        files = [corpus_file(data, TRAINING_TEXT, lang), *data.glob(f"newstest/*.{lang}.gz")]
        write_lines(work / f"real.{lang}", (x for path in sorted(files) for x in read_lines(path)))
    news = sorted(data.glob("newstest/*.de.gz"), reverse=True)
    write_lines(work / "raw.de", islice((x for path in news for x in read_lines(path)), lines))
    measure(prefix + _TEXT, work)


def checkpoint_command(name: str, flags: str, words: str = "text", test: str = "") -> str:
    """It writes the data-bin NAME-bin, and NAME/checkpoint_last.pt."""
    return _CHECKPOINT.format(name=name, words=words, test=test, flags=flags)


def depth_flags(size: Size) -> str:
    return f"--encoder-layers {size.layers} --decoder-layers {size.layers}"


def our_flags(size: Size) -> str:
    widths = f"--hidden-size {size.hidden} --embed-dim {size.embedding}"
    return f"--arch systran_lstm {widths} {depth_flags(size)}"
