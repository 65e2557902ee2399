"""Each figure is counted from the raw text, by rules that share nothing with the translator's."""

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import ParseError

from defusedxml.ElementTree import fromstring
from sacrebleu import corpus_bleu, corpus_chrf, sentence_chrf

TAG = re.compile(r"</?\w+>")


def scores(lines: Sequence[str], references: Sequence[str]) -> str:
    bleu, chrf = (each(lines, [references]).score for each in (corpus_bleu, corpus_chrf))
    return f"BLEU {bleu:.2f}, chrF {chrf:.2f}"


def _numbers(line: str) -> Counter[str]:
    found = (re.sub(r"\D", "", number) for number in re.findall(r"\d+(?:[.,:]\d+)*", line))
    return Counter(number for number in found if len(number) > 1)


def numbers(sources: Sequence[str], lines: Sequence[str]) -> str:
    """Of two or more digits. A converted clock time counts as lost, and as invented."""
    pairs = [(_numbers(a), _numbers(b)) for a, b in zip(sources, lines, strict=True)]
    total = sum(given.total() for given, _ in pairs)
    kept = sum((given & found).total() for given, found in pairs)
    invented = sum((found - given).total() for given, found in pairs)
    return f"of {total} numbers {kept / total:.1%} kept, {invented / total:.1%} as many invented"


_N = r"\d+(?:[.,]\d+)*"
# Each kind of expression, and what counts as whole in German or English. {0} and {1} are digits.
_EXPRESSIONS = {
    "ranges": (rf"(?<![\w/.-])({_N})[-–]({_N})(?![\w/-])", "{0} ?(?:[-–:]|bis|to|zu) ?{1}"),
    "signs": (rf"(?<![^ (])(?<!\d )[-−]\$?({_N})()", r"(?:[-−–]|[Mm]inus )\$?{0}"),
    "percentages": (rf"({_N}) ?%()", "{0} ?(?:%|[Pp]rozent|per ?cent)"),
    "currencies": (rf"\$({_N})()", r"\$ ?{0}|{0}.{{0,16}}(?:\$|[Dd]ollar)"),
    "units": (
        rf"(?<![$£€\d.,])({_N}) ?(km|kg|mg|cm|mm|mph|°C|°F)\b",
        "{0} ?(?:{1}|[KkZz]\\w+met|Grad)",
    ),
}


def expressions(sources: Sequence[str], lines: Sequence[str]) -> str:
    """How many of each kind are whole, whatever their decimal and grouping marks."""
    counts = []
    for kind, (pattern, whole) in _EXPRESSIONS.items():
        found = [
            bool(re.search(whole.format(*(re.sub("[.,]", "[.,]?", x) for x in parts)), line))
            for source, line in zip(sources, lines, strict=True)
            for parts in re.findall(pattern, source)
        ]
        counts.append(f"{sum(found)} of {len(found)} {kind}")
    return f"whole: {', '.join(counts)}"


def _loops(line: str) -> bool:
    """Up to eight words three times in a row, or a run of letters four times inside a word."""
    words = " ".join(re.findall(r"\w+", line.lower())) + " "
    return bool(re.search(r"(?<!\S)((?:\S+ ){1,8})\1\1|([^\W\d]{2,10})\2\2\2", words))


def loops(sources: Sequence[str], lines: Sequence[str]) -> str:
    count = sum(_loops(b) and not _loops(a) for a, b in zip(sources, lines, strict=True))
    return f"{count} of {len(lines)} lines loop"


def _enclosed(line: str) -> list[tuple[str, str]] | None:
    """Each element's name and text, or None if the line is not well-formed XML."""
    try:
        return [
            (each.tag, "".join(each.itertext())) for each in fromstring(f"<l>{line}</l>").iter()
        ][1:]
    except ParseError:
        return None


def tags(sources: Sequence[str], lines: Sequence[str], references: Sequence[str]) -> str:
    """A pair agrees if its text is nearer to the reference's than any other of the line's words."""
    whole = agreeing = pairs = 0
    for source, line, reference in zip(sources, lines, references, strict=True):
        found = _enclosed(line)
        whole += found is not None and sorted(TAG.findall(line)) == sorted(TAG.findall(source))
        words = re.findall(r"[\w-]+", TAG.sub("", line))
        for name, wanted in _enclosed(reference) or ():
            own = [text for tag, text in found or () if tag == name]
            best = max(own, key=lambda text: _chrf(text, wanted), default="")
            outside = [word for word in words if word not in best]
            pairs += 1
            agreeing += _chrf(best, wanted) > max((_chrf(w, wanted) for w in outside), default=0)
    return (
        f"{whole} of {len(lines)} lines have all tags and are well-formed; "
        f"{agreeing / pairs:.1%} of {pairs} pairs agree with the reference"
    )


def _chrf(text: str, reference: str) -> float:
    return float(sentence_chrf(text.lower(), [reference.lower()]).score)


def terms(
    glossary: Sequence[Sequence[str]],
    sources: Sequence[str],
    lines: Sequence[str],
    references: Sequence[str],
) -> str:
    """Where the source has a term and the reference a translation of it. Any of those counts."""
    listed: dict[str, list[str]] = {}
    for term, translation in glossary:
        listed.setdefault(term, []).append(translation)
    used = [
        any(each.lower()[: max(4, len(each) - 2)] in line.lower() for each in own)  # it may inflect
        for source, line, reference in zip(sources, lines, references, strict=True)
        for term, own in listed.items()
        if any(each in reference for each in own) and re.search(rf"\b{re.escape(term)}\b", source)
    ]
    return f"{sum(used) / len(used):.1%} of {len(used)} terms"
