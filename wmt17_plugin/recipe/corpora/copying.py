"""One role's copy of its sources, less the lines that cleaning drops.

A copy is known by a key: the digest of its sources' text and of the cleaning settings. Once
training has begun, the copy that a key first gave is kept, even if a later release would read or
filter that text otherwise, because another copy would cost the training. A copy whose key goes
out of use is set aside, and comes back with its key.
"""

import hashlib
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from itertools import compress, count, repeat, tee
from pathlib import Path
from typing import Any, TextIO

from wmt17_plugin.corpus.cleaning import Cleaner, usual_ratio
from wmt17_plugin.corpus.survey import Row
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.outputs import not_ours
from wmt17_plugin.io.storage import remove, temporary_name, value_digest, write_json, write_text
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.recipe.corpora.locating import Source
from wmt17_plugin.recipe.corpora.parts import Example, Part
from wmt17_plugin.recipe.layout import CORPUS, DROPPED, has_begun_training, stored
from wmt17_plugin.workflow.records import aside_path, move

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2  # of a copy's record
_DROPPED_HEADER = "reason\tcorpus\tline"
_EXAMPLES, _LONGEST_EXAMPLE = 3, 200  # for each reason; characters of a line
_EXPECTED_SIZE_TOLERANCE = 0.05
_SUSPECT_FRACTION_OF_MISMATCHES = 0.2


class Copy:
    def __init__(self, work: Path, role: str, sources: list[Source], rules: object = None) -> None:
        """`rules` are all that cleaning depends on. Test text has none, as it is not cleaned."""
        self.work, self.role, self.sources, self.rules = work, role, sources, rules
        # These are relative to the work folder.
        self.files = {lang: f"{CORPUS}/{role}.{lang}" for lang in sources[0].files}
        self.dropped_file, self.record_file = f"{DROPPED}/{role}.tsv", f"{CORPUS}/{role}.json"
        self._digests: list[str] = []  # of the text of each source that has been read

    def read(self, source: Source, label: str) -> Iterator[Row]:
        """One source's rows. The key is known once all have been read to their ends, in order."""
        digest = hashlib.sha256()
        for row in with_progress(source.taken(), label, source.lines_taken):
            digest.update(("\t".join(row) + "\n").encode())
            yield row
        self._digests.append(digest.hexdigest())

    @property
    def key(self) -> str:
        return value_digest([list(self.files), self.rules, self._digests])

    def record(self, parts: Sequence[Part]) -> dict[str, Any]:
        """For the files that are in the work folder now."""
        stamps = {"key": self.key, "sizes": self._sizes(), "signature": self._signature()}
        return {**stamps, "parts": [asdict(part) for part in parts]}

    def update(self, cleaner: Cleaner | None = None) -> list[Part]:
        """Copy the sources, unless they and the rules that `cleaner` applies are as they were."""
        old = stored(self.work / self.record_file, FORMAT_VERSION)
        if (old.get("signature"), old.get("sizes")) == (self._signature(), self._sizes()):
            return [Part(**part) for part in old["parts"]]
        scratch = temporary_name(self.work / CORPUS)
        try:
            parts = self._write(scratch, cleaner)
            _require_some_text(parts)
            return self._install(scratch, parts, old)
        finally:
            remove(scratch)

    def _install(self, new: Path, parts: list[Part], old: dict[str, Any]) -> list[Part]:
        """Set the `old` copy aside. Put in its place the first that had this key, or the `new`."""
        work, name = self.work, f"corpus.{self.role}"
        files = [*self.files.values(), self.dropped_file]
        if old.get("key") and has_begun_training(work):
            aside = work / aside_path(name, old["key"])
            write_json(aside / self.record_file, old, FORMAT_VERSION)
            move(files, work, aside)
        # While the files are moved, the record only marks them as ours.
        write_json(work / self.record_file, {}, FORMAT_VERSION)
        earlier = work / aside_path(name, self.key)
        kept = stored(earlier / self.record_file, FORMAT_VERSION)
        move(files, earlier, work)
        if kept.get("sizes") == self._sizes():
            pairs = zip(kept["parts"], parts, strict=True)  # the sources may have been moved
            parts = [replace(Part(**x), name=now.name, files=now.files) for x, now in pairs]
        else:
            move(files, new, work)
        write_json(work / self.record_file, self.record(parts), FORMAT_VERSION)
        remove(earlier)
        with suppress(OSError):  # if other copies are set aside there
            os.removedirs(earlier.parent)
        return parts

    def require_free(self, inputs: Iterable[Path]) -> None:
        """Refuse to replace a file of the user's."""
        given = {path.resolve(): path for path in inputs}
        for path in (self.work / name for name in (*self.files.values(), self.dropped_file)):
            if path.resolve() in given:
                raise UserError(
                    f"{given[path.resolve()]} is an input, and the run writes its cleaned copy to "
                    f"{path}. Move it out of {path.parent}, or give another --work folder."
                )
            if path.exists() and not self._is_ours(path):
                raise not_ours(path)

    def _is_ours(self, path: Path) -> bool:
        if path != self.work / self.dropped_file:
            return (self.work / self.record_file).exists()
        with path.open("rb") as stream:
            return stream.readline().startswith(_DROPPED_HEADER.encode())

    def _sizes(self) -> list[int]:
        paths = (self.work / name for name in self.files.values())
        return [path.stat().st_size if path.exists() else -1 for path in paths]

    def _signature(self) -> str:
        """It changes whenever the key may have, and takes no reading."""
        signatures = (source.signature() for source in self.sources)
        return value_digest([self.sources[0].encoding, self.rules, *signatures])

    def _write(self, folder: Path, cleaner: Cleaner | None) -> list[Part]:
        """Make a new copy in a scratch folder."""
        with ExitStack() as stack:
            streams = [stack.enter_context(write_text(folder / x)) for x in self.files.values()]
            dropped = None
            if cleaner:
                cleaner.learn(row for source in self.sources for row in source.taken())
                dropped = stack.enter_context(write_text(folder / self.dropped_file))
                print(_DROPPED_HEADER, *self.files, sep="\t", file=dropped)
            return [self._copy_part(source, cleaner, streams, dropped) for source in self.sources]

    def _copy_part(
        self, source: Source, cleaner: Cleaner | None, streams: list[TextIO], dropped: TextIO | None
    ) -> Part:
        """Write each row of a source to the `streams` of its languages, or else to `dropped`."""
        rows = self.read(source, f"reading {source.name}")
        numbers = compress(count(1), source.choices())  # of those rows, in the source
        reasons: Iterable[str | None] = repeat(None)
        if cleaner:
            rows, ahead = tee(rows)
            ratio = usual_ratio(source.taken()) if len(source.files) > 1 else 1.0
            reasons = cleaner.judge(ahead, ratio)
        digests = {lang: hashlib.sha256() for lang in source.files}
        outcomes: Counter[str | None] = Counter()
        examples: dict[str, list[Example]] = {}
        for row, reason in zip(rows, reasons, strict=bool(cleaner)):
            number = next(numbers)
            outcomes[reason] += 1
            if reason is None:
                for stream, digest, line in zip(streams, digests.values(), row, strict=True):
                    stream.write(f"{line}\n")
                    digest.update(f"{line}\n".encode())
                continue
            print(reason, source.name, number, *row, sep="\t", file=dropped)
            if outcomes[reason] <= _EXAMPLES:
                shown = [line[:_LONGEST_EXAMPLE] for line in row]
                examples.setdefault(reason, []).append({"line": number, "text": shown})
        files = {lang: str(path) for lang, path in source.files.items()}
        kept = {lang: digest.hexdigest() for lang, digest in digests.items()}
        counts = {reason: outcomes[reason] for reason in cleaner.reasons} if cleaner else {}
        part = Part(source.name, files, outcomes[None], kept, counts, examples=examples)
        if not source.drawn:  # or its corpus will get the error
            _check_text(part, source)
        return part


def _check_text(part: Part, source: Source) -> None:
    if not part.lines_read:
        raise UserError(f"{part.describe_files()} is empty. Fill it, or take it out of the config.")
    is_one_text = len(part.files) > len(set(part.files.values())) == len(set(part.digests.values()))
    if part.lines and is_one_text:
        problem = f"{part.describe_files()} gives the same text for {' and '.join(part.files)}."
        raise UserError(f"{problem} Give a file that holds both, or a file for each.")
    read, expected = part.lines_read, source.lines_taken
    if expected and abs(read - expected) > _EXPECTED_SIZE_TOLERANCE * expected + (source.share < 1):
        size = f"has {read / source.share:.0f} lines, where the config expects {source.lines}"
        logger.warning("%s %s. Check its edition.", next(iter(part.files.values())), size)
    if part.dropped.get("length_mismatch", 0) > _SUSPECT_FRACTION_OF_MISMATCHES * read:
        cure = "Check that its files are aligned; if they are, raise text.max_length_ratio."
        logger.warning("Many pairs of %s differ in length. %s", part.name, cure)


def _require_some_text(parts: Sequence[Part]) -> None:
    """One corpus of several may well be all duplicates."""
    for part in (part for part in parts if not part.lines):
        problem = f"Cleaning leaves nothing of {part.describe_files()} ({part.describe_dropped()})."
        if not any(each.lines for each in parts):
            raise UserError(
                f"{problem} Training text must differ from the validation and test sets, and fit "
                "text.max_length and text.filters."
            )
        logger.warning("%s", problem)
