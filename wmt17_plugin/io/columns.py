"""Which column of a table is which language?

The first of four rules that applies decides:

1. A header that names the language. Its name may be in any language that langcodes knows.
2. Two languages in the file's name, as in corpus.en-de.tsv.
3. A header that names roles, such as `source` and `target`.
4. Position: the first column of text is the source, and the second the target.

The choice is then refused if the column's text is clearly in another language. Where it is in doubt
whether a row is a header or text, the table is refused too, and the cure is to add a header.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import product, zip_longest
from typing import NamedTuple

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import TextFile
from wmt17_plugin.languages.codes import Side, distance, language_of, parse_language
from wmt17_plugin.languages.identifier import identify, is_close, is_sentence, wrong_language

Cells = Sequence[str]

# The words of a heading that are not a language. `text` says only that the column holds text.
_ROLE = re.compile(
    "(?P<source>source|src|original|input|原文|quelle|quelltext|ausgangstext|ausgangssprache)"
    "|(?P<target>target|tgt|trg|reference|ref|translation|cible|译文|ziel(text|sprache)?|übersetzung)"
    "|(?P<hypothesis>hypothesis|hyp|mt|output|prediction)|(?P<filler>language|lang)"
    r"|(?P<text>(texte?|sentence|sent|segment|string|term|phrase|word|col|column)s?\d?)"
)
_NUMBERINGS = {"id", "no", "nr"}  # likelier than Indonesian, Norwegian and Ndebele
_WORD = re.compile(r"[^\W_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{3})(?=[A-Z])")
_DELIMITER = re.compile(r"[,;|\t]")  # `en,de` is two headings, not English in Germany
_TO = re.compile(r"(?<=[a-zA-Z]{2})(2|[-_ ]to[-_ ])(?=[a-zA-Z]{2})")  # en2de, English to German
_KEY = re.compile(r"(?=.*?(?:[\d_]|://|[a-z]\.[a-z]))\S+|[\W\d_]+")  # menu.open, an address, 12
_CATEGORY = re.compile(r"[\w-]+( [\w-]+){0,2}")  # such as eng, News or New York Times
_LONGEST_HEADING, _LONGEST_KEY = 60, 2000  # characters
_ROWS_SEARCHED, _LONGEST_TITLE, _FEWEST_ROWS_PER_CATEGORY, _MOST_LANGUAGES = 50, 5, 5, 300
_ADD_A_HEADER = "Add a header: a first row with each column's language code"


class Label(NamedTuple):
    """What a heading says of its column."""

    lang: str | None = None
    role: str | None = None  # source, target, hypothesis or text
    is_exact: bool = True  # False if the heading has other words, as `en_comment` has


def label_of(heading: str, side: Side) -> Label:
    """Read a heading such as `de-AT`, `German (Austria)`, `text_de`, `Target` or `Source (en)`."""
    if len(heading) > _LONGEST_HEADING or _DELIMITER.search(heading.partition("(")[0]):
        return Label()
    if _is_own_code(whole := heading.strip(' "'), side):
        return Label(whole)
    words = _WORD.findall(_CAMEL_HUMP.sub(" ", heading))
    kinds = [found.lastgroup if (found := _ROLE.fullmatch(x.lower())) else None for x in words]
    roles = [kind for kind in kinds if kind in ("source", "target", "hypothesis")]
    role = roles[-1] if roles else None
    if not (rest := [word for word, kind in zip(words, kinds, strict=True) if not kind]):
        return Label(None, role or ("text" if "text" in kinds else None), len(roles) < 2)
    lang = _language(rest, side) or _variety(heading, rest, side)
    return Label(lang, role) if lang else Label()


def loose_label_of(heading: str, side: Side) -> Label:
    """As `label_of`, but also find a language among other words: `English UK`, `title_en`."""
    label, words = label_of(heading, side), _WORD.findall(heading[:_LONGEST_HEADING])
    if label != Label() or not 1 < len(words) < 5 or re.search(r"[,;|\t]|[.!?]$", heading):
        return label
    names = [word for word in words[:1] if len(word) > 3]
    codes = [words[0], words[-1]] if "_" in heading and " " not in heading else []
    found = (_language([word], side) for word in (*names, *(x for x in codes if len(x) <= 3)))
    return next((Label(lang, is_exact=False) for lang in found if lang), label)


def _labels_of(headings: Cells, side: Side) -> list[Label]:
    """Loose labels count only if the row then names two languages."""
    loose = [loose_label_of(heading, side) for heading in headings]
    return loose if len(_codes_in(loose)) > 1 else [label_of(each, side) for each in headings]


def _codes_in(labels: Iterable[Label]) -> set[str]:
    return {label.lang for label in labels if label.lang}


def _language(words: Cells, side: Side) -> str | None:
    """The language of a code and its subtags, such as `de`, `AT`, or of a one-word name."""
    if _is_own_code(written := "-".join(words), side):
        return written
    found, is_name = parse_language(written), len(words[0]) > 3 or not words[0].isascii()
    if not found or (is_name and len(words) > 1) or not _is_likely(written, side):
        return None
    return str(found) if found.is_valid() and not (found.extlangs or found.variants) else None


def _variety(heading: str, words: Cells, side: Side) -> str | None:
    """The language of `Brazilian Portuguese`, `Portuguese (Brazil)` or `German (de-AT)`."""
    from language_data.names import name_to_code  # slow to load

    name, _, detail = heading.partition("(")
    if not detail:
        found = parse_language(" ".join(words)) if len(words) == 2 else None
        # langcodes also takes a name with anything after it, as in "French fries".
        is_variety = found and (found.territory or found.script) and _is_likely(str(found), side)
        return str(found) if is_variety else None
    if not (lang := label_of(name, side).lang):
        return None
    if (variety := label_of(detail, side).lang) and language_of(variety) == language_of(lang):
        return variety
    subtags = (name_to_code(kind, detail.strip(' )"'), "en") for kind in ("territory", "script"))
    return next((f"{lang}-{subtag}" for subtag in subtags if subtag), lang)


def _is_likely(written: str, side: Side) -> bool:
    """Nearly any short word is some rare language's code, so take only ours and common ones."""
    lang = language_of(written)
    is_common = len(lang) == 2 and written.lower() not in _NUMBERINGS
    return is_common or lang in map(language_of, side.codes)


def _is_own_code(written: str, side: Side) -> bool:
    """The user's codes count as languages even if no standard knows them."""
    return any(written.lower() in (x, x.replace("_", "-")) for x in map(str.lower, side.codes))


def _pairs_in_name(file: TextFile, side: Side) -> Iterator[tuple[str, str]]:
    """Each way to read two languages in a name such as `m.en-US_de-DE.tsv` or `English-German`."""
    words = _WORD.findall(_TO.sub("-", file.file_name))
    if side.lang and side.other_lang:  # as WMT writes `deen`
        both = (language_of(side.lang), language_of(side.other_lang))
        yield from (pair for pair in (both, both[::-1]) if "".join(pair) in map(str.lower, words))
    for start, first, second in product(range(len(words)), (1, 2, 3), (1, 2, 3)):
        middle, end = start + first, start + first + second
        if end > len(words) or (words[middle - 1].islower() and _is_region(words[middle])):
            continue  # fr-CA is not French and Catalan
        source, target = _language(words[start:middle], side), _language(words[middle:end], side)
        if source and target and source.lower() != target.lower():
            yield source, target


def _is_region(word: str) -> bool:
    locale = parse_language(f"en-{word}")
    return len(word) == 2 and word.isupper() and bool(locale and locale.is_valid())


def filled(cells: Iterable[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if cell]


def _holds_text(column: Iterable[str], may_be_a_category: bool) -> bool:
    """True if a column holds text to translate, and not numbers, keys or a few categories."""
    cells = filled(column)
    keys, values = sum(bool(_KEY.fullmatch(cell[:_LONGEST_KEY])) for cell in cells), set(cells)
    are_few = len(cells) > 1 and len(values) <= max(1, len(cells) // _FEWEST_ROWS_PER_CATEGORY)
    is_a_category = may_be_a_category and are_few and all(map(_CATEGORY.fullmatch, values))
    return 2 * keys < len(cells) and not is_a_category


def find_header(rows: Sequence[Cells], file: TextFile, side: Side) -> int | None:
    """The place of the header among a table's first rows. Those above it are a title."""
    rows, found = rows[:_ROWS_SEARCHED], None
    for place, row in enumerate(rows):
        labels, starts_the_table = _header_labels(row, rows, side), _is_a_title(rows[:place], row)
        codes = _codes_in(labels)
        if len(codes) > 1 and side.codes and all(_is_among(x, codes) for x in side.codes):
            if starts_the_table:
                return place
            # Below other rows, `English, Deutsch` may be a line of a program's menu.
            raise UserError(
                f"{file.name}: row {place + 1} ({', '.join(filled(row))}) may be a header or text. "
                f"{_ADD_A_HEADER}. Or, if that row is the header, delete those above it."
            )
        if found is not None:  # a header of roles may have a second row, of languages
            break
        if starts_the_table and _reads_as_headings(row, labels, rows[place + 1 :], file, side):
            found = place
    return found


def _is_a_title(rows: Sequence[Cells], header: Cells) -> bool:
    """A title has fewer cells than the table, or is a few short rows and then an empty one."""
    fewest = 3 if len(filled(header)) > 2 else 2
    full = [row for row in rows if len(filled(row)) >= fewest and not _is_a_property(row)]
    is_short = len(full) <= _LONGEST_TITLE and all(sum(map(is_sentence, row)) < 2 for row in full)
    return not full or (is_short and not filled(rows[-1]))


def _header_labels(row: Cells, rows: Sequence[Cells], side: Side) -> list[Label]:
    """The labels that the row would give, if it were the header."""
    if any(map(str.isdigit, filled(row))) or _is_a_property(row):
        return []
    others, labels = [each for each in rows if each != row], []
    for place, label in enumerate(_labels_of(row, side)):
        # A value that a quarter of the rows share, such as `eng`, is data and not a heading.
        repeats = sum(row[place] in each[place : place + 1] for each in others)
        if label != Label() and 4 * repeats < max(1, len(others)):
            labels.append(label)
    return labels


def _reads_as_headings(
    row: Cells, labels: Sequence[Label], below: Sequence[Cells], file: TextFile, side: Side
) -> bool:
    """True if a table's first row is its header, although it does not name both languages."""
    cells, codes = filled(row), _codes_in(labels)
    if len(cells) > 1 and cells == list(map(str, range(len(cells)))):  # as pandas heads them
        return True
    columns = list(filter(filled, zip_longest(*below, fillvalue="")))
    if not labels or len(cells) < min(2, len(columns)):
        return False
    has_our_language = any(_is_among(code, codes) for code in side.codes)
    if len(set(labels)) > 1:  # but in a.en-de.tsv, `to, zu` is not Tongan and Zulu
        named = [code for pair in _pairs_in_name(file, side) for code in pair]
        return has_our_language or not (codes and named) or any(_is_among(x, codes) for x in named)
    if len(labels) > 1:  # `sentence1, sentence2`, but not `German, Deutsch` or `text, Text`
        return labels[0].role == "text" and len(set(map(str.lower, cells))) == len(cells)
    is_a_pair = len(cells) == 2 and sum(_holds_text(x, True) for x in columns) != 1
    return has_our_language or not (is_a_pair or any(map(is_sentence, cells)))


def _is_among(code: str, codes: set[str]) -> bool:
    return any(distance(code, each) is not None for each in codes)


def _is_a_property(row: Cells) -> bool:
    """True for a name and its value in a title, such as the cells `Source:` and `en-US`."""
    return [cell.endswith(":") for cell in filled(row)] == [True, False]


def choose_column(headings: Cells, columns: Sequence[Cells], file: TextFile, side: Side) -> int:
    """The place of our side's column. `columns` hold a sample, and `headings` may be empty."""
    labels, texts = _labels_and_texts(headings, columns, side)
    basis = "position"
    if side.lang and _codes_in(labels):
        places, basis = _by_language(labels, texts, file, side), "its header"
    elif (position := _position_by_name(file, side)) is not None:
        places, basis = _by_role(labels, texts, side._replace(column=position)), "its name"
    elif len(only := [n for n, label in enumerate(labels) if label != Label()] or texts) == 1:
        places = only
    elif side.lang and side.column is None and len(columns) > 1:
        raise UserError(
            f"{file.name} does not say which column is {side.lang}. {_ADD_A_HEADER}. Or put the "
            "two codes in its name, as in corpus.en-de.tsv."
        )
    else:
        places = _by_role(labels, texts, side._replace(column=side.column or 0))

    # Of several, prefer a column of text, then one with an exact label, then one in our role.
    exact = [place for place, label in enumerate(labels) if label.is_exact]
    for preferred in (texts, exact, _with_role(labels, _roles(side)[0])):
        places = [place for place in places if place in preferred] or places
    if len(places) > 1:
        raise UserError(
            f"{file.name}: {' and '.join(repr(headings[place]) for place in places)} could each be "
            f"the {side.lang} text. Head the right one {side.lang}, and rename the others."
        )
    if side.lang:
        if not labels[places[0]].lang and (headings or len(columns) > 2):
            _require_unmixed(columns, places[0], file, side)
        _require_language(columns, places[0], basis, file, side.lang)
    return places[0]


def _labels_and_texts(
    headings: Cells, columns: Sequence[Cells], side: Side
) -> tuple[list[Label], list[int]]:
    """Each column's label, and the places of the columns that hold text."""
    labels, texts = _labels_of(headings, side) or [Label()] * len(columns), []
    for place, cells in enumerate(map(filled, columns)):
        # Beside `text`, a `source` of single words or of categories is where the text came from.
        is_origin = labels[place].role == "source" and bool(_with_role(labels, "text"))
        has_phrases = not is_origin or any(" " in cell for cell in cells)
        if has_phrases and _holds_text(cells, is_origin or len(columns) > 2):
            texts.append(place)
    if len(texts) > 1 or any(labels[place].role for place in texts):
        for place, column in enumerate(columns):
            if place not in texts and filled(column):
                labels[place] = Label()  # `No` above numbers is not Norwegian
    return labels, texts


def _by_language(labels: list[Label], texts: list[int], file: TextFile, side: Side) -> list[int]:
    """Ours may also be the column that is left over, as in `English, Translation` or `CZ, EN`."""
    codes = [label.lang for label in labels]
    left_over = [n for n in texts if not codes[n] and (labels[n].role or len(labels) == 2)]
    if places := side.closest(codes) or left_over:
        return places
    raise UserError(
        f"{file.name}: the columns are {' and '.join(filter(None, codes))}, not {side.lang}. Check "
        "the file and the language."
    )


def _position_by_name(file: TextFile, side: Side) -> int | None:
    """0 if the file's name has our language as the source, and 1 if as the target."""
    pairs = list(_pairs_in_name(file, side)) if side.lang else []
    if side.other_lang:
        other = side.other
        ours = [pair for pair in pairs if side.closest(pair) and other.closest(pair)]
        # A pair that is not ours counts only with a hyphen: my_en.tsv need not hold Burmese.
        pairs = ours or [x for x in pairs if "-".join(x).lower() in file.file_name.lower()]
        if not any(map(side.closest, pairs)) and (pair := next(filter(other.closest, pairs), None)):
            raise UserError(
                f"By its name, {file.name} holds {' and '.join(pair)}, not {side.lang}. "
                f"{_ADD_A_HEADER}, or rename it."
            )
    positions = {place for pair in pairs for place in side.closest(pair)}
    return positions.pop() if len(positions) == 1 else None


def _by_role(labels: list[Label], texts: list[int], side: Side) -> list[int]:
    """The columns that are headed with our role, or else the one at our position."""
    position, headed = side.column or 0, _with_role(labels, "text")
    if len(languages := [place for place, label in enumerate(labels) if label.lang]) > 1:
        return [languages[position]]
    for role in _roles(side):
        if places := _with_role(labels, role):
            return places
    if len(headed) == 1 and any(label.role not in (None, "text") for label in labels):
        return headed  # as in `text, translation`
    choices = (headed, texts, range(len(labels)))
    return next(([places[position]] for places in choices if len(places) > 1), [0])


def _roles(side: Side) -> list[str]:
    """The roles that our column may have, the best first."""
    targets = ["hypothesis", "target"] if side.is_hypothesis else ["target", "hypothesis"]
    return ["source"] if side.column == 0 else targets


def _with_role(labels: Sequence[Label], role: str) -> list[int]:
    return [place for place, label in enumerate(labels) if label.role == role]


def _require_unmixed(columns: Sequence[Cells], ours: int, file: TextFile, side: Side) -> None:
    """Refuse a table in which a column of language codes shows that the rows are mixed."""
    for place, values in enumerate(sorted(set(filled(cells))) for cells in columns):
        if place != ours and 1 < len(values) <= _MOST_LANGUAGES:
            codes = [label_of(value, side).lang for value in values]
            if all(codes) and 0 < len(side.closest(codes)) < len(codes):
                raise UserError(
                    f"{file.name}: column {place + 1} says that its rows are in several "
                    f"languages ({', '.join(values)}). Give each language a column of its own."
                )


def _require_language(
    columns: Sequence[Cells], ours: int, basis: str, file: TextFile, lang: str
) -> None:
    """A header or the file's name is doubted only if another column is in our language."""
    found = wrong_language(columns[ours], lang)
    others = filter(None, map(identify, columns))
    if found and (basis == "position" or any(is_close(other, lang) for other in others)):
        cure = _ADD_A_HEADER if basis == "position" else f"Swap the languages in {basis}"
        raise UserError(
            f"{file.name}: by {basis}, column {ours + 1} would be {lang}, but it is in {found}. "
            f"{cure}."
        )
