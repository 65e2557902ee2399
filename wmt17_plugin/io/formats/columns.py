"""Which of a table's columns holds a language."""

from collections.abc import Sequence

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import TextFile
from wmt17_plugin.io.formats.labels import Label, Role, label_of, labels_of, pairs_in_name
from wmt17_plugin.io.formats.side import Side
from wmt17_plugin.io.formats.table import Table, filled, holds_text
from wmt17_plugin.languages.identifier import could_be, identify, is_close

_MOST_LANGUAGES = 300
_NAME_THEM = "Put each column's language code in a first row"


def choose_column(table: Table, file: TextFile, side: Side) -> int:
    """Choose by the header, or else by the file's name, or else by position.

    The choice is refused if the column's text is plainly in another language.
    """
    columns = _Columns(table, file, side)
    if (column := columns.by_language()) is not None:
        basis = "its header"
    elif (position := _position_by_name(file, side)) is not None:
        column, basis = columns.at(position), "its name"
    else:
        column, basis = columns.without_a_language(), None
    if side.lang:
        columns.require_unmixed(column)
        columns.require_language(column, side.lang, basis)
    return column


def _position_by_name(file: TextFile, side: Side) -> int | None:
    """0 for the source, and 1 for the target."""
    if side.lang is None:
        return None
    pairs = list(pairs_in_name(file.file_name, side))
    if side.other_lang:
        other = Side(side.other_lang, other_lang=side.lang)
        ours = [pair for pair in pairs if side.closest(pair) and other.closest(pair)]
        # A pair that is not ours counts only with a hyphen: my_en.tsv need not hold Burmese.
        pairs = ours or [x for x in pairs if "-".join(x).lower() in file.file_name.lower()]
        if not any(map(side.closest, pairs)) and (pair := next(filter(other.closest, pairs), None)):
            raise UserError(
                f"By its name, {file.name} holds {' and '.join(pair)}, not {side.lang}. "
                f"{_NAME_THEM}, or rename it."
            )
    positions = {place for pair in pairs for place in side.closest(pair)}
    return positions.pop() if len(positions) == 1 else None


class _Columns:
    def __init__(self, table: Table, file: TextFile, side: Side) -> None:
        self._table, self._name, self._side = table, file.name, side
        self._labels = labels_of(table.headings, side) or [Label()] * table.width
        self._texts = [place for place in range(table.width) if self._holds_text(place)]
        # A column that holds no text loses its label: `No` above numbers is not Norwegian.
        labels = (self._labels[place] for place in self._texts)
        if len(self._texts) > 1 or any(label.role for label in labels):
            for place in set(range(table.width)) - set(self._texts):
                if filled(table.sample_of(place)):
                    self._labels[place] = Label()

    def by_language(self) -> int | None:
        """Our language's column, or None if the header names no language."""
        codes = [label.lang for label in self._labels]
        if self._side.lang is None or not any(codes):
            return None
        if places := self._side.closest(codes):
            return self._one_of(places)
        unnamed = [place for place, code in enumerate(codes) if not code]
        free = [place for place in unnamed if self._labels[place].role or len(codes) == 2]
        if free := [place for place in free if place in self._texts]:
            return self._one_of(free)  # as in `English, Translation` or `CZ, EN`
        raise UserError(
            f"{self._name}, line {self._table.header_line}: the columns are "
            f"{' and '.join(filter(None, codes))}, not {self._side.lang}. Check the file and the "
            "language."
        )

    def without_a_language(self) -> int:
        """The column to read when neither the header nor the file's name gives our language."""
        labelled = [place for place, label in enumerate(self._labels) if label != Label()]
        for places in (range(self._table.width), labelled or self._texts):
            if len(places) == 1:
                return places[0]
        if self._side.lang and self._side.column is None:
            raise UserError(
                f"{self._name} does not say which column is {self._side.lang}. {_NAME_THEM}, or "
                "the two codes in its name, as in corpus.en-de.tsv."
            )
        return self.at(self._side.column or 0)

    def at(self, position: int) -> int:
        """The source's column for position 0, and the target's for 1."""
        languages = [place for place, label in enumerate(self._labels) if label.lang]
        if len(languages) > 1:
            return languages[position]
        for role in self._roles(position):
            if places := self._with(role):
                return self._one_of(places)
        headed = self._with(Role.TEXT)
        if len(headed) == 1 and any(label.role not in (None, Role.TEXT) for label in self._labels):
            return headed[0]  # as in `text, translation`
        choices = (headed, self._texts, range(self._table.width), (0, 0))
        return next(places for places in choices if len(places) > 1)[position]

    def require_unmixed(self, column: int) -> None:
        """Refuse a table in which a column of language codes shows that the rows are mixed."""
        if self._labels[column].lang or (self._table.width == 2 and not self._table.headings):
            return
        for place in set(range(self._table.width)) - {column}:
            values = sorted(set(filled(self._table.sample_of(place))))
            if not 1 < len(values) <= _MOST_LANGUAGES:
                continue
            codes = [label_of(value, self._side).lang for value in values]
            if all(codes) and 0 < len(self._side.closest(codes)) < len(codes):
                raise UserError(
                    f"{self._name}: column {place + 1} says that its rows are in several "
                    f"languages ({', '.join(values)}). Give each language a column of its own."
                )

    def require_language(self, column: int, lang: str, basis: str | None) -> None:
        """`basis` is what says that `column` is in `lang`, if anything does."""
        found = identify(self._table.sample_of(column))
        if found is None or could_be(found, lang):
            return
        if basis is None:
            raise UserError(
                f"{self._name} does not name its languages. By position, column {column + 1} would "
                f"be {lang}, but it is in {found}. {_NAME_THEM}."
            )
        for place in self._texts:
            if (other := identify(self._table.sample_of(place))) and is_close(other, lang):
                raise UserError(
                    f"{self._name}: by {basis}, column {column + 1} is {lang}, but that column is "
                    f"in {found}, and column {place + 1} in {lang}. Swap the languages in {basis}."
                )

    def _holds_text(self, place: int) -> bool:
        cells = self._table.sample_of(place)
        # Beside `text`, a `source` of single words is where the text came from.
        is_origin = self._labels[place].role is Role.SOURCE and self._with(Role.TEXT)
        if is_origin and not any(" " in cell for cell in filled(cells)):
            return False
        return holds_text(cells, may_be_a_category=self._table.width > 2 or bool(is_origin))

    def _roles(self, position: int | None) -> list[Role]:
        if position == 0:
            return [Role.SOURCE]
        roles = [Role.TARGET, Role.HYPOTHESIS]
        return roles[::-1] if self._side.is_hypothesis else roles

    def _with(self, role: Role) -> list[int]:
        return [place for place, label in enumerate(self._labels) if label.role is role]

    def _one_of(self, places: Sequence[int]) -> int:
        """Prefer a column of text, then one with an exact label, then one in our side's role."""
        exact = [place for place, label in enumerate(self._labels) if label.is_exact]
        in_role = self._with(self._roles(self._side.column)[0])
        for preferred in (self._texts, exact, in_role):
            places = [place for place in places if place in preferred] or places
        if len(places) > 1:
            headings = " and ".join(repr(self._table.headings[place]) for place in places)
            raise UserError(
                f"{self._name}, line {self._table.header_line}: {headings} could each be the "
                f"{self._side.lang} text. Head the right one {self._side.lang}, and give the rest "
                "other headings."
            )
        return places[0]
