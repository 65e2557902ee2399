"""The files that a config names, by the role that each plays in the recipe."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import compress, count, islice
from pathlib import Path
from typing import Any

from wmt17_plugin.corpus import segments
from wmt17_plugin.corpus.checks import fault_in, warn_of_repeats
from wmt17_plugin.corpus.segments import Side, read_segments
from wmt17_plugin.corpus.survey import Row, Survey, survey
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import TextFile, normalise, zip_aligned
from wmt17_plugin.io.storage import value_digest, write_json
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.recipe.corpora.parts import EVALUATION, HELD_OUT
from wmt17_plugin.recipe.layout import CORPUS, WORK_FORMAT_VERSION, has_begun_training, stored
from wmt17_plugin.recipe.settings import Corpus, SharedConfig

logger = logging.getLogger(__name__)

_OTHER_KEYS = ("path", "name", "lines", "first", "share")  # of a corpus's table, beside languages
_RELATIVE_TO = "A config's paths are relative to --data, or without it to the config's own folder."
_QUICK_LINES = 200_000
_DRY_RUN_BYTES = 50_000_000  # a dry run reads no larger file to learn whether its text has changed


class Unread(Exception):
    """A dry run has come to a source that it does not read: it is too large, or not yet there."""


@dataclass(frozen=True)
class Source:
    name: str
    files: dict[str, Path]  # by language
    languages: Sequence[str]  # the order of a table's columns, unless it says otherwise
    lines: int | None = None  # as the config expects
    first: int | None = None  # only so many lines are taken
    share: float = 1.0  # and of those only so many, evenly spread
    encoding: str = "utf-8"  # of a file without a byte order mark
    encoding_option: str = "--set data.encoding"  # for an error
    drawn: Mapping[str, list[str]] | None = None  # by language: a sample of the parallel text
    is_unread: bool = False  # see `Unread`

    @property
    def lines_taken(self) -> int | None:
        return self.lines and math.ceil(self.lines * self.share)

    def only(self, lang: str) -> "Source":
        return replace(self, files={lang: self.files[lang]})

    def for_a_dry_run(self) -> "Source":
        """It is left unread, unless its files are there and small."""
        files = self.files.values()
        is_quick = all(path.exists() and path.stat().st_size <= _DRY_RUN_BYTES for path in files)
        return replace(self, is_unread=not is_quick)

    def side(self, lang: str) -> Side:
        column = self.languages.index(lang)
        return Side(lang, column, other_lang=self.languages[1 - column])

    def read(self, lang: str) -> Iterator[str]:
        if self.is_unread:
            raise Unread
        if self.drawn:
            return iter(self.drawn[lang])
        path, side = self.files[lang], self.side(lang)
        return islice(read_segments(path, side, self.encoding, self.encoding_option), self.first)

    def rows(self) -> Iterator[Row]:
        """As they are written."""
        return zip_aligned([(path, self.read(lang)) for lang, path in self.files.items()])

    def taken(self) -> Iterator[Row]:
        """Its share of the rows, normalised."""
        return (tuple(map(normalise, row)) for row in compress(self.rows(), self.choices()))

    def choices(self) -> Iterator[bool]:
        """For each row, whether it is among its share."""
        taken, among = Fraction(str(self.share)).as_integer_ratio()
        return (index * taken % among < taken for index in count())

    def signature(self) -> list[object]:
        """It changes whenever the text may have."""
        if self.is_unread and not all(path.exists() for path in self.files.values()):
            raise Unread
        stats = {(lang, str(path.resolve())): path.stat() for lang, path in self.files.items()}
        stamps = [[*key, s.st_size, s.st_mtime_ns, s.st_ctime_ns] for key, s in stats.items()]
        share = [self.share] if self.share < 1 else []
        return [self.name, self.languages, self.first, *stamps, *share]


Sources = dict[str, list[Source]]  # by role, as in Corpora


def locate_sources(config: SharedConfig, root: Path, to_be_fetched: bool = False) -> Sources:
    """The files for each role that has any, relative to `root`."""
    data, both = config.data, config.languages
    translated = sorted({direction.split("-")[0] for direction in config.directions})
    targets = {direction.split("-")[1] for direction in config.directions}
    selecting = translated
    if config.back_translation.rounds > 1:  # the other direction improves too
        selecting, targets = both, set(both)

    if config.model_dump().get("distill", {}).get("epochs"):  # the teacher translates more text
        targets |= set(translated)

    def sources(key: str, entries: Sequence[Corpus | None], needed: list[str]) -> list[Source]:
        return [
            _source(f"data.{key}", x, config, needed, root, to_be_fetched) for x in entries if x
        ]

    roles = {
        "parallel": sources("parallel", data.parallel, both),
        "valid": sources("valid", [data.valid], both),
        "earlier": sources("tests", data.tests, both),
        EVALUATION: sources(EVALUATION, data.evaluation, both),
        "final": sources("final_test", [data.final_test], translated),
    }
    for text in sources("in_domain", [data.in_domain], selecting):  # its sides need not align
        roles |= {f"in-domain-{lang}": [text.only(lang)] for lang in selecting}
    for lang in sorted(targets & set(data.monolingual)):
        texts = sources("monolingual", data.monolingual[lang], [lang])
        roles[f"mono-{lang}"] = [text.only(lang) for text in texts]
    for direction in config.directions:
        entries = data.synthetic.get(direction, [])
        roles[f"synthetic-{direction}"] = sources("synthetic", entries, both)
    names = [source.name for source in roles["earlier"] + roles[EVALUATION] + roles["final"]]
    names += [HELD_OUT] if data.hold_out_test else []
    for name in names:
        if names.count(name) > 1:
            raise UserError(f"Two test sets are called {name}. List each once, or set its `name`.")
    return {role: found for role, found in roles.items() if found}


def files_of(sources: Sources) -> list[Path]:
    return [path for role in sources.values() for each in role for path in each.files.values()]


def describe_files(sources: Sequence[Source]) -> str:
    return " and ".join(dict.fromkeys(str(path) for x in sources for path in x.files.values()))


def require_files(sources: Sources, cure: str = _RELATIVE_TO) -> None:
    for path in files_of(sources):
        if not path.is_file():
            raise UserError(f"There is no file {path}. {cure}")


def _source(
    key: str, entry: Corpus, config: SharedConfig, needed: list[str], root: Path, is_fetched: bool
) -> Source:
    table: dict[str, Any] = {"path": entry} if isinstance(entry, str) else entry
    languages, encoding = config.languages, config.data.encoding
    for name, value in table.items():
        if name not in (*_OTHER_KEYS, *languages):
            choices = ", ".join((*_OTHER_KEYS, " or ".join(languages)))
            raise UserError(f"{key} names {name!r}. Use {choices}.")
        if name in ("lines", "first"):
            kind, is_valid = "a count", type(value) is int and value > 0
        elif name == "share":
            kind, is_valid = "above 0 and at most 1", type(value) in (int, float) and 0 < value <= 1
        else:
            kind, is_valid = "text in quotes", type(value) is str
        if not is_valid:
            raise UserError(f"{key}: {name} must be {kind}, not {value!r}.")
    paths = _by_language(key, table["path"], languages, needed) if "path" in table else {}
    paths |= {lang: table[lang] for lang in languages if lang in table}
    for lang in needed:
        if lang not in paths:
            raise UserError(f"{key} has no file for {lang}. Add one.")
    files = {}
    for lang in (lang for lang in languages if lang in paths):
        path = root / Path(paths[lang].replace("{lang}", lang)).expanduser()
        # A final test's reference may not exist yet, as in a shared task.
        if is_fetched or lang in needed or lang in table or path.exists():
            files[lang] = path
    name = str(table.get("name") or _name(paths[needed[0]], needed[0]))
    if "/" in name or name in (".", ".."):
        raise UserError(f"{key}: the name {name!r} becomes a file name. Leave out the slash.")
    first, share = table.get("first"), table.get("share", 1.0)
    lines = min(filter(None, (table.get("lines"), first)), default=None)
    return Source(name, files, languages, lines, first, share, encoding)


def _by_language(key: str, path: str, languages: list[str], needed: list[str]) -> dict[str, str]:
    if "{lang}" in path or segments.format_by_name(path) in segments.BILINGUAL:
        return dict.fromkeys(languages, path)
    if len(needed) > 1:
        segments.require_readable_format(TextFile(Path(path)), None)
        raise UserError(
            f'{key} needs a file for each language: write "NAME.{{lang}}", or a table as in '
            f'{{ {languages[0]} = "FILE", {languages[1]} = "FILE" }}, '
            "or one .tsv, .csv, .jsonl, .tmx, .xml, .po, .xlf or .zip file that holds both."
        )
    return dict.fromkeys(needed, path)


def _name(pattern: str, lang: str) -> str:
    name = segments.stem_of(Path(pattern).name)
    for suffix in (".txt", f".{lang}"):
        name = name.removesuffix(suffix)
    name = name.replace(".{lang}", "").replace("{lang}", "").strip("._-")
    return name or Path(pattern).parent.name or "text"


def check_new_sources(sources: Sources, work: Path, is_dry_run: bool) -> None:
    """Refuse a broken corpus, among those that have not passed as they are now.

    A dry run must stay quick, and write nothing.
    """
    record = work / CORPUS / "checked.json"
    passed, digests = stored(record).get("passed", []), []
    began_unchecked = has_begun_training(work) and not record.exists()
    for role, source in ((role, each) for role, found in sources.items() for each in found):
        digests.append(value_digest([source.encoding, source.signature()]))
        if digests[-1] in passed:
            continue
        is_read_whole = len(source.files) > 1 and not is_dry_run
        fault = fault_of(role, source, survey_of(source, None if is_read_whole else _QUICK_LINES))
        if fault and not began_unchecked:
            raise UserError(f"{fault} If the text is right as it is, set data.check = false.")
        if fault:  # a run that began with `data.check = false` must go on
            logger.warning("%s", fault)
    if digests != passed and not is_dry_run:
        write_json(record, {"passed": digests}, WORK_FORMAT_VERSION)


def survey_of(source: Source, most_lines: int | None = None) -> Survey:
    rows = islice(source.rows(), most_lines)
    return survey(with_progress(rows, f"checking {source.name}", most_lines or source.lines))


def fault_of(role: str, source: Source, found: Survey) -> str | None:
    files = {lang: str(path) for lang, path in source.files.items()}
    if role == "parallel":
        warn_of_repeats(found, files)
    return fault_in(found, files, source.rows)
