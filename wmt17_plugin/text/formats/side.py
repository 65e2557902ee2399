"""Which part of a file that holds several languages is wanted."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Side:
    lang: str | None = None  # None for the file's first
    column: int | None = None  # in a TSV file that does not name its languages
    is_hypothesis: bool = False  # a system's output in WMT's XML, not the reference

    def is_in(self, code: str) -> bool:
        """de is in de, DE and de-AT. pt_BR is in pt-BR and pt, but not in pt-PT."""
        if self.lang is None:
            return True
        ours, theirs = (re.split("[-_]", each.lower()) for each in (self.lang, code))
        return all(a == b for a, b in zip(ours, theirs, strict=False))
