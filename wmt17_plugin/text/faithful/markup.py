"""Taking a line's tags out, and making spans of what else in it is not language."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from wmt17_plugin.text.faithful.span import Kind, Span
from wmt17_plugin.text.faithful.syntax import MARKUP, MAYBE_MARKUP
from wmt17_plugin.text.faithful.traced import Edit, Traced, masked

_BRACKETS = {")": "(", "]": "[", "}": "{"}
_QUOTES = dict.fromkeys('"„“”«»', '["„“”«»]') | dict.fromkeys("'‘’", "['‘’]")
_BLOCKS = re.compile(r"(?i)p|div|li|[uod]l|d[dt]|t[dhr]|table|h[1-6r]|title|section|option|entry")
_VOID = re.compile(r"(?i)br|img|input|wbr|meta|link|[abiu]|em|strong|span|code|font|su[bp]|\d+")


@dataclass(frozen=True)
class Mark:
    """A span that is put back into the whole line's translation, where the alignment says."""

    start: int
    end: int
    text: str
    has_space_before: bool
    has_space_after: bool
    partner: int = 0  # for a pair of tags: how many marks further on the other one is
    ends_sentence: bool = False


@dataclass(frozen=True)
class Bare:
    """A line without its tags, and with a character for each entity."""

    traced: Traced  # from the line
    spans: list[Span]
    marks: list[Mark]


def strip_markup(line: str, protected: Sequence[re.Pattern[str]]) -> Bare:
    if not (protected or MAYBE_MARKUP.search(line)):
        return Bare(Traced(line, range(len(line))), [], [])
    found = _protected(line, protected)
    matches = list(MARKUP.finditer(masked(line, found)))
    partners = _partners(matches)
    edits: list[Edit] = []
    spans: list[Span] = []
    marks: list[Mark] = []
    places: dict[int, int] = {}  # of a tag among the marks, by its place in the line
    shift, done, last = 0, 0, " "  # the bare text's lead over the line, and its last character
    was_closing = False
    for start, end, match in sorted(
        [*((*each, None) for each in found), *((*m.span(), m) for m in matches)],
        key=lambda each: each[0],
    ):
        last = line[start - 1] if start > done else last
        kind, text, reads_as = _meaning(line[start:end], match, start in partners)
        end = start + len(text)
        if kind is Kind.MARK:
            places[start], after = len(marks), line[end : end + 1]
            assert match
            is_block = bool(match["branch"] or _BLOCKS.fullmatch(match["name"] or ""))
            around = (line[start - 1 : start] == " ", after == " ")
            marks.append(Mark(start + shift, start + shift, text, *around, 0, is_block))
            follows_a_closing_tag = start == done and was_closing
            parts_words = is_block or start not in partners
            parts_words |= follows_a_closing_tag and not _closes(match)
            if last == " ":
                end += after == " "
            elif parts_words and after not in " .,;:!?)":
                reads_as = " "
        else:
            rewritten = _QUOTES.get(reads_as, re.escape(reads_as)) if kind is Kind.SIGN else ""
            place = start + shift
            # The apostrophe of "don't" is grammar, which a translation need not have.
            is_grammar = reads_as in ("'", "’") and last.isalpha() and line[end : end + 1].isalpha()
            forms = {"rewritten": rewritten, "spelt": "." if is_grammar else ""}
            spans.append(Span(place, place + len(reads_as), kind, text, **forms))
        was_closing = kind is Kind.MARK and bool(match and _closes(match))
        if reads_as != line[start:end]:
            edits.append(Edit(start, end, reads_as, start))
        shift, done, last = shift + len(reads_as) - (end - start), end, reads_as[-1:] or last
    for start, other in partners.items():
        marks[places[start]] = replace(marks[places[start]], partner=places[other] - places[start])
    return Bare(Traced(line, range(len(line))).edited(edits), spans, marks)


def _meaning(text: str, match: re.Match[str] | None, is_paired: bool) -> tuple[Kind, str, str]:
    """Its kind, its text, and what the model reads there."""
    if match is None:
        return Kind.NAME, text, text
    if match["address"]:
        text = _without_closing_punctuation(text)
    elif match["entity"]:
        character = html.unescape(text)
        if len(character) == 1:
            is_seen = character.isprintable() and not character.isspace()
            return (Kind.SIGN, text, character) if is_seen else (Kind.MARK, text, "")
    elif match["placeholder"] and re.fullmatch(r"#|%[^A-Z%]*[difu](%%)?", text):
        return Kind.NUMBER, text, text
    elif match.lastgroup in ("mark", "link", "link_end", "branch") or (
        match["tag"] and (is_paired or not _is_a_blank_to_fill(match))
    ):
        return Kind.MARK, text, ""
    return Kind.NAME, text, text


def _is_a_blank_to_fill(tag: re.Match[str]) -> bool:
    """As in "Enter <filename> here"."""
    name = tag["name"] or ""
    return tag[0] in (f"<{name}>", f"&lt;{name}&gt;") and not (
        _BLOCKS.fullmatch(name) or _VOID.fullmatch(name)
    )


def _protected(line: str, patterns: Sequence[re.Pattern[str]]) -> list[tuple[int, int]]:
    """Matches that overlap become one."""
    found: list[tuple[int, int]] = []
    for start, end in sorted(_stripped(line, patterns)):
        if found and start < found[-1][1]:
            start, end = found[-1][0], max(end, found.pop()[1])
        found.append((start, end))
    return found


def _stripped(line: str, patterns: Sequence[re.Pattern[str]]) -> Iterator[tuple[int, int]]:
    for match in (match for pattern in patterns for match in pattern.finditer(line)):
        if text := match[0].strip():
            start = match.start() + match[0].index(text)
            yield start, start + len(text)


def _partners(matches: Sequence[re.Match[str]]) -> dict[int, int]:
    """Where the other tag of each well nested pair starts, by where the one starts."""
    partners: dict[int, int] = {}
    opened: list[re.Match[str]] = []
    depths: dict[str, list[int]] = {}  # of the open tags of each name
    for tag in (each for each in matches if _name(each) and not each["is_void"]):
        same = depths.setdefault(_name(tag), [])
        if not _closes(tag):
            same.append(len(opened))
            opened.append(tag)
        elif same:
            depth = same[-1]
            partners |= {opened[depth].start(): tag.start(), tag.start(): opened[depth].start()}
            while len(opened) > depth:  # those inside that were never closed, such as <br>
                depths[_name(opened.pop())].pop()
    return partners


def _name(tag: re.Match[str]) -> str:
    return "[" if tag["link"] or tag["link_end"] else (tag["name"] or "").lower()


def _closes(tag: re.Match[str]) -> bool:
    return bool(tag["closes"] or tag["link_end"])


def _without_closing_punctuation(address: str) -> str:
    end = len(address)
    unopened = {c: address.count(c) - address.count(o) for c, o in _BRACKETS.items()}
    while end > 1 and ((last := address[end - 1]) in ".,;:!?'’…" or unopened.get(last, 0) > 0):
        if last in unopened:
            unopened[last] -= 1
        end -= 1
    return address[:end]
