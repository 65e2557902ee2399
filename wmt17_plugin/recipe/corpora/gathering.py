"""Bringing every role's copy up to date: the test sets first, and then the training text, which
is cleaned of their sentences."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from wmt17_plugin.corpus.cleaning import Cleaner, wording_of
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines, too_long
from wmt17_plugin.io.storage import file_digest, value_digest, write_json, write_lines
from wmt17_plugin.recipe.corpora.copying import Copy
from wmt17_plugin.recipe.corpora.held_out import changes_samples, held_out_sizes, held_out_sources
from wmt17_plugin.recipe.corpora.locating import Sources, Unread, check_new_sources, files_of
from wmt17_plugin.recipe.corpora.parts import EVALUATION, SCORED_ROLES, Corpora, Part, last_corpora
from wmt17_plugin.recipe.layout import CORPUS, WORK_FORMAT_VERSION, has_begun_training, stored
from wmt17_plugin.recipe.settings import SharedConfig

logger = logging.getLogger(__name__)

TRAINING_ROLES = ("parallel", "mono", "synthetic")  # the starts of their names
TO_DROP = f"{CORPUS}/test-sentences"  # as they were when training began
_TEST_ROLES = ("valid", *SCORED_ROLES)
_LONGEST_TEST_LINE = 20_000  # characters


def gather(sources: Sources, work: Path, config: SharedConfig, is_dry_run: bool = False) -> Corpora:
    """Copy what has changed since the last run, and describe it all.

    In a dry run, a role of training text that would have to be read but is `Unread` is left out.
    """
    if is_dry_run:
        sources = {role: [x.for_a_dry_run() for x in found] for role, found in sources.items()}
    text, corpora = config.text, Corpora()
    to_draw = dict.fromkeys(held_out_sizes(config.data, 0), sources["parallel"])
    for role, found in (sources | to_draw).items():
        Copy(work, role, found).require_free(files_of(sources))
    if config.data.check and not is_dry_run:  # which checks only the start of each file
        check_new_sources(sources, work, is_dry_run=False)

    def sentences_of(roles: Sequence[str]) -> list[str]:
        copies = corpora.digests(roles, config.languages)
        return [line for copy in copies for line in read_lines(work / copy)]

    for role in (role for role in sources if not role.startswith(TRAINING_ROLES)):
        corpora[role] = Copy(work, role, sources[role]).update()
    _require_translatable_lengths(corpora, work)
    sentences, to_drop = sentences_of(_TEST_ROLES), work / TO_DROP
    # Nearly any new test set shares a "Thank you." with a large corpus. That must not cost weeks,
    # but when a sample comes or goes, training starts again anyway.
    goes_on = has_begun_training(work) and not changes_samples(work, config.data)
    if not (to_drop.exists() and goes_on):
        write_lines(to_drop, sentences)
    drawn = held_out_sources(sources["parallel"], work, config, sentences)
    corpora |= {role: Copy(work, role, [each]).update() for role, each in drawn.items()}
    _require_final_test_apart(corpora)
    dropped, held_out = list(read_lines(to_drop)), sentences_of(list(drawn))
    rules, limits = cleaning_rules(work, config), (text.max_length, text.max_length_ratio)
    for role in (role for role in sources if role not in corpora):
        cleaner = Cleaner(list(sources[role][0].files), *limits, text.filters, dropped, held_out)
        with suppress(Unread):
            corpora[role] = Copy(work, role, sources[role], rules).update(cleaner)
    if not is_dry_run:
        came_later, earlier = set(sentences) - set(dropped), sentences_of(["earlier"])
        _count_overlap(corpora, work, *(set(map(wording_of, x)) for x in (came_later, earlier)))
    if later := sum(part.later_test_copies for parts in corpora.values() for part in parts):
        kept = f"Training keeps {later} lines that are in test sets which came after it began."
        logger.warning("%s To drop them and train again, delete %s.", kept, to_drop)
    return Corpora({x: corpora[x] for x in ("parallel", *drawn, *sources) if x in corpora})


def cleaning_rules(work: Path, config: SharedConfig) -> list[object]:
    """All that decides which lines of training text are dropped."""
    text, roles = config.text, held_out_sizes(config.data, 0)
    held_out = [f"{CORPUS}/{role}.{lang}" for role in roles for lang in config.languages]
    digests = [file_digest(work / name) for name in (TO_DROP, *held_out)]
    return [text.max_length, text.max_length_ratio, text.filters, digests]


def _count_overlap(corpora: Corpora, work: Path, later: set[str], earlier: set[str]) -> None:
    """Note in each part how many of its lines the training text shares with the `later` test sets.

    `later` has the wording of the sentences that came after training began, and `earlier` that of
    the test sets that specialisation trains on.
    """

    def shared(role: str, wordings: set[str]) -> Iterator[list[set[str]]]:
        """For each part, what each of its rows has of the `wordings`, if anything."""
        files = (read_lines(work / CORPUS / f"{role}.{x}") for x in corpora[role][0].files)
        found = (wordings.intersection(map(wording_of, row)) for row in zip(*files, strict=True))
        return (list(filter(None, islice(found, part.lines))) for part in corpora[role])

    seen: set[str] = set()
    for role in (role for role in corpora if later and role.startswith(TRAINING_ROLES)):
        path = work / CORPUS / f"{role}.overlap.json"
        key = value_digest([sorted(later), [part.digests for part in corpora[role]]])
        if (saved := stored(path)).get("key") != key:
            rows = list(shared(role, later))
            sentences = sorted(set().union(*chain(*rows)))
            saved = {"key": key, "counts": list(map(len, rows)), "sentences": sentences}
            write_json(path, saved, WORK_FORMAT_VERSION)
        seen.update(saved["sentences"])
        for part, count in zip(corpora[role], saved["counts"], strict=True):
            part.later_test_copies = count
    for role in corpora.scored_roles:
        for part, found in zip(corpora[role], shared(role, seen), strict=True):
            part.overlap = len(found)
        if role == EVALUATION:
            for part, found in zip(corpora[role], shared(role, seen | earlier - {""}), strict=True):
                part.overlap_if_specialised = len(found)


def _require_translatable_lengths(corpora: Corpora, work: Path) -> None:
    """Test text is not cleaned, and attention's cost grows with the square of a line's length.

    A set that the last run took may stay as it is, since a change could cost its trainings.
    """
    last = last_corpora(work)
    for role in (role for role in _TEST_ROLES if role in corpora):
        taken = [part.digests for part in last.get(role, ())]
        for lang in corpora[role][0].files:
            lines = read_lines(work / CORPUS / f"{role}.{lang}")
            for part in corpora[role]:
                for number, line in enumerate(islice(lines, part.lines), 1):
                    if len(line) > _LONGEST_TEST_LINE and part.digests not in taken:
                        raise too_long(part.files[lang], number, _LONGEST_TEST_LINE)


def _require_final_test_apart(corpora: Corpora) -> None:
    def is_also(part: Part, role: str) -> bool:
        return any({*part.digests.values()} & {*x.digests.values()} for x in corpora.get(role, ()))

    for part in (part for role in SCORED_ROLES for part in corpora.get(role, ())):
        if is_also(part, "valid"):
            effect = "which so steers the learning rate and any tuning. Its scores will be too high"
            logger.warning("The validation set is the test set %s, %s.", part.name, effect)
    for part in (part for part in corpora.get("earlier", ()) if is_also(part, "final")):
        problem = "is the same text as the final test, whose references must not reach training."
        raise UserError(f"{part.name} {problem} Take it out of the config.")
