"""Learning a shortlist from the model itself, by watching it translate.

It needs only source text, and little: every source word that this lacks is put into its sentences.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from wmt17_plugin.io.streaming import progress_bar
from wmt17_plugin.nn.embedding import FactoredEmbedding
from wmt17_plugin.nn.lexicon import Lexicon, credits
from wmt17_plugin.nn.options import SHORTLIST
from wmt17_plugin.nn.output import FactoredOutput
from wmt17_plugin.nn.shortlist import Shortlist
from wmt17_plugin.nn.shortlist_file import UnfitShortlist, load_shortlist, save_shortlist
from wmt17_plugin.nn.transfer import Indices
from wmt17_plugin.text.encoder import RESERVED
from wmt17_plugin.text.faithful.pipeline import Rules
from wmt17_plugin.translation.dictionary import EOS, PAD, UNK
from wmt17_plugin.translation.folder import ModelFolder, choose_device
from wmt17_plugin.translation.manifest import member_folders, shortlist_files
from wmt17_plugin.translation.search_file import Search
from wmt17_plugin.translation.searching import OwnSearcher, batch_size_for
from wmt17_plugin.translation.translator import open_members

LEAST_COVERAGE = 0.999  # of the pieces that the exact search writes for held-out lines
COMMON_WORDS = (1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288)  # the first that is enough
_LEAST_SHARES = (0.0005, 0)  # with the first, a frequent word brings none that it met by chance
FEWEST_SENTENCES, MOST_LINES = 200, 20_000
_MOST_HELD_OUT = 500
_TIMES_A_WORD = 8  # that the model must have read it
_REAL_PIECES_A_WORD = 12  # more of the real text is not read

Sentence = list[int]


class Outcome(NamedTuple):
    shortlist: Shortlist | None
    description: str


def add_shortlist(model: Path, lines: Sequence[str], precision: str, device: str | None) -> str:
    """`lines` are source text. Returns what the model now has, in words."""
    folders = open_members(member_folders(model))
    if not all(folder.is_ours for folder in folders):
        return "no shortlist, which needs our own architecture"
    path, traits = model / SHORTLIST, folders[0].shortlist_traits
    with suppress(UnfitShortlist):  # it is made again
        if load_shortlist(shortlist_files(model), traits):
            return "the shortlist that it had"
    searcher = OwnSearcher(folders, Search(), precision, choose_device(device), "tuned")
    outcome = _learnt(folders[0], searcher, lines)
    save_shortlist(path, outcome.shortlist, traits)
    return outcome.description


def _learnt(folder: ModelFolder, searcher: OwnSearcher, lines: Sequence[str]) -> Outcome:
    network, draws = searcher.members[0], random.Random(1)
    words = network.output.words.out_features
    if not (sizes := [size for size in COMMON_WORDS if size <= words / 2]):
        return Outcome(None, f"no shortlist, which would save little of its {words:,} words")
    pipeline = folder.pipeline(Rules())
    sentences = (each for line in lines for each in pipeline.prepare(line).sentences)
    distinct = sorted({tuple(each.readings[0].pieces) for each in sentences if each.readings})
    if len(distinct) < FEWEST_SENTENCES:
        return Outcome(None, f"no shortlist, which needs {FEWEST_SENTENCES} sentences")
    draws.shuffle(distinct)
    real = list(map(folder.source.sentence, distinct))
    held_out = min(len(real) // 2, _MOST_HELD_OUT)

    row_of, word_of = (np.arange(len(each.symbols)) for each in (folder.source, folder.target))
    if isinstance(embedding := network.encoder.embedding, FactoredEmbedding):
        row_of = embedding.word_of.cpu().numpy()
    if isinstance(network.output, FactoredOutput):
        word_of = network.output.table.word_of.cpu().numpy()
    lexicon = _watched(searcher, real[held_out:], Lexicon(row_of, words), draws)
    translated = [
        (np.array(source), word_of[beam[0].tokens.numpy()])
        for batch in _batches(real[:held_out], searcher.device)
        for source, beam in zip(batch, searcher.search_ids(batch), strict=True)
    ]
    for size, least_share in product(sizes, _LEAST_SHARES):
        shortlist = lexicon.shortlist(size, len(RESERVED), least_share)
        if (coverage := _coverage(shortlist, translated)) >= LEAST_COVERAGE:
            return Outcome(
                shortlist,
                f"a shortlist with {size:,} of its {words:,} words for every sentence, which with "
                f"a sentence's own holds {coverage:.2%} of what it writes for held-out lines",
            )
    return Outcome(None, f"no shortlist: one would hold only {coverage:.2%} of what it writes")


@torch.no_grad()
def _watched(
    searcher: OwnSearcher, real: list[Sentence], lexicon: Lexicon, draws: random.Random
) -> Lexicon:
    lengths = np.cumsum(list(map(len, real)))
    real = real[: 1 + lengths.searchsorted(_REAL_PIECES_A_WORD * lexicon.source_words)]
    made_up = list(_with_rare_words(real, lexicon.row_of, draws))
    with progress_bar("learning a shortlist", len(real) + len(made_up)) as bar:
        for sentences in (real, made_up):
            for batch in _batches(sentences, searcher.device):
                sources, members = searcher.started(batch)
                limits = np.array([3 + len(each) * 3 // 2 for each in batch])
                found = credits(members, sources, limits, EOS, banned=(PAD, UNK))
                lexicon.add(found, is_real=sentences is real)
                bar.update(len(batch))
    return lexicon


def _with_rare_words(
    real: Sequence[Sentence], row_of: Indices, draws: random.Random
) -> Iterator[Sentence]:
    """Real sentences, with a third of their pieces replaced by words that are still to be read."""
    _, entries = np.unique(row_of, return_index=True)
    read = np.bincount(row_of[np.concatenate(real)], minlength=len(entries))
    wanted = entries.repeat((_TIMES_A_WORD - read).clip(0))
    rare = wanted[wanted >= len(RESERVED)].tolist()
    draws.shuffle(rare)
    while rare:
        sentence = list(draws.choice(real))
        for place in draws.sample(range(len(sentence) - 1), max(1, (len(sentence) - 1) // 3)):
            sentence[place] = rare.pop() if rare else sentence[place]
        yield sentence


def _batches(sentences: Sequence[Sentence], device: torch.device) -> Iterator[list[Sentence]]:
    waiting, done = sorted(sentences, key=len, reverse=True), 0
    while done < len(waiting):
        size = batch_size_for(len(waiting[done]), Search().beam, device)
        yield waiting[done : done + size]
        done += size


def _coverage(shortlist: Shortlist, translated: Sequence[tuple[Indices, Indices]]) -> float:
    held = [
        np.isin(words, shortlist.common) | np.isin(words, shortlist.own_words(source[None]))
        for source, words in translated
    ]
    return float(np.concatenate(held).mean())
