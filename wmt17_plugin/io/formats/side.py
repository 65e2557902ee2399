"""Which part of a file that holds several languages is wanted."""

from collections.abc import Sequence
from dataclasses import dataclass

from wmt17_plugin.languages.codes import distance


@dataclass(frozen=True)
class Side:
    lang: str | None = None  # None for the file's first
    column: int | None = None  # 0 for the source and 1 for the target, where no language is named
    is_hypothesis: bool = False  # a system's output, not the reference
    other_lang: str | None = None  # of the pair, if there is one

    @property
    def codes(self) -> list[str]:
        return [code for code in (self.lang, self.other_lang) if code]

    def distance_to(self, code: str) -> int | None:
        """None if it is not our language, or is nearer the other: fr in the pair fr_CA and fr."""
        if self.lang is None:
            return 0
        ours = distance(self.lang, code)
        others = distance(self.other_lang, code) if self.other_lang else None
        return None if ours is None or (others is not None and others < ours) else ours

    def closest(self, codes: Sequence[str | None]) -> list[int]:
        """The places of the codes that are nearest to our language."""
        distances = [self.distance_to(code) if code else None for code in codes]
        least = min((each for each in distances if each is not None), default=-1)
        return [place for place, each in enumerate(distances) if each == least]
