"""Text that must come through a translation."""

import re
from dataclasses import dataclass
from enum import Enum, auto


class Kind(Enum):
    NUMBER = auto()  # or a placeholder for one
    NAME = auto()  # whatever else is copied: a code, an address, a word with an unknown character
    TERM = auto()  # of a glossary
    SIGN = auto()  # which never has a stand-in: a currency, or an entity, read as its character
    MARK = auto()  # which the model never reads: a tag, or punctuation that it does not know


@dataclass(frozen=True)
class Span:
    start: int  # in the line without its tags, where a tag therefore has no width
    end: int
    kind: Kind
    written: str  # what the translation gets
    accepted: str = ""  # a pattern for other forms, which stay as the model wrote them
    rewritten: str = ""  # a pattern for forms that are replaced by `written`
    spelt: str = ""  # a pattern for words that may take its place
    stand_in: str = ""  # what the model read in its place

    def pattern(self) -> re.Pattern[str]:
        """The group `kept` matches a form that stays."""
        kept = "|".join(filter(None, [self.accepted, self._exactly()]))
        return re.compile(f"(?P<kept>{kept})" + (f"|{self.rewritten}" if self.rewritten else ""))

    def _exactly(self) -> str:
        pattern = re.escape(self.written)
        if self.kind is Kind.NUMBER and self.written[0] not in "%#":
            return whole_number(pattern)
        # A letter without case, as in Chinese, may touch it. So may an ending, as in "Smiths".
        before = _NO_CASED_LETTER_BEFORE if self.written[0].isalnum() else ""
        after = r"(?!\d)(?![^\W\d_]{3}[.,!? ])" if self.written[-1].isalnum() else ""
        return f"{before}{pattern}{after}"


_NO_CASED_LETTER_BEFORE = r"(?<![0-9A-Za-zÀ-ɏͰ-ԯ])"


def whole_number(pattern: str) -> str:
    """So that 50 is not found in 150, or in 50.5."""
    return rf"(?<!\d)(?<!\d[.,])(?:{pattern})(?![.,]?\d)"
