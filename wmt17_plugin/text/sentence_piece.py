"""A user's SentencePiece models."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.text.encoder import Segmented
from wmt17_plugin.text.imported import ImportedEncoder
from wmt17_plugin.text.marks import SPACE

KIND = "sentencepiece"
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
        models = {lang: files[f"{KIND}.{lang}.model"] for lang in manifest["languages"]}
        for model in models.values():
            _processor(model)
        return cls(models)

    def files(self) -> dict[str, bytes]:
        return {f"{KIND}.{lang}.model": model for lang, model in self.models.items()}

    def settings(self) -> dict[str, Any]:
        return {"segmenter": KIND}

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
