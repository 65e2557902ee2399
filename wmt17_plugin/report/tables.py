"""The paper's Tables 1 to 4, for this run."""

from collections import Counter
from collections.abc import Iterator, Sequence

from wmt17_plugin.corpus.cleaning import REASONS
from wmt17_plugin.corpus.pairs import OUTCOMES
from wmt17_plugin.recipe.layout import DROPPED
from wmt17_plugin.recipe.results import Results
from wmt17_plugin.report import paper
from wmt17_plugin.report.gains import model_of
from wmt17_plugin.report.page import Block, Heading, Note, Table, figure
from wmt17_plugin.report.scores import marked
from wmt17_plugin.workflow.display import duration

_INCIDENTS_NOTE = (
    "The tables and curves show the epochs that were kept, at the rates that they really had."
)
_EPOCH_NOTE = (
    "Perplexity is for each piece of the validation set. An epoch's BLEU is the mean over the "
    "earlier test sets, and picks no model. The final test's is that of the phase's model."
)
_PAPER_NOTE = (
    "The paper's BLEU is multi-bleu. Its pieces are not ours, so perplexities compare only roughly."
)


def data_section(results: Results) -> Iterator[Block]:
    yield Heading("Table 1: data")
    if results["statistics"]:
        rows = []
        for row in results["statistics"]:
            name = (row["corpus"], row["lang"])
            ours = [row[key] for key in ("sentences", "words", "vocabulary", "mean_length")]
            rows.append([*name, *_statistics(ours)])
            if paper.has_the_papers_data(results) and name in paper.STATISTICS:
                rows.append(["the paper's", name[1], *_statistics(paper.STATISTICS[name])])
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
        for example in each.get("examples", {}).get(reason, ())
    ]
    if rows:
        headers = ("Corpus", "Left out as", "Line", "Text", "Its other side")
        yield Table(headers, rows, f"Examples of it. All are in the work folder's {DROPPED}/")
    if later := sum(each["later_test_copies"] for each in results["corpora"]):
        yield f"{later:,} kept lines are in test sets that came after training began."
    if results["filtering"]:
        keys = (*OUTCOMES, "not_drawn")
        rows = [[r["data"], *(f"{r.get(key, 0):,}" for key in keys)] for r in results["filtering"]]
        headers = ("Data", *map(_heading, OUTCOMES), "Not sampled")
        yield Table(headers, rows, "What sampling and encoding left out")


def epoch_sections(results: Results) -> Iterator[Block]:
    if results["incidents"]:
        rows = [(row["direction"], row["training"], row["message"]) for row in results["incidents"]]
        yield Heading("Incidents in training")
        yield Table(("Direction", "Training", "What happened"), rows)
        yield Note(_INCIDENTS_NOTE)
    epochs = [*results["epochs"], *results["epochs_under_way"]]
    first_seed = [row for row in epochs if model_of(row, results)["seed"] == 1]
    for title in _titles(results):
        own = [row for row in first_seed if model_of(row, results)["title"] == title]
        if own:
            yield Heading(title)
            for direction in dict.fromkeys(row["direction"] for row in own):
                yield Heading(direction, 3)
                yield _epoch_table([r for r in own if r["direction"] == direction], results)
    if epochs:
        is_papers = paper.has_the_papers_data(results)
        yield Note(f"{_EPOCH_NOTE} {_PAPER_NOTE}" if is_papers else _EPOCH_NOTE)


def _titles(results: Results) -> list[str]:
    """In the order of the direction with most models, since the other may skip a phase."""
    counts = Counter(model["direction"] for model in results["models"])
    models = sorted(results["models"], key=lambda model: counts[model["direction"]], reverse=True)
    return list(dict.fromkeys(model["title"] for model in models))


def _epoch_table(epochs: Sequence[Results], results: Results) -> Table:
    roles = {each["name"]: each["role"] for each in results["corpora"]}
    scores = [s for s in results["scores"] if s["direction"] == epochs[0]["direction"]]
    # A final test comes last, and so takes the place of a held-out one.
    final = {s["phase"]: s for s in scores if roles[s["test_set"]] != "earlier"}
    seen = {s["phase"]: s["seen_in_training"] for s in scores if roles[s["test_set"]] == "earlier"}
    last = {row["phase"]: row for row in epochs}
    is_papers_table = any(model_of(row, results)["base"] in paper.MODELS for row in epochs)
    shows_paper, rows = is_papers_table and paper.has_the_papers_data(results), []
    met: Counter[tuple[str, str]] = Counter()
    for row in epochs:
        phase, kind = row["phase"], row["data"].rstrip("0123456789")
        how = {"seen_in_training": seen.get(phase, "none")}
        is_last_round = not model_of(row, results)["round"]
        if kind == "P+M" and how["seen_in_training"] == "source" and is_last_round:
            how = {"seen_in_training": "none"}  # the shards come before selection
        cells = {
            "Model": phase if len(last) > 1 else "",
            "Epoch": str(row["epoch"]),
            "Data": row["data"],
            "Time": duration(row["seconds"]) if row["seconds"] else "",
            "Rate": figure(row["lr"], ".3g"),
            "Perplexity": figure(row["ppl"]),
            "BLEU": "" if row["bleu"] is None else marked(row | how),
            "multi-bleu": "" if row["bleu"] is None else marked(row | how, "multi_bleu"),
        }
        ending = final.get(phase) if row is last[phase] else None
        cells["Final test, BLEU"] = marked(ending)
        if shows_paper:
            theirs = paper.epochs(row["direction"], kind)[met[phase, kind] :]
            met[phase, kind] += 1
            rate, ppl, bleu = theirs[0] if theirs else (None, None, None)
            their_final = ending and paper.NEWSTEST2017.get((row["direction"], phase))
            cells |= {
                "Final test, multi-bleu": marked(ending, "multi_bleu"),
                "Paper's rate": figure(rate, ".3g"),
                "Paper's perplexity": figure(ppl),
                "Paper's multi-bleu": figure(bleu),
                "Paper's final test": figure(their_final),
            }
        rows.append(cells)
    headers = [header for header in rows[0] if any(cells[header] for cells in rows)]
    return Table(headers, [[cells[header] for header in headers] for cells in rows])


def _statistics(figures: Sequence[float]) -> list[str]:
    return [*(f"{count:,}" for count in figures[:-1]), f"{figures[-1]:.1f}"]


def _heading(key: str) -> str:
    return key.replace("_", " ").capitalize()
