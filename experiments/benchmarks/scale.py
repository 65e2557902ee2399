"""Each data stage at two sizes ten times apart, and a projection to the paper's size."""

import json
import shlex
import sys
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path

from tabulate import tabulate

from experiments.benchmarks.growing_text import growing_lines
from experiments.benchmarks.peak_memory import Usage, measure
from experiments.benchmarks.workload import TRAINING_TEXT, corpus_file
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import write_lines
from wmt17_plugin.workflow.display import duration
from wmt17_plugin.workflow.scripts import SCRIPTS

LANGUAGES = ("en", "de")
_PARALLEL, _SYNTHETIC, _MONOLINGUAL = 5_920_000, 34_700_000, 55_300_000  # the paper's lines
# With so little in-domain text the models take no room, and cannot hide what each line takes.
_FEW_LINES = 200

_CONFIG = """languages = ["en", "de"]
directions = ["en-de"]
[data]
parallel = "raw.{lang}"
valid = "../valid.{lang}"
tests = "../tests.{lang}"
"""
# What a run does before its first stage.
_CLEAN = """from pathlib import Path
from wmt17_plugin.recipe.config import load_config
from wmt17_plugin.recipe.corpora import gathering, locating
config = load_config(Path("run.toml"))
gathering.gather(locating.locate_sources(config, Path()), Path(), config)"""
# A weak, tiny model and a greedy search, so that the time goes into what surrounds the model.
# Left alone, it would write twice as much as it reads.
_SEARCH = "--beam=1 --max-len-a=1 --max-len-b=0"
_REVERSE_MODEL = """wmt17 run ../reverse.toml --work ../reverse --until parallel \
--set model.arch=systran_lstm_tiny --set text.merges=2000 --set parallel.epochs=1 \
--set training.batch_size=16 --set directions=de-en --set data.tests="""
_SELECT = "wmt17 select encoded/text.de --top 0.125 --out chosen --workers 1 --in-domain"
# A larger batch would set the peak, and hide that of selecting.
_TASK = """fairseq-train data-bin --user-dir wmt17_plugin --task moore_lewis -s de -t en \
--select-top 0.125 --arch systran_lstm_tiny --criterion factored_cross_entropy --optimizer sgd \
--lr 1 --batch-size 2 --max-update 1 --no-save --num-workers 0 --disable-validation \
--save-dir "$(mktemp -d task.XXXX)" --in-domain"""


@dataclass(frozen=True)
class _Stage:
    name: str
    command: str
    paper_lines: int
    before: str = "true"  # not measured
    share: float = 1  # of the lines
    with_real_models: str | None = None  # the command with all test sets as the domain


def _stages(model: str) -> list[_Stage]:
    """Both sizes use the larger one's text `model`, so that only their lines differ."""
    python, phases = shlex.quote(sys.executable), shlex.quote(str(SCRIPTS / "phases"))
    sides = "--languages de en"
    encode_domain = (
        f"wmt17 text encode {model} --lang de -i ../tests.de -o domain; "
        f"head -n {_FEW_LINES} domain >few"
    )
    dictionaries = f"--srcdict {model}/dict.de.txt --tgtdict {model}/dict.en.txt"
    # fairseq loads one even when it does not validate.
    validation_set = f"""for l in de en; do head -n {_FEW_LINES} encoded/text.$l >few.$l; done
        fairseq-preprocess -s de -t en --validpref few {dictionaries} --destdir few-bin
        mv few-bin/valid.* data-bin; rm -r few-bin"""
    back_translation = f"""{_REVERSE_MODEL}; mkdir -p settings
        head -n $(($(wc -l <raw.de) / 10)) corpus/parallel.de >mono
        wmt17 step sample mono --out sampled/en-de --limit 0 --chunk-size 20000 --seed 1
        printf '%s\\n' settings_version=3 plugin_dir= decoding_batch_size=256 max_length=80 seed=1 \
          reverse_model=../reverse/models/de-en/parallel 'search_flags=({_SEARCH})' \
          sampled=sampled/en-de out=back-translated/en-de >settings/back-translate.en-de.sh
        rm -rf back-translated"""
    return [
        _Stage("clean", f"{python} -c {shlex.quote(_CLEAN)}", _PARALLEL + _MONOLINGUAL // 2),
        _Stage(
            "learn",
            "wmt17 text learn --corpus en corpus/parallel.en --corpus de corpus/parallel.de "
            "--merges 30000 --workers 1 --out text-model",
            _PARALLEL,
        ),
        _Stage(
            "encode",
            f"wmt17 step encode-pairs corpus/parallel {sides} --text-model {model} "
            "--max-length 80 --workers 1 --out encoded",
            _SYNTHETIC,
        ),
        _Stage(
            "binarise",
            "WMT17_QUICK_START=1 fairseq-preprocess -s de -t en --trainpref encoded/text "
            f"{dictionaries} --destdir data-bin",
            _SYNTHETIC,
            "rm -rf data-bin",
        ),
        _Stage(
            "shard",
            f"wmt17 step shard encoded/text {sides} --seed 1 --size $(($(wc -l <raw.de) / 8)) "
            "--out shards",
            _SYNTHETIC,
        ),
        _Stage(
            "back-translate",
            f"bash {phases}/back-translate.sh . en-de",
            _SYNTHETIC,
            back_translation,
            share=0.1,
        ),
        _Stage("select", f"{_SELECT} few", _SYNTHETIC, encode_domain, 1, f"{_SELECT} domain"),
        _Stage(
            "moore_lewis",
            f"{_TASK} few",
            _PARALLEL + _SYNTHETIC,
            validation_set,
            with_real_models=f"{_TASK} domain",
        ),
    ]


def scale_report(data: Path, work: Path, lines: int) -> str:
    """Measurements are kept in `work`, so a rerun goes on from them."""
    sizes = (lines // 10, lines)
    small, large = (work / str(size) for size in sizes)
    _prepare(data, work, sizes)
    rows = []
    for stage in _stages(f"../{large.name}/text-model"):
        print(f"Measuring {stage.name}", file=sys.stderr)
        first, second = (_usage(f, stage.name, stage.before, stage.command) for f in (small, large))
        base = first
        if stage.with_real_models:
            base = _usage(small, f"{stage.name}, real models", "true", stage.with_real_models)
        few, many = (round(size * stage.share) for size in sizes)
        line_seconds = (second.cpu_seconds - first.cpu_seconds) / (many - few)
        line_bytes = (second.peak_bytes - first.peak_bytes) / (many - few)
        more = stage.paper_lines - few
        rows.append(
            [
                stage.name,
                f"{first.cpu_seconds:,.0f} / {second.cpu_seconds:,.0f}",
                f"{first.peak_bytes / 1e6:,.0f} / {second.peak_bytes / 1e6:,.0f}",
                f"{line_bytes:.1f}",
                f"{stage.paper_lines / 1e6:.1f} M",
                duration(base.cpu_seconds + more * line_seconds),
                f"{(base.peak_bytes + more * max(0, line_bytes)) / 1e9:.1f}",
            ]
        )
    headers = ["Stage", "CPU seconds", "Peak MB", "Bytes for each further line"]
    headers += ["Lines in wmt17", "Projected CPU time", "Projected GB"]
    vocabularies = " / ".join(_vocabulary(folder) for folder in (small, large))
    return (
        f"## {sizes[0]:,} / {sizes[1]:,} synthetic pairs, a tenth of them for back-translation\n\n"
        f"Distinct words: {vocabularies}\n\n"
        f"{tabulate(rows, headers, 'github', disable_numparse=True)}\n"
    )


def _prepare(data: Path, work: Path, sizes: tuple[int, int]) -> None:
    write_lines(work / "reverse.toml", [_CONFIG.replace("raw.", "real.").replace("../", "")])
    for seed, lang in enumerate(LANGUAGES):
        real = list(read_lines(corpus_file(data, TRAINING_TEXT, lang)))
        sets = [corpus_file(data, f"newstest/newstest{year}", lang) for year in range(2008, 2018)]
        write_lines(work / f"real.{lang}", real)
        write_lines(work / f"valid.{lang}", read_lines(sets[0]))
        write_lines(work / f"tests.{lang}", (x for path in sets[1:] for x in read_lines(path)))
        for size in sizes:
            write_lines(work / str(size) / "run.toml", [_CONFIG])
            if not (path := work / str(size) / f"raw.{lang}").exists():
                write_lines(path, islice(growing_lines(real, seed), size))


def _usage(folder: Path, name: str, before: str, command: str) -> Usage:
    path = folder / "measured" / f"{name}.json"
    if not path.exists():
        measure(before, folder)
        write_lines(path, [json.dumps(asdict(measure(command, folder)))])
    return Usage(**json.loads(path.read_text()))


def _vocabulary(folder: Path) -> str:
    def words(lang: str) -> int:
        found: set[str] = set()
        for line in read_lines(folder / f"raw.{lang}"):
            found.update(line.split())
        return len(found)

    return ", ".join(f"{words(lang):,} {lang}" for lang in LANGUAGES)
