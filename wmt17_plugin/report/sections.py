"""What the pages say: the report on one run, and the comparison of several.

Each section is a function that yields blocks. A section with nothing to show is left out.
"""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, groupby
from pathlib import Path

from wmt17_plugin.recipe.results import Results, Row, config_text, settings_of, speed_of
from wmt17_plugin.report import charts
from wmt17_plugin.report.gains import Translations, is_main_line, leading_sets, model_of
from wmt17_plugin.report.page import Block, Heading, Listing, Note, Table, figure, section
from wmt17_plugin.report.tables import MARKS, data_tables, epoch_sections, marked
from wmt17_plugin.scoring.scorer import FIGURES
from wmt17_plugin.scoring.significance import RESAMPLES, SEED, Gain, gain
from wmt17_plugin.workflow.display import duration

_SEEN_NOTE = (
    "† The set's source was in-domain text for selection, or was trained on with the model's own "
    "translation. A score in brackets is on references that the model was trained on, and means "
    "nothing."
)
_OVERLAP_NOTE = "An overlap is the share of a test set's lines that are also in the training text."
_GAIN_HEADERS = ("Gain", "95% interval", "p", "Verdict")
_GAIN_NOTE = (
    f"Intervals and p-values are from a paired bootstrap of {RESAMPLES:,} resamples. They measure "
    "the luck of the test set, not that of training: another seed can move a score as much. "
    "A verdict follows the interval, which is stricter than sacreBLEU's p-value."
)
_SCORE_HEADERS = ("BLEU", "BLEU lc", "chrF", "multi-bleu", "multi-bleu lc")  # of the FIGURES
_KEPT = "the model as it was"


def run_page(results: Results) -> Iterator[Block]:
    if results["description"]:
        yield results["description"]
    if left := results["unfinished"]:
        names = ", ".join([*left[:4], "…"] if left[4:] else left)
        total = len(left) + len(results["stage_seconds"])
        yield f"Not finished: {len(left)} of {total} stages are still to run ({names})."
    yield from (advice for _, advice in _models_to_use(results))
    yield from map(Note, results["skipped"])
    yield from section("Scores", _scores(results))
    yield from section("Gains", _gains(results))
    yield from section("Curves", _curves("curves", {results["name"]: results}))
    yield from section("Chosen on validation", _choices(results))
    yield from section("Table 1: data", data_tables(results))
    yield from epoch_sections(results)
    yield from section("Selection", _selection(results))
    yield from section("Translations", _translations(results))
    yield from section("Attention", _attention(results))
    yield from section("To repeat it", _how_to_repeat(results))


def summary(results: Results) -> Iterator[str]:
    """The paragraphs that a run ends with in the terminal."""
    if results["description"]:
        yield results["description"]
    if incidents := results["incidents"]:
        yield "\n".join(map("{direction}, {training}: {message}".format_map, incidents))
    if results["scores"]:
        yield from (str(_every_score(results)), *seen_notes(results))
    samples = [sample for sample in results["samples"] if is_main_line(sample, results)]
    for direction, last in {sample["direction"]: sample for sample in samples}.items():
        shown = (s for s in samples if (s["direction"], s["phase"]) == (direction, last["phase"]))
        title = f"Translations: {direction}, {last['phase']}, {last['test_set']}:"
        yield "\n".join([title, *map("  {source}\n  → {translation}".format_map, shown)])


def how_to_translate(work: Path, results: Results) -> Iterator[str]:
    plugin = results.get("user_dir")
    for row, advice in _models_to_use(results):
        model = work / "models" / row["direction"] / row["phase"]
        words = ["wmt17", "translate", str(model), *(["--user-dir", plugin] if plugin else [])]
        source, _, target = row["direction"].partition("-")
        yield advice
        yield f"  {shlex.join(words)} -i text.{source} -o text.{target}"


def _models_to_use(results: Results) -> Iterator[tuple[Row, str]]:
    """Each direction's best model, after its fastest if that is another."""
    fastest = {row["direction"]: row for row in results["fastest"]}
    for best in results["best"]:
        direction, fast = best["direction"], fastest.get(best["direction"], best)
        if fast["phase"] != best["phase"]:
            speed = f"{speed_of(fast, results):,.0f} words a second"
            yield fast, f"For {direction}, the fastest model is {fast['phase']}, at {speed}."
        why = ", which has the best BLEU on the validation set" if best["bleu"] else ""
        yield best, f"For {direction}, use the model {best['phase']}{why}."


def seen_notes(*runs: Results) -> list[str]:
    """The marks' legend, only if a score has a mark. Otherwise it would seem to apply to all."""
    scores = [row for run in runs for row in run["scores"]]
    is_marked = any(row["seen_in_training"] != "none" for row in scores)
    return [_SEEN_NOTE] * is_marked + [_OVERLAP_NOTE] * any(row["overlap"] for row in scores)


def _every_score(results: Results) -> Table:
    rows = []
    for row in results["scores"]:
        scores = [marked(row, key) for key in FIGURES]
        speed = figure(speed_of(row, results) or None, ",.0f")
        rows.append([row["direction"], row["phase"], row["test_set"], *scores, speed])
    headers = ("Direction", "Model", "Test set", *_SCORE_HEADERS, "Words/s")
    return Table(headers, rows, "Every test set and metric")


def _scores(results: Results) -> Iterator[Block]:
    scores = {(s["phase"], s["direction"], s["test_set"]): s for s in results["scores"]}
    columns = [(d, s) for d in results["config"]["directions"] for s in leading_sets(results)]
    rows = [
        [phase, *(marked(scores.get((phase, *column))) for column in columns)]
        for phase in dict.fromkeys(key[0] for key in scores)
    ]
    yield Table(["Cased BLEU", *(f"{direction} {name}" for direction, name in columns)], rows)
    yield from map(Note, seen_notes(results))
    yield _every_score(results)


def _gains(results: Results) -> Iterator[Block]:
    rows, place = [], results["config"]["directions"].index
    for row in sorted(results["gains"], key=lambda row: (place(row["direction"]), row["test_set"])):
        test_set = MARKS[row["seen_in_training"]].format(row["test_set"])
        cells = _gain_cells(Gain(row["bleu"], row["low"], row["high"], row["p"]))
        rows.append([row["direction"], test_set, row["phase"], row["over"], *cells])
    yield Table(("Direction", "Test set", "Model", "Over", *_GAIN_HEADERS), rows)
    yield Note(_GAIN_NOTE)


def _gain_cells(gain: Gain) -> list[str]:
    verdict = ("better" if gain.bleu > 0 else "worse") if gain.is_clear else "within the noise"
    return [f"{gain.bleu:+.2f}", f"{gain.low:+.2f} to {gain.high:+.2f}", f"{gain.p:.3f}", verdict]


def _curves(name: str, runs: Mapping[str, Results]) -> Iterator[Block]:
    epochs = {label: list(_main_line_epochs(results)) for label, results in runs.items()}
    if any(epochs.values()):
        description = "Perplexity, BLEU and learning rate by epoch"
        yield charts.picture(name, description, charts.curves(epochs))


def _main_line_epochs(results: Results) -> Iterator[Row]:
    """The epochs of the first seed's chain, each with the `label` of its band in the picture."""
    # BLEU on references that a model was trained on means nothing, and would flatten the rest.
    seen = [model_of(s, results) for s in results["scores"] if s["seen_in_training"] == "reference"]
    for row in (*results["epochs"], *results["epochs_under_way"]):
        if is_main_line(row, results):
            model = model_of(row, results)
            label = f"round {model['round']}" if model["round"] else model["phase"]
            yield row | {"label": label, "bleu": None if model in seen else row["bleu"]}


def _choices(results: Results) -> Iterator[Block]:
    """A table for each kind of choice that was made on the validation set."""
    kinds = {"searches": _search_cells, "rates": _lr_cells, "adaptations": _adaptation_cells}
    for key, cells in kinds.items():
        rows = [{"Direction": r["direction"], "Model": r["phase"]} | cells(r) for r in results[key]]
        if rows:
            yield Table(list(rows[0]), [list(row.values()) for row in rows])


def _search_cells(row: Row) -> Row:
    bleu = [each["bleu"] for each in row["tried"]]
    chosen = {"Beam": row["beam"], "Length penalty": f"{row['length_penalty']:g}"}
    return chosen | {"BLEU": figure(max(bleu)), "Lowest tried": figure(min(bleu))}


def _lr_cells(row: Row) -> Row:
    chosen = f"{row['lr']:g}" if row["lr"] else _KEPT
    cells = {"Learning rate": chosen, "BLEU before": figure(row["before"])}
    for trial in row["tried"]:
        lowered = f", lowered to {trial['lowered_to']:g}" if "lowered_to" in trial else ""
        outcome = "diverged" if trial["bleu"] is None else figure(trial["bleu"]) + lowered
        cells[f"At {trial['lr']:g}"] = outcome
    return cells


def _adaptation_cells(row: Row) -> Row:
    both = "{bleu:.2f} / {chrf:.2f}".format_map
    return {
        "BLEU / chrF before": both(row["before"]) if row["before"] else "",
        "After training": both(row["after"]) if row["after"] else "",
        "Moved on other text": f"{row['drift']:.1%}",
        "Chosen": "the trained model" if row["is_changed"] else _KEPT,
    }


def _selection(results: Results) -> Iterator[Block]:
    if results["selections"]:
        yield "Moore-Lewis scores the source of every real pair (P) and synthetic pair (M)."
    for direction, group in groupby(results["selections"], lambda row: row["direction"]):
        selections = list(group)
        rows = [
            [each["data"], end, figure(line["score"]), line["text"]]
            for each in selections
            for end in ("best", "worst")
            for line in each[end]
        ]
        yield Heading(direction, 3)
        description = f"The scores of {direction}'s training pairs"
        yield charts.picture(f"selection-{direction}", description, charts.histograms(selections))
        yield Table(("Data", "End", "Score", "Source"), rows)


def _translations(results: Results) -> Iterator[Block]:
    for direction, group in groupby(results["samples"], lambda row: row["direction"]):
        samples = [each for each in group if model_of(each, results)["seed"] in (1, None)]
        if samples:
            yield Heading(f"{direction}, from {samples[0]['test_set']}", 3)
        for source in dict.fromkeys(sample["source"] for sample in samples):
            found = {sample["phase"]: sample for sample in samples if sample["source"] == source}
            rows, previous = [], None
            for phase, sample in found.items():
                text = sample["translation"]
                rows.append([phase, "(the same)" if text == previous else text])
                previous = text
            if sample["reference"]:
                rows.append(["reference", sample["reference"]])
            yield Table(("source", source), rows)


def _attention(results: Results) -> Iterator[Block]:
    latest = {row["direction"]: row for row in results["attention"]}
    for name, row in latest.items():
        drawn = charts.attention_figure(row["source"], row["target"], row["weights"])
        description = f"The attention of {name}'s {row['phase']} model"
        yield charts.picture(f"attention-{name}", description, drawn)
    models = " and ".join(f"{row['phase']} of {name}" for name, row in latest.items())
    yield Note(f"Each row is a target subword, and each column a source one. Models: {models}.")


def _how_to_repeat(results: Results) -> Iterator[Block]:
    config = results["config"]
    seeds = range(config["seed"], config["seed"] + config["training"]["seeds"])
    rows = [
        ["Seeds", ", ".join(map(str, seeds))],
        ["Versions", ", ".join(" ".join(pair) for pair in results["versions"].items())],
        ["Time", f"{_stage_time(results)}, summed over the stages"],
    ]
    for signature in dict.fromkeys(score["signature"] for score in results["scores"]):
        rows.append(["BLEU", f"sacreBLEU {signature}; lc is lowercased"])
    if results["scores"]:
        rows += [
            ["chrF", "sacreBLEU's default: nc:6|nw:0|space:no"],
            ["multi-bleu", "After Moses tokenising; lc is lowercased, with punctuation normalised"],
            ["Bootstrap", f"bs:{RESAMPLES}|seed:{SEED}"],
        ]
    yield Table(("What", "In this run"), rows)
    title = "The whole config, which is also config.toml beside this page"
    yield Listing(title, config_text(results))
    times = [(name, duration(seconds)) for name, seconds in results["stage_seconds"].items()]
    yield Table(("Stage", "Time"), times, "Each stage's time")


def _stage_time(results: Results) -> str:
    return duration(sum(results["stage_seconds"].values()))


def comparison_page(runs: Mapping[str, Results], scores: Table) -> Iterator[Block]:
    """The `runs` are by the names of their work folders."""
    rows = [
        [name, run["description"], _stage_time(run), "no" if run["unfinished"] else "yes"]
        for name, run in runs.items()
    ]
    yield Table(("Run", "Description", "Stage time", "Finished"), rows)
    notes = seen_notes(*runs.values())
    notes.append(f"A gain is over the first run, where both have the same text. {_GAIN_NOTE}")
    yield from section("Scores", [scores, *map(Note, notes)])
    note = Note("Dotted lines part the phases. Perplexities compare only with one text model.")
    yield from section("Curves", [*_curves("comparison-curves", runs), note])
    yield Heading("Settings that differ")
    settings = [settings_of(run) | run["versions"] for run in runs.values()]
    rows = [[key, *(x.get(key, "") for x in settings)] for key in dict.fromkeys(chain(*settings))]
    rows = [row for row in rows if len(set(row[1:])) > 1]
    yield Table(("Setting", *runs), rows) if rows else "None."


def compared_scores(works: Sequence[Path], runs: Mapping[str, Results]) -> Table:
    """A row for each run's score, with its gain over the first run's."""
    translations = dict(zip(runs, map(Translations, works, runs.values()), strict=True))
    sets, first = {name for run in runs.values() for name in leading_sets(run)}, next(iter(runs))
    scores: dict[tuple[str, str, str], dict[str, Row]] = {}  # and then by run
    for name, run in runs.items():
        for row in (row for row in run["scores"] if row["test_set"] in sets):
            scores.setdefault((row["direction"], row["phase"], row["test_set"]), {})[name] = row
    rows = []
    for key, name in ((key, name) for key, found in scores.items() for name in found):
        (direction, phase, test_set), cells = key, [""] * len(_GAIN_HEADERS)
        fair = [x for x, row in scores[key].items() if row["seen_in_training"] != "reference"]
        if name != first and name in fair and first in fair:
            pair, lang = (translations[first], translations[name]), direction.partition("-")[2]
            with suppress(FileNotFoundError):  # as in a folder that was trimmed to save room
                if pair[0].text(test_set, lang) == pair[1].text(test_set, lang):
                    cells = _gain_cells(gain(*(each.resampled(*key) for each in pair)))
        rows.append([direction, test_set, phase, name, marked(scores[key][name]), *cells])
    rows.sort(key=lambda row: row[:2])
    return Table(("Direction", "Test set", "Model", "Run", "BLEU", *_GAIN_HEADERS), rows)
