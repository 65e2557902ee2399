"""The synthetic shortlist that the peers get too, in our own form."""

from collections.abc import Sequence

import numpy as np

from experiments.benchmarks.vocabulary import COMMON_WORDS, OWN_WORDS, synthetic_lexicon
from wmt17_plugin.search.shortlist import NO_WORD, Shortlist
from wmt17_plugin.text.case import lowercase
from wmt17_plugin.text.encoder import RESERVED


def synthetic_shortlist(source_entries: Sequence[str], target_entries: Sequence[str]) -> Shortlist:
    """Of a model with the case factor. The entries begin with the reserved ones."""
    sources, targets = (
        {word: n for n, word in enumerate(dict.fromkeys(map(lowercase, entries)))}
        for entries in (source_entries, target_entries)
    )
    table = np.full((len(sources), OWN_WORDS), NO_WORD)
    ordinary = (list(words)[len(RESERVED) :] for words in (sources, targets))
    for source, own in synthetic_lexicon(*ordinary).items():
        table[sources[source], : len(own)] = [targets[word] for word in own]
    row_of = np.array([sources[lowercase(entry)] for entry in source_entries])
    return Shortlist(np.arange(len(RESERVED) + COMMON_WORDS), row_of, table)
