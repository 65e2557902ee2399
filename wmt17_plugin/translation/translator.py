"""Raw lines in, raw lines out."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.streaming import chunks
from wmt17_plugin.nn.search import Hypothesis
from wmt17_plugin.text.source import LONGEST_SENTENCE, needs_translating, pieces_of
from wmt17_plugin.text.target import Unit, copy_whole, render
from wmt17_plugin.translation.defaults import BATCH_SIZE, LINES_AT_ONCE
from wmt17_plugin.translation.folder import ModelFolder, choose_device
from wmt17_plugin.translation.manifest import member_folders
from wmt17_plugin.translation.search_file import Search
from wmt17_plugin.translation.searching import searcher_for
from wmt17_plugin.translation.sentences import Sentence, sentences_of, translation_of
from wmt17_plugin.translation.user_plugin import import_user_dir

ModelPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # the mean log probability of a piece, at a length penalty of 1; 0 for a copy
    alignment: list[tuple[int, int]]  # places of a source and a target word, split at spaces
    pieces: list[str]  # as the model wrote them, before anything was copied


class Attention(NamedTuple):
    source: list[str]
    target: list[str]
    weights: list[list[float]]  # a row for each target piece


class _Candidate(NamedTuple):
    """One hypothesis for one of a line's sentences."""

    units: list[Unit]
    pieces: list[str]
    score: float
    length: int  # in pieces, with the end mark; 0 for a copy


class Translator:
    """Translates with a model folder, or with several as an ensemble.

    `beam` and `length_penalty` are by default the first folder's: those that `wmt17 tune` chose,
    or else 5 and 1. `precision` is fp32, bf16, int8 or auto. `device` is as torch names it, by
    default a GPU if there is one. `implementation` is tuned, or plain: the slower reference
    modules, in fp32. `user_dir` is the fairseq plugin of yours that the model's architecture is
    from. Bad folders and options raise `wmt17_plugin.UserError`.
    """

    def __init__(
        self,
        model: ModelPath | Sequence[ModelPath],
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_size: int = BATCH_SIZE,
        precision: str = "fp32",
        device: str | None = None,
        implementation: str = "tuned",
        user_dir: ModelPath | None = None,
    ) -> None:
        paths = [model] if isinstance(model, str | os.PathLike) else list(model)
        if not paths:
            raise UserError("Give a model folder.")
        folders = open_members([each for path in paths for each in member_folders(Path(path))])
        self._folder, chosen = folders[0], Search.of(Path(paths[0]))
        beam = chosen.beam if beam is None else beam
        length_penalty = chosen.length_penalty if length_penalty is None else length_penalty
        if beam < 1 or batch_size < 1 or not abs(length_penalty) <= 10:
            raise UserError(
                "Give a beam and a batch size of 1 or more, and a length penalty within ±10."
            )
        self.source_lang = self._folder.manifest.source_lang
        self.target_lang = self._folder.manifest.target_lang
        self._beam, self._length_penalty, self._batch_size = beam, length_penalty, batch_size
        self._encoder, self._target = self._folder.encoders()
        if user_dir:
            import_user_dir(Path(user_dir))
        search = Search(beam, length_penalty)
        self._searcher = searcher_for(
            folders, search, precision, choose_device(device), implementation
        )

    def translate(self, lines: Iterable[str]) -> list[str]:
        """A translation for each line, in order. A blank line stays blank."""
        return [best.text for (best,) in self.nbest(lines, 1)]

    def nbest(self, lines: Iterable[str], count: int) -> Iterator[list[Translation]]:
        """For each line, `count` translations, best first; only one if the line is just copied."""
        if not 1 <= count <= self._beam:
            raise UserError(f"The n-best size must be from 1 to the beam, which is {self._beam}.")
        return map(_ranked, self._beams(lines, count))

    def by_length_penalty(
        self, lines: Iterable[str], penalties: Iterable[float]
    ) -> dict[float, list[str]]:
        """The translations at each penalty, from one search: a penalty only ranks its results."""
        found: dict[float, list[str]] = {penalty: [] for penalty in penalties}
        for beams in self._beams(lines, self._beam):
            for penalty, translations in found.items():
                power = self._length_penalty - penalty
                best = [
                    max(beam, key=lambda p: p.score * (p.length or 1) ** power) for beam in beams
                ]
                translations.append(_joined(best).text)
        return found

    def attention(self, line: str) -> Attention | None:
        """The attention on the line's first translated sentence. None for a model without any."""
        for sentence in filter(needs_translating, self._sentences_of(line)):
            best = self._search([sentence])[0][0]
            if not best.attention.numel():
                return None
            target = [self._searcher.symbols[token] for token in best.tokens.tolist()]
            return Attention([*pieces_of(sentence), target[-1]], target, best.attention.tolist())
        return None

    def _beams(self, lines: Iterable[str], count: int) -> Iterator[list[list[_Candidate]]]:
        """For each line, each of its sentences' best `count` hypotheses."""
        if isinstance(lines, str):
            raise TypeError("give a list of lines, as in [text] or text.split('\\n')")
        windows = (self._window(window, count) for window in chunks(lines, LINES_AT_ONCE))
        return (beams for window in windows for beams in window)

    def _window(self, lines: list[str], count: int) -> Iterator[list[list[_Candidate]]]:
        split = list(map(self._sentences_of, lines))
        sentences = [sentence for line in split for sentence in line]
        found = [[_Candidate(copy_whole(sentence), [], 0.0, 0)] for sentence in sentences]
        waiting = [place for place, each in enumerate(sentences) if needs_translating(each)]
        waiting.sort(key=lambda place: len(pieces_of(sentences[place])))
        for batch in chunks(waiting, self._batch_size):
            beams = self._search([sentences[place] for place in batch])
            for place, beam in zip(batch, beams, strict=True):
                found[place] = [self._restore(sentences[place], each) for each in beam[:count]]
        results = iter(found)
        for line in split:
            yield [next(results) for _ in line]

    def _sentences_of(self, line: str) -> list[Sentence]:
        longest = int(min(LONGEST_SENTENCE, self._searcher.most_pieces))
        return sentences_of(line, self._encoder, longest)

    def _search(self, sentences: Sequence[Sentence]) -> list[list[Hypothesis]]:
        beams = self._searcher.search(list(map(pieces_of, sentences)))
        if not all(beams):
            raise UserError(f"{self._folder.path} gives scores that are not numbers. Restore it.")
        return beams

    def _restore(self, sentence: Sentence, hypothesis: Hypothesis) -> _Candidate:
        pieces = [self._searcher.symbols[token] for token in hypothesis.tokens[:-1].tolist()]
        weights = hypothesis.attention[:-1, : len(pieces_of(sentence))]
        attended = weights.argmax(1).tolist() if weights.numel() else []
        units = translation_of(sentence, pieces, attended, self._target)
        return _Candidate(units, pieces, hypothesis.score, len(hypothesis.tokens))


def open_members(paths: Sequence[Path]) -> list[ModelFolder]:
    """Open model folders that must be able to translate together."""
    first, *others = map(ModelFolder.open, paths)
    are_all_ours = all(folder.is_ours for folder in (first, *others))
    for other in others:
        ours, theirs = _traits(first, are_all_ours), _traits(other, are_all_ours)
        if differing := [name for name in ours if ours[name] != theirs[name]]:
            raise UserError(
                f"{first.path} and {other.path} have different {differing[0]}, so they make no "
                "ensemble. Use models of one direction, trained with one text model."
            )
    return [first, *others]


def _traits(folder: ModelFolder, are_all_ours: bool) -> dict[str, object]:
    segmenter, manifest = folder.text_model.segmenter, folder.manifest
    return {
        "directions": (manifest.source_lang, manifest.target_lang),
        "vocabularies": (folder.source, folder.target, segmenter.files(), segmenter.settings()),
        "case factors": are_all_ours
        and "decoder.output.variant_bias" in folder.checkpoint["model"],
    }


def _ranked(beams: Sequence[Sequence[_Candidate]]) -> list[Translation]:
    """The nth translation of a split line is the nth of each of its sentences."""
    ranks = range(max(map(len, beams)))
    return [_joined([beam[min(rank, len(beam) - 1)] for beam in beams]) for rank in ranks]


def _joined(parts: Sequence[_Candidate]) -> Translation:
    text, alignment = render([part.units for part in parts])
    score = sum(p.score * p.length for p in parts) / (sum(p.length for p in parts) or 1)
    return Translation(text, score, alignment, [piece for part in parts for piece in part.pieces])
