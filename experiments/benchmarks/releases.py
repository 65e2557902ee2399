"""Whole commands of this checkout against those of another commit, by turns."""

import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from statistics import mean, median

import sacrebleu
from tabulate import tabulate

from experiments.benchmarks.comparison import ratios, with_spread
from experiments.benchmarks.peak_memory import Usage, measure
from experiments.benchmarks.sizes import SIZES
from experiments.benchmarks.untrained import checkpoint_command, our_flags, write_text
from experiments.benchmarks.workload import corpus_file
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import write_lines
from wmt17_plugin.translation.manifest import Manifest

ROOT = Path(__file__).parents[2]
_TESTS = ("tatoeba/test", "multi30k/test_2016_flickr")  # 3,000 lines
_BACK_TRANSLATED = 2000  # lines
# The first lines are not timed. An untrained model writes up to its length limit in either commit.
_ONE_BY_ONE = """import sys, time
from wmt17_plugin import Translator
translator, lines = Translator(sys.argv[1]), sys.stdin.readlines()
translator.translate(lines[:2])
start = time.process_time()
for line in lines[2:]:
    translator.translate([line])
print((time.process_time() - start) / len(lines[2:]))"""
# Its end mark becomes nearly certain, so that every translation ends as soon as --min-len allows.
# Each position gets a word of its own, since a translation that loops would be left out.
_ENDING = """import torch
state = torch.load("base/checkpoint_last.pt", weights_only=False)
weights = state["model"]
weights["decoder.embed_positions.weight"] *= 100
for name in (x for x in weights if x.startswith("decoder.") and "out_proj" in x):
    weights[name] *= 0.1
weights["decoder.layers.5.final_layer_norm.bias"] += 1
words = weights["decoder.output_projection.weight"]
words -= words.mean(1, keepdim=True)
words[2] = 0.04
torch.save(state, "base/checkpoint_last.pt")"""
_CONVERT = """import wmt17_plugin
wmt17_plugin.register()
from ctranslate2.converters import FairseqConverter
FairseqConverter("base/checkpoint_last.pt", "base-bin", "de", "en").convert("bare", None, "int8")"""
_BARE = """import sys, ctranslate2
translator, length = ctranslate2.Translator("bare", intra_threads=1), int(sys.argv[1])
translator.translate_file("subwords.de", "bare.en", max_batch_size=64, read_batch_size=2000,
    beam_size=5, min_decoding_length=length, max_decoding_length=2 * length)"""
_HEADERS = ["Job", "CPU seconds, then", "Now", "Times as fast", "Peak MB, then", "Now"]


class Releases:
    def __init__(self, commit: str, data: Path, work: Path, repeats: int) -> None:
        self._commit, self._data, self._work, self._repeats = commit, data, work, repeats
        if not (work / commit / "wmt17_plugin").exists():
            (work / commit).mkdir(parents=True, exist_ok=True)
            archive = subprocess.run(
                ["git", "archive", commit], cwd=ROOT, capture_output=True, check=False
            )
            if archive.returncode:
                raise UserError(f"git has no commit {commit} here. Give another as --against.")
            subprocess.run(["tar", "-x"], input=archive.stdout, cwd=work / commit, check=True)
        measure(f"python -m compileall -q {commit} {_quoted(ROOT / 'wmt17_plugin')}", work)
        cache = f"XDG_CACHE_HOME={_quoted(work / 'cache')}"
        self._prefixes = {
            name: f"export PYTHONPATH={_quoted(code)} {cache}; "
            for name, code in (("then", work / commit), ("now", ROOT))
        }

    def translating(self, models: Sequence[Path]) -> str:
        """With trained `models`, at each commit's defaults. One model is its own ensemble."""
        work, first, rows = self._work, _quoted(models[0]), []
        for name, lang in zip(
            ("source", "reference"), Manifest.load(models[0]).languages, strict=True
        ):
            files = (corpus_file(self._data, each, lang) for each in _TESTS)
            write_lines(work / name, (line for file in files for line in read_lines(file)))
        write_lines(work / "line", islice(read_lines(work / "source"), 1))
        references = list(read_lines(work / "reference"))
        both = " ".join(map(_quoted, [*models, *models][:2]))
        self._turns(f"wmt17 translate {both} -i line", 1)  # which fills the cache
        for job, named in ((f"{len(references):,} lines", first), ("An ensemble of two", both)):
            turns = self._turns(f"wmt17 translate {named} -i source -o $turn.txt")
            scores = (
                sacrebleu.corpus_bleu(list(read_lines(work / f"{x}.txt")), [references]).score
                for x in turns
            )
            rows.append([*_row(job, turns), "{:.2f} → {:.2f}".format(*scores)])
        rows.append(
            _row("One line", self._turns(f"wmt17 translate {first} -i line", 5 * self._repeats))
        )
        rows.append(self._one_by_one("A sentence in Python", first, "source", 302))
        return self._table("`wmt17 translate`, with trained weights", rows, "BLEU")

    def single_sentences(self) -> str:
        rows = [
            self._one_by_one(
                f"The {name} size", self._untrained(name, our_flags(size)), "raw.de", 12
            )
            for name, size in SIZES.items()
        ]
        return self._table("A sentence of news in a running `Translator`, untrained", rows)

    def back_translating(self) -> str:
        work, model = (
            self._work,
            self._untrained("base", "--arch transformer --decoder-learned-pos", _ENDING),
        )
        if not (work / "bare").exists():
            measure(f"python -c {shlex.quote(_CONVERT)}", work)
        length = round(mean(len(line.split()) for line in read_lines(work / "subwords.de")))
        command = f"rm -rf out; wmt17 back-translate {{}} --model {model} --out out --jobs 1 -- "
        command += f"--beam 5 --min-len {length} --max-len-a 0 --max-len-b {2 * length}"
        measure(f"{self._prefixes['now']} head -n 3 raw.de >few; {command.format('few')}", work)
        bare = {"bare": f"python -c {shlex.quote(_BARE)} {length}"}
        turns = self._turns(command.format("raw.de"), others=bare)
        rows = [
            _row(f"Against {self._commit}", turns),
            _row("Against bare CTranslate2", turns | {"then": turns["bare"]}),
        ]
        title = f"`wmt17 back-translate` with an untrained Transformer base: {_BACK_TRANSLATED:,}"
        return self._table(f"{title} lines of news, each to {length} subwords", rows)

    def _untrained(self, name: str, flags: str, edit: str = "") -> str:
        """The other commit makes it, since both must open it."""
        work, then = self._work, self._prefixes["then"]
        if not (work / "subwords.de").exists():
            write_text(self._data, work, _BACK_TRANSLATED, then)
        if not (work / f"{name}-model").exists():
            export = f"wmt17 export {name}/checkpoint_last.pt --text-model text --out {name}-model"
            measure(f"{then}{checkpoint_command(name, flags)}", work)
            measure(f"{then}python -c {shlex.quote(edit)}; {export}", work)
        return f"{name}-model"

    def _one_by_one(self, job: str, model: str, text: str, lines: int) -> list[str]:
        measure(
            f"{self._prefixes['now']} echo A | wmt17 translate {model}; rm -f *.seconds", self._work
        )
        python = f"{_quoted(Path(sys.executable))} -c {shlex.quote(_ONE_BY_ONE)}"
        turns = self._turns(f"head -n {lines} {text} | {python} {model} >>$turn.seconds")
        seconds = {x: list(map(float, read_lines(self._work / f"{x}.seconds"))) for x in turns}
        return _row(job, turns, seconds)

    def _turns(
        self, command: str, repeats: int = 0, others: Mapping[str, str] = {}
    ) -> dict[str, list[Usage]]:
        commands = {x: f"turn={x}; {prefix}{command}" for x, prefix in self._prefixes.items()}
        commands |= others
        usages: dict[str, list[Usage]] = {name: [] for name in commands}
        for name in _by_turns(list(commands), repeats or self._repeats):
            usages[name].append(measure(commands[name], self._work))
        return usages

    def _table(self, title: str, rows: list[list[str]], *more: str) -> str:
        table = tabulate(rows, [*_HEADERS, *more], "github", disable_numparse=True)
        return f"## {title}. Then is {self._commit}\n\n{table}\n"


def _by_turns(names: list[str], repeats: int) -> Iterator[str]:
    for repeat in range(repeats):
        yield from names[:: -1 if repeat % 2 else 1]


def _row(
    job: str, turns: Mapping[str, list[Usage]], seconds: Mapping[str, list[float]] = {}
) -> list[str]:
    then, now = (seconds.get(x) or [y.cpu_seconds for y in turns[x]] for x in ("then", "now"))
    peaks = (f"{max(y.peak_with_mapped for y in turns[x]) / 1e6:,.0f}" for x in ("then", "now"))
    times = with_spread(ratios(then, now), ".2f")
    return [job, f"{median(then):.3g}", f"{median(now):.3g}", times, *peaks]


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))
