"""One language's path from a raw line to pieces."""

from collections.abc import Collection, Sequence
from functools import lru_cache

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.text.bpe import BytePairEncoder
from wmt17_plugin.text.case import cut_at_case_changes
from wmt17_plugin.text.compounds import CompoundSplitter
from wmt17_plugin.text.marks import CONTINUATION, ESCAPED_JOINER, JOINER, split_joiners
from wmt17_plugin.text.tokeniser import tokenise

CACHED_TOKENS = 200_000


def word_parts(text: str, compounds: CompoundSplitter) -> list[str]:
    """What BPE sees of a token: its parts of plain case, with compounds split."""
    return [part for run in cut_at_case_changes(text) for part in compounds.split(run)]


class LineEncoder:
    def __init__(
        self, lang: str, compounds: CompoundSplitter, bpe: BytePairEncoder, known: Collection[str]
    ) -> None:
        """`lang` is Moses' code. `known` is the dictionary's pieces, or none while it is learnt."""
        self.lang = lang
        self.known = frozenset(known)
        self._compounds = compounds
        self._bpe = bpe
        self.cached_pieces = lru_cache(CACHED_TOKENS)(self.token_pieces)

    def encode(self, line: str) -> list[str]:
        tokens = tokenise(normalise(line), self.lang)
        return [piece for token in tokens for piece in self.cached_pieces(token)]

    def token_pieces(self, token: str) -> list[str]:
        left, text, right = split_joiners(token)
        if text in ("", ESCAPED_JOINER):
            return self._as_known(token)
        pieces = []
        for part in word_parts(text, self._compounds):
            # The joiner stands alone between parts, so that each is spelt as the free word is.
            pieces += [*self._bpe.split(part, self.known), JOINER]
        pieces.pop()
        pieces[0] = left + pieces[0]
        pieces[-1] += right
        return [known for piece in pieces for known in self._as_known(piece)]

    def _as_known(self, piece: str) -> list[str]:
        """If the dictionary lacks a piece with its marks, make the marks pieces of their own."""
        if not self.known or piece in self.known:
            return [piece]
        left, text, right = split_joiners(piece)
        if text not in self.known and text.endswith(CONTINUATION):
            text, right = text.removesuffix(CONTINUATION), JOINER
        return [part for part in (left, text, right) if part]


def rejection_reason(
    sides: Sequence[Sequence[str]], max_length: int | None, encoders: Sequence[LineEncoder]
) -> str | None:
    """Why an encoded pair should be left out of training. With no `encoders`, any piece will do."""
    if max_length and max(map(len, sides)) > max_length:
        return "too_long"
    if not all(sides):
        return "empty"
    if not all(e.known.issuperset(side) for e, side in zip(encoders, sides, strict=False)):
        return "unknown_character"
    return None
