"""Our own segmenter: Moses' tokens with joiners, split compounds, and joint BPE without case."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.text import bpe, encoder
from wmt17_plugin.text.case import cut_at_case_changes
from wmt17_plugin.text.compounds import CompoundSplitter
from wmt17_plugin.text.encoder import CONTINUATION, ESCAPED_JOINER, JOINER, Segmented, split_joiners
from wmt17_plugin.text.tokeniser import tokenise

CODES, COMPOUNDS = "bpe.codes", "compounds.{}.txt"
NO_SPLITTING = CompoundSplitter({})
_CACHED_TOKENS = 200_000


def word_parts(text: str, compounds: CompoundSplitter) -> list[str]:
    """What BPE sees of a token: its parts of plain case, with compounds split."""
    return [part for run in cut_at_case_changes(text) for part in compounds.split(run)]


class JointBpe(encoder.Segmenter):
    """Its options are `split_compounds`, and `tokenised_as`: Moses' code for each language."""

    def __init__(self, parts: Mapping[str, bytes], options: Mapping[str, Any]) -> None:
        super().__init__(parts, options)
        self.bpe = bpe.BytePairEncoder(bpe.parse_merges(parts[CODES]))
        files = {lang: parts[COMPOUNDS.format(lang)] for lang in options["split_compounds"]}
        self.compounds = {lang: CompoundSplitter(encoder.counts_in(x)) for lang, x in files.items()}

    def encoder(self, lang: str, known: Collection[str]) -> "JointBpeEncoder":
        return JointBpeEncoder(self, lang, known)

    def subwords(self, lang: str) -> list[str]:
        return bpe.merged_subwords(self.bpe.merges)


class JointBpeEncoder(encoder.LineEncoder):
    def __init__(self, segmenter: JointBpe, lang: str, known: Collection[str]) -> None:
        self.known, self._lang = frozenset(known), segmenter.options["tokenised_as"][lang]
        self._compounds, self._bpe = segmenter.compounds.get(lang, NO_SPLITTING), segmenter.bpe
        self._cached_split = lru_cache(_CACHED_TOKENS)(self.split)

    def encode(self, line: str) -> list[str]:
        """The same as through `tokens`, and faster."""
        tokens = tokenise(normalise(line), self._lang)
        return [subword for token in tokens for subword in self._cached_split(token)]

    def decode(self, subwords: Iterable[str]) -> str:
        return encoder.join_subwords(subwords)

    def tokens(self, line: str) -> Iterator[Segmented]:
        is_joined = True
        for token in tokenise(line, self._lang):
            left, text, right = split_joiners(token)
            text = JOINER if text == ESCAPED_JOINER else text
            yield Segmented(text, self._cached_split(token), not (is_joined or left))
            is_joined = bool(right) or not text

    def spell(self, subwords: Sequence[str]) -> list[Segmented]:
        words: list[Segmented] = []
        goes_on = is_joined = False
        for subword in subwords:
            left, text, right = split_joiners(subword)
            continues = text.endswith(CONTINUATION) or not text
            text = JOINER if text == ESCAPED_JOINER else text.removesuffix(CONTINUATION)
            if words and (goes_on or not text):
                so_far, own, follows_space = words.pop()
                words.append(Segmented(so_far + text, [*own, subword], follows_space))
            else:
                words.append(Segmented(text, [subword], not (is_joined or left)))
            goes_on, is_joined = continues, bool(right)
        return words

    def split(self, token: str) -> list[str]:
        """The subwords of one token of `tokenise`."""
        left, text, right = split_joiners(token)
        if text in ("", ESCAPED_JOINER):
            return self._as_known(token)
        subwords = []
        for part in word_parts(text, self._compounds):
            # The joiner stands alone between parts, so that each is spelt as the free word is.
            subwords += [*self._bpe.split(part, self.known), JOINER]
        subwords.pop()
        subwords[0] = left + subwords[0]
        subwords[-1] += right
        return [known for subword in subwords for known in self._as_known(subword)]

    def _as_known(self, subword: str) -> list[str]:
        """If the dictionary lacks a subword with its marks, the marks become subwords too."""
        if not self.known or subword in self.known:
            return [subword]
        left, text, right = split_joiners(subword)
        if text not in self.known and text.endswith(CONTINUATION):
            text, right = text.removesuffix(CONTINUATION), JOINER
        return [part for part in (left, text, right) if part]
