"""Language codes, as people write them: de, DE, deu, ger and de_AT are all German."""

from functools import cache

from langcodes import Language, LanguageTagError


@cache
def language_of(code: str) -> str:
    """The short code by which other tools know its language. An unknown code stays as it is."""
    try:
        return Language.get(code).prefer_macrolanguage().language or code
    except LanguageTagError:
        return code
