"""Scoring one model's translations: a row for each epoch, and a score for each test set."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import read_json, write_json, write_lines
from wmt17_plugin.recipe.layout import (
    CORPUS,
    EPOCHS_FILE,
    RATES_FILE,
    RESULTS,
    RUN_FILE,
    WORK_FORMAT_VERSION,
)
from wmt17_plugin.recipe.selection_summary import summarise_selection
from wmt17_plugin.recipe.sources.corpora import Part
from wmt17_plugin.scoring.scorer import Scorer, TranslationScores
from wmt17_plugin.translation.manifest import Manifest
from wmt17_plugin.translation.search_file import FORMAT_VERSION as SEARCH_FORMAT_VERSION
from wmt17_plugin.translation.search_file import SEARCH_FILE

SAMPLES = 3


@dataclass(frozen=True)
class _TestSet:
    part: Part
    source: list[str]
    reference: list[str] | None
    scorer: Scorer | None

    def score(self, translation: Sequence[str]) -> TranslationScores | None:
        return self.scorer.score(translation) if self.scorer else None


class PhaseResults:
    """Builds WORK/results/DIRECTION/PHASE.json. `runs` name the phase's folders of checkpoints."""

    def __init__(self, work: Path, direction: str, phase: str, runs: Sequence[str]) -> None:
        self._work, self._direction, self._phase = work, direction, phase
        self._source, self._target = direction.split("-")
        self._run = read_json(work / RUN_FILE, WORK_FORMAT_VERSION)
        self._tests = {
            role: _test_sets(work, role, [Part(**part) for part in parts], *direction.split("-"))
            for role in ("earlier", "final")
            if (parts := self._run["corpora"].get(role))
        }
        self._save_dirs = [work / "checkpoints" / direction / run for run in runs]
        self._translations = work / "translations" / direction / phase
        self._rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.model = work / "models" / direction / phase

    @property
    def shortest_sample(self) -> str | None:
        return min((sample["source"] for sample in self._rows["samples"]), key=len, default=None)

    def add(self, key: str, row: dict[str, Any]) -> None:
        self._rows[key].append({"direction": self._direction, "phase": self._phase, **row})

    def score_epochs(self, by_epoch: str, model_is_last: bool) -> None:
        """`by_epoch` is the folder, beside a run's checkpoints, of their translations."""
        earlier = self._tests.get("earlier", [])
        rows = [
            (row, save_dir / by_epoch / str(row["epoch"]))
            for save_dir in self._save_dirs
            for row in read_json(save_dir / EPOCHS_FILE, WORK_FORMAT_VERSION)["epochs"]
        ]
        if earlier and rows and model_is_last:
            write_lines(rows[-1][1], read_lines(self._translations / "sets" / "earlier"))
        for number, (row, path) in enumerate(rows, 1):
            translated = _by_set(path, earlier) if path.exists() else ()
            scored = [test.scorer.cased_bleu(lines) for test, lines in translated if test.scorer]
            bleu = {
                key: fmean(each[key] for each in scored) if scored else None
                for key in ("bleu", "multi_bleu")
            }
            self.add("epochs", {**row, "epoch": number, **bleu})

    def score_model(self) -> None:
        """It also writes each test set's translation under the set's name."""
        seen = Manifest.load(self.model).seen_text
        sides = {"reference": self._target, "source": self._source}
        for role, tests in self._tests.items():
            for test, lines in _by_set(self._translations / "sets" / role, tests):
                write_lines(self._translations / f"{test.part.name}.{self._target}", lines)
                label, digests = {"test_set": test.part.name}, test.part.digests
                if score := test.score(lines):
                    how = next((k for k, lang in sides.items() if digests[lang] in seen), "none")
                    self.add("scores", label | asdict(score) | {"seen_in_training": how})
                self._rows["samples"].clear()  # the last set's stand: the final test's, if any
                for i in islice((i for i, line in enumerate(test.source) if line), SAMPLES):
                    reference = test.reference[i] if test.reference else None
                    texts = {"source": test.source[i], "translation": lines[i]}
                    self.add("samples", {**label, **texts, "reference": reference})

    def add_choices(self, is_tuned: bool) -> None:
        """The search, the rate and the pairs that were chosen for this model."""
        if is_tuned:
            self.add("searches", read_json(self.model / SEARCH_FILE, SEARCH_FORMAT_VERSION))
        for save_dir in self._save_dirs:
            if (save_dir / RATES_FILE).exists():
                self.add("rates", read_json(save_dir / RATES_FILE, WORK_FORMAT_VERSION))
        if self._phase != "synthetic":
            return
        top = self._run["config"]["synthetic"]["select_top"]
        parts = {"P": ("train", "parallel"), "M": ("train1", f"{self._direction}/synthetic")}
        for name, (split, folder) in parts.items():
            encoded = self._work / "encoded" / folder / f"text.{self._source}"
            for scores in self._save_dirs[-1].glob(f"moore_lewis/{split}.{self._source}.????????"):
                self.add("selections", {"data": name, **summarise_selection(scores, encoded, top)})

    def save(self) -> None:
        path = self._work / RESULTS / self._direction / f"{self._phase}.json"
        write_json(path, self._rows, WORK_FORMAT_VERSION)


def _test_sets(
    work: Path, role: str, parts: Sequence[Part], source: str, target: str
) -> list[_TestSet]:
    sources, references = (
        read_lines(work / CORPUS / f"{role}.{lang}") for lang in (source, target)
    )
    tests = []
    for part in parts:
        reference = list(islice(references, part.lines)) if target in part.digests else None
        scorer = Scorer(reference, target) if reference else None
        tests.append(_TestSet(part, list(islice(sources, part.lines)), reference, scorer))
    return tests


def _by_set(path: Path, tests: Sequence[_TestSet]) -> Iterator[tuple[_TestSet, list[str]]]:
    """The sets of one role are translated as one file."""
    lines = read_lines(path)
    return ((test, list(islice(lines, test.part.lines))) for test in tests)
