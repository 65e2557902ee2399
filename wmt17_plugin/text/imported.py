"""What the segmenters of other tools share. A user's data-bin was made with one of them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise, read_lines
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.text.bpe import CODES_HEADER, LONGEST_LEARNT_WORD, parse_merges
from wmt17_plugin.text.encoder import (
    CONTINUATION,
    SPACE,
    LineEncoder,
    Segmented,
    as_content,
    lines_in,
)

_FURTHEST_SKIP = 20  # characters that a tokeniser may have dropped or rewritten


class ImportedEncoder(LineEncoder):
    def __init__(self, known: Collection[str]) -> None:
        super().__init__(known)
        # Corpora are often lowercased before they are segmented, as in fairseq's IWSLT example.
        words = [word for piece in known if (word := piece.strip("@▁")).isalpha()]
        self._is_lowercased = any(map(str.islower, words)) and "".join(words).islower()

    def encode(self, line: str) -> list[str]:
        return [piece for token in self.tokens(normalise(line)) for piece in token.pieces]

    def decode(self, pieces: Iterable[str]) -> str:
        tokens = self.spell(list(pieces))
        return "".join(f" {t.text}" if t.follows_space else t.text for t in tokens).strip()

    def _as_trained(self, text: str) -> str:
        return text.lower() if self._is_lowercased else text


def texts_in(line: str, tokens: Iterable[tuple[str, Sequence[str]]]) -> list[Segmented]:
    """Give each text, with its pieces, the space that it has before it in `line`."""
    found, position = [], 0
    for text, pieces in tokens:
        start = line.find(text, position, position + len(text) + _FURTHEST_SKIP)
        found.append(Segmented(text, pieces, start < 0 or " " in line[position:start]))
        position = position if start < 0 else start + len(text)
    return found


# A user's SentencePiece models.


SENTENCEPIECE = "sentencepiece"
_BYTE = re.compile("<0x[0-9A-F]{2}>")  # with --byte_fallback, a part of a rare character


@dataclass(frozen=True)
class SentencePiece:
    models: Mapping[str, bytes]  # by language

    @classmethod
    def of_files(cls, paths: Mapping[str, Path]) -> "SentencePiece":
        models = {lang: path.read_bytes() for lang, path in paths.items()}
        for lang, model in models.items():
            try:
                _processor(model)
            except ValueError:
                raise UserError(
                    f"{paths[lang]} is not a SentencePiece model. Give the .model file that "
                    "spm_train wrote."
                ) from None
        return cls(models)

    @classmethod
    def of_stored(cls, files: Mapping[str, bytes], manifest: Mapping[str, Any]) -> "SentencePiece":
        models = {lang: files[f"{SENTENCEPIECE}.{lang}.model"] for lang in manifest["languages"]}
        for model in models.values():
            _processor(model)
        return cls(models)

    def files(self) -> dict[str, bytes]:
        return {f"{SENTENCEPIECE}.{lang}.model": model for lang, model in self.models.items()}

    def settings(self) -> dict[str, Any]:
        return {"segmenter": SENTENCEPIECE}

    def encoder(self, lang: str, known: Collection[str]) -> "SentencePieceEncoder":
        return SentencePieceEncoder(_processor(self.models[lang]), known)

    def makes(self, lang: str, pieces: Iterable[str]) -> list[bool]:
        model = _processor(self.models[lang])
        words = (p for p in pieces if len(p) > 1 and p.strip(f"@{SPACE}").isalpha())
        return [model.piece_to_id(word) != model.unk_id() for word in words]

    def share_among(self, lang: str, known: Collection[str]) -> float:
        model = _processor(self.models[lang])
        pieces = [p for p in model.id_to_piece(list(range(len(model)))) if not _BYTE.fullmatch(p)]
        return sum(piece in known for piece in pieces) / len(pieces)


class SentencePieceEncoder(ImportedEncoder):
    def __init__(self, processor: Any, known: Collection[str]) -> None:
        super().__init__(known)
        self._processor = processor

    def tokens(self, text: str, /) -> list[Segmented]:
        pieces = self._processor.encode(self._as_trained(text), out_type=str)
        return self.spell([known for piece in pieces for known in self._as_known(piece)])

    def _as_known(self, piece: str) -> list[str]:
        """One language's dictionary may lack a joint model's piece. Shorter ones spell it."""
        if piece in self.known or self._processor.piece_to_id(piece) == self._processor.unk_id():
            return [piece]
        parts, rest = [], "" if _BYTE.fullmatch(piece) else piece
        while end := next((n for n in range(len(rest), 0, -1) if rest[:n] in self.known), 0):
            parts.append(rest[:end])
            rest = rest[end:]
        return parts if parts and not rest else [piece]

    def spell(self, pieces: Sequence[str]) -> list[Segmented]:
        groups: list[tuple[list[str], list[str]]] = []  # the texts and the pieces of each token
        last = ""  # the token's last character so far, unless it has only a space
        for piece, text in zip(pieces, _texts(pieces), strict=True):
            if not groups or (last and text and not (_is_in_word(last) and _is_in_word(text[0]))):
                groups.append(([], []))
                last = ""
            groups[-1][0].append(text)
            groups[-1][1].append(piece)
            last = text[-1] if text.strip() else last
        tokens, before = [], ""
        for texts, own in groups:
            text = "".join(texts)
            has_space = text.startswith(" ") or before.endswith(" ")
            tokens.append(Segmented(" ".join(text.split()), own, has_space))
            before = text
        return tokens


def _texts(pieces: Sequence[str]) -> Iterator[str]:
    """What each piece spells. The first of a run of bytes has all of the run's text."""
    for are_bytes, group in groupby(pieces, lambda piece: bool(_BYTE.fullmatch(piece))):
        if are_bytes:
            codes = bytes(int(piece[3:5], 16) for piece in group)
            yield re.sub(r"[\s\x00-\x1f]", " ", codes.decode(errors="ignore"))
            yield from [""] * (len(codes) - 1)
        else:
            yield from (piece.replace(SPACE, " ") for piece in group)


def _is_in_word(character: str) -> bool:
    """Chinese and Japanese have no spaces, so each of their pieces counts as a word."""
    is_wide = unicodedata.east_asian_width(character) == "W" and not "가" <= character <= "힣"
    return unicodedata.category(character)[0] in "LMN" and not is_wide


@lru_cache(2)
def _processor(model: bytes) -> Any:
    from sentencepiece import SentencePieceProcessor  # so that the plugin loads without it

    try:
        if model:
            return SentencePieceProcessor(model_proto=model)
    except RuntimeError:
        pass
    raise ValueError("SentencePiece cannot read its model")


# A user's codes of subword-nmt, with or without Moses' tokeniser before them.


SUBWORD_NMT = "subword-nmt"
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
        return {"segmenter": SUBWORD_NMT, "moses": self.has_moses}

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
