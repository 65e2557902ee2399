"""The validation and test samples that a run takes out of its parallel text."""

import logging
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from wmt17_plugin.corpus.cleaning import Cleaner, usual_ratio
from wmt17_plugin.corpus.sampling import Draw
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import value_digest, write_json
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.recipe.corpora.locating import Source, describe_files
from wmt17_plugin.recipe.corpora.parts import HELD_OUT
from wmt17_plugin.recipe.layout import CORPUS, WORK_FORMAT_VERSION, has_begun_training, stored
from wmt17_plugin.recipe.settings import Data, SharedConfig

logger = logging.getLogger(__name__)

NAMES = {"valid": f"{HELD_OUT}-valid", HELD_OUT: HELD_OUT}  # by role
_RECORD = f"{CORPUS}/drawn.json"
_MOST_BY_DEFAULT, _PAIRS_FOR_EACH = 1000, 20


def usual_size(pairs: int) -> int:
    return max(1, min(_MOST_BY_DEFAULT, pairs // _PAIRS_FOR_EACH))


def held_out_sizes(data: Data, pairs: int) -> dict[str, int]:
    """By role, for a corpus of so many pairs."""
    valid = 0 if data.valid else data.hold_out_valid or usual_size(pairs)
    return {role: n for role, n in zip(NAMES, (valid, data.hold_out_test), strict=True) if n}


def changes_samples(work: Path, data: Data) -> bool:
    """Whether the config adds or removes a sample, against the last run's."""
    return bool(stored(work / _RECORD).get("in_use", []) != list(held_out_sizes(data, 0)))


def held_out_sources(
    parallel: Sequence[Source], work: Path, config: SharedConfig, tests: Sequence[str]
) -> dict[str, Source]:
    """By role. They are drawn anew after a change, but only until training begins."""
    data, path = config.data, work / _RECORD
    roles, saved = list(held_out_sizes(data, 0)), stored(path)
    request = {"seed": config.seed, "valid": data.hold_out_valid, HELD_OUT: data.hold_out_test}
    rules = config.text.model_dump(include={"max_length", "max_length_ratio", "filters"})
    signature = value_digest([request, roles, rules, tests, *(x.signature() for x in parallel)])
    is_valid = has_begun_training(work) or saved.get("signature") == signature
    sets = saved.get("sets", {}) if is_valid else {}
    sets = {role: text for role, text in sets.items() if {*text} == {*config.languages}}
    for role in (role for role in roles if role in sets):
        if (size := len(sets[role][config.languages[0]])) != (request[role] or size):
            kept = f"{NAMES[role]} keeps its {size} pairs, as training has begun."
            logger.warning("%s To draw it anew and train again, delete %s.", kept, path)
    if missing := [role for role in roles if role not in sets]:
        taken = (line for text in sets.values() for side in text.values() for line in side)
        sets |= _draw(parallel, config, missing, [*tests, *taken])
    if missing or changes_samples(work, data):
        content = {"signature": signature, "in_use": roles, "sets": sets}
        write_json(path, content, WORK_FORMAT_VERSION)
    files = dict.fromkeys(config.languages, path)
    return {role: Source(NAMES[role], files, config.languages, drawn=sets[role]) for role in roles}


def _draw(
    parallel: Sequence[Source], config: SharedConfig, roles: Sequence[str], taken: Sequence[str]
) -> dict[str, dict[str, list[str]]]:
    """Only pairs that would pass cleaning, and that have no sentence of `taken`."""
    data, text = config.data, config.text
    most = held_out_sizes(data, _MOST_BY_DEFAULT * _PAIRS_FOR_EACH)
    draw = Draw(2 * sum(most[role] for role in roles), config.seed)  # some will share a sentence
    limits = (text.max_length, text.max_length_ratio, text.filters)
    cleaner = Cleaner(config.languages, *limits, held_out=taken)
    cleaner.learn(row for source in parallel for row in source.taken())
    for source in parallel:
        reason_to_drop = partial(cleaner.reason_alone, ratio=usual_ratio(source.taken()))
        draw.offer(with_progress(source.taken(), f"sampling {source.name}"), reason_to_drop)
    wanted, pairs = held_out_sizes(data, draw.population), draw.pairs()
    drawn = {role: list(islice(pairs, wanted[role])) for role in roles}
    count = sum(wanted[role] for role in roles)
    if sum(map(len, drawn.values())) < count or 2 * count > draw.population:
        files = describe_files(parallel)
        raise UserError(
            f"Too few distinct pairs of {files} pass cleaning to hold out {count:,} and train on "
            "as many. Give more text, or lower data.hold_out_valid or .hold_out_test."
        )
    return {
        role: {lang: [row[side] for row in rows] for side, lang in enumerate(config.languages)}
        for role, rows in drawn.items()
    }
