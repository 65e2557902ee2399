"""Finding what in a line is not language: tags, addresses, entities, variables and identifiers.

One regular expression has a named group for each kind. Tags are taken out of the text and become
marks, an entity is replaced by its character, and the rest stay in the text as protected spans.
"""

import html
import re
from collections.abc import Iterator, Sequence

from wmt17_plugin.languages.conventions import puts_percent_first
from wmt17_plugin.protect.span import Edit, Kind, Mark, Passage, Range, Span, masked, merged
from wmt17_plugin.text.tokeniser import is_inside_a_word

_VALUE = r""" ?= ?(?:"[^"]*"|'[^']*'|[^ "'<>]+)"""
_ATTRIBUTE = rf"\s+[\w:.-]+(?:{_VALUE})?"
_SWITCH = " (?:disabled|checked|selected|hidden|required|readonly|nowrap|multiple|open|controls)"
_SCRIPT = r"<su[bp]>[^<>]{1,20}</su[bp]>"
_FILE_ENDS = "com|org|net|io|de|txt|md|py|js|json|ya?ml|toml|xml|html?|csv|pdf|png|jpe?g|exe|zip|sh"
GAP = r"(?<![ \r])[ \r]*[\t\n][\t\n\r ]*"  # white space that a translation keeps
_PRINTF = (
    r"[-+#0,']{0,3}(?:\d{1,3}|\*)?(?:\.(?:\d{1,2}|\*))?"
    r"(?:(?:hh?|ll?|[zjt])?[sSdiufFxXorcgGeEp@](?:%%)?|<PRI\w{2,12}>)"
)
UNNUMBERED = re.compile(rf"%{_PRINTF}|\{{(?:[:!][^{{}}]*)?\}}")  # which take arguments in order
_KINDS = {
    # H<sub>2</sub>O and 10<sup>3</sup> would fuse without their tags.
    "formula": rf"(?<!\w)(?:\w{{1,20}}(?:{_SCRIPT}\w{{1,20}}){{1,9}}(?:{_SCRIPT})?"
    rf"|[^\W\d]{{1,2}}{_SCRIPT})",
    "mark": rf"{_SCRIPT}|\\[nrt]|(?<!\S)[:;]-?[()DP](?!\S)",
    "gap": GAP,
    # "a<b and c>d" has no attribute with a value.
    "tag": r"(?:<|&lt;)(?P<closes>/?)(?P<name>[A-Za-z][\w:.-]{0,40}|\d{1,3})"
    rf"(?:(?=[^<>=]{{1,200}}=)(?:{_ATTRIBUTE}){{1,50}}|(?:{_SWITCH}){{1,5}})?"
    r" ?(?P<is_void>/?)(?:>|&gt;)|<[!?][^<>]{1,2000}>",
    "link": r"!?\[(?=[^\[\]]{1,500}\]\([^ ()]{1,2000}\))",  # Markdown's, which is a pair of tags
    "link_end": r"\]\([^ ()]{1,2000}\)",
    # What stands between the branches of an ICU message.
    "branch": r"\{\w{1,40}, ?(?:plural|select\w{0,7}), ?(?:offset:\d )?=?\w{1,20} ?\{"
    r"|\} ?=?\w{1,20} ?\{|\} ?\}",
    # Closing punctuation is the sentence's, and so is a bracket that the address did not open.
    "address": r"(?<!\w)(?i:[a-z][a-z+]{1,15}://|www\.|mailto:|[a-z]:\\)"
    r"(?:[^\s<>\"„“”«»\0()\[\]{}]|[(\[{][^\s<>\0()]{0,200}?[)\]}])+(?<![.,;:!?'’…])"
    r"|(?<![\w.+%-])[\w.+%-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+",
    "entity": r"&(?:[A-Za-z][A-Za-z\d]{1,30}|#\d{1,7}|#[xX][\dA-Fa-f]{1,6});",
    "variable": r"(?<!\d)%[A-Za-z_]{3,40}%|%%|(?<=\{)#"
    rf"|(?<!\d)%(?:(?:\d{{1,2}}\$|\(\w{{1,40}}\))?{_PRINTF}|\d\b|[A-Za-z])"
    r"|\$[1-9](?![.,]?\d|\w| \w+illi)|\{ [$-][\w.-]{1,60} \}"
    r"|\{\{[^{}\0]{1,80}\}\}|\{%[^{}\0]{1,80}%\}"
    r"|[$%#]?\{[\w.\[\]$-]{0,60}(?:[:!,][^{}\0]{1,30})?\}"
    r"|(?<!\w)(?!(?<=\d )\$[A-Z]{2}\b|\$[A-Z]{1,2}\d)\$[A-Za-z_]\w{0,60}\$?",  # but no 50 $US
    "identifier": r"`[^`\0]{1,200}`|(?<![\w./-])(?:[A-Za-z\d]{1,40}(?:_{1,2}[A-Za-z\d]{1,40}){1,20}"
    rf"(?:\.(?:{_FILE_ENDS}))?|[A-Za-z][\w./-]{{0,80}}\.(?:{_FILE_ENDS}))(?![\w@])"
    # A command's option, and a path.
    r"|(?<![^\s(\[|'\"‘“„])(?:--[a-z][\w-]{0,60}(?:=[\w/-]{1,60})?(?<!-)"
    r"|(?a:(?:~|\.\.?|/[\w.-]{1,60})/\.?[A-Za-z][\w./-]{0,200})(?<![.-]))",
}
BULLETS = re.compile(
    r"^(?:(?:[-*+•·‣◦▪–—]|>+|#{1,6}|\[[ xX]\]|\(?(?:\d{1,3}|[a-z]|[ivx]{1,4})\)"
    r"|\d\.|\d{1,3}(?:\.\d{1,2}){0,4}\.(?! [a-z])|[a-z]\.(?! [A-Za-z]\.)"
    r"|\d\d?(?:\.\d\d?){1,4}(?= [A-Z][^.!?]*$)) ){1,5}"  # the last is a heading's number
)
MARKUP = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()))
_MAYBE_MARKUP = re.compile(r"[<&%{}$@:;\\\]`_/\t\n]|\.[a-z]|--|(?i:www)")
_MARKS = ("mark", "gap", "link", "link_end", "branch", "tag")
_QUOTES = {quote: alike for alike in ('"„“”«»', "'‘’") for quote in alike}
_VERBATIM = re.compile(
    r"(?i)<(?:code|kbd|samp|var|pre|script|style)[\s>]|\stranslate ?= ?[\"']?no\b|\bnotranslate\b"
)
_BLOCKS = re.compile(r"(?i)p|div|li|[uod]l|d[dt]|t[dhr]|table|h[1-6r]|title|section|option|entry")
_VOID = re.compile(r"(?i)br|img|input|wbr|meta|link|[abiu]|em|strong|span|code|font|su[bp]|\d+")


def strip_markup(line: str, protected: Sequence[re.Pattern[str]], lang: str) -> Passage:
    """The line without its tags, with a character for each entity, and with its spans."""
    if not (protected or _MAYBE_MARKUP.search(line)):
        return Passage.of(line)
    # %5 is a percentage in some languages, and $5 is money in a line without $1.
    amounts = "%" * puts_percent_first(lang) + "$" * (not re.search(r"\$1\b", line))
    found = merged([*_protected(line, protected), *_verbatim_elements(line)])
    matches = list(MARKUP.finditer(masked(line, found)))
    matches = [m for m in matches if not (m[0][0] in amounts and m[0][1:].isdecimal())]
    partners, edits = _partners(matches), list[Edit]()
    spans = [Span(start, end, Kind.NAME, line[start:end]) for start, end in found]
    done, last, was_closing = 0, " ", False  # `last` is the bare text's last character so far
    for match in matches:
        (start, end), text = match.span(), match[0]
        kind, reads_as = _meaning(match, start in partners)
        last, after = line[start - 1] if start > done else last, line[end : end + 1]
        if kind is Kind.MARK:
            spans.append(mark := _mark(match, line, start in partners))
            # An inline tag may be inside a word. Any other mark parts two words, as </b><i> does.
            opens_next = start == done and was_closing and mark.nesting > 0
            if last == " ":
                end += after == " "
            elif (mark.ends_sentence or not mark.nesting or opens_next) and after not in " .,;:!?)":
                reads_as = " "
        else:
            forms = tuple(_QUOTES.get(reads_as, reads_as)) if kind is Kind.SIGN else ()
            if reads_as in ("'", "’") and last.isalpha() and after.isalpha():
                forms += ("",)  # the apostrophe of "don't" is grammar, which may be left out
            spans.append(Span(start, end, kind, text, forms))
        if reads_as != line[start:end]:
            edits.append((start, end, reads_as))
        done, last = end, reads_as[-1:] or last
        was_closing = kind is Kind.MARK and _closes(match)
    return Passage.of(line, spans).edited(edits)


def _mark(match: re.Match[str], line: str, is_paired: bool) -> Mark:
    start, after = match.start(), line[match.end() : match.end() + 1]
    is_block = bool(match["branch"] or _BLOCKS.fullmatch(match["name"] or ""))
    # A sentence goes on over a line break, as in wrapped text.
    is_block |= bool(match["gap"]) and not (match[0].strip(" \r") == "\n" and after.islower())
    nesting = 0 if not is_paired else -1 if _closes(match) else 1
    spaces = line[start - 1 : start] == " ", after == " "
    return Mark(start, start, match[0], has_spaces=spaces, nesting=nesting, ends_sentence=is_block)


def _meaning(match: re.Match[str], is_paired: bool) -> tuple[Kind, str]:
    """The kind of span that it makes, and what the model reads there."""
    if match["entity"] and len(character := html.unescape(match[0])) == 1:
        is_seen = character.isprintable() and not character.isspace()
        return (Kind.SIGN, character) if is_seen else (Kind.MARK, "")
    if match.lastgroup in _MARKS and (is_paired or not _is_a_blank_to_fill(match)):
        return Kind.MARK, ""
    is_a_count = re.fullmatch(r"#|%[^A-Z%]*(?:[difun](?:%%)?|<PRI.*)", match[0])
    return Kind.NUMBER if is_a_count else Kind.NAME, match[0]


def _is_a_blank_to_fill(tag: re.Match[str]) -> bool:
    """Whether a lone tag is really a variable, as in "Enter <filename> here"."""
    name = tag["name"] or ""
    is_html = _BLOCKS.fullmatch(name) or _VOID.fullmatch(name)
    return tag[0] in (f"<{name}>", f"&lt;{name}&gt;") and not is_html


def _protected(line: str, patterns: Sequence[re.Pattern[str]]) -> Iterator[Range]:
    """The matches of the user's patterns, unless they begin or end inside a word."""
    for match in (match for pattern in patterns for match in pattern.finditer(line)):
        if text := match[0].strip():
            start = match.start() + match[0].index(text)
            if not (is_inside_a_word(line, start) or is_inside_a_word(line, start + len(text))):
                yield start, start + len(text)


def _verbatim_elements(line: str) -> Iterator[Range]:
    """Code, and what is marked not to be translated, with their tags."""
    tags = {m.start(): m for m in MARKUP.finditer(line)} if _VERBATIM.search(line) else {}
    for start, other in _partners(list(tags.values())).items():
        if start < other and _VERBATIM.search(tags[start][0]):
            yield start, tags[other].end()


def _partners(matches: Sequence[re.Match[str]]) -> dict[int, int]:
    """For the start of each tag that is in a well nested pair, the start of the other tag."""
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
