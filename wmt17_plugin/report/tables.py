"""The paper's Tables 1 to 4, for this run. On the paper's data they also show its own figures."""

from collections import Counter
from collections.abc import Iterator, Sequence

from wmt17_plugin.corpus.cleaning import REASONS
from wmt17_plugin.corpus.pairs import OUTCOMES
from wmt17_plugin.recipe.layout import DROPPED
from wmt17_plugin.recipe.results import Results, Row
from wmt17_plugin.report.gains import model_of
from wmt17_plugin.report.page import Block, Heading, Note, Table, figure, section
from wmt17_plugin.workflow.display import duration

_INCIDENTS_NOTE = (
    "The tables and curves show the epochs that were kept, at their real learning rates."
)
_EPOCH_NOTE = (
    "Perplexity is for each subword of the validation set. An epoch's BLEU is the mean over the "
    "earlier test sets, and picks no model. The final test's is that of the phase's model."
)
_PAPER_NOTE = (
    "The paper's BLEU is multi-bleu. Its subwords differ, so perplexities compare only roughly."
)
MARKS = {"none": "{}", "source": "{}†", "reference": "({})"}  # by the side that training saw

# The figures of Deng et al. (2017), whose BLEU is multi-bleu.perl's.
_PAPERS_CORPORA = ["europarl-v7", "commoncrawl", "news-commentary-v12", "rapid2016"]
_PAPERS_MODELS = ("parallel", "synthetic", "specialised", "specialised-without-final")
# Sentences, words, vocabulary and mean length.
_PAPERS_STATISTICS = {
    ("parallel", "en"): (4_600_000, 103_700_000, 627_000, 22.6),
    ("parallel", "de"): (4_600_000, 104_500_000, 836_000, 22.8),
    ("monolingual", "en"): (20_600_000, 463_600_000, 1_180_000, 22.5),
    ("monolingual", "de"): (34_700_000, 620_800_000, 3_360_000, 17.8),
}
# For each epoch: the perplexity, and the BLEU on newstest2009 to 2016. The paper prints the
# perplexity of 13.47 as 1347.
_PAPERS_EPOCHS = """
de-en P     ppl  20.90 17.01 15.38 14.67 14.18 13.75 13.57 13.29 13.00 12.47 12.05 11.49 11.40
de-en P     bleu 20.07 22.06 23.02 24.17 24.59 24.40 24.99 25.11 25.42 25.65 26.14 26.48 26.87
en-de P     ppl  20.85 16.52 14.84 13.89 13.62 13.13 12.59 12.66 11.72 11.20 10.94 10.75 10.55
en-de P     bleu 15.63 17.41 18.85 19.61 19.92 20.38 20.34 20.55 21.13 21.63 21.70 22.22 22.50
de-en P+M   ppl  13.33 13.23 13.26 13.47 12.63
de-en P+M   bleu 26.85 27.37 27.37 27.01 27.77
en-de P+M   ppl  12.87 12.91 12.38 12.23 12.19 12.00 12.26 11.65
en-de P+M   bleu 21.81 22.26 22.52 22.65 22.59 22.75 22.79 22.93
de-en P'+M' ppl  12.25 11.87 11.60 11.40 11.33
de-en P'+M' bleu 27.91 28.34 28.54 28.75 28.73
en-de P'+M' ppl  11.51 11.19 10.80 10.70 10.58
en-de P'+M' bleu 23.35 23.56 23.79 23.96 24.07
"""
# On each data, so many epochs have the learning rate 1. It then decays by 0.7 in each epoch.
_PAPERS_DECAY_AFTER = {"de-en": {"P": 9, "P+M": 5}, "en-de": {"P": 8, "P+M": 8}}
_PAPERS_NEWSTEST2017 = {
    "de-en": {"synthetic": 32.35, "specialised": 32.87, "specialised-without-final": 32.66},
    "en-de": {"synthetic": 26.41, "specialised": 26.98, "specialised-without-final": 26.80},
}


def papers_epochs(direction: str, data: str) -> Iterator[tuple[float, float, float]]:
    """The learning rate, the perplexity and the BLEU of each."""
    lines = (line.split() for line in _PAPERS_EPOCHS.splitlines())
    rows = (map(float, line[3:]) for line in lines if line[:2] == [direction, data])
    for epoch, (ppl, bleu) in enumerate(zip(*rows, strict=True), 1):
        yield 0.7 ** max(0, epoch - _PAPERS_DECAY_AFTER[direction].get(data, 0)), ppl, bleu


def _has_the_papers_data(results: Results) -> bool:
    names = [corpus["name"] for corpus in results["corpora"] if corpus["role"] == "parallel"]
    return results["config"]["data"]["source"] == "wmt17" and names == _PAPERS_CORPORA


def marked(score: Row | None, key: str = "bleu") -> str:
    """A score, with the mark for what training saw of its test set."""
    if not score:
        return ""
    text, overlap = figure(score[key]), key == "bleu" and score.get("overlap")
    beside = f", {100 * overlap:.3g}% overlap" if overlap else ""
    return MARKS[score["seen_in_training"]].format(text) + beside


def data_tables(results: Results) -> Iterator[Block]:
    """Table 1, and what was left out of the text on its way to training."""
    rows = []
    for row in results["statistics"]:
        name = (row["corpus"], row["lang"])
        ours = [row[key] for key in ("sentences", "words", "vocabulary", "mean_length")]
        rows.append([*name, *_statistics(ours)])
        if _has_the_papers_data(results) and name in _PAPERS_STATISTICS:
            rows.append(["the paper's", name[1], *_statistics(_PAPERS_STATISTICS[name])])
    yield Table(("Corpus", "Language", "Sentences", "Words", "Vocabulary", "Mean length"), rows)
    reasons = [x for x in REASONS if any(x in each["dropped"] for each in results["corpora"])]
    rows = [
        [each["role"], each["name"], f"{each['lines']:,}"]
        + [figure(each["dropped"].get(reason), ",") for reason in reasons]
        for each in results["corpora"]
    ]
    headers = ("Role", "Corpus", "Lines kept", *map(_heading, reasons))
    yield Table(headers, rows, "The corpora, and what cleaning left out")
    rows = [
        [each["name"], _heading(reason), example["line"], *(*example["text"], "")[:2]]
        for each in results["corpora"]
        for reason in reasons
        for example in each["examples"].get(reason, ())
    ]
    headers = ("Corpus", "Left out as", "Line", "Text", "Its other side")
    yield Table(headers, rows, f"Examples of it. All are in the work folder's {DROPPED}/")
    if later := sum(each["later_test_copies"] for each in results["corpora"]):
        yield f"{later:,} kept lines are in test sets that came after training began."
    keys = (*OUTCOMES, "not_drawn")
    rows = [[r["data"], *(f"{r.get(key, 0):,}" for key in keys)] for r in results["filtering"]]
    headers = ("Data", *map(_heading, OUTCOMES), "Not sampled")
    yield Table(headers, rows, "What sampling and encoding left out")


def epoch_sections(results: Results) -> Iterator[Block]:
    rows = [(x["direction"], x["training"], x["message"]) for x in results["incidents"]]
    incidents = Table(("Direction", "Training", "What happened"), rows)
    yield from section("Incidents in training", [incidents, Note(_INCIDENTS_NOTE)])
    epochs = [*results["epochs"], *results["epochs_under_way"]]
    first_seed = [row for row in epochs if model_of(row, results)["seed"] == 1]
    # The titles come in the order of the direction with most models, as the other may skip a phase.
    counts = Counter(model["direction"] for model in results["models"])
    models = sorted(results["models"], key=lambda model: counts[model["direction"]], reverse=True)
    for title in dict.fromkeys(model["title"] for model in models):
        own = [row for row in first_seed if model_of(row, results)["title"] == title]
        tables: list[Block] = []
        for direction in dict.fromkeys(row["direction"] for row in own):
            table = _epoch_table([row for row in own if row["direction"] == direction], results)
            tables += [Heading(direction, 3), table]
        yield from section(title, tables)
    if epochs:
        is_papers = _has_the_papers_data(results)
        yield Note(f"{_EPOCH_NOTE} {_PAPER_NOTE}" if is_papers else _EPOCH_NOTE)


def _epoch_table(epochs: Sequence[Row], results: Results) -> Table:
    roles = {each["name"]: each["role"] for each in results["corpora"]}
    scores = [s for s in results["scores"] if s["direction"] == epochs[0]["direction"]]
    # A final test comes last, and so takes the place of a held-out one.
    final = {s["phase"]: s for s in scores if roles[s["test_set"]] != "earlier"}
    seen = {s["phase"]: s["seen_in_training"] for s in scores if roles[s["test_set"]] == "earlier"}
    last = {row["phase"]: row for row in epochs}
    is_papers_table = any(model_of(row, results)["base"] in _PAPERS_MODELS for row in epochs)
    shows_paper, rows = is_papers_table and _has_the_papers_data(results), []
    papers: dict[tuple[str, str], Iterator[tuple[float, float, float]]] = {}  # its epochs to come
    for row in epochs:
        phase, kind = row["phase"], row["data"].rstrip("0123456789")
        side = seen.get(phase, "none")
        if kind == "P+M" and side == "source" and not model_of(row, results)["round"]:
            side = "none"  # in the last round, whose shards come before selection
        score = None if row["bleu"] is None else row | {"seen_in_training": side}
        ending = final.get(phase) if row is last[phase] else None
        cells = {
            "Model": phase if len(last) > 1 else "",
            "Epoch": str(row["epoch"]),
            "Data": row["data"],
            "Time": duration(row["seconds"]) if row["seconds"] else "",
            "Learning rate": figure(row["lr"], ".3g"),
            "Perplexity": figure(row["ppl"]),
            "BLEU": marked(score),
            "multi-bleu": marked(score, "multi_bleu"),
            "Final test, BLEU": marked(ending),
        }
        if shows_paper:
            coming = papers.setdefault((phase, kind), papers_epochs(row["direction"], kind))
            lr, ppl, bleu = next(coming, (None, None, None))
            papers_final = ending and _PAPERS_NEWSTEST2017.get(row["direction"], {}).get(phase)
            cells |= {
                "Final test, multi-bleu": marked(ending, "multi_bleu"),
                "Paper's learning rate": figure(lr, ".3g"),
                "Paper's perplexity": figure(ppl),
                "Paper's multi-bleu": figure(bleu),
                "Paper's final test": figure(papers_final),
            }
        rows.append(cells)
    headers = [header for header in rows[0] if any(cells[header] for cells in rows)]
    return Table(headers, [[cells[header] for header in headers] for cells in rows])


def _statistics(figures: Sequence[float]) -> list[str]:
    return [*(f"{count:,}" for count in figures[:-1]), f"{figures[-1]:.1f}"]


def _heading(key: str) -> str:
    return key.replace("_", " ").capitalize()
