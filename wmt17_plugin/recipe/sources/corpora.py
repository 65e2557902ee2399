"""From the files that a config names to clean copies under fixed names in WORK/corpus.

The scripts see only the copies, so no user's path or way of saving a file reaches fairseq. Stages
depend on the copies' content, so touching or recompressing an input repeats no work.
"""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TextIO

from wmt17_plugin.corpus.cleaning import REASONS, Cleaner, usual_ratio
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise, read_lines, too_long, zip_aligned
from wmt17_plugin.io.outputs import not_ours
from wmt17_plugin.io.segments import READING_VERSION
from wmt17_plugin.io.storage import (
    file_digest,
    read_json,
    value_digest,
    write_json,
    write_lines,
    write_text,
)
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.recipe.layout import CORPUS, WORK_FORMAT_VERSION
from wmt17_plugin.recipe.settings import Text
from wmt17_plugin.recipe.sources.locating import Source, Sources, files_of
from wmt17_plugin.recipe.sources.parts import Corpora, Part
from wmt17_plugin.recipe.sources.version_1 import KeptCopies, kept_copies

logger = logging.getLogger(__name__)

_TEST_ROLES = ("valid", "earlier", "final")
_TRAINING_ROLES = ("parallel", "mono", "synthetic")
_TO_DROP = "test-sentences"
_LONGEST_TEST_LINE = 20_000  # characters
_EXPECTED_SIZE_TOLERANCE = 0.05
_SUSPECT_SHARE_OF_MISMATCHES = 0.2


def gather(sources: Sources, work: Path, encoding: str, text: Text) -> Corpora:
    """Copy what has changed since the last run, cleaning the training text, and describe it all."""
    folder = work / CORPUS
    _require_copies_apart(sources, folder)
    kept = kept_copies(work)
    corpora = Corpora()
    for role in (role for role in sources if not role.startswith(_TRAINING_ROLES)):
        corpora[role] = _gather_role(role, sources[role], folder, encoding, kept)
    _require_final_test_apart(corpora)
    if not kept:
        _require_translatable_lengths(corpora, folder)
    digests = corpora.digests(_TEST_ROLES, sources["valid"][0].languages)
    tests = {Path(copy).name: each for copy, each in digests.items()}
    sentences, to_drop = [x for name in tests for x in read_lines(folder / name)], folder / _TO_DROP
    # Nearly any new test set shares a "Thank you." with a large corpus. That must not cost weeks.
    if not (to_drop.exists() and (work / "checkpoints").exists()):
        write_lines(to_drop, sentences)
    cleaner = Cleaner(text.max_length, text.max_length_ratio, read_lines(to_drop), sentences)
    rules = [text.max_length, text.max_length_ratio, tests, file_digest(to_drop)]
    for role in (role for role in sources if role not in corpora):
        corpora[role] = _gather_role(role, sources[role], folder, encoding, kept, cleaner, rules)
    if later := sum(part.later_test_copies for parts in corpora.values() for part in parts):
        logger.warning(
            "Training keeps %d lines that are in test sets which came after it began. "
            "To drop them and train again, delete %s.",
            *(later, to_drop),
        )
    return Corpora({role: corpora[role] for role in sources})


def _require_copies_apart(sources: Sources, folder: Path) -> None:
    inputs = {path.resolve(): path for path in files_of(sources)}
    for role, found in sources.items():
        for copy in (folder / f"{role}.{lang}" for lang in found[0].files):
            if copy.resolve() in inputs:
                raise UserError(
                    f"{inputs[copy.resolve()]} is an input, and the run writes its cleaned copy to "
                    f"{copy}. Move it out of {folder}, or give another --work folder."
                )
            if copy.exists() and not (folder / f"{role}.json").exists():
                raise not_ours(copy)


def _require_translatable_lengths(corpora: Corpora, folder: Path) -> None:
    """Test text is not cleaned, and attention's cost grows with the square of a line's length."""
    for role in (role for role in _TEST_ROLES if role in corpora):
        for lang in corpora[role][0].files:
            lines = read_lines(folder / f"{role}.{lang}")
            for part in corpora[role]:
                for number, line in enumerate(islice(lines, part.lines), 1):
                    if len(line) > _LONGEST_TEST_LINE:
                        raise too_long(part.files[lang], number, _LONGEST_TEST_LINE)


def _require_final_test_apart(corpora: Corpora) -> None:
    final = {digest for test in corpora.get("final", []) for digest in test.digests.values()}
    valid = set(corpora["valid"][0].digests.values())
    flattered = "which so steers the rate and any tuning. Its scores will be too high."
    if final & valid:
        logger.warning("The validation set is the final test, %s", flattered)
    for part in corpora.get("earlier", []):
        if valid & set(part.digests.values()):
            logger.warning("The validation set is the test set %s, %s", part.name, flattered)
        if final & set(part.digests.values()):
            raise UserError(
                f"{part.name} is the same text as the final test, whose references must not "
                "reach training. Take it out of the config."
            )


def _gather_role(
    role: str,
    sources: Sequence[Source],
    folder: Path,
    encoding: str,
    kept: KeptCopies,
    cleaner: Cleaner | None = None,
    rules: object = None,
) -> list[Part]:
    """`rules` is all that the cleaner's choices depend on."""
    copies = {lang: folder / f"{role}.{lang}" for lang in sources[0].files}
    record = folder / f"{role}.json"

    def signature() -> str:
        sizes = [copy.exists() and copy.stat().st_size for copy in copies.values()]
        reading = [] if kept else [READING_VERSION]
        return value_digest([encoding, rules, sizes, *map(_signature, sources), *reading])

    if record.exists():
        saved = read_json(record, WORK_FORMAT_VERSION)
        if saved["signature"] == signature():
            return [Part(**part) for part in saved["parts"]]
    with ExitStack() as stack:
        streams = {lang: stack.enter_context(write_text(copy)) for lang, copy in copies.items()}
        parts = [
            _copy_as_kept(source, streams, encoding, cleaner, kept.get(role, []))
            or _copy(source, streams, encoding, cleaner)
            for source in sources
        ]
        # It must never describe other copies than its own, and it marks these as ours.
        write_json(record, {"signature": None}, WORK_FORMAT_VERSION)
    for part, source in zip(parts, sources, strict=True):
        _warn_if_suspect(part, source.lines)
    content = {"signature": signature(), "parts": [asdict(part) for part in parts]}
    write_json(record, content, WORK_FORMAT_VERSION)
    return parts


def _signature(source: Source) -> list[object]:
    stats = {(lang, str(path.resolve())): path.stat() for lang, path in source.files.items()}
    return [
        source.name,
        source.languages,
        source.first,
        *([*key, s.st_size, s.st_mtime_ns, s.st_ctime_ns] for key, s in stats.items()),
    ]


def _copy_as_kept(
    source: Source,
    streams: dict[str, TextIO],
    encoding: str,
    cleaner: Cleaner | None,
    kept: Sequence[dict[str, str]],
) -> Part | None:
    """The copy that format version 1 made, if the source still gives it."""
    if not kept:
        return None
    starts = [(stream, stream.tell()) for stream in streams.values()]
    with suppress(UserError):
        part = _copy(source, streams, encoding, cleaner, as_version_1=True)
        # A final test's reference may have arrived since.
        if any(digests.items() <= part.digests.items() for digests in kept):
            return part
    for stream, start in starts:
        stream.seek(start)
        stream.truncate()
    return None


def _copy(
    source: Source,
    streams: dict[str, TextIO],
    encoding: str,
    cleaner: Cleaner | None,
    as_version_1: bool = False,
) -> Part:
    judges_lengths = cleaner and len(source.files) == 2 and not as_version_1
    ratio = usual_ratio(_rows(source, encoding)) if judges_lengths else 1.0
    digests = {lang: hashlib.sha256() for lang in source.files}
    outcomes: Counter[str | None] = Counter()
    later_test_copies = 0
    rows = _rows(source, encoding, as_version_1)
    for row in with_progress(rows, f"reading {source.name}", source.lines):
        reason = cleaner.reason_to_drop(row, ratio) if cleaner else None
        outcomes[reason] += 1
        if reason is None:
            later_test_copies += bool(cleaner and cleaner.copies_a_later_test(row))
            for (lang, digest), line in zip(digests.items(), row, strict=True):
                streams[lang].write(f"{line}\n")
                digest.update(f"{line}\n".encode())
    part = Part(
        source.name,
        {lang: str(path) for lang, path in source.files.items()},
        outcomes[None],
        {lang: digest.hexdigest() for lang, digest in digests.items()},
        {reason: outcomes[reason] for reason in REASONS if cleaner},
        later_test_copies,
    )
    _require_text(part)
    return part


def _rows(source: Source, encoding: str, as_version_1: bool = False) -> Iterator[tuple[str, ...]]:
    sides = {lang: source.read(lang, encoding, as_version_1) for lang in source.files}
    return zip_aligned([(source.files[x], map(normalise, side)) for x, side in sides.items()])


def _require_text(part: Part) -> None:
    files, read = " and ".join(dict.fromkeys(part.files.values())), part.lines_read
    if not read:
        raise UserError(f"{files} is empty. Fill it, or take it out of the config.")
    if not part.lines:
        raise UserError(
            f"Cleaning leaves nothing of {files} ({part.describe_dropped()}). Training text must "
            "differ from the validation and test sets, and fit text.max_length."
        )
    if len(part.files) > len(set(part.files.values())) == len(set(part.digests.values())):
        raise UserError(
            f"{files} gives the same text for {' and '.join(part.files)}. Give a file that holds "
            "both, or a file for each."
        )


def _warn_if_suspect(part: Part, expected: int | None) -> None:
    read = part.lines_read
    if expected and abs(read - expected) > _EXPECTED_SIZE_TOLERANCE * expected:
        logger.warning(
            "%s has %d lines, where the config expects %d. Check its edition.",
            *(next(iter(part.files.values())), read, expected),
        )
    if part.dropped.get("length_mismatch", 0) > _SUSPECT_SHARE_OF_MISMATCHES * read:
        logger.warning(
            "Many pairs of %s differ in length. Check that its files are aligned; if they are, "
            "raise text.max_length_ratio.",
            part.name,
        )
