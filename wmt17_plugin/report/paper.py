"""The figures of Tables 1 to 4 in Deng et al. (2017). Its BLEU is multi-bleu.perl's."""

from typing import NamedTuple

from wmt17_plugin.recipe.results import Results

_PARALLEL_CORPORA = ["europarl-v7", "commoncrawl", "news-commentary-v12", "rapid2016"]

MODELS = ("parallel", "synthetic", "specialised", "specialised-without-final")  # Tables 2 to 4
# Sentences, words, vocabulary and mean length.
STATISTICS = {
    ("parallel", "en"): (4_600_000, 103_700_000, 627_000, 22.6),
    ("parallel", "de"): (4_600_000, 104_500_000, 836_000, 22.8),
    ("monolingual", "en"): (20_600_000, 463_600_000, 1_180_000, 22.5),
    ("monolingual", "de"): (34_700_000, 620_800_000, 3_360_000, 17.8),
}
# Each epoch's powers of 0.7, perplexities and BLEU on newstest2009 to 2016, by its kind of data.
_EPOCHS = {
    ("de-en", "P"): (
        "0 0 0 0 0 0 0 0 0 1 2 3 4",
        "20.90 17.01 15.38 14.67 14.18 13.75 13.57 13.29 13.00 12.47 12.05 11.49 11.40",
        "20.07 22.06 23.02 24.17 24.59 24.40 24.99 25.11 25.42 25.65 26.14 26.48 26.87",
    ),
    ("en-de", "P"): (
        "0 0 0 0 0 0 0 0 1 2 3 4 5",
        "20.85 16.52 14.84 13.89 13.62 13.13 12.59 12.66 11.72 11.20 10.94 10.75 10.55",
        "15.63 17.41 18.85 19.61 19.92 20.38 20.34 20.55 21.13 21.63 21.70 22.22 22.50",
    ),
    ("de-en", "P+M"): (
        "0 0 0 0 0",
        "13.33 13.23 13.26 13.47 12.63",  # the paper prints 1347
        "26.85 27.37 27.37 27.01 27.77",
    ),
    ("en-de", "P+M"): (
        "0 0 0 0 0 0 0 0",
        "12.87 12.91 12.38 12.23 12.19 12.00 12.26 11.65",
        "21.81 22.26 22.52 22.65 22.59 22.75 22.79 22.93",
    ),
    ("de-en", "P'+M'"): (
        "1 2 3 4 5",
        "12.25 11.87 11.60 11.40 11.33",
        "27.91 28.34 28.54 28.75 28.73",
    ),
    ("en-de", "P'+M'"): (
        "1 2 3 4 5",
        "11.51 11.19 10.80 10.70 10.58",
        "23.35 23.56 23.79 23.96 24.07",
    ),
}
NEWSTEST2017 = {
    ("de-en", "synthetic"): 32.35,
    ("de-en", "specialised"): 32.87,
    ("de-en", "specialised-without-final"): 32.66,
    ("en-de", "synthetic"): 26.41,
    ("en-de", "specialised"): 26.98,
    ("en-de", "specialised-without-final"): 26.80,
}


class Epoch(NamedTuple):
    rate: float
    ppl: float
    bleu: float


def epochs(direction: str, data: str) -> list[Epoch]:
    rows = (map(float, row.split()) for row in _EPOCHS.get((direction, data), ()))
    return [Epoch(0.7**power, ppl, bleu) for power, ppl, bleu in zip(*rows, strict=True)]


def has_the_papers_data(results: Results) -> bool:
    names = [corpus["name"] for corpus in results["corpora"] if corpus["role"] == "parallel"]
    return results["config"]["data"]["source"] == "wmt17" and names == _PARALLEL_CORPORA
