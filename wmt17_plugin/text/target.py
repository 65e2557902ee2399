"""From a model's pieces to a raw line, with the source's copied tokens put where attention says."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from wmt17_plugin.text.encoder import RESERVED, LineEncoder
from wmt17_plugin.text.source import Token, is_content, text_of


@dataclass
class Unit:
    """A word, a punctuation mark or a copied span of the source."""

    text: str
    joins_left: bool
    joins_right: bool
    token: int  # the source token that it translates
    words: set[int] = field(default_factory=set)  # the source words that its pieces attend to
    is_copy: bool = False


def restore(
    source: Sequence[Token], pieces: Sequence[str], attended: Sequence[int], target: LineEncoder
) -> list[Unit]:
    """`attended` is the source piece on which each of `pieces` has most attention."""
    units = _units(source, pieces, attended, target)
    source_words = {token.text for token in source}
    start = 0
    while start < len(source):
        end = start + 1
        if source[start].is_copied:
            while end < len(source) and (source[end].is_copied or not source[end].text):
                end += 1
            _place(_copy(source, start, end), range(start, end), source, units, source_words)
        start = end
    return units


def copy_whole(source: Sequence[Token]) -> list[Unit]:
    return [Unit(t.text, not t.follows_space, False, n, {t.word}) for n, t in enumerate(source)]


def render(parts: Sequence[Sequence[Unit]]) -> tuple[str, list[tuple[int, int]]]:
    """Join the parts into a line. Also return its alignment, as (source word, target word)."""
    words: list[list[str]] = []  # joined at the end, since one may have very many units
    links: set[tuple[int, int]] = set()
    for units in parts:
        previous = None
        for unit in (unit for unit in units if unit.text):
            if previous is None or not _touch(previous, unit):
                words.append([])
            first, *others = unit.text.split(" ")
            words[-1].append(first)
            if others:  # a copy of several words
                links.update(
                    (word, len(words) - 1 + n) for n, word in enumerate(sorted(unit.words))
                )
                words += [[other] for other in others]
            else:
                links.update((word, len(words) - 1) for word in unit.words)
            previous = unit
    return " ".join(map("".join, words)), sorted(links)


def _touch(left: Unit, right: Unit) -> bool:
    if (left.is_copy or right.is_copy) and (left.text[-1] + right.text[0]).isalnum():
        return False  # a copy is never glued to a translated word
    return left.joins_right or right.joins_left


def _units(
    source: Sequence[Token], pieces: Sequence[str], attended: Sequence[int], target: LineEncoder
) -> list[Unit]:
    token_of = [place for place, token in enumerate(source) for _ in token.pieces]
    if len(attended) < len(pieces):  # a model without attention is taken to keep the word order
        attended = [place * len(token_of) // len(pieces) for place in range(len(pieces))]
    places = [place for place, piece in enumerate(pieces) if piece not in RESERVED]
    units = []
    for spelt in target.spell([pieces[place] for place in places]):
        tokens = [token_of[attended[places[n]]] for n in spelt.places]
        words = {source[token].word for token in tokens}
        units.append(Unit(spelt.text, spelt.joins_left, spelt.joins_right, tokens[0], words))
    return units


def _copy(source: Sequence[Token], start: int, end: int) -> Unit:
    tokens = source[start:end]
    joins_left = start > 0 and not tokens[0].follows_space
    joins_right = end < len(source) and not source[end].follows_space
    return Unit(text_of(tokens), joins_left, joins_right, start, {t.word for t in tokens}, True)


def _place(
    copy: Unit, tokens: range, source: Sequence[Token], units: list[Unit], source_words: set[str]
) -> None:
    """Put the copy in place of the model's guess at it, or else beside its neighbour's translation.

    A target word that is also in the source, such as a number, is not taken for a guess.
    """
    is_mark = not is_content(copy.text)
    words = [n for n, unit in enumerate(units) if unit.text[:1].isalnum() or unit.is_copy]
    guesses = [n for n in words if units[n].token in tokens and units[n].text not in source_words]
    earlier = [(units[n].token, n) for n in words if units[n].token < tokens.stop]
    later = [(units[n].token, n) for n in words if units[n].token >= tokens.stop]
    if guesses:
        place = guesses[0]
        del units[place]
    elif later and copy.joins_right and is_mark and not copy.joins_left:  # it opens
        place = min(later)[1]
    elif tokens.stop == len(source):
        place = len(units)
    else:
        place = max(earlier)[1] + 1 if earlier else 0
    after = units[place].text[:1] if place < len(units) else ""
    touched = source[tokens.stop].text[:1] if copy.joins_right else ""
    if not is_mark and after.isalnum() and not (after + touched).isdigit():  # as in ₿5
        copy.joins_right = False
    units.insert(place, copy)
