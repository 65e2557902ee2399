"""Numbers in words, which a translation may turn into digits and back. English and German only."""

import re

_BELOW_20 = {
    "en": "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen",
    "de": "null ein zwei drei vier fünf sechs sieben acht neun zehn elf zwölf dreizehn vierzehn "
    "fünfzehn sechzehn siebzehn achtzehn neunzehn",
}
_TENS = {
    "en": "twenty thirty forty fifty sixty seventy eighty ninety",
    "de": "zwanzig dreißig vierzig fünfzig sechzig siebzig achtzig neunzig",
}
_IRREGULAR = {
    "en": {0: "nil", 1: r"first|an?\b", 2: "second|both|twice", 3: "third", 5: "fifth", 9: "ninth"},
    "de": {1: "erst", 2: "beide", 3: "dritt", 7: "siebt"},
}
_POWERS = {
    "en": {100: "hundred", 1000: "thousand", 10**6: "million"},
    "de": {100: "hundert", 1000: "tausend", 10**6: "million"},
}
_OTHERS = {  # whose values we do not work out
    "en": r"hundred|thousand|\b(?:a|one) \w+illion|dozen|decade|centur|noon|midnight|half"
    r"|fortnight|week|(?:en|if|ir|or|ix|gh|ne)ties|clock",
    "de": r"hundert|tausend|eine (?:mi|bi)lli|dutzend|jahrzehnt|mittag|mitternacht|halb|iger|woche",
}


def as_a_word(number: int, lang: str) -> str:
    """A pattern for a cardinal below 100, or else nothing."""
    if lang not in _TENS or number >= 100:
        return ""
    small, (tens, unit) = _BELOW_20[lang].split(), divmod(number, 10)
    word = small[number] if number < 20 else _TENS[lang].split()[tens - 2]
    if number > 20 and unit:
        word = f"{word}[- ]{small[unit]}" if lang == "en" else f"{small[unit]}und{word}"
    return rf"(?i:\b{word})"


def in_any_word(number: int, lang: str) -> str:
    """A pattern that also finds it in an ordinal or a compound."""
    if number in _POWERS.get(lang, ()):
        return f"(?i:{_POWERS[lang][number]})"
    if lang not in _TENS:  # a digit is then taken to be spelt out, if no other took its place
        return r"\A\D*\Z" if number < 10 else ""
    irregular = _IRREGULAR[lang].get(number)
    stem = as_a_word(number, lang).replace("twelve", "twel[vf]").replace("ty)", "t[yi])")
    stem = stem.replace("acht)", "acht(?!ung))").replace("zwei)", "zwei(?!fe|g))")
    return stem + (rf"|(?i:\b(?:{irregular}))" if irregular else "")


def may_be_spelt_in(sentence: str, number: str, lang: str) -> bool | None:
    """Whether words of the sentence may mean that number. None for another language."""
    if lang not in _TENS:
        return None
    patterns = [f"(?i:{_OTHERS[lang]})", r"\b[IVXL]{2,}\b"]
    if number.isdecimal() and len(number) <= 2:
        patterns.append(in_any_word(int(number), lang))
        if 12 < int(number) <= 24:  # "at six"
            patterns.append(as_a_word(int(number) - 12, lang) + r" (?i:o.clock|p\.?m|uhr)")
    return bool(re.search("|".join(patterns), sentence))
