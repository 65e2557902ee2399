"""Copying one source into its role's files, less the lines that cleaning drops."""

import copy
import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice, repeat, tee
from pathlib import Path
from typing import TextIO

from wmt17_plugin.corpus.cleaning import Cleaner, usual_ratio
from wmt17_plugin.corpus.survey import Row
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines, too_long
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
from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.corpora.held_out import changes_samples, held_out_sizes, held_out_sources
from wmt17_plugin.recipe.corpora.locating import Source, Sources, check_new_sources, files_of
from wmt17_plugin.recipe.corpora.parts import SCORED_ROLES, Corpora, Example, Part
from wmt17_plugin.recipe.corpora.verdicts import Verdicts, earlier_verdicts
from wmt17_plugin.recipe.corpora.version_1 import KeptCopies, kept_copies
from wmt17_plugin.recipe.layout import CORPUS, DROPPED, WORK_FORMAT_VERSION, has_begun_training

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


# From the files that a config names to clean copies under fixed names in WORK/corpus.
#
# The scripts see only the copies, so no user's path or way of saving a file reaches fairseq. Stages
# depend on the copies' content, so touching or recompressing an input repeats no work.


logger = logging.getLogger(__name__)

_TEST_ROLES = ("valid", *SCORED_ROLES)
_TRAINING_ROLES = ("parallel", "mono", "synthetic")
_TO_DROP = "test-sentences"
_DROPPED_HEADER = ("reason", "corpus", "line")
_LONGEST_TEST_LINE = 20_000  # characters
_EXPECTED_SIZE_TOLERANCE = 0.05
_SUSPECT_SHARE_OF_MISMATCHES = 0.2


def gather(sources: Sources, work: Path, config: Config) -> Corpora:
    """Copy what has changed since the last run, cleaning the training text, and describe it all."""
    folder, text, kept = work / CORPUS, config.text, kept_copies(work)
    _require_copies_apart(sources, work, config)
    if config.data.check:
        check_new_sources(sources, work, config.data.encoding, is_dry_run=False)
    gather_role = partial(_gather_role, work, config.data.encoding, kept)
    corpora = Corpora()

    def sentences_of(roles: Sequence[str]) -> list[str]:
        copies = corpora.digests(roles, config.languages)
        return [line for copy in copies for line in read_lines(work / copy)]

    for role in (role for role in sources if not role.startswith(_TRAINING_ROLES)):
        corpora[role] = gather_role(role, sources[role])
    if not kept:
        _require_translatable_lengths(corpora, folder)
    sentences, to_drop = sentences_of(_TEST_ROLES), folder / _TO_DROP
    # Nearly any new test set shares a "Thank you." with a large corpus. That must not cost weeks,
    # but when a sample comes or goes, training starts again anyway.
    goes_on = has_begun_training(work) and not changes_samples(work, config.data)
    if not (to_drop.exists() and goes_on):
        write_lines(to_drop, sentences)
    drawn = held_out_sources(sources["parallel"], work, config, sentences)
    corpora |= {role: gather_role(role, [source]) for role, source in drawn.items()}
    _require_final_test_apart(corpora)
    cleaner_for = partial(
        Cleaner,
        max_words=text.max_length,
        max_ratio=text.max_length_ratio,
        filters=text.filters,
        to_drop=list(read_lines(to_drop)),
        tests=sentences,
        held_out=sentences_of(list(drawn)),
    )
    tests = {Path(k).name: v for k, v in corpora.digests(_TEST_ROLES, config.languages).items()}
    rules = [text.max_length, text.max_length_ratio, tests, file_digest(to_drop), *text.filters]
    for role in (role for role in sources if role not in corpora):
        corpora[role] = gather_role(role, sources[role], cleaner_for, rules)
    if later := sum(part.later_test_copies for parts in corpora.values() for part in parts):
        logger.warning(
            "Training keeps %d lines that are in test sets which came after it began. "
            "To drop them and train again, delete %s.",
            *(later, to_drop),
        )
    return Corpora({role: corpora[role] for role in ("parallel", *drawn, *sources)})


def dropped_file(work: Path, role: str) -> Path:
    return work / DROPPED / f"{role}.tsv"


def _require_copies_apart(sources: Sources, work: Path, config: Config) -> None:
    inputs, folder = {path.resolve(): path for path in files_of(sources)}, work / CORPUS
    drawn = dict.fromkeys(held_out_sizes(config.data, 0), sources["parallel"])
    for role, found in (sources | drawn).items():
        copies = [folder / f"{role}.{lang}" for lang in found[0].files]
        for path in (*copies, dropped_file(work, role)):
            if path.resolve() in inputs:
                raise UserError(
                    f"{inputs[path.resolve()]} is an input, and the run writes its cleaned copy to "
                    f"{path}. Move it out of {path.parent}, or give another --work folder."
                )
        for path in copies:
            if path.exists() and not (folder / f"{role}.json").exists():
                raise not_ours(path)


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
    work: Path,
    encoding: str,
    kept: KeptCopies,
    role: str,
    sources: Sequence[Source],
    cleaner_for: Callable[[list[str]], Cleaner] | None = None,
    rules: object = None,
) -> list[Part]:
    """`rules` is all that the cleaner's choices depend on."""
    copies = {lang: work / CORPUS / f"{role}.{lang}" for lang in sources[0].files}
    record = work / CORPUS / f"{role}.json"

    def signature() -> str:
        sizes = [copy.exists() and copy.stat().st_size for copy in copies.values()]
        reading = [] if kept else [READING_VERSION]
        return value_digest([encoding, rules, sizes, *(x.signature() for x in sources), *reading])

    if record.exists():
        saved = read_json(record, WORK_FORMAT_VERSION)
        if saved["signature"] == signature():
            return [Part(**part) for part in saved["parts"]]
    with ExitStack() as stack:
        streams = {lang: stack.enter_context(write_text(copy)) for lang, copy in copies.items()}
        copier = Copier(streams, encoding)
        if cleaner_for:
            dropped = stack.enter_context(write_text(_our_dropped_file(work, role)))
            print(*_DROPPED_HEADER, *copies, sep="\t", file=dropped)
            copier = Copier(streams, encoding, cleaner_for(list(copies)), dropped)
        verdicts = earlier_verdicts(work, role, dropped_file(work, role))
        parts = [copier.copy(x, kept.get(role, []), verdicts.get(x.name)) for x in sources]
        _require_some_text(parts)
        # It must never describe other copies than its own, and it marks these as ours.
        write_json(record, {"signature": None}, WORK_FORMAT_VERSION)
    for part, source in zip(parts, sources, strict=True):
        _warn_if_suspect(part, source)
    content = {"signature": signature(), "parts": [asdict(part) for part in parts]}
    write_json(record, content, WORK_FORMAT_VERSION)
    return parts


def _require_some_text(parts: Sequence[Part]) -> None:
    """One corpus of several may well be all duplicates."""
    for part in (part for part in parts if not part.lines):
        files = " and ".join(dict.fromkeys(part.files.values()))
        problem = f"Cleaning leaves nothing of {files} ({part.describe_dropped()})."
        if not any(each.lines for each in parts):
            raise UserError(
                f"{problem} Training text must differ from the validation and test sets, and fit "
                "text.max_length and text.filters."
            )
        logger.warning("%s", problem)


def _our_dropped_file(work: Path, role: str) -> Path:
    path, header = dropped_file(work, role), "\t".join(_DROPPED_HEADER).encode()
    if path.exists():
        with path.open("rb") as stream:
            if stream.read(len(header)) != header:
                raise not_ours(path)
    return path


def _warn_if_suspect(part: Part, source: Source) -> None:
    read, expected = part.lines_read, source.lines_taken
    if expected and abs(read - expected) > _EXPECTED_SIZE_TOLERANCE * expected + (source.share < 1):
        logger.warning(
            "%s has %d lines, where the config expects %d. Check its edition.",
            *(next(iter(part.files.values())), read / source.share, source.lines),
        )
    if part.dropped.get("length_mismatch", 0) > _SUSPECT_SHARE_OF_MISMATCHES * read:
        logger.warning(
            "Many pairs of %s differ in length. Check that its files are aligned; if they are, "
            "raise text.max_length_ratio.",
            part.name,
        )
