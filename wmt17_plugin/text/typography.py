"""Giving a model the typography and the letter case that it was trained on.

A model that has seen "don't" thousands of times cannot read "don’t", although its dictionary may
well have a ’. So where a character has other forms, we segment its word with each of them, and
take the form whose rarest subword was commonest in training. The word matters: in a joined
dictionary, English may have the straight apostrophe and French the curly one. A sentence in
capitals or in Title Case gets each word's usual case in the same way.

Only what a model reads is changed. A text model's own encoding stays exact.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache, reduce

from wmt17_plugin.text.case import Case, case_of, lowercase, plain_casings
from wmt17_plugin.text.encoder import JOINER, LineEncoder

# A form gives way only to one that is so many times as common. A joined dictionary counts both
# languages, so a form that is about as common as another may be this language's own.
_MARGIN = 2.0
# Any word may begin a sentence, so a capital is a word's own only if it is so much more common.
_CAPITAL_MARGIN = 8.0
_PLAIN_FORMS = {
    **dict.fromkeys("’‘‚‛ʼ´`′‹›", "'"),
    **dict.fromkeys("“”„‟«»″「」", '"'),
    **dict.fromkeys("‐‑‒–−—―", "-"),
    **dict.fromkeys("\u00ad\u200b\u2060\ufeff", ""),  # soft hyphens, and spaces without a width
}
_SLIPS = "`´ʼ′"  # which people type for an apostrophe, and which no model prefers
_STRAY = 0.001  # of all subwords. A character with fewer came into the corpus by accident
_CONTEXT = 12  # characters of the word, on each side
_WORD = re.compile(r"(?<!\w)([^\W\d_]+)((?:['’][^\W\d_]{1,2})?)(?!\w)")  # and its 's
_LONGEST_MINOR_WORD = 3  # letters. Title Case may leave such a word in lowercase
_CACHED = 100_000


class Typography:
    def __init__(self, encoder: LineEncoder, counts: Mapping[str, int], keeps: bool) -> None:
        """`counts` are the training text's. If it `keeps` them, forms that the model knows stay."""
        self._encoder, self._counts, self._margin = encoder, counts, math.inf if keeps else _MARGIN
        self._seen: dict[str, list[str]] = {}  # the dictionary's other forms of each plain form
        for character in sorted(set("".join(encoder.known)) - {JOINER, *_SLIPS}):
            if character.isdecimal():  # Unicode has each script's digits in order
                character = chr(ord(character) - int(character))
            if (plain := plain_form(character)) != character and not plain.isalpha():
                self._seen.setdefault(plain, []).append(character)
        self._has_forms = cache(lambda c: len(self._forms_of(c)) > 1)
        self._usual_form = lru_cache(_CACHED)(self._find_usual_form)
        self._is_stray = cache(self._find_stray)
        self._odds = lru_cache(_CACHED)(self._find_odds)

    def respellings(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The ranges of `text` that the model knows in another form, each with that form."""
        if not (own := re.escape("".join(sorted(filter(self._has_forms, set(text)))))):
            return
        for run in re.finditer(rf" ?[—―]+ ?|(?:(?=[{own}])\d)+|(?:(?=[{own}])\w)+|[{own}]", text):
            start, end = run.span()
            before = text[max(0, start - _CONTEXT) : start].rpartition(" ")[2]
            after = text[end : end + _CONTEXT].partition(" ")[0]
            if (form := self._usual_form(before, run[0], after)) != run[0]:
                yield start, end, form

    def recasings(self, sentence: str) -> Iterator[tuple[int, int, str]]:
        """The words of a sentence in capitals or in Title Case, each with its usual case."""
        if (has_capitals := is_in_capitals(sentence)) or self._is_in_title_case(sentence):
            first = next(n for n, c in enumerate(sentence) if c.isalnum() or c == "\0")
            for word in _WORD.finditer(sentence):
                if has_capitals or word[1].istitle():  # in Title Case, an acronym shows
                    usual = self._in_usual_case(word[1], word.start() == first)
                    yield *word.span(), usual + lowercase(word[2])

    def is_common(self, word: str) -> bool:
        """Whether training had it often enough to make it one subword."""
        return not word.isdigit() and len(self._encoder.encode(word)) == 1

    def is_usually_lowercase(self, word: str) -> bool:
        """If it is, a capital on it shows the start of a sentence."""
        return self.is_common(word) and self._in_usual_case(word, is_first=False).islower()

    def _is_in_title_case(self, sentence: str) -> bool:
        """Names and German nouns have capitals too, so we count words that hardly ever have one."""
        minor, capitalised = 0, []
        for word in _WORD.finditer(sentence):
            is_minor = word[0].islower() and len(word[1]) <= _LONGEST_MINOR_WORD
            if not (is_minor or word[0][0].isupper()):
                return False
            minor += is_minor
            capitalised += [word[1]] if word.start() and word[1].istitle() and word[1][1:] else []
        common = filter(self.is_common, map(lowercase, capitalised))  # a rare word may be a name
        odds = (self._odds(word, word.capitalize()) / self._margin for word in common)
        odd = sum(1 if each > _CAPITAL_MARGIN else 0.5 for each in odds if each > 1)
        return odd >= 1 + bool(minor)

    def _in_usual_case(self, word: str, is_first: bool) -> str:
        """A word that the model cannot read stays as it is, since it will be copied."""
        lower, *others = casings = plain_casings(word)
        can_read = any(map(self._encoder.known.issuperset, map(self._encoder.encode, casings)))
        if case_of(word) in (Case.LOWER, Case.MIXED) or not (others and can_read):
            return word
        best = self._commonest(others)
        margin = _CAPITAL_MARGIN if self.is_common(word) else 1  # only its first subword differs
        return best if is_first or self._odds(best, lower) > margin else lower

    def _find_usual_form(self, before: str, run: str, after: str) -> str:
        # Any corpus has a few soft hyphens and ligatures, which may outnumber a rare word.
        if not re.search(r"[\W\d]", plain_form(run)) and self._is_stray(run[0]):
            return plain_form(run)
        before, after = (lowercase(plain_form(each)) for each in (before, after))
        forms = {before + form + after: form for form in self._forms_of(run)}
        best = self._commonest(list(forms))
        return forms[best] if self._odds(best, before + run + after) >= self._margin else run

    def _find_stray(self, character: str) -> bool:
        own = sum(count for subword, count in self._counts.items() if character in subword)
        return own < _STRAY * sum(self._counts.values())

    def _forms_of(self, run: str) -> list[str]:
        """The spellings of a run of characters that the dictionary has. Its own comes first."""
        plain = plain_form(run)
        if plain.isdecimal():
            zeros = map(ord, self._seen.get("0", ()))
            others = [plain, *("".join(chr(zero + int(d)) for d in plain) for zero in zeros)]
        elif {*run} & {*"—―"}:  # which parts words, where a bare hyphen would join them
            others = [f" {dash} " for dash in ("-", *self._seen.get("-", ()))]
        else:  # a hyphen is no form of a dash, although a dash may have to be read as one
            others = [plain, *self._seen.get(plain, ())] if plain and run != "-" else [plain]
        return list(dict.fromkeys([run, *others]))

    def _commonest(self, texts: Sequence[str]) -> str:
        return reduce(lambda best, text: text if self._odds(text, best) > 1 else best, texts)

    def _find_odds(self, text: str, other: str) -> float:
        """How many times as common `text` is as `other`, by the rarest subword that differs."""
        first, second = (set(self._encoder.encode(each)) for each in (text, other))
        known, counts = self._encoder.known, self._counts
        own, others = (
            min(((each in known) + counts.get(each, 0) for each in subwords), default=math.inf)
            for subwords in (first - second, second - first)
        )
        return 1 if own == others else own / others if others else math.inf


def is_in_capitals(text: str) -> bool:
    """All its letters must have a case, so that an acronym in Japanese does not count."""
    letters = list(filter(str.isalpha, text)) if text.replace("ß", "").isupper() else []
    return len(letters) > 1 and all(each.isupper() or each == "ß" for each in letters)


def plain_form(text: str) -> str:
    """The text with ASCII's quotes, dashes and digits, and without ligatures and soft hyphens."""
    if text.isascii() and "`" not in text:
        return text
    return unicodedata.normalize("NFC", "".join(map(_plain_character, text)))


@cache
def _plain_character(character: str) -> str:
    """Unicode's compatibility form, unless that means something else, as 2 does beside ²."""
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    if unicodedata.decomposition(character).startswith(("<su", "<fraction", "<circle")):
        return character
    compatible = unicodedata.normalize("NFKC", character)
    if character != " " and " " in compatible:
        compatible = character
    return _PLAIN_FORMS.get(character, _PLAIN_FORMS.get(compatible, compatible))
