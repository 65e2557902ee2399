"""From the files that a config names to clean copies under fixed names in WORK/corpus.

The scripts see only the copies, so no user's path or way of saving a file reaches fairseq. Stages
depend on the copies' content, so touching or recompressing an input repeats no work.
"""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TextIO

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe.config import Config, Corpus
from wmt17_plugin.recipe.layout import CORPUS, WORK_FORMAT_VERSION
from wmt17_plugin.storage import read_json, value_digest, write_json, write_text
from wmt17_plugin.streaming import with_progress
from wmt17_plugin.text.lines import normalise, require_same_length
from wmt17_plugin.text.segments import Side, names_a_format, read_segments, stem_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    name: str
    files: dict[str, Path]  # by language
    languages: Sequence[str]  # the order of a TSV file's columns, unless it says otherwise


@dataclass(frozen=True)
class Part:
    """One source's stretch of a copy."""

    name: str
    files: dict[str, str]
    lines: int
    digests: dict[str, str]  # SHA-256 of the normalised text, by language


# By role: parallel, valid, earlier, final, in-domain-LANG, mono-LANG and synthetic-SRC-TGT.
Sources = dict[str, list[Source]]
Corpora = dict[str, list[Part]]


def locate_sources(config: Config, root: Path) -> Sources:
    """The files for each role that has any, relative to `root`."""
    data, both = config.data, config.languages
    translated = sorted({direction.split("-")[0] for direction in config.directions})
    targets = {direction.split("-")[1] for direction in config.directions}

    def sources(key: str, entries: Sequence[Corpus | None], needed: Sequence[str]) -> list[Source]:
        return [_source(f"data.{key}", entry, both, needed, root) for entry in entries if entry]

    roles = {
        "parallel": sources("parallel", data.parallel, both),
        "valid": sources("valid", [data.valid], both),
        "earlier": sources("tests", data.tests, both),
        "final": sources("final_test", [data.final_test], translated),
    }
    for text in sources("in_domain", [data.in_domain], translated):  # its sides need not align
        for lang in translated:
            roles[f"in-domain-{lang}"] = [Source(text.name, {lang: text.files[lang]}, both)]
    for lang in sorted(targets & set(data.monolingual)):
        entries = [{lang: path} for path in data.monolingual[lang]]
        roles[f"mono-{lang}"] = sources("monolingual", entries, [lang])
    for direction in config.directions:
        roles[f"synthetic-{direction}"] = sources(
            "synthetic", data.synthetic.get(direction, []), both
        )
    names = [source.name for source in roles["earlier"] + roles["final"]]
    for name in names:
        if names.count(name) > 1:
            raise UserError(f"Two test sets are called {name}. List each once, or set its `name`.")
    return {role: found for role, found in roles.items() if found}


def require_files(sources: Sources) -> None:
    for path in (
        path for role in sources.values() for each in role for path in each.files.values()
    ):
        if not path.is_file():
            raise UserError(
                f"There is no file {path}. A config's paths are relative to --data, or without "
                "it to the config's own folder."
            )


def gather(sources: Sources, work: Path, encoding: str) -> Corpora:
    """Copy what has changed since the last run, and describe it all."""
    corpora = {
        role: _gather_role(role, each, work / CORPUS, encoding) for role, each in sources.items()
    }
    _require_final_test_apart(corpora)
    return corpora


def _require_final_test_apart(corpora: Corpora) -> None:
    final = {digest for test in corpora.get("final", []) for digest in test.digests.values()}
    for role, parts in corpora.items():
        for part in (part for part in parts if final & set(part.digests.values())):
            if role == "valid":
                logger.warning("The validation set is the final test, which so steers the rate.")
            elif not role.startswith(("final", "in-domain")):
                raise UserError(
                    f"{part.name} is the same text as the final test, whose references must not "
                    "reach training. Take it out of the config."
                )


def _source(
    key: str, entry: Corpus, languages: Sequence[str], needed: Sequence[str], root: Path
) -> Source:
    is_pattern = isinstance(entry, str)
    if isinstance(entry, str):
        holds_both = names_a_format(entry) in ("xml", "tsv")
        if "{lang}" not in entry and len(needed) > 1 and not holds_both:
            raise UserError(
                f'{key} needs a file for each language: write "NAME.{{lang}}", or a table as in '
                f'{{ {languages[0]} = "FILE", {languages[1]} = "FILE" }}, '
                "or one .tsv, .tmx or .xml file that holds both."
            )
        entry = dict.fromkeys(languages if "{lang}" in entry or holds_both else needed, entry)
    for lang in entry.keys() - {"name", *languages}:
        raise UserError(f"{key} names {lang!r}. Use name, {' or '.join(languages)}.")
    for lang in needed:
        if lang not in entry:
            raise UserError(f"{key} has no file for {lang}. Add one.")
    files = {
        lang: root / Path(entry[lang].replace("{lang}", lang)).expanduser()
        for lang in languages
        if lang in entry
    }
    # A final test's reference may not exist yet, as in a shared task.
    kept = {k: path for k, path in files.items() if k in needed or not is_pattern or path.exists()}
    name = entry.get("name") or _name(entry[needed[0]], needed[0])
    if "/" in name or name in (".", ".."):
        raise UserError(f"{key}: the name {name!r} becomes a file name. Leave out the slash.")
    return Source(name, kept, languages)


def _name(pattern: str, lang: str) -> str:
    name = stem_of(Path(pattern).name)
    for suffix in (".txt", f".{lang}"):
        name = name.removesuffix(suffix)
    return (
        name.replace(".{lang}", "").replace("{lang}", "").strip("._-")
        or Path(pattern).parent.name
        or "text"
    )


def _gather_role(role: str, sources: Sequence[Source], folder: Path, encoding: str) -> list[Part]:
    languages = list(sources[0].files)
    copies = {lang: folder / f"{role}.{lang}" for lang in languages}
    record = folder / f"{role}.json"
    signature = value_digest([encoding, *map(_signature, sources)])
    if record.exists() and all(copy.exists() for copy in copies.values()):
        saved = read_json(record, WORK_FORMAT_VERSION)
        if saved["signature"] == signature:
            return [Part(**part) for part in saved["parts"]]
    with ExitStack() as stack:
        streams = {lang: stack.enter_context(write_text(copy)) for lang, copy in copies.items()}
        parts = [_copy(source, streams, encoding) for source in sources]
        record.unlink(missing_ok=True)  # it must never describe other copies than its own
    content = {"signature": signature, "parts": [asdict(part) for part in parts]}
    write_json(record, content, WORK_FORMAT_VERSION)
    return parts


def _signature(source: Source) -> list[object]:
    stats = {(lang, str(path.resolve())): path.stat() for lang, path in source.files.items()}
    return [
        source.name,
        source.languages,
        *([*key, s.st_size, s.st_mtime_ns, s.st_ctime_ns] for key, s in stats.items()),
    ]


def _copy(source: Source, streams: dict[str, TextIO], encoding: str) -> Part:
    counts, digests = [], {}
    for lang, path in source.files.items():
        digest, count = hashlib.sha256(), 0
        for line in _clean_lines(path, Side(lang, source.languages.index(lang)), encoding):
            streams[lang].write(line)
            digest.update(line.encode())
            count += 1
        if not count:
            raise UserError(f"{path} is empty. Fill it, or take it out of the config.")
        counts.append((path, count))
        digests[lang] = digest.hexdigest()
    require_same_length(counts)
    files = {lang: str(path) for lang, path in source.files.items()}
    return Part(source.name, files, counts[0][1], digests)


def _clean_lines(path: Path, side: Side, encoding: str) -> Iterator[str]:
    lines = read_segments(path, side, encoding, encoding_option="--set data.encoding")
    return (f"{normalise(line)}\n" for line in with_progress(lines, f"reading {path.name}"))
