"""Languages as people write them: de, DE, deu, ger, de_AT and German are one language."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from langcodes import Language

_CODE = re.compile(r"[a-z]{2,3}([-_][a-z0-9]{2,8})*", re.IGNORECASE)
_SHORTEST_NAME = 4  # letters; shorter Latin words are codes
# People call a corpus's sides so. As codes they would be Sardinian and two far smaller languages.
_ROLES = ("src", "tgt", "trg")
_CACHED = 4096


@lru_cache(_CACHED)
def parse_language(written: str) -> "Language | None":
    """From a code, or from a name in any language. All that we know of languages starts here."""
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
    """In English, for a message."""
    found = parse_language(code)
    return found.language_name() if found else code


def is_own_name(written: str) -> bool:
    """Whether it is a language's name for itself: Deutsch is, and German is not."""
    found = parse_language(written)
    return bool(found and found.autonym().casefold() == written.casefold())


@lru_cache(_CACHED)
def distance(wanted: str, offered: str) -> int | None:
    """0 for the same code, more for a farther variety, and None if it cannot stand in.

    de-AT can stand in for de, and pt for pt_BR. pt-PT cannot for pt_BR, nor zh-Hant for zh_CN.
    """
    if wanted.lower().replace("_", "-") == offered.lower().replace("_", "-"):
        return 0
    ours, theirs = parse_language(wanted), parse_language(offered)
    if ours is None or theirs is None:
        return None
    apart = ours.distance(theirs)
    if ours.language != theirs.language and apart > 1:  # no and nb are one apart
        return None
    if ours.territory and theirs.territory and ours.territory != theirs.territory:
        return None
    are_varieties = all(each.territory or each.script for each in (ours, theirs))
    if are_varieties and ours.maximize().script != theirs.maximize().script:
        return None
    return 1 + apart
