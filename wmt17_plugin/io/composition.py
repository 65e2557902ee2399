"""Unicode's NFC, in time that is linear in the text."""

import re
import unicodedata
from itertools import groupby

# Combining marks are neither ASCII, nor letters or digits. Real text has a few in a row at most.
_MAYBE_MANY_MARKS = re.compile(r"[^\x00-\x7f\w]{32,}")
_SHORT_TEXT = 500  # characters, for which the search would cost more than it saves


def compose(text: str) -> str:
    """`unicodedata` orders a run of marks by insertion sort, so long runs are ordered first."""
    if len(text) > _SHORT_TEXT:
        text = _MAYBE_MANY_MARKS.sub(_in_canonical_order, text)
    return unicodedata.normalize("NFC", text)


def _in_canonical_order(run: re.Match[str]) -> str:
    decomposed = "".join(unicodedata.normalize("NFD", character) for character in run[0])
    groups = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)
