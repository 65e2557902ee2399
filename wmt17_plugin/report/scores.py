"""The sections on test sets: scores, gains, and what was chosen on the validation set."""

from collections.abc import Iterator

from wmt17_plugin.recipe.results import Results
from wmt17_plugin.report.gains import leading_sets
from wmt17_plugin.report.page import Block, Heading, Note, Table, figure
from wmt17_plugin.scoring.significance import RESAMPLES, Gain

_MARKS = {"none": "{}", "source": "{}†", "reference": "({})"}  # by the side that training saw
_SEEN_NOTE = (
    "† The set's source was in-domain text for selection, or was trained on with the model's own "
    "translation. A score in brackets is on references that the model was trained on, and means "
    "nothing."
)
GAIN_HEADERS = ("Gain", "95% interval", "p", "Verdict")
GAIN_NOTE = (
    f"Intervals and p-values are from a paired bootstrap of {RESAMPLES:,} resamples. They measure "
    "the luck of the test set, not that of training: another seed can move a score as much. "
    "A verdict follows the interval, which is stricter than sacreBLEU's p-value."
)
_FIGURES = {
    "bleu": "BLEU",
    "bleu_lc": "BLEU lc",
    "chrf": "chrF",
    "multi_bleu": "multi-bleu",
    "multi_bleu_lc": "multi-bleu lc",
}

_KEPT = "the model as it was"


def marked(score: Results | None, key: str = "bleu") -> str:
    """A score, with the mark for what training saw of its test set."""
    return _MARKS[score["seen_in_training"]].format(figure(score[key])) if score else ""


def seen_notes(*runs: Results) -> list[str]:
    """The marks' legend, only if a score has a mark. Otherwise it would seem to apply to all."""
    is_marked = any(row["seen_in_training"] != "none" for run in runs for row in run["scores"])
    return [_SEEN_NOTE] if is_marked else []


def gain_cells(gain: Gain | None) -> list[str]:
    if gain is None:
        return [""] * len(GAIN_HEADERS)
    verdict = ("better" if gain.bleu > 0 else "worse") if gain.is_clear else "within the noise"
    return [f"{gain.bleu:+.2f}", f"{gain.low:+.2f} to {gain.high:+.2f}", f"{gain.p:.3f}", verdict]


def every_score(results: Results) -> Table:
    rows = [
        [row["direction"], row["phase"], row["test_set"], *(marked(row, key) for key in _FIGURES)]
        for row in results["scores"]
    ]
    headers = ("Direction", "Model", "Test set", *_FIGURES.values())
    return Table(headers, rows, "Every test set and metric")


def scores_section(results: Results) -> Iterator[Block]:
    if not results["scores"]:
        return
    scores = {(s["phase"], s["direction"], s["test_set"]): s for s in results["scores"]}
    columns = [(d, s) for d in results["config"]["directions"] for s in leading_sets(results)]
    rows = [
        [phase, *(marked(scores.get((phase, *column))) for column in columns)]
        for phase in dict.fromkeys(key[0] for key in scores)
    ]
    yield Heading("Scores")
    yield Table(["Cased BLEU", *(f"{direction} {name}" for direction, name in columns)], rows)
    yield from map(Note, seen_notes(results))
    yield every_score(results)


def gains_section(results: Results) -> Iterator[Block]:
    if not results["gains"]:
        return
    rows, place = [], results["config"]["directions"].index
    for row in sorted(results["gains"], key=lambda row: (place(row["direction"]), row["test_set"])):
        test_set = _MARKS[row["seen_in_training"]].format(row["test_set"])
        cells = gain_cells(Gain(row["bleu"], row["low"], row["high"], row["p"]))
        rows.append([row["direction"], test_set, row["phase"], row["over"], *cells])
    yield Heading("Gains")
    yield Table(("Direction", "Test set", "Model", "Over", *GAIN_HEADERS), rows)
    yield Note(GAIN_NOTE)


def choices_section(results: Results) -> Iterator[Block]:
    if results["searches"] or results["rates"] or results["adaptations"]:
        yield Heading("Chosen on validation")
    if results["searches"]:
        rows = []
        for row in results["searches"]:
            bleu = [each["bleu"] for each in row["tried"]]
            chosen = (row["beam"], f"{row['length_penalty']:g}", figure(max(bleu)))
            rows.append([row["direction"], row["phase"], *chosen, figure(min(bleu))])
        yield Table(("Direction", "Model", "Beam", "Length penalty", "BLEU", "Lowest tried"), rows)
    if results["rates"]:
        trials = [f"At {each['lr']:g}" for each in results["rates"][0]["tried"]]
        rows = [
            [row["direction"], row["phase"], f"{row['lr']:g}" if row["lr"] else _KEPT]
            + [figure(row["before"])]
            + [_trial_cell(each) for each in row["tried"]]
            for row in results["rates"]
        ]
        yield Table(["Direction", "Model", "Rate", "BLEU before", *trials], rows)
    if results["adaptations"]:
        rows = []
        for row in results["adaptations"]:
            figures = (*map(_quality_cell, (row["before"], row["after"])), f"{row['drift']:.1%}")
            kept = "the trained model" if row["is_changed"] else _KEPT
            rows.append([row["direction"], row["phase"], *figures, kept])
        columns = ("BLEU / chrF before", "After training", "Moved on other text", "Chosen")
        yield Table(("Direction", "Model", *columns), rows)


def _quality_cell(quality: Results | None) -> str:
    return f"{figure(quality['bleu'])} / {figure(quality['chrf'])}" if quality else ""


def _trial_cell(trial: Results) -> str:
    if trial["bleu"] is None:
        return "ruined"
    if "lowered_to" in trial:
        return f"{figure(trial['bleu'])}, lowered to {trial['lowered_to']:g}"
    return figure(trial["bleu"])
