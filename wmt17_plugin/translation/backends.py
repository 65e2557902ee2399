"""The search behind `Translator`: our own, or fairseq's if any model has another architecture."""

import math
from collections.abc import Container, Sequence
from typing import Protocol

import numpy as np
import torch

from wmt17_plugin.errors import UserError
from wmt17_plugin.model.packing import Indices, uploaded
from wmt17_plugin.search.beam_search import PRUNING, Hypothesis, SearchOptions, beam_search
from wmt17_plugin.search.ensemble import Member
from wmt17_plugin.search.repetition import Allowed, allowed_by
from wmt17_plugin.search.shortlist import Shortlist, ShortSoftmax
from wmt17_plugin.translation.dictionary import EOS, PAD, UNK
from wmt17_plugin.translation.folder import ModelFolder, load_with_fairseq
from wmt17_plugin.translation.manifest import (
    GPU_BATCH_FACTOR,
    HYPOTHESES_AT_ONCE,
    MAX_LEN_A,
    MAX_LEN_B,
    PIECES_AT_ONCE,
    Search,
)


class Searcher(Protocol):
    symbols: Sequence[str]  # of the hypotheses' tokens
    most_pieces: float  # that a source may have

    def search(
        self,
        sentences: Sequence[Sequence[str]],
        stops_loops: Container[int] = (),
        exact: bool = True,
    ) -> list[list[Hypothesis]]:
        """Best first. Without attention, a hypothesis has an empty tensor for it.

        `stops_loops` has the places of the sentences that may not loop. Unless it is `exact`, a
        search may take shortcuts, and then finds fewer hypotheses.
        """


def batch_size_for(longest: int, beam: int, device: torch.device) -> int:
    """A beam's own state weighs about as much as a source piece for each hypothesis."""
    times = 1 if device.type == "cpu" else GPU_BATCH_FACTOR
    sizes = times * PIECES_AT_ONCE // (longest + beam), times * HYPOTHESES_AT_ONCE // beam
    return max(1, min(sizes))


def searcher_for(
    folders: Sequence[ModelFolder],
    search: Search,
    precision: str,
    device: torch.device,
    implementation: str,
) -> Searcher:
    if all(folder.is_ours for folder in folders):
        return OwnSearcher(folders, search, precision, device, implementation)
    if implementation != "tuned":
        raise UserError("Only our own architecture has a plain implementation. Leave that out.")
    lengths = (MAX_LEN_A, MAX_LEN_B)
    models = load_with_fairseq(folders)
    return models.searcher(search.beam, search.length_penalty, lengths, precision, device)


class OwnSearcher:
    most_pieces = math.inf

    def __init__(
        self,
        folders: Sequence[ModelFolder],
        search: Search,
        precision: str,
        device: torch.device,
        implementation: str,
    ) -> None:
        self._source, self._search, self.device = folders[0].source, search, device
        self.symbols: Sequence[str] = folders[0].target.symbols
        self.members = [f.network(precision, device, implementation).parts for f in folders]
        for member in self.members:
            member.arithmetic.only_decodes = True
        self._shortlist: Shortlist | None = None
        self._short_softmaxes: Sequence[ShortSoftmax | None] = [None] * len(folders)
        words = self.members[0].output.words.out_features
        if words <= 2 * search.beam + 2:
            raise UserError(f"The model has only {words} words. Use a beam under {words // 2 - 1}.")

    @torch.no_grad()
    def use(self, shortlist: Shortlist | None) -> None:
        """In every search that need not be exact. It would hide an edit to the plain softmax."""
        if any(member.decoder.options.implementation == "plain" for member in self.members):
            shortlist = None
        self._shortlist = shortlist
        self._short_softmaxes = [
            ShortSoftmax(member.output.words, shortlist.common) if shortlist else None
            for member in self.members
        ]

    def started(self, ids: Sequence[Sequence[int]]) -> tuple[Indices, list[Member]]:
        """The padded batch, and the models once they have read it."""
        padded = np.full((len(ids), max(map(len, ids))), PAD)
        for row, sentence in zip(padded, ids, strict=True):
            row[: len(sentence)] = sentence
        tokens = uploaded(padded, self.device)
        return padded, [
            Member(each.decoder.stepper(each.encoder(tokens, tokens == PAD)), each.output, short)
            for each, short in zip(self.members, self._short_softmaxes, strict=True)
        ]

    def search(
        self,
        sentences: Sequence[Sequence[str]],
        stops_loops: Container[int] = (),
        exact: bool = True,
    ) -> list[list[Hypothesis]]:
        repeats = [allowed_by(x) if n in stops_loops else None for n, x in enumerate(sentences)]
        return self.search_ids(list(map(self._source.sentence, sentences)), repeats, exact)

    @torch.no_grad()
    def search_ids(
        self,
        ids: Sequence[Sequence[int]],
        repeats: Sequence[Allowed | None] = (),
        exact: bool = True,
    ) -> list[list[Hypothesis]]:
        padded, members = self.started(ids)
        options = SearchOptions(
            beam=self._search.beam,
            min_length=1,
            max_lengths=[MAX_LEN_A * len(sentence) + MAX_LEN_B for sentence in ids],
            length_penalty=self._search.length_penalty,
            unk_penalty=math.inf,
            pad=PAD,
            eos=EOS,
            unk=UNK,
            repeats=repeats,
            symbols=self.symbols,
            pruning=None if exact else PRUNING,
            own_words=self._shortlist.own_words(padded) if self._shortlist and not exact else None,
        )
        return beam_search(members, options)
