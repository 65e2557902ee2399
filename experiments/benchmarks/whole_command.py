"""`wmt17 back-translate`, from raw text to pairs, against `fairseq-generate` on a data-bin."""

from itertools import islice
from pathlib import Path
from statistics import mean, median

from tabulate import tabulate

from experiments.benchmarks.comparison import ratios, with_spread
from experiments.benchmarks.entrants import require_equal_sizes
from experiments.benchmarks.peak_memory import measure
from experiments.benchmarks.shortlist import synthetic_shortlist
from experiments.benchmarks.sizes import SIZES
from experiments.benchmarks.workload import TRAINING_TEXT, corpus_file
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import write_lines
from wmt17_plugin.model.options import SHORTLIST
from wmt17_plugin.search.shortlist import save_shortlist
from wmt17_plugin.text.case import lowercase
from wmt17_plugin.translation.checkpoint import read_checkpoint
from wmt17_plugin.translation.folder import ModelFolder

_LINES, _SIZE = 10_000, SIZES["small"]
_MERGES = 70_000  # which gives each language about 30,000 words
_TEXT = f"""wmt17 text learn --corpus en real.en --corpus de real.de --merges {_MERGES} --out text
for l in en de; do head -n 8 real.$l | wmt17 text encode text --lang $l -o few.$l; done
wmt17 text encode text --lang de -i raw.de -o subwords.de"""
_MODEL = """fairseq-preprocess -s de -t en --trainpref few --validpref few --destdir {name}-bin \
--srcdict {words}/dict.de.txt --tgtdict {words}/dict.en.txt {test}
fairseq-train {name}-bin --user-dir wmt17_plugin --encoder-layers {size.layers} \
--decoder-layers {size.layers} --optimizer sgd --lr 0 --batch-size 8 --max-epoch 1 \
--num-workers 0 --disable-validation --no-epoch-checkpoints --save-dir {name} {flags}"""
_OUR_FLAGS = f"--arch systran_lstm --hidden-size {_SIZE.hidden} --embed-dim {_SIZE.embedding}"
_STOCK_FLAGS = """--arch lstm --encoder-bidirectional --encoder-embed-dim {e} \
--decoder-embed-dim {e} --encoder-hidden-size {h} --decoder-hidden-size {h} \
--decoder-out-embed-dim {h}"""
_COMMANDS = {
    "fairseq-generate": "fairseq-generate stock-bin --path stock/checkpoint_last.pt -s de -t en "
    "--user-dir wmt17_plugin --batch-size 64 --num-workers 0",
    "wmt17 back-translate": "rm -rf out; wmt17 back-translate raw.de --model model --out out "
    "--jobs 1 --",
}


def whole_command_report(data: Path, work: Path, repeats: int) -> str:
    work /= str(_LINES)
    if not (work / "model" / SHORTLIST).exists():
        _prepare(data, work)
    sizes = {name: _parameters(work / name / "checkpoint_last.pt") for name in ("stock", "ours")}
    require_equal_sizes(sizes)
    length = round(mean(len(line.split()) for line in read_lines(work / "subwords.de")))
    forced = f"--beam 5 --min-len {length} --max-len-a 0 --max-len-b {length}"
    turns = [
        {k: measure(f"{v} {forced}", work) for k, v in _COMMANDS.items()} for _ in range(repeats)
    ]
    seconds = {name: [turn[name].cpu_seconds for turn in turns] for name in _COMMANDS}
    rows = [
        [
            name,
            f"{sizes[model] / 1e6:.1f}",
            f"{_LINES / median(seconds[name]):.1f}",
            with_spread(ratios(seconds["fairseq-generate"], seconds[name]), ".2f"),
            f"{turns[-1][name].peak_bytes / 1e6:,.0f}",
        ]
        for name, model in zip(_COMMANDS, sizes, strict=True)
    ]
    headers = ["Command", "Weights, M", "Lines a CPU second", "Times as fast", "Peak MB"]
    table = tabulate(rows, headers, "github", disable_numparse=True)
    return f"## Whole commands: {_LINES:,} lines of news, each to {length} subwords\n\n{table}\n"


def _prepare(data: Path, work: Path) -> None:
    """Two untrained models with the same lowercased words."""
    work.mkdir(parents=True, exist_ok=True)
    for lang in ("en", "de"):
        files = [corpus_file(data, TRAINING_TEXT, lang), *data.glob(f"newstest/*.{lang}.gz")]
        write_lines(work / f"real.{lang}", (x for path in sorted(files) for x in read_lines(path)))
    news = sorted(data.glob("newstest/*.de.gz"), reverse=True)
    write_lines(work / "raw.de", islice((x for path in news for x in read_lines(path)), _LINES))
    measure(f"rm -rf text model ours ours-bin stock stock-bin; {_TEXT}", work)
    for name in ("text/dict.en.txt", "text/dict.de.txt", "subwords.de"):
        lines = map(lowercase, read_lines(work / name))
        if "dict" in name:
            lines = map("{} 1".format, dict.fromkeys(line.split()[0] for line in lines))
        write_lines(work / "lowercased" / Path(name).name, lines)
    write_lines(work / "lowercased" / "subwords.en", [""] * _LINES)
    stock = _STOCK_FLAGS.format(e=_SIZE.embedding, h=_SIZE.matching_width(_SIZE.stock))
    for name, words, test, flags in (
        ("ours", "text", "", _OUR_FLAGS),
        ("stock", "lowercased", "--testpref lowercased/subwords", stock),
    ):
        measure(_MODEL.format(name=name, words=words, test=test, size=_SIZE, flags=flags), work)
    measure("wmt17 export ours/checkpoint_last.pt --text-model text --out model", work)
    folder = ModelFolder.open(work / "model")
    shortlist = synthetic_shortlist(folder.source.symbols, folder.target.symbols)
    save_shortlist(folder.path / SHORTLIST, shortlist, folder.shortlist_traits)


def _parameters(checkpoint: Path) -> int:
    return sum(each.numel() for each in read_checkpoint(checkpoint)["model"].values())
