"""`wmt17 back-translate`, from raw text to pairs, against `fairseq-generate` on a data-bin."""

from pathlib import Path
from statistics import mean, median

from tabulate import tabulate

from experiments.benchmarks.comparison import ratios, with_spread
from experiments.benchmarks.entrants import require_equal_sizes
from experiments.benchmarks.peak_memory import measure
from experiments.benchmarks.shortlist import synthetic_shortlist
from experiments.benchmarks.sizes import SIZES
from experiments.benchmarks.untrained import checkpoint_command, depth_flags, our_flags, write_text
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import write_lines
from wmt17_plugin.model.options import SHORTLIST
from wmt17_plugin.search.shortlist import save_shortlist
from wmt17_plugin.text.case import lowercase
from wmt17_plugin.translation.checkpoint import read_checkpoint
from wmt17_plugin.translation.folder import ModelFolder

_LINES, _SIZE = 10_000, SIZES["small"]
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
    write_text(data, work, _LINES)
    for name in ("text/dict.en.txt", "text/dict.de.txt", "subwords.de"):
        lines = map(lowercase, read_lines(work / name))
        if "dict" in name:
            lines = map("{} 1".format, dict.fromkeys(line.split()[0] for line in lines))
        write_lines(work / "lowercased" / Path(name).name, lines)
    write_lines(work / "lowercased" / "subwords.en", [""] * _LINES)
    stock = _STOCK_FLAGS.format(e=_SIZE.embedding, h=_SIZE.matching_width(_SIZE.stock))
    measure(checkpoint_command("ours", our_flags(_SIZE)), work)
    flags, test = f"{stock} {depth_flags(_SIZE)}", "--testpref lowercased/subwords"
    measure(checkpoint_command("stock", flags, "lowercased", test), work)
    measure(
        "rm -rf model; wmt17 export ours/checkpoint_last.pt --text-model text --out model", work
    )
    folder = ModelFolder.open(work / "model")
    shortlist = synthetic_shortlist(folder.source.symbols, folder.target.symbols)
    save_shortlist(folder.path / SHORTLIST, shortlist, folder.shortlist_traits)


def _parameters(checkpoint: Path) -> int:
    return sum(each.numel() for each in read_checkpoint(checkpoint)["model"].values())
