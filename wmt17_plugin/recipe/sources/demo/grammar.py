"""Random sentence pairs whose German differs from the English as real German does.

The verb comes second, or last in a subordinate clause. Articles and adjectives agree in gender and
case, nouns have capitals, and two English nouns make one German compound.
"""

import random
from typing import NamedTuple

from wmt17_plugin.recipe.sources.demo import lexicon
from wmt17_plugin.recipe.sources.demo.lexicon import Noun
from wmt17_plugin.text.case import plain_casings

# By case and gender: the definite and the indefinite article, each with its adjective ending.
_DECLENSION = {
    "nominative": {"m": "der e ein er", "f": "die e eine e", "n": "das e ein es"},
    "accusative": {"m": "den en einen en", "f": "die e eine e", "n": "das e ein es"},
    "dative": {"m": "dem en einem en", "f": "der en einer en", "n": "dem en einem en"},
}
_PREPOSITIONS = [("in", "in"), ("behind", "hinter"), ("beside", "neben")]


class Pair(NamedTuple):
    en: str
    de: str


class Grammar:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)

    def sentence(self) -> Pair:
        pick = self._random.choice
        subject, rest, verb = self._subject(), self._object_and_place(), pick(lexicon.VERBS)
        adverb, modal = Pair(*pick(lexicon.ADVERBS)), Pair(*pick(lexicon.MODALS))
        speaker, says = pick(lexicon.NAMES), Pair(*pick(lexicon.REPORTING_VERBS))
        statement = f"{subject.en} {verb.present} {rest.en}."
        english, german = pick(
            [
                (statement, f"{subject.de} {verb.german_present} {rest.de}."),
                (
                    f"{adverb.en} {statement}",
                    f"{adverb.de} {verb.german_present} {subject.de} {rest.de}.",
                ),
                (
                    f"{subject.en} has {verb.participle} {rest.en}.",
                    f"{subject.de} hat {rest.de} {verb.german_participle}.",
                ),
                (
                    f"{subject.en} {modal.en} {verb.base} {rest.en}.",
                    f"{subject.de} {modal.de} {rest.de} {verb.german_infinitive}.",
                ),
                (
                    f"{speaker} {says.en} that {statement}",
                    f"{speaker} {says.de}, dass {subject.de} {rest.de} {verb.german_present}.",
                ),
                (
                    f"does {subject.en} {verb.base} {rest.en}?",
                    f"{verb.german_present} {subject.de} {rest.de}?",
                ),
            ]
        )
        if self._chance(0.04):  # a headline
            return Pair(english.upper(), plain_casings(german)[-1])
        return Pair(english[0].upper() + english[1:], german[0].upper() + german[1:])

    def _subject(self) -> Pair:
        if self._chance(0.15):
            name = self._random.choice(lexicon.NAMES)
            return Pair(name, name)
        return self._phrase(self._random.choice(lexicon.PEOPLE), "nominative")

    def _object_and_place(self) -> Pair:
        pick = self._random.choice
        if self._chance(0.15):
            first, last = pick(lexicon.PLACES), pick(lexicon.THINGS)
            compound = first.german + lexicon.FILLERS[first.german] + last.german.lower()
            noun = Noun(f"{first.english} {last.english}", compound, last.gender)
        else:
            noun = pick(lexicon.THINGS + lexicon.GADGETS)
        thing = self._phrase(noun, "accusative")
        if self._chance(0.6):
            return thing
        where, place = Pair(*pick(_PREPOSITIONS)), self._phrase(pick(lexicon.PLACES), "dative")
        return Pair(f"{thing.en} {where.en} {place.en}", f"{thing.de} {where.de} {place.de}")

    def _phrase(self, noun: Noun, case: str) -> Pair:
        forms = _DECLENSION[case][noun.gender].split()
        is_definite = self._chance(0.6)
        article, ending = forms[:2] if is_definite else forms[2:]
        english, german = noun.english, noun.german
        if self._chance(0.35):
            adjective = Pair(*self._random.choice(lexicon.ADJECTIVES))
            english, german = f"{adjective.en} {english}", f"{adjective.de}{ending} {german}"
        takes_an = english[0] in "aeiou" and not english.startswith("uni")
        english_article = "the" if is_definite else "an" if takes_an else "a"
        return Pair(f"{english_article} {english}", f"{article} {german}")

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability
