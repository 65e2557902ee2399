"""The search behind `Translator`: our own, or fairseq's if any model has another architecture."""

import math
from collections.abc import Container, Sequence
from typing import Protocol

import torch
from torch.nn.utils.rnn import pad_sequence

from wmt17_plugin.errors import UserError
from wmt17_plugin.nn.ensemble import Member
from wmt17_plugin.nn.search import Hypothesis, SearchOptions, beam_search
from wmt17_plugin.text.loops import allowed_by
from wmt17_plugin.translation.defaults import MAX_LEN_A, MAX_LEN_B
from wmt17_plugin.translation.dictionary import EOS, PAD, UNK
from wmt17_plugin.translation.folder import ModelFolder, load_with_fairseq
from wmt17_plugin.translation.search_file import Search


class Searcher(Protocol):
    symbols: Sequence[str]  # of the hypotheses' tokens
    most_pieces: float  # that a source may have

    def search(
        self, sentences: Sequence[Sequence[str]], stops_loops: Container[int] = ()
    ) -> list[list[Hypothesis]]:
        """Best first. Without attention, a hypothesis has an empty tensor for it.

        `stops_loops` has the places of the sentences that may not loop.
        """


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
        self._source, self._search, self._device = folders[0].source, search, device
        self.symbols: Sequence[str] = folders[0].target.symbols
        self.members = [f.network(precision, device, implementation).parts for f in folders]
        for member in self.members:
            member.arithmetic.only_decodes = True
        words = self.members[0].output.words.out_features
        if words <= 2 * search.beam + 2:
            raise UserError(f"The model has only {words} words. Use a beam under {words // 2 - 1}.")

    @torch.no_grad()
    def search(
        self, sentences: Sequence[Sequence[str]], stops_loops: Container[int] = ()
    ) -> list[list[Hypothesis]]:
        ids = list(map(self._source.sentence, sentences))
        tokens = pad_sequence(list(map(torch.tensor, ids)), True, PAD).to(self._device)
        members = [
            Member(each.decoder.stepper(each.encoder(tokens, tokens == PAD)), each.output)
            for each in self.members
        ]
        options = SearchOptions(
            beam=self._search.beam,
            min_length=1,
            max_lengths=[MAX_LEN_A * len(sentence) + MAX_LEN_B for sentence in ids],
            length_penalty=self._search.length_penalty,
            unk_penalty=math.inf,
            pad=PAD,
            eos=EOS,
            unk=UNK,
            repeats=[
                allowed_by(each) if n in stops_loops else None for n, each in enumerate(sentences)
            ],
            symbols=self.symbols,
        )
        return beam_search(members, options)
