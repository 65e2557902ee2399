"""Languages as people write them: de, DE, deu, ger, de_AT and German are one language."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from langcodes import Language

_CODE = re.compile(r"[a-z]{2,3}([-_][a-z0-9]{2,8})*", re.IGNORECASE)
_SHORTEST_NAME = 4  # letters; shorter Latin words are codes
# People call a corpus's sides so. As codes they would be Sardinian and two far smaller languages.
_ROLES = ("src", "tgt", "trg")
_CACHED = 4096


@lru_cache(_CACHED)
def parse_language(written: str) -> "Language | None":
    """The language of a code, or of its name in any language. None if langcodes knows neither."""
    import langcodes  # here, so that the model loads without it

    if written.lower() in _ROLES:
        return None
    try:
        if _CODE.fullmatch(written):
            found = langcodes.Language.get(written)
        elif len(written) >= _SHORTEST_NAME or not written.isascii():
            found = langcodes.find(written.replace("_", " "))
        else:
            return None
    except (ValueError, LookupError):
        return None
    is_known = found.language and langcodes.tag_is_valid(found.language)
    return found.prefer_macrolanguage() if is_known else None


def language_of(code: str) -> str:
    """The short code by which other tools know its language. An unknown code stays as it is."""
    found = parse_language(code)
    return found.language if found and found.language else code


def name_of_language(code: str) -> str:
    """Its name in English, for a message."""
    found = parse_language(code)
    return found.language_name() if found else code


@lru_cache(_CACHED)
def distance(wanted: str, offered: str) -> int | None:
    """0 for the same code, more for a farther variety, and None if `offered` will not do.

    de-AT will do for de, and pt for pt_BR. pt-PT will not for pt_BR, nor zh-Hant for zh_CN.
    """
    if wanted.lower().replace("_", "-") == offered.lower().replace("_", "-"):
        return 0
    ours, other = parse_language(wanted), parse_language(offered)
    if ours is None or other is None:
        return None
    apart = ours.distance(other)
    if ours.language != other.language and apart > 1:  # no and nb are one apart
        return None
    if ours.territory and other.territory and ours.territory != other.territory:
        return None
    are_varieties = all(each.territory or each.script for each in (ours, other))
    if are_varieties and ours.maximize().script != other.maximize().script:
        return None
    return 1 + apart


class Side(NamedTuple):
    """Which part of a file that holds several languages is wanted."""

    lang: str | None = None  # None for the file's first
    column: int | None = None  # 0 for the source and 1 for the target, where no language is named
    is_hypothesis: bool = False  # a system's output, not the reference
    other_lang: str | None = None  # of the pair, if there is one

    @property
    def codes(self) -> list[str]:
        return [code for code in (self.lang, self.other_lang) if code]

    @property
    def other(self) -> "Side":
        return Side(self.other_lang, other_lang=self.lang)

    def distance_to(self, code: str) -> int | None:
        """None if it is not our language, or is nearer the other: fr in the pair fr_CA and fr."""
        ours = distance(self.lang, code) if self.lang else 0
        others = distance(self.other_lang, code) if self.other_lang else None
        return None if ours is None or (others is not None and others < ours) else ours

    def closest(self, codes: Sequence[str | None]) -> list[int]:
        """The places of the codes that are nearest to our language."""
        distances = [self.distance_to(code) if code else None for code in codes]
        least = min((each for each in distances if each is not None), default=-1)
        return [place for place, each in enumerate(distances) if each == least]
