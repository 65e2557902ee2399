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
from wmt17_plugin.recipe.corpora.parts import Corpora, Part
from wmt17_plugin.recipe.layout import (
    ADAPTATION_FILE,
    CORPUS,
    EPOCHS_FILE,
    LAYOUT_VERSION,
    RATES_FILE,
    RUN_FILE,
    WORK_FORMAT_VERSION,
)
from wmt17_plugin.recipe.steps.selection_summary import summarise_selection
from wmt17_plugin.scoring.scorer import Scorer
from wmt17_plugin.translation.manifest import FORMAT_VERSION as SEARCH_FORMAT_VERSION
from wmt17_plugin.translation.manifest import SEARCH_FILE, Manifest

SAMPLES = 3


@dataclass(frozen=True)
class _TestSet:
    part: Part
    source: list[str]
    reference: list[str] | None
    scorer: Scorer | None


def write_results(
    model: Path,
    translations: Path,
    save_dirs: Sequence[Path],
    out: Path,
    by_epoch: str,
    is_last_epoch: bool,
    has_own_search: bool,
    with_attention: bool,
    synthetic_pairs: str,
) -> None:
    """One model's file in WORK/results. The work folder is the current one."""
    results = _Results(model, translations, save_dirs)
    results.score_epochs(by_epoch, is_last_epoch)
    results.score_model()
    if has_own_search:
        results.add("searches", read_json(model / SEARCH_FILE, SEARCH_FORMAT_VERSION))
    for path in filter(Path.exists, (save_dir / RATES_FILE for save_dir in save_dirs)):
        results.add("rates", read_json(path, WORK_FORMAT_VERSION))
    if (model / ADAPTATION_FILE).exists():
        results.add("adaptations", read_json(model / ADAPTATION_FILE, WORK_FORMAT_VERSION))
    if synthetic_pairs:
        results.add_selection(Path(synthetic_pairs))
    if with_attention:
        results.add_attention()
    write_json(out, results.rows, WORK_FORMAT_VERSION)


class _Results:
    def __init__(self, model: Path, translations: Path, save_dirs: Sequence[Path]) -> None:
        self._model, self._translations, self._save_dirs = model, translations, save_dirs
        self._manifest = Manifest.load(model)
        self._source, self._target = self._manifest.source_lang, self._manifest.target_lang
        self._run = read_json(Path(RUN_FILE), LAYOUT_VERSION)
        corpora = Corpora.from_json(self._run["corpora"])
        self._tests = {
            role: _test_sets(role, corpora[role], self._source, self._target)
            for role in corpora.scored_roles
        }
        self.rows: dict[str, list[dict[str, Any]]] = defaultdict(list)

    def add(self, key: str, row: dict[str, Any]) -> None:
        label = {"direction": f"{self._source}-{self._target}", "phase": self._model.name}
        self.rows[key].append(label | row)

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
        seen = self._manifest.seen_text
        sides = {"reference": self._target, "source": self._source}
        for role, tests in self._tests.items():
            for test, lines in _by_set(self._translations / "sets" / role, tests):
                write_lines(self._translations / f"{test.part.name}.{self._target}", lines)
                label, digests = {"test_set": test.part.name}, test.part.digests
                if test.scorer:
                    score = test.scorer.score(lines)
                    how = next((k for k, lang in sides.items() if digests[lang] in seen), "none")
                    self.add("scores", label | asdict(score) | {"seen_in_training": how})
                self.rows["samples"].clear()  # only the last set gives samples
                for i in islice((i for i, line in enumerate(test.source) if line), SAMPLES):
                    reference = test.reference[i] if test.reference else None
                    texts = {"source": test.source[i], "translation": lines[i]}
                    self.add("samples", {**label, **texts, "reference": reference})

    def add_selection(self, synthetic_pairs: Path) -> None:
        top, text = self._run["config"]["synthetic"]["select_top"], f"text.{self._source}"
        parts = {"P": ("train", Path("encoded/parallel")), "M": ("train1", synthetic_pairs)}
        for name, (split, folder) in parts.items():
            for scores in self._save_dirs[-1].glob(f"moore_lewis/{split}.{self._source}.????????"):
                summary = summarise_selection(scores, folder / text, top)
                self.add("selections", {"data": name, **summary})

    def add_attention(self) -> None:
        """On the shortest sample."""
        from wmt17_plugin.translation.translator import Translator  # only this needs torch

        line = min((sample["source"] for sample in self.rows["samples"]), key=len, default=None)
        if line and (attention := Translator(self._model, exact=True).attention(line)):
            weights = [[round(weight, 3) for weight in row] for row in attention.weights]
            self.add("attention", attention._replace(weights=weights)._asdict())


def _test_sets(role: str, parts: Sequence[Part], source: str, target: str) -> list[_TestSet]:
    sources, references = (read_lines(Path(CORPUS, f"{role}.{x}")) for x in (source, target))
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
