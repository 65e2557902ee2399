"""gettext's catalogues. A segment is an empty `msgstr`, and its entry is marked fuzzy.

The parser is ours, since the libraries write every entry anew, and only a few must change. What is
filled in must pass `msgfmt -c`, so its format directives are compared with the source's.
"""

import ast
import gettext
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count

from babel.core import UnknownLocaleError
from babel.messages.plurals import get_plural

from wmt17_plugin.documents import segment
from wmt17_plugin.documents.segment import Broken, Document, Edit, Piece, Role, Segment
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.protect.markup import MARKUP

_STRING = r'"(?:[^"\\\r\n\0]|\\[ntrabfv\\"0-7]|\\x[\dA-Fa-f]{2})*"'
_FIELD = re.compile(rf"#[^\r\n]*|(?P<key>msg\w+(?:\[\d+\])?)(?:\s*{_STRING})+|(?P<junk>\S)")
_KEYS = re.compile(r"(msgctxt )?msgid (msgstr|msgid_plural( msgstr\[\d+\])+)")
_ESCAPES = {n: f"\\{n:03o}" for n in range(32)} | {
    ord(character): f"\\{letter}" for character, letter in zip('\n\t\r"\\', 'ntr"\\', strict=True)
}
# The directives of each family of formats. A sign that begins none counts as one too.
_DIRECTIVES = {
    r"brace|java-format|csharp|c\+\+|rust": r"\{[^{}]*\}|[{}]",
    "java-format": "'",
    "kuit": r"<[^<>]*>|&#?\w+;|<",
    r"^sh-format": r"\$\{?\w*\}?",
    "^(lisp|scheme)": r"~[^A-Za-z%~]*.?",
    r"^(?!.*brace|java-format|csharp|c\+\+|rust|sh-f|lisp|scheme)": r"%(?:\([^()]*\)|[<{]\w+[>}])?"
    r"[-+ #']*[\d*$.]*(?:hh|ll|[hlLqjzt](?=[A-Za-z]))?(?:<PRI\w+>|[A-Za-z%@])?",
}
_NUMBERS_ITS_ARGUMENTS = re.compile(r"(c|objc|awk|perl|php|tcl|java-printf|javascript)-format")
# A menu's accelerator is _ or & before a letter. AT&T, an entity and an address have none.
_ACCELERATOR = re.compile(
    r"(?:^|(?<=[\s(\"'/-]))(?:[_&](?=[^\W_])|[^\W\d_]+[_&](?=[a-z]))"
    r"(?=(?P<rest>[^\W_]+))(?![^\W_]*(?:[;=_]|\.\w))"
)
_LONGEST_LABEL = 80  # characters


class _Entry:
    def __init__(self) -> None:
        self.comments: list[re.Match[str]] = []
        self.fields: dict[str, re.Match[str]] = {}
        self.texts = defaultdict[str, str](str)  # of the fields, without their quotes and escapes

    @property
    def flags(self) -> list[str]:
        lines = (each[0][2:] for each in self.comments if each[0].startswith("#,"))
        return [flag.strip() for line in lines for flag in line.split(",")]

    @property
    def translations(self) -> list[str]:
        """Their keys."""
        return [key for key in self.fields if key.startswith("msgstr")]


def _entries(text: str) -> Iterator[_Entry]:
    entry = _Entry()
    for field in _FIELD.finditer(text + "\n#"):  # a last comment ends the last entry
        key = field["key"] or ""
        if field["junk"]:
            problem = 'this is no comment, and no field such as msgid "text". Check its quotes.'
            raise Broken(text, field.start(), problem)
        ends_entry = entry.translations and not key.startswith("msgstr")
        if entry.fields and (ends_entry or key in entry.fields or not key):
            if key in entry.translations or not _KEYS.fullmatch(" ".join(entry.fields)):
                problem = "an entry needs a msgid and then a msgstr, or their plurals. Complete it."
                raise Broken(text, next(iter(entry.fields.values())).start(), problem)
            yield entry
            entry = _Entry()
        if key:
            entry.fields[key] = field
            entry.texts[key] = "".join(map(ast.literal_eval, re.findall(_STRING, field[0])))
        elif field[0].startswith("#~"):  # the comments before an obsolete entry are its own
            entry.comments = []
        else:
            entry.comments.append(field)


def read(text: str, target_lang: str = "") -> Document:
    entries, end = list(_entries(text)), segment.line_end_of(text)
    headers = (x for x in entries if not x.texts["msgid"] and "msgctxt" not in x.fields)
    header = next(headers, _Entry())
    said = dict(re.findall(r"(?m)^([\w-]+): *(.*?) *$", header.texts["msgstr"]))
    locales = said.get("X-Source-Language", ""), said.get("Language", "")
    source, target = (re.split("[@.]", each)[0] for each in locales)
    needed = {"Content-Type": "text/plain; charset=UTF-8"}
    needed = {} if "charset=" in said.get("Content-Type", "") else needed
    needed |= {"Language": target_lang} if not target else {}
    has_plurals = any("msgid_plural" in entry.fields for entry in entries)
    if has_plurals and not _plurals(said.get("Plural-Forms", "")):
        needed["Plural-Forms"] = get_plural("en").plural_forms
        with suppress(ValueError, UnknownLocaleError):
            needed["Plural-Forms"] = get_plural(language_of(target or target_lang)).plural_forms
    plurals = _plurals((said | needed).get("Plural-Forms", ""))
    edits, pairs = list[Edit](), list[list[str]]()
    if needed:
        lines = "".join(f"{key}: {value}\n" for key, value in (said | needed).items())
        new, old = _field("msgstr", lines, end), header.fields.get("msgstr")
        edits.append((*old.span(), new) if old else (0, 0, f'msgid ""{end}{new}{end}{end}'))
    messages = [entry for entry in entries if entry.texts["msgid"]]
    words = set(re.findall(r"[^\W\d_]+", text.lower()))
    for entry in messages:
        sources = _sources(entry, plurals)
        for key, message in sources.items():
            pair = message, "" if "fuzzy" in entry.flags else entry.texts[key]
            pairs.append([_without_accelerator(each, words)[0] for each in pair])
        if not all(entry.texts[key] for key in entry.translations):
            edits += _filled(entry, sources, words, end)
    return Document(segment.spliced(text, edits), pairs, [(source, target)])


def _plurals(header: str) -> list[list[int]]:
    """For each plural form, the small numbers that take it. Empty if the header does not say."""
    with suppress(ValueError, ArithmeticError):
        if found := re.search(r"nplurals *= *(\d) *; *plural *=([^;]+)", header):
            form = gettext.c2py(found[2])
            return [[n for n in range(200) if form(n) == each] for each in range(int(found[1]))]
    return []


def _sources(entry: _Entry, plurals: Sequence[Sequence[int]]) -> dict[str, str]:
    """What each `msgstr` translates. Russian's form for 1 is also for 21, and needs the number."""
    one, many = entry.texts["msgid"], entry.texts["msgid_plural"]
    if "msgid_plural" not in entry.fields:
        return {"msgstr": one}
    is_alike = len(plurals) > 1 and _arguments(one, entry.flags) == _arguments(many, entry.flags)
    return {
        f"msgstr[{form}]": one if 1 in numbers and (is_alike or max(numbers) == 1) else many
        for form, numbers in enumerate(plurals)
    }


def _filled(entry: _Entry, sources: dict[str, str], words: set[str], end: str) -> list[Edit]:
    edits = list[Edit]()
    if "fuzzy" not in entry.flags:
        if flags := [each.start() for each in entry.comments if each[0].startswith("#,")]:
            edits.append((flags[-1], flags[-1] + 1, "#, fuzzy"))
        else:
            earlier = [each for each in entry.comments if each[0].startswith("#|")]
            start = [*earlier, *entry.fields.values()][0].start()
            edits.append((start, start, f"#, fuzzy{end}"))
    old = [entry.fields[key] for key in entry.translations]
    start, directives = old[0].start(), _directives(entry.flags)
    for n, (key, source) in enumerate(sources.items()):
        text, accelerator = _without_accelerator(source, words)
        # The translator keeps directives by itself. They count as codes only if it has not.
        pieces = [
            Piece(Role.MARK, x) if n % 3 == 1 else Piece(Role.TEXT, x, x, is_verbatim=n % 3 == 2)
            for n, x in enumerate(re.split(rf"([\0-\x08\v\f\x0e-\x1f])|({directives})", text))
            if x
        ]
        write = partial(_written, key, source, accelerator, entry.flags, end)
        new = Segment(pieces, write, _field(key, source, end))
        kept = entry.texts[key] and entry.fields[key][0]
        edits += [(start, start, end * bool(n)), (start, start, kept or new)]
    return [*edits, (start, old[-1].end(), "")]


def _written(
    key: str, source: str, accelerator: str, flags: list[str], end: str, pieces: Sequence[Piece]
) -> str | None:
    text = segment.rendered(pieces)
    text = _with_accelerator(text, accelerator) if accelerator else text
    ends = {(each.startswith("\n"), each.endswith("\n")) for each in (source, text)}
    is_fit = text and len(ends) == 1 and _arguments(text, flags) == _arguments(source, flags)
    return _field(key, text, end) if is_fit else None


def _field(key: str, text: str, end: str) -> str:
    lines = [f'"{line.translate(_ESCAPES)}"' for line in re.findall(r".+\n?|\n", text)]
    return f"{key} " + end.join(['""'] * (len(lines) != 1) + lines)


def _directives(flags: Sequence[str]) -> str:
    """A pattern for the directives of the formats that an entry's flags name."""
    formats = [flag for flag in flags if flag.endswith("-format") and not flag.startswith("no-")]
    found = (x for family, x in _DIRECTIVES.items() if any(re.search(family, f) for f in formats))
    return "|".join(found) or "(?!)"


def _arguments(text: str, flags: Sequence[str]) -> list[tuple[int, str]]:
    """Each directive with its place among the arguments, or with 0 if it names its own."""
    found = [each for each in re.findall(_directives(flags), text) if each != "%%"]
    if any(map(_NUMBERS_ITS_ARGUMENTS.match, flags)):
        numbered = [re.fullmatch(r"%(\d+)\$(.*)", each) for each in found]
        if all(numbered):
            return sorted((int(each[1]), f"%{each[2]}") for each in numbered if each)
    places = count(1)
    return sorted((0 if re.match(r"%[(<{]|%\d+$|\{\w|\$", x) else next(places), x) for x in found)


def _without_accelerator(label: str, words: set[str]) -> tuple[str, str]:
    """The label, and its accelerator's sign and letter.

    nu_mbers looks like file_name. It has an accelerator only if `words` has it without the sign.
    """
    found = list(_ACCELERATOR.finditer(label)) if len(label) <= _LONGEST_LABEL else []
    word = found[0][0][:-1] + found[0]["rest"] if len(found) == 1 else ""
    if not word or (found[0][0].islower() and word not in words):
        return label, ""
    end = found[0].end()
    return label[: end - 1] + label[end:], label[end - 1 : end + 1]


def _with_accelerator(label: str, accelerator: str) -> str:
    """It keeps its letter if the translation has that, at best at the start of a word."""
    sign, letter = accelerator[0], accelerator[1]
    # Where the sign is meant as itself, it is doubled.
    label = re.sub(rf"(?<!{sign}){sign}(?!{sign}|#?\w+;)", 2 * sign, label)
    free = MARKUP.sub(lambda found: "\0" * len(found[0]), label)
    choices = (rf"(?i)\b{letter}", rf"(?i){letter}", "[A-Za-z]", r"[^\W_]")
    place = next((x.start() for each in choices if (x := re.search(each, free))), None)
    return "" if place is None else label[:place] + sign + label[place:]
