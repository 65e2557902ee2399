"""sacremoses' tokeniser and normaliser: their results, in time that is linear in the line."""

import re

from sacremoses import MosesPunctNormalizer, MosesTokenizer


class Tokenizer(MosesTokenizer):
    # Without the look back, each DOT of a long run is tried as a start.
    MULTIDOT_MARKER = re.compile(r"(?<!DOT)(?:DOT)+MULTI")

    def __init__(self, lang: str) -> None:
        super().__init__(lang)
        # sacremoses builds these sets of thousands of letters anew for each word with a full stop.
        self._lower_case, self._letters = frozenset(self.IsLower), frozenset(self.IsAlpha)

    def islower(self, text: str) -> bool:
        return self._lower_case.issuperset(text)

    def isanyalpha(self, text: str) -> bool:
        return not self._letters.isdisjoint(text)


class PunctuationNormalizer(MosesPunctNormalizer):
    def __init__(self, lang: str) -> None:
        super().__init__(lang)
        # One rule tries each dot of a long run as a start. No match starts after the second.
        self.substitutions: list[tuple[re.Pattern[str], str]] = [
            (re.compile(str(pattern).replace(r'(\.+)"', r'(?<!\.\.)(\.+)"')), replacement)
            for pattern, replacement in self.substitutions
        ]
