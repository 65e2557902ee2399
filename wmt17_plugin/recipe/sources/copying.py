"""Copying one source into its role's files, less the lines that cleaning drops."""

import copy
import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat, tee
from typing import TextIO

from wmt17_plugin.corpus.cleaning import Cleaner, usual_ratio
from wmt17_plugin.corpus.survey import Row
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.recipe.sources.locating import Source
from wmt17_plugin.recipe.sources.parts import Example, Part
from wmt17_plugin.recipe.sources.verdicts import Verdicts

_EXAMPLES, _LONGEST_EXAMPLE = 3, 200  # for each reason; characters of a line


@dataclass
class Copier:
    streams: dict[str, TextIO]  # by language
    encoding: str
    cleaner: Cleaner | None = None  # test text has none
    dropped: TextIO | None = None

    def copy(
        self, source: Source, kept: Sequence[dict[str, str]], verdicts: Verdicts | None
    ) -> Part:
        """A copy that training began with stays, if the rules of that time still give it.

        `kept` are the digests of the copies that format version 1 made.
        """
        if not (verdicts and self.cleaner and verdicts.are_of(self.cleaner.reasons)):
            verdicts = None
        if kept or verdicts:
            streams = filter(None, (*self.streams.values(), self.dropped))
            starts = [(stream, stream.tell()) for stream in streams]
            seen, wanted = copy.deepcopy(self.cleaner), [verdicts.digests] if verdicts else kept
            with suppress(UserError):
                part = self._copy(source, bool(kept), verdicts)
                # A final test's reference may have arrived since.
                if any(digests.items() <= part.digests.items() for digests in wanted):
                    return part
            for stream, start in starts:
                stream.seek(start)
                stream.truncate()
            self.cleaner = seen  # or every line would now be a duplicate
        return self._copy(source, as_version_1=False, verdicts=None)

    def _copy(self, source: Source, as_version_1: bool, verdicts: Verdicts | None) -> Part:
        cleaner = self.cleaner
        digests = {lang: hashlib.sha256() for lang in source.files}
        outcomes: Counter[str | None] = Counter()
        examples: dict[str, list[Example]] = {}
        later_test_copies = 0
        for (number, row), reason in self._judged(source, as_version_1, verdicts):
            outcomes[reason] += 1
            if reason is None:
                later_test_copies += bool(cleaner and cleaner.copies_a_later_test(row))
                for (lang, digest), line in zip(digests.items(), row, strict=True):
                    self.streams[lang].write(f"{line}\n")
                    digest.update(f"{line}\n".encode())
                continue
            print(reason, source.name, number, *row, sep="\t", file=self.dropped)
            if outcomes[reason] <= _EXAMPLES:
                text = [line[:_LONGEST_EXAMPLE] for line in row]
                examples.setdefault(reason, []).append({"line": number, "text": text})
        part = Part(
            source.name,
            {lang: str(path) for lang, path in source.files.items()},
            outcomes[None],
            {lang: digest.hexdigest() for lang, digest in digests.items()},
            {reason: outcomes[reason] for reason in cleaner.reasons} if cleaner else {},
            later_test_copies,
            examples,
        )
        if not source.is_drawn:  # or its corpus will get the error
            _require_text(part)
        return part

    def _judged(
        self, source: Source, as_version_1: bool, verdicts: Verdicts | None
    ) -> Iterator[tuple[tuple[int, Row], str | None]]:
        numbered = source.taken(self.encoding, as_version_1)
        numbered = with_progress(numbered, f"reading {source.name}", source.lines_taken)
        if self.cleaner is None:
            return zip(numbered, repeat(None))
        ratio = 1.0
        if len(source.files) == 2 and not as_version_1:
            ratio = usual_ratio(row for _, row in source.taken(self.encoding))
        numbered, ahead = tee(numbered)
        if verdicts:
            judge = self.cleaner.judge_unfiltered
            both = zip(numbered, verdicts.on(ahead), strict=True)
            return ((each, judge(each[1], ratio) or verdict) for each, verdict in both)
        return zip(numbered, self.cleaner.judge((row for _, row in ahead), ratio), strict=True)


def _require_text(part: Part) -> None:
    files, read = " and ".join(dict.fromkeys(part.files.values())), part.lines_read
    if not read:
        raise UserError(f"{files} is empty. Fill it, or take it out of the config.")
    is_one_text = len(part.files) > len(set(part.files.values())) == len(set(part.digests.values()))
    if part.lines and is_one_text:
        raise UserError(
            f"{files} gives the same text for {' and '.join(part.files)}. Give a file that holds "
            "both, or a file for each."
        )
