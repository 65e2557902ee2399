"""Our own segmenter: Moses' tokens with joiners, split compounds, and joint BPE without case."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.text.bpe import CODES_HEADER, BytePairEncoder, parse_merges
from wmt17_plugin.text.case import cut_at_case_changes, lowercase
from wmt17_plugin.text.compounds import CompoundSplitter
from wmt17_plugin.text.encoder import (
    CONTINUATION,
    ESCAPED_JOINER,
    JOINER,
    LineEncoder,
    Segmented,
    as_content,
    counts_as_content,
    counts_in,
    join_pieces,
    lines_in,
    split_joiners,
)
from wmt17_plugin.text.tokeniser import tokenise

CODES = "bpe.codes"
CACHED_TOKENS = 200_000


def word_parts(text: str, compounds: CompoundSplitter) -> list[str]:
    """What BPE sees of a token: its parts of plain case, with compounds split."""
    return [part for run in cut_at_case_changes(text) for part in compounds.split(run)]


@dataclass(frozen=True)
class JointBpe:
    bpe: BytePairEncoder
    compounds: Mapping[str, CompoundSplitter]  # only for the languages that are split
    tokenised_as: Mapping[str, str]  # language -> the code that Moses is given

    @classmethod
    def of_stored(cls, files: Mapping[str, bytes], manifest: Mapping[str, Any]) -> "JointBpe":
        # Version 1 gave Moses each code as it was, so that de_AT had English abbreviations.
        tokenised_as = {lang: lang for lang in manifest["languages"]}
        return cls(
            BytePairEncoder(parse_merges(lines_in(files[CODES])[1:])),
            {
                lang: CompoundSplitter(counts_in(files[f"compounds.{lang}.txt"]))
                for lang in manifest["split_compounds"]
            },
            tokenised_as | manifest.get("tokenised_as", {}),
        )

    def files(self) -> dict[str, bytes]:
        files = {CODES: as_content([CODES_HEADER, *map(" ".join, self.bpe.merges)])}
        for lang, splitter in self.compounds.items():
            files[f"compounds.{lang}.txt"] = counts_as_content(splitter.counts)
        return files

    def settings(self) -> dict[str, Any]:
        return {"split_compounds": list(self.compounds), "tokenised_as": dict(self.tokenised_as)}

    def encoder(self, lang: str, known: Collection[str]) -> "JointBpeEncoder":
        compounds = self.compounds.get(lang, CompoundSplitter({}))
        return JointBpeEncoder(self.tokenised_as[lang], compounds, self.bpe, known)

    def makes(self, lang: str, pieces: Iterable[str]) -> list[bool]:
        merged = {(left + right).removesuffix("</w>") for left, right in self.bpe.merges}
        words = (piece.strip(JOINER).removesuffix(CONTINUATION) for piece in pieces)
        return [lowercase(w) in merged for w in words if len(w) > 1 and w.strip("▁").isalpha()]


class JointBpeEncoder(LineEncoder):
    def __init__(
        self, lang: str, compounds: CompoundSplitter, bpe: BytePairEncoder, known: Collection[str]
    ) -> None:
        """`lang` is Moses' code."""
        super().__init__(known)
        self._lang = lang
        self._compounds = compounds
        self._bpe = bpe
        self._cached_pieces = lru_cache(CACHED_TOKENS)(self.token_pieces)

    def encode(self, line: str) -> list[str]:
        tokens = tokenise(normalise(line), self._lang)
        return [piece for token in tokens for piece in self._cached_pieces(token)]

    def decode(self, pieces: Iterable[str]) -> str:
        return join_pieces(pieces)

    def tokens(self, line: str) -> Iterator[Segmented]:
        is_joined = True
        for token in tokenise(line, self._lang):
            left, text, right = split_joiners(token)
            text = JOINER if text == ESCAPED_JOINER else text
            yield Segmented(text, self._cached_pieces(token), not (is_joined or left))
            is_joined = bool(right) or not text

    def spell(self, pieces: Sequence[str]) -> list[Segmented]:
        words: list[Segmented] = []
        goes_on = is_joined = False
        for piece in pieces:
            left, text, right = split_joiners(piece)
            continues = text.endswith(CONTINUATION) or not text
            text = JOINER if text == ESCAPED_JOINER else text.removesuffix(CONTINUATION)
            if words and (goes_on or not text):
                last = words.pop()
                words.append(last._replace(text=last.text + text, pieces=[*last.pieces, piece]))
            else:
                words.append(Segmented(text, [piece], not (is_joined or left)))
            goes_on, is_joined = continues, bool(right)
        return words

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
