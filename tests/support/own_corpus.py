"""A user's corpus and config in a folder, and what a run gathers of them."""

from support import DATA, lines_of, write_lines

from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.recipe.config import load_config
from wmt17_plugin.recipe.corpora.gathering import gather
from wmt17_plugin.recipe.corpora.locating import locate_sources

LANGUAGES = ("en", "de")
CLEAN_CORPORA = (
    *(f"{x}/train" for x in ("tatoeba", "chat", "europarl", "multi30k", "news-commentary")),
    *("tagged/dev", "terminology/iate", "newstest/newstest2009"),
)


def real_pairs(name):
    return list(zip(*(read_lines(DATA / f"{name}.{x}.gz") for x in LANGUAGES), strict=True))


def pairs_in(prefix):
    sides = (lines_of(prefix.with_name(f"{prefix.name}.{lang}")) for lang in LANGUAGES)
    return list(zip(*sides, strict=True))


def write_pairs(prefix, pairs):
    for side, lang in enumerate(LANGUAGES):
        write_lines(prefix.with_name(f"{prefix.name}.{lang}"), (pair[side] for pair in pairs))


def write_own(home, pairs):
    write_pairs(home / "train", pairs)
    text = ['languages = ["en", "de"]', 'directions = "en-de"', 'data.parallel = "train.{lang}"']
    return write_lines(home / "mine.toml", text)


def gathered(home, *overrides):
    config = load_config(home / "mine.toml", overrides)
    return gather(locate_sources(config, home), home / "work", config)
