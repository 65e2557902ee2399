"""Scoring one model's translations: a row for each epoch, and a score for each test set."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import fmean

from wmt17_plugin.recipe.corpora import Part
from wmt17_plugin.recipe.layout import CORPUS, EPOCHS_FILE, RESULTS, RUN_FILE, WORK_FORMAT_VERSION
from wmt17_plugin.scoring.scorer import Scorer, TranslationScores
from wmt17_plugin.storage import read_json, write_json, write_lines
from wmt17_plugin.text.lines import read_lines
from wmt17_plugin.translation.manifest import Manifest

SAMPLES = 3


@dataclass(frozen=True)
class _TestSet:
    part: Part
    source: list[str]
    reference: list[str] | None
    scorer: Scorer | None

    def score(self, translation: Sequence[str]) -> TranslationScores | None:
        return self.scorer.score(translation) if self.scorer else None


def score_phase(work: Path, direction: str, phase: str, runs: Sequence[str], by_epoch: str) -> None:
    """Write WORK/results/DIRECTION/PHASE.json, and each test set's translation under its name.

    `by_epoch` is the folder, beside a run's checkpoints, of their translations of the earlier sets.
    """
    source, target = direction.split("-")
    corpora = read_json(work / RUN_FILE, WORK_FORMAT_VERSION)["corpora"]
    earlier, final = (
        _test_sets(work, role, [Part(**part) for part in corpora.get(role, [])], source, target)
        for role in ("earlier", "final")
    )
    folder = work / "translations" / direction / phase

    rows = [
        (row, save_dir / by_epoch / str(row["epoch"]))
        for save_dir in (work / "checkpoints" / direction / run for run in runs)
        for row in read_json(save_dir / EPOCHS_FILE, WORK_FORMAT_VERSION)["epochs"]
    ]
    if earlier:  # the last epoch's model is the model folder's
        write_lines(rows[-1][1], read_lines(folder / "sets" / "earlier"))
    epochs = []
    for number, (row, path) in enumerate(rows, 1):
        translated = _by_set(path, earlier) if path.exists() else ()
        scored = [test.scorer.cased_bleu(lines) for test, lines in translated if test.scorer]
        bleu = {
            key: fmean(each[key] for each in scored) if scored else None
            for key in ("bleu", "multi_bleu")
        }
        epochs.append({"direction": direction, "phase": phase, **row, "epoch": number, **bleu})

    seen = Manifest.load(work / "models" / direction / phase).seen_text
    scores, samples = [], []
    for test, lines in chain(
        _by_set(folder / "sets" / "earlier", earlier), _by_set(folder / "sets" / "final", final)
    ):
        write_lines(folder / f"{test.part.name}.{target}", lines)
        label = {"direction": direction, "phase": phase, "test_set": test.part.name}
        if score := test.score(lines):
            sides = {"reference": target, "source": source}
            how = next((k for k, lang in sides.items() if test.part.digests[lang] in seen), "none")
            scores.append(label | asdict(score) | {"seen_in_training": how})
        # Those of the last set stand: it is the final test, if there is one.
        shown = islice((i for i, line in enumerate(test.source) if line), SAMPLES)
        samples = [
            label
            | {
                "source": test.source[i],
                "translation": lines[i],
                "reference": test.reference[i] if test.reference else None,
            }
            for i in shown
        ]
    content = {"epochs": epochs, "scores": scores, "samples": samples}
    write_json(work / RESULTS / direction / f"{phase}.json", content, WORK_FORMAT_VERSION)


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
