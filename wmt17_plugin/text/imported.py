"""The segmenters of other tools, for a user's own model: SentencePiece, and subword-nmt's codes.

Each gives the subwords that the tool itself would give. Only a subword that the model's dictionary
lacks is split into shorter ones.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.text import bpe
from wmt17_plugin.text.encoder import CONTINUATION, SPACE, LineEncoder, Segmented, Segmenter
from wmt17_plugin.text.tokeniser import moses_tokeniser

_MODEL, _CODES = "sentencepiece.{}.model", "bpe.{}.codes"  # the files, for each language
_BYTE = re.compile("<0x[0-9A-F]{2}>")  # with --byte_fallback, a part of a rare character
_SPLIT_HYPHEN = "@-@"
_FURTHEST_SKIP = 20  # characters that Moses may have dropped or rewritten
_CACHED_WORDS = 100_000


def _is_lowercased(known: Collection[str]) -> bool:
    """Corpora are often lowercased before they are segmented, as in fairseq's IWSLT example."""
    words = [word for subword in known if (word := subword.strip("@▁")).isalpha()]
    return any(map(str.islower, words)) and "".join(words).islower()


class SentencePiece(Segmenter):
    def __init__(self, parts: Mapping[str, bytes], options: Mapping[str, Any]) -> None:
        super().__init__(parts, options)
        self._processors = {name: _processor(model) for name, model in parts.items()}

    @classmethod
    def of_files(cls, paths: Mapping[str, Path]) -> "SentencePiece":
        for path in paths.values():
            try:
                _processor(path.read_bytes())
            except RuntimeError:
                cure = "Give the .model file that spm_train wrote."
                raise UserError(f"{path} is not a SentencePiece model. {cure}") from None
        parts = {_MODEL.format(lang): path.read_bytes() for lang, path in paths.items()}
        return cls(parts, {"segmenter": "sentencepiece"})

    def encoder(self, lang: str, known: Collection[str]) -> LineEncoder:
        return _SentencePieceEncoder(self._processors[_MODEL.format(lang)], known)

    def subwords(self, lang: str) -> list[str]:
        model = self._processors[_MODEL.format(lang)]
        return [each for each in model.id_to_piece([*range(len(model))]) if not _BYTE.match(each)]


class _SentencePieceEncoder(LineEncoder):
    def __init__(self, model: Any, known: Collection[str]) -> None:
        self.known, self._model, self._lowercases = frozenset(known), model, _is_lowercased(known)

    def tokens(self, line: str) -> list[Segmented]:
        subwords = self._model.encode(line.lower() if self._lowercases else line, out_type=str)
        return self.spell([known for subword in subwords for known in self._as_known(subword)])

    def _as_known(self, subword: str) -> list[str]:
        """One language's dictionary may lack a joint model's subword. Shorter ones spell it."""
        if subword in self.known or self._model.piece_to_id(subword) == self._model.unk_id():
            return [subword]
        parts, rest = [], "" if _BYTE.fullmatch(subword) else subword
        while end := next((n for n in range(len(rest), 0, -1) if rest[:n] in self.known), 0):
            parts.append(rest[:end])
            rest = rest[end:]
        return parts if parts and not rest else [subword]

    def spell(self, subwords: Sequence[str]) -> list[Segmented]:
        """SentencePiece marks only spaces, so a word also ends where its letters do."""
        texts, groups = list[str](), list[list[str]]()  # each word's, and its subwords
        last = ""  # the word's last character so far, unless it has only a space
        for subword, text in zip(subwords, _texts(subwords), strict=True):
            if not groups or (last and text and not (_is_in_word(last) and _is_in_word(text[0]))):
                texts.append("")
                groups.append([])
                last = ""
            texts[-1] += text
            groups[-1].append(subword)
            last = text[-1] if text.strip() else last
        return [
            Segmented(" ".join(text.split()), own, text.startswith(" ") or before.endswith(" "))
            for before, text, own in zip(["", *texts], texts, groups, strict=False)
        ]


def _texts(subwords: Sequence[str]) -> Iterator[str]:
    """What each subword spells. The first of a run of bytes has all of the run's text."""
    for are_bytes, group in groupby(subwords, lambda subword: bool(_BYTE.fullmatch(subword))):
        if are_bytes:
            codes = bytes(int(subword[3:5], 16) for subword in group)
            yield re.sub(r"[\s\x00-\x1f]", " ", codes.decode(errors="ignore"))
            yield from [""] * (len(codes) - 1)
        else:
            yield from (subword.replace(SPACE, " ") for subword in group)


def _is_in_word(character: str) -> bool:
    """Chinese and Japanese have no spaces, so each of their subwords counts as a word."""
    is_wide = unicodedata.east_asian_width(character) == "W" and not "가" <= character <= "힣"
    return unicodedata.category(character)[0] in "LMN" and not is_wide


@lru_cache(2)
def _processor(model: bytes) -> Any:
    """It raises RuntimeError if SentencePiece cannot read the model."""
    from sentencepiece import SentencePieceProcessor  # so that the plugin loads without it

    processor = SentencePieceProcessor()
    processor.LoadFromSerializedProto(model)
    return processor


class SubwordCodes(Segmenter):
    """Its option `moses` says whether Moses' tokeniser came before the codes."""

    @classmethod
    def of_files(cls, paths: Mapping[str, Path], has_moses: bool) -> "SubwordCodes":
        parts = {_CODES.format(lang): _read_codes(path) for lang, path in paths.items()}
        return cls(parts, {"segmenter": "subword-nmt", "moses": has_moses})

    def encoder(self, lang: str, known: Collection[str]) -> LineEncoder:
        codes = self.parts[_CODES.format(lang)]
        if self.options["moses"]:
            return _MosesEncoder(codes, known, language_of(lang))
        return _SubwordNmtEncoder(codes, known)

    def subwords(self, lang: str) -> list[str]:
        return bpe.merged_subwords(bpe.parse_merges(self.parts[_CODES.format(lang)]))


class _SubwordNmtEncoder(LineEncoder):
    """Without a tokeniser, a word is what stands between two spaces."""

    def __init__(self, codes: bytes, known: Collection[str]) -> None:
        self.known, self._lowercases = frozenset(known), _is_lowercased(known)
        self._bpe = bpe.BytePairEncoder(bpe.parse_merges(codes))
        self._version = (0, 1) if codes.startswith(bpe.OLD_HEADER.encode()) else (0, 2)
        self._cached_split = lru_cache(_CACHED_WORDS)(self._split)

    def tokens(self, line: str) -> list[Segmented]:
        return [Segmented(word, self._cached_split(word), True) for word in line.split()]

    def _split(self, token: str) -> list[str]:
        """A subword that the dictionary lacks is split back, as by `apply-bpe --vocabulary`."""
        if len(token) > bpe.LONGEST_LEARNT_WORD:
            return [token]
        word = token.lower() if self._lowercases else token
        *others, last = self._bpe.by_subword_nmt(word, self.known, self._version)
        return [*(subword + CONTINUATION for subword in others), last]

    def spell(self, subwords: Sequence[str]) -> list[Segmented]:
        words = re.split(f"(?<!{CONTINUATION}) ", " ".join(subwords)) if subwords else []
        texts = (f"{word} ".replace(f"{CONTINUATION} ", "").removesuffix(" ") for word in words)
        return [Segmented(x, word.split(" "), True) for x, word in zip(texts, words, strict=True)]


class _MosesEncoder(_SubwordNmtEncoder):
    """Moses' options are those that the dictionary shows: escaped quotes, and split hyphens."""

    def __init__(self, codes: bytes, known: Collection[str], lang: str) -> None:
        from sacremoses import MosesDetokenizer  # slow to import

        super().__init__(codes, known)
        self._tokeniser, self._detokeniser = moses_tokeniser(lang), MosesDetokenizer(lang)
        entries = " ".join(known)
        self._escapes = not re.search("['\"]", entries)
        has_parts = "@@@" in known and not re.search(r"\w-(\w|@@)", entries)  # after few merges
        self._splits_hyphens = _SPLIT_HYPHEN in known or has_parts

    def tokens(self, line: str) -> list[Segmented]:
        tokens = self._tokeniser.tokenize(line, self._splits_hyphens, escape=self._escapes)
        return self._as_in(line, [Segmented(t, self._cached_split(t), True) for t in tokens])

    def spell(self, subwords: Sequence[str]) -> list[Segmented]:
        tokens = super().spell(subwords)
        return self._as_in(self._detokeniser.detokenize([each.text for each in tokens]), tokens)

    def _as_in(self, line: str, tokens: list[Segmented]) -> list[Segmented]:
        """Give each of Moses' tokens the spelling and the space that it has in the raw line."""
        found, position = [], 0
        for token, subwords, _ in tokens:
            text = self._detokeniser.unescape_xml(token) if "&" in token else token
            text = "-" if token == _SPLIT_HYPHEN else text
            start = line.find(text, position, position + len(text) + _FURTHEST_SKIP)
            found.append(Segmented(text, subwords, start < 0 or " " in line[position:start]))
            position = position if start < 0 else start + len(text)
        return found


def _read_codes(path: Path) -> bytes:
    """fastBPE's codes have a count after each merge, and mean what subword-nmt's newer ones do."""
    header, merges = bpe.OLD_HEADER, []
    cure = "Give the codes that `subword-nmt learn-bpe` wrote."
    for number, line in enumerate(read_lines(path, encoding_option=None), 1):
        fields = line.strip(" ").split(" ")
        if number == 1 and " ".join(fields) in (bpe.OLD_HEADER, bpe.HEADER):
            header = " ".join(fields)
        elif len(fields) == 2 or (len(fields) == 3 and fields[2].isdecimal()):
            header = bpe.HEADER if len(fields) == 3 else header
            merges.append(" ".join(fields[:2]))
        elif line.strip():
            raise UserError(f"{path}, line {number}: not a merge of two subwords. {cure}")
    if not merges:
        raise UserError(f"{path} holds no merges. {cure}")
    return "\n".join([header, *merges, ""]).encode()
