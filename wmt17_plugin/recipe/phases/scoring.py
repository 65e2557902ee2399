"""Scoring one model's translations, into its own rows of results.json."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice, zip_longest
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from wmt17_plugin.corpus.pairs import TAG
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import read_json, write_json, write_lines
from wmt17_plugin.recipe import layout
from wmt17_plugin.recipe.corpora.parts import Corpora, Part
from wmt17_plugin.recipe.layout import WORK_FORMAT_VERSION
from wmt17_plugin.scoring.scorer import Scorer
from wmt17_plugin.selection.moore_lewis import choose
from wmt17_plugin.text.encoder import join_subwords
from wmt17_plugin.translation.manifest import SEARCH_FILE, SEARCH_VERSION, Manifest
from wmt17_plugin.translation.translator import Translator

Row = dict[str, Any]
_SAMPLES = 3
_TIMED_LINES = 300


def summarise_selection(scores_file: Path, encoded: Path, top: float) -> dict[str, Any]:
    """What the report shows of a Moore-Lewis selection: a histogram of its scores, and both ends.

    `scores_file` has a score for each line of `encoded`.
    """
    scores = np.fromiter(map(float, read_lines(scores_file)), np.float32)
    chosen = choose(scores, top)
    low, high = np.percentile(scores, (0.1, 99.9))  # the rest go into the outermost bins
    counts, edges = np.histogram(scores.clip(low, high), bins=50)
    distinct = np.unique(scores)  # a corpus's oddest line is often there many times
    best, worst = ([(scores == x).argmax() for x in end] for end in (distinct[:3], distinct[-3:]))
    shown, wanted = {}, set(map(int, best + worst))
    for row, line in enumerate(read_lines(encoded)):
        if row in wanted:
            text = join_subwords(subword for subword in line.split() if subword != TAG)
            shown[row] = {"score": float(scores[row]), "text": text}
    return {
        "lines": len(scores),
        "kept": int(chosen.sum()),
        "threshold": float(scores[chosen].max()),
        "edges": edges.tolist(),
        "counts": counts.tolist(),
        "best": [shown[row] for row in best],
        "worst": [shown[row] for row in worst],
    }


class _TestSet(NamedTuple):
    part: Part
    source: list[str]
    reference: list[str]  # empty if it has none
    scorer: Scorer | None


def write_results(
    model: Path,
    translations: Path,
    save_dirs: Sequence[Path],
    /,
    out: Path,
    by_epoch: str,
    is_last_epoch: bool,
    has_own_search: bool,
    with_attention: bool,
    synthetic_pairs: str,
) -> None:
    """Write one model's file in WORK/results. The work folder is the current one.

    `by_epoch` is the folder, in each of `save_dirs`, with the translations of its checkpoints.
    """
    run, manifest = read_json(Path(layout.RUN_FILE), layout.RECIPE_VERSION), Manifest.load(model)
    source, target = manifest.source_lang, manifest.target_lang
    corpora = Corpora.from_json(run["corpora"])
    tests = {role: [*_test_sets(role, corpora[role], manifest)] for role in corpora.scored_roles}
    earlier = tests.get("earlier", [])
    epochs = {
        folder / by_epoch / str(row["epoch"]): row
        for folder in save_dirs
        for row in read_json(folder / layout.EPOCHS_FILE, WORK_FORMAT_VERSION)["epochs"]
    }
    if earlier and epochs and is_last_epoch:
        write_lines([*epochs][-1], read_lines(translations / "sets" / "earlier"))
    rows: dict[str, list[Row]] = {"epochs": [], "scores": []}
    for number, (path, row) in enumerate(epochs.items(), 1):
        rows["epochs"].append(row | {"epoch": number} | _mean_bleu(path, earlier))
    for role in tests:
        for test, lines in _by_set(translations / "sets" / role, tests[role]):
            write_lines(translations / f"{test.part.name}.{target}", lines)
            rows["scores"] += _scores(test, lines, manifest)
            rows["samples"] = [*islice(_samples(test, lines), _SAMPLES)]  # of the last set alone
    if has_own_search:
        rows["searches"] = [read_json(model / SEARCH_FILE, SEARCH_VERSION)]
    for key, name in {"rates": layout.RATES_FILE, "adaptations": layout.ADAPTATION_FILE}.items():
        if found := [folder / name for folder in (model, *save_dirs) if (folder / name).exists()]:
            rows[key] = [read_json(found[0], WORK_FORMAT_VERSION)]
    if synthetic_pairs:
        top, rows["selections"] = run["config"]["synthetic"]["select_top"], []
        parts = {"P": ("train", "encoded/parallel"), "M": ("train1", synthetic_pairs)}
        for name, (split, encoded) in parts.items():
            for scores in save_dirs[-1].glob(f"moore_lewis/{split}.{source}.????????"):
                summary = summarise_selection(scores, Path(encoded, f"text.{source}"), top)
                rows["selections"].append({"data": name, **summary})
    if with_attention and rows.get("samples"):
        rows["attention"] = _attention(model, min((x["source"] for x in rows["samples"]), key=len))
    rows["speeds"] = [_speed(model, Path(layout.CORPUS, f"valid.{source}"))]
    label = {"direction": f"{source}-{target}", "phase": model.name}
    labelled = {key: [label | row for row in own] for key, own in rows.items() if own}
    write_json(out, labelled, WORK_FORMAT_VERSION)


def _test_sets(role: str, parts: Sequence[Part], manifest: Manifest) -> Iterator[_TestSet]:
    source, target = manifest.source_lang, manifest.target_lang
    sources, references = (read_lines(Path(layout.CORPUS, f"{role}.{x}")) for x in (source, target))
    for part in parts:
        reference = list(islice(references, part.lines)) if target in part.digests else []
        scorer = Scorer(reference, target) if reference else None
        yield _TestSet(part, list(islice(sources, part.lines)), reference, scorer)


def _by_set(path: Path, tests: Sequence[_TestSet]) -> Iterator[tuple[_TestSet, list[str]]]:
    """The sets of one role are translated as one file."""
    lines = read_lines(path)
    return ((test, list(islice(lines, test.part.lines))) for test in tests)


def _mean_bleu(path: Path, tests: Sequence[_TestSet]) -> Row:
    translated = _by_set(path, tests) if path.exists() else ()
    scores = [test.scorer.cased_bleu(lines) for test, lines in translated if test.scorer]
    keys = ("bleu", "multi_bleu")
    return {key: fmean(each[key] for each in scores) if scores else None for key in keys}


def _scores(test: _TestSet, lines: list[str], manifest: Manifest) -> Iterator[Row]:
    """One row if the set has references, which also says which of its sides training saw."""
    if test.scorer:
        sides = {"reference": manifest.target_lang, "source": manifest.source_lang}
        seen = (k for k, lang in sides.items() if test.part.digests[lang] in manifest.seen_text)
        score = asdict(test.scorer.score(lines))
        yield {"test_set": test.part.name, **score, "seen_in_training": next(seen, "none")}


def _samples(test: _TestSet, lines: list[str]) -> Iterator[Row]:
    for source, translation, reference in zip_longest(test.source, lines, test.reference):
        if source:
            texts = {"source": source, "translation": translation, "reference": reference}
            yield {"test_set": test.part.name, **texts}


def _speed(model: Path, text: Path) -> Row:
    """The source words that `wmt17 translate` gets through in a second, once it has started."""
    translator, lines = Translator(model), list(islice(read_lines(text), _TIMED_LINES))
    translator.translate(lines[:1])
    start = time.perf_counter()
    translator.translate(lines)
    seconds, words = time.perf_counter() - start, sum(len(line.split()) for line in lines)
    return {"words_per_second": words / seconds, "device": translator.device}


def _attention(model: Path, line: str) -> list[Row]:
    """No row for an architecture that does not give its attention."""
    if not (attention := Translator(model, exact=True).attention(line)):
        return []
    weights = [[round(weight, 3) for weight in row] for row in attention.weights]
    return [attention._replace(weights=weights)._asdict()]
