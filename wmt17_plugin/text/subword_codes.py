"""A user's codes of subword-nmt, with or without Moses' tokeniser before them."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.text.bpe import CODES_HEADER, LONGEST_LEARNT_WORD, parse_merges
from wmt17_plugin.text.encoder import Segmented
from wmt17_plugin.text.imported import ImportedEncoder, texts_in
from wmt17_plugin.text.marks import CONTINUATION
from wmt17_plugin.text.tables import as_content, lines_in

KIND = "subword-nmt"
_FIRST_HEADER = "#version: 0.1"  # which is what codes without a header are
_CACHED_WORDS = 100_000
_SPLIT_HYPHEN = "@-@"


@dataclass(frozen=True)
class SubwordCodes:
    codes: Mapping[str, list[str]]  # by language: the header, and the merges
    has_moses: bool

    @classmethod
    def of_files(cls, paths: Mapping[str, Path], has_moses: bool) -> "SubwordCodes":
        return cls({lang: _read_codes(path) for lang, path in paths.items()}, has_moses)

    @classmethod
    def of_stored(cls, files: Mapping[str, bytes], manifest: Mapping[str, Any]) -> "SubwordCodes":
        codes = {lang: lines_in(files[f"bpe.{lang}.codes"]) for lang in manifest["languages"]}
        return cls(codes, bool(manifest["moses"]))

    def files(self) -> dict[str, bytes]:
        return {f"bpe.{lang}.codes": as_content(lines) for lang, lines in self.codes.items()}

    def settings(self) -> dict[str, Any]:
        return {"segmenter": KIND, "moses": self.has_moses}

    def encoder(self, lang: str, known: Collection[str]) -> "SubwordEncoder":
        moses = _Moses(language_of(lang), known) if self.has_moses else None
        return SubwordEncoder(self.codes[lang], moses, known)

    def makes(self, lang: str, pieces: Iterable[str]) -> list[bool]:
        merged = {line.replace(" ", "").removesuffix("</w>") for line in self.codes[lang]}
        words = (piece.removesuffix(CONTINUATION) for piece in pieces)
        return [word in merged for word in words if len(word) > 1 and word.strip("▁").isalpha()]

    def share_among(self, lang: str, known: Collection[str]) -> float:
        merged = [line.replace(" ", "") for line in self.codes[lang][1:]]
        pieces = (m.removesuffix("</w>") if "</w>" in m else m + CONTINUATION for m in merged)
        return sum(piece in known for piece in pieces) / len(merged)


class _Moses:
    """Its options are those that the dictionary shows: escaped quotes, and hyphens split off."""

    def __init__(self, lang: str, known: Collection[str]) -> None:
        from sacremoses import MosesDetokenizer  # slow to import

        from wmt17_plugin.text.moses import Tokenizer

        self._tokenizer, self._detokenizer = Tokenizer(lang), MosesDetokenizer(lang)
        entries = " ".join(known)
        self._escapes = not re.search("['\"]", entries)
        has_parts = "@@@" in known and not re.search(r"\w-(\w|@@)", entries)  # after few merges
        self._splits_hyphens = _SPLIT_HYPHEN in known or has_parts

    def tokenise(self, text: str) -> list[str]:
        return list(self._tokenizer.tokenize(text, self._splits_hyphens, escape=self._escapes))

    def detokenise(self, tokens: Sequence[str]) -> str:
        return str(self._detokenizer.detokenize(tokens))

    def text_of(self, token: str) -> str:
        if token == _SPLIT_HYPHEN:
            return "-"
        return str(self._detokenizer.unescape_xml(token)) if "&" in token else token


class SubwordEncoder(ImportedEncoder):
    def __init__(self, codes: Sequence[str], moses: _Moses | None, known: Collection[str]) -> None:
        super().__init__(known)
        self._moses, self._version = moses, (0, 1) if codes[0] == _FIRST_HEADER else (0, 2)
        self._ranks = {merge: n for n, merge in reversed(list(enumerate(parse_merges(codes[1:]))))}
        self._sources = {left + right: (left, right) for left, right in self._ranks}
        self._cached_pieces = lru_cache(_CACHED_WORDS)(self._pieces)

    def tokens(self, text: str, /) -> list[Segmented]:
        if not self._moses:
            return [Segmented(word, self._cached_pieces(word), True) for word in text.split()]
        tokens = self._moses.tokenise(text)
        return texts_in(text, ((self._moses.text_of(t), self._cached_pieces(t)) for t in tokens))

    def _pieces(self, token: str) -> list[str]:
        """A piece that the dictionary lacks is split back, as by `apply-bpe --vocabulary`."""
        from subword_nmt.apply_bpe import encode

        if len(token) > LONGEST_LEARNT_WORD:
            return [token]
        codes = (self._ranks, self._sources, self.known, CONTINUATION, self._version)
        *others, last = encode(self._as_trained(token), *codes, {})
        return [*(piece + CONTINUATION for piece in others), last]

    def spell(self, pieces: Sequence[str]) -> list[Segmented]:
        groups: list[list[str]] = []
        for piece in pieces:
            if not (groups and groups[-1][-1].endswith(CONTINUATION)):
                groups.append([])
            groups[-1].append(piece)
        words = ["".join(piece.removesuffix(CONTINUATION) for piece in own) for own in groups]
        if not self._moses:
            return [Segmented(word, own, True) for word, own in zip(words, groups, strict=True)]
        texts = zip(map(self._moses.text_of, words), groups, strict=True)
        return texts_in(self._moses.detokenise(words), texts)


def _read_codes(path: Path) -> list[str]:
    """fastBPE's codes have a count after each merge, and mean what subword-nmt's newer ones do."""
    header, merges = _FIRST_HEADER, []
    for number, line in enumerate(read_lines(path, encoding_option=None), 1):
        fields = line.strip(" ").split(" ")
        if number == 1 and " ".join(fields) in (_FIRST_HEADER, CODES_HEADER):
            header = " ".join(fields)
        elif len(fields) == 2 or (len(fields) == 3 and fields[2].isdecimal()):
            header = CODES_HEADER if len(fields) == 3 else header
            merges.append(" ".join(fields[:2]))
        elif line.strip():
            raise UserError(
                f"{path}, line {number}: not a merge of two pieces. Give the codes that "
                "`subword-nmt learn-bpe` wrote."
            )
    if not merges:
        raise UserError(f"{path} holds no merges. Give what `subword-nmt learn-bpe` wrote.")
    return [header, *merges]
