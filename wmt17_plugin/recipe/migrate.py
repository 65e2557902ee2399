"""Bringing a work folder of an earlier release up to date. No other code knows of those.

Nothing is run again for that. The migration

- renames what has been renamed;
- stamps each stage's record anew: it rewrites the settings as today's phases give them, and works
  out the cache key from those. A record that was out of date stays so, since it is only translated;
- gives each corpus copy a key, so that it is kept, if it can show that it is of today's files;
- pins the defaults that have changed since, where the folder was trained with the old ones.

It first works all that out without writing, then saves it as a journal, and then carries the
journal out. Each step can be repeated, so a kill at any point is harmless.
"""

import json
import logging
import os
import re
import shutil
import tempfile
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import iterparse
from xopen import xopen

from wmt17_plugin.corpus.cleaning import Cleaner
from wmt17_plugin.corpus.survey import Row
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines, read_verbatim
from wmt17_plugin.io.outputs import OutputFolder
from wmt17_plugin.io.storage import is_our_json, read_json, remove, value_digest, write_json
from wmt17_plugin.model.options import ARCHITECTURES
from wmt17_plugin.recipe import layout
from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.corpora import copying
from wmt17_plugin.recipe.corpora.copying import Copy
from wmt17_plugin.recipe.corpora.gathering import TO_DROP, TRAINING_ROLES, cleaning_rules
from wmt17_plugin.recipe.corpora.locating import Source, Sources, Unread, locate_sources
from wmt17_plugin.recipe.corpora.parts import Corpora, Part
from wmt17_plugin.recipe.layout import PINS_FILE, RECIPE_VERSION, RUN_FILE, WORK_FORMAT_VERSION
from wmt17_plugin.recipe.plan import Plan
from wmt17_plugin.recipe.results import FORMAT_VERSION, Results, config_text, gather_results
from wmt17_plugin.recipe.stages import Setup, without_unset
from wmt17_plugin.text.learning import splits_compounds
from wmt17_plugin.workflow import records, scripts
from wmt17_plugin.workflow.records import FORCED_FILE, RECORDS, SUPERSEDED, Revisions, record_path

_JOURNAL = "migration.json"
# Stages and folders, as version 1 called them.
_RENAMED = {
    r"(^|/)draw\.": r"\1sample.",
    r"(^|/)select\.": r"\1synthetic.",
    r"(^|/)drawn/": r"\1sampled/",
    r"(checkpoints/[^/]+/)selected": r"\1synthetic",
}
_RENAMED_SETTINGS = {
    "is_tuned": "has_own_search",
    "loss_per_piece": "loss_per_token",
    "rate_setting": "lr_key",
    "seen_pieces_only": "seen_subwords_only",
    "stand_ins": "has_placeholders",
}
# These follow from a stage's other settings, inputs and needs, and are no longer in its key.
_DERIVED_SETTINGS = ("seen_flags", "by_epoch", "runs", "round", "rate_is_for", "decay_updates")
_OLD_SPECIALISE_LR, _OLD_STOCK_SPECIALISE_LR = 0.7, 0.02  # for our architecture, and for any other
_TEST_TEXT = "readings-3."  # in a test set's data-bin, if it was encoded as it is today

Json = dict[str, Any]
Files = dict[str, tuple[Json, int]]  # by path, the content and its format version


def pins_of(work: Path) -> Json:
    """The folder's own defaults: `config` by key, and `specialise_lr` by direction."""
    if saved := layout.stored(work / _JOURNAL).get("pins") or layout.stored(work / PINS_FILE):
        return dict(saved)
    pins: Json = {"config": {}, "specialise_lr": {}}
    for path, record in _old_records(work).items():
        name, settings = Path(path).stem, record.get("settings", {})
        if name == "prepare" and settings.get("stand_ins"):
            pins["config"]["text.stand_ins"] = True
        if name.startswith("specialise.") and name.endswith(".specialised") and record["finished"]:
            is_ours = settings["model_flags"][0].removeprefix("--arch=") in ARCHITECTURES
            default = _OLD_SPECIALISE_LR if is_ours else _OLD_STOCK_SPECIALISE_LR
            if settings["rates"] == [default] and not settings["rate_is_for"]:
                pins["specialise_lr"][name.split(".")[1]] = default
    run = _old_run(work)
    if run and layout.has_begun_training(work) and run.get("copies_of_version_1", True):
        languages = run["config"]["languages"]  # version 1 did not know de_AT or deu for German
        if any(splits_compounds(lang) != (lang == "de") for lang in languages):
            pins["config"]["text.split_compounds"] = [x for x in languages if x == "de"]
    return pins


def migrate(
    work: Path, root: Path | None = None, sources: Sources | None = None, is_dry_run: bool = False
) -> None:
    """Call it with the folder's lock held. Without the data's `root`, no corpus copy is kept."""
    if not _is_outdated(work):
        return
    if not (work / _JOURNAL).exists():
        moves, files = _restamped_records(work)
        if root and _old_run(work) and layout.has_begun_training(work):
            files |= _corpus_records(work, root, sources or {}, is_dry_run)
        steps = {"moves": moves, "files": files, "pins": pins_of(work)}
        write_json(work / _JOURNAL, steps, WORK_FORMAT_VERSION)
    journal = read_json(work / _JOURNAL, WORK_FORMAT_VERSION)
    for old, new in journal["moves"]:
        if (work / old).exists() and not (work / new).exists():
            (work / new).parent.mkdir(parents=True, exist_ok=True)
            (work / old).rename(work / new)
    for path, (content, version) in journal["files"].items():
        write_json(work / path, content, version)
    if any(journal["pins"].values()):
        write_json(work / PINS_FILE, journal["pins"], WORK_FORMAT_VERSION)
    remove(work / _JOURNAL)


def _is_outdated(work: Path) -> bool:
    return bool((work / _JOURNAL).exists() or _old_run(work) or _old_records(work))


@contextmanager
def shadow_of(work: Path) -> Iterator[Path]:
    """A temporary likeness of a work folder, in which to migrate and gather without touching it.

    It has copies of the small files that those steps rewrite, and links to all other files. Each
    of its folders is a real one, also where the user has linked one, say to a larger disk.
    """
    with tempfile.TemporaryDirectory(prefix="wmt17-") as temporary:
        shadow = Path(temporary, "work")
        for folder, _, names in os.walk(work.absolute(), followlinks=True):
            twin = shadow / os.path.relpath(folder, work)
            twin.mkdir(exist_ok=True)
            for path in (Path(folder, name) for name in names):
                if str(path).endswith((".json", TO_DROP)):
                    with suppress(OSError):  # a run in progress may have removed it
                        shutil.copyfile(path, twin / path.name)
                else:
                    (twin / path.name).symlink_to(path)
        logging.disable(logging.WARNING)  # they would name the shadow's files
        try:
            yield shadow
        except UserError as error:
            raise UserError(str(error).replace(str(shadow), str(work))) from None
        finally:
            logging.disable(logging.NOTSET)


def results_of(work: Path) -> Results:
    """`gather_results`, for a folder of any release. It is left as it is."""
    if not ((work / RUN_FILE).is_file() and _is_outdated(work)):
        return gather_results(work)
    with shadow_of(work) as shadow:
        migrate(shadow)
        return gather_results(shadow)


def _old_files(work: Path, pattern: str, version: int) -> dict[str, Json]:
    """The content of those of our JSON files whose format is older, by their relative paths."""
    found = {}
    for path in sorted(work.glob(pattern)):
        # A file that is damaged, or not ours, is reported by whatever needs it.
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            content = json.loads(path.read_bytes())
            if content.pop("format_version") < version:
                found[str(path.relative_to(work))] = content
    return found


def _old_records(work: Path, folder: str = RECORDS) -> dict[str, Json]:
    return _old_files(work, f"{folder}/*.json", records.FORMAT_VERSION)


def _old_run(work: Path) -> Json:
    return _old_files(work, RUN_FILE, RECIPE_VERSION).get(RUN_FILE, {})


def _renamed(name: str) -> str:
    for old, new in _RENAMED.items():
        name = re.sub(old, new, name)
    return name


class _Records:
    """A folder's old records, with those of the outputs that were set aside."""

    def __init__(self, work: Path) -> None:
        self._work, self.run = work, _old_run(work)
        self.old = _old_records(work)
        self.history = self.old.pop(FORCED_FILE, {})  # of edits to the scripts, and of --from
        self.old |= _old_records(work, f"{SUPERSEDED}/*/*/{RECORDS}")
        self._path_of = {record["fingerprint"]: path for path, record in self.old.items()}
        # `wmt17 back-translate` has stages of its own, whose settings are as they were.
        self._is_recipe = not any("the text" in each["inputs"] for each in self.old.values())
        self.new_key = cache(self._new_key)

    def _new_key(self, old_key: str) -> str:
        """A key that no record has is from a run that has left nothing, and matches nothing."""
        path = self._path_of.get(old_key)
        return value_digest(self._key_parts(path)) if path else old_key

    def _key_parts(self, path: str) -> Json:
        record = self.old[path]
        settings, inputs, needs = record["settings"], record["inputs"], record["needs"]
        if self._chose_a_learning_rate(path):  # which `wmt17 adapt` does today, by other settings
            stage = _stored_plan(self._work, self.run).by_name[Path(path).stem]
            planned = {_renamed(name): key for name, key in self.run["stages"].items()}
            settings, needs = stage.settings, {x.name: planned[x.name] for x in stage.needs}
        if "adapt_flags" in settings:  # it also had all the settings of a training, and read none
            settings = {name: settings[name] for name in ("start_model", "tests", "adapt_flags")}
            inputs = {name: x for name, x in inputs.items() if name.startswith(layout.CORPUS)}
        parts = {
            "settings": _todays_settings(settings) if self._is_recipe else settings,
            "inputs": inputs,
            "needs": {_renamed(name): self.new_key(key) for name, key in needs.items()},
        }
        if revision := record.get("revision"):
            edits = _todays_edits(_renamed(Path(path).stem), revision, self.history, self._work)
            parts["revision"] = revision | edits
        return parts

    def _chose_a_learning_rate(self, path: str) -> bool:
        record, planned = self.old[path], self.run.get("stages", {}).get(Path(path).stem)
        is_finished = record["finished"] and record["fingerprint"] == planned
        return is_finished and len(record["settings"].get("rates", ())) > 1

    def restamped(self, path: str) -> tuple[list[tuple[str, str]], str, Json]:
        """The moves that a record and its outputs need, and then its place and content."""
        record, old_name = self.old[path], Path(path).stem
        name, key = _renamed(old_name), self.new_key(record["fingerprint"])
        folder, moves = "", []
        if path.startswith(SUPERSEDED):
            folder = f"{records.aside_path(name, key)}/"
            moves.append((str(Path(path).parents[1]), folder))
        own = [*record["outputs"], record_path(old_name), f"logs/{old_name}.log"]
        moves += [(folder + each, folder + _renamed(each)) for each in own]
        if self._chose_a_learning_rate(path):
            save_dir, model = record["outputs"][-2:]
            moves.append((f"{folder}{save_dir}/rates.json", f"{folder}{model}/rates.json"))
        files = {kind: [*map(_renamed, record.get(kind, ()))] for kind in ("outputs", "caches")}
        files["archives"] = _archives(files["outputs"], record)
        content = record | files | self._key_parts(path) | {"fingerprint": key}
        return moves, folder + record_path(name), content


def _restamped_records(work: Path) -> tuple[list[tuple[str, str]], Files]:
    """The moves, and the new content of the records and of run.json."""
    stored = _Records(work)
    test_texts = (str(x.relative_to(work)) for x in work.glob(f"data-bin/*/*/{_TEST_TEXT}*"))
    moves = [(path, path.replace(_TEST_TEXT, "sentences.")) for path in test_texts]
    files: Files = {}
    if stored.history:
        forced = {_renamed(name): times for name, times in stored.history["forced"].items()}
        files[FORCED_FILE] = ({"forced": forced}, records.FORMAT_VERSION)
    for its_moves, path, record in map(stored.restamped, stored.old):
        moves += its_moves
        files[path] = (record, records.FORMAT_VERSION)
    if run := stored.run:
        keys = {_renamed(name): stored.new_key(key) for name, key in run["stages"].items()}
        models = run["models"] if "models" in run else _stored_plan(work, run).scored_models()
        models = [model | {"trainings": [*map(_renamed, model["trainings"])]} for model in models]
        config = Config.model_validate(run["config"])  # which gives it every key
        corpora = {role: [vars(Part(**x)) for x in parts] for role, parts in run["corpora"].items()}
        new = {"config": config.model_dump(), "user_dir": config.model.user_dir, "corpora": corpora}
        files[RUN_FILE] = (run | new | {"stages": keys, "models": models}, RECIPE_VERSION)
    return moves, files


def _todays_settings(old: Json) -> Json:
    kept = {name: value for name, value in old.items() if name not in _DERIVED_SETTINGS}
    settings = {_RENAMED_SETTINGS.get(name, name): value for name, value in kept.items()}
    if len(old.get("rates", ())) == 1:
        settings["lr"] = settings.pop("rates")[0]
    return without_unset(settings | {"is_linear": "decay_updates" in old})


def _todays_edits(stage: str, revision: Json, history: Json, work: Path) -> dict[str, str]:
    """Today's digests for the user's edits to a stage's scripts, if they are still the same."""
    script, same = stage.partition(".")[0], []
    if not scripts.script_path(script).exists():  # that of a phase of the user's own
        return {}
    for name, texts in scripts.texts(script, work).items():
        released, now = (Counter(" ".join(words).split()) for words in texts)
        file = history.get("files", {}).get(name)
        is_latest = file and revision.get(name) == file["versions"][file["text"]]
        if is_latest and file["edit"] == value_digest([now - released, released - now]):
            same.append(name)
    return {name: digest for name, digest in scripts.edits(script, work).items() if name in same}


def _archives(outputs: Sequence[str], record: Json) -> list[str]:
    """The weights among a stage's outputs."""
    members = [f"/{n}" for n, _ in enumerate(record["settings"].get("members", ()), 1)] or [""]
    folders = [path for path in outputs if path.count("/") == 2]
    trained = [f"{path}/checkpoint_last.pt" for path in folders if path.startswith("checkpoints/")]
    models = [path for path in folders if path.startswith("models/")]
    return trained + [f"{path}{member}/model.pt" for path in models for member in members]


def _stored_plan(work: Path, run: Json) -> Plan:
    """The last run's, as today's phases make it. It lacks all that comes of the user's models."""
    config, corpora = Config.model_validate(run["config"]), Corpora.from_json(run["corpora"])
    return Plan(Setup(config, Revisions(work), corpora))


def _corpus_records(work: Path, root: Path, sources: Sources, is_dry_run: bool) -> Files:
    """A key for each copy that training began with, if that copy is of the text that is there now.

    The last run's config says what the copy was made with. Any other copy is just made again.
    """
    run, files = _old_run(work), Files()
    config = Config.model_validate(run["config"])
    for candidates in (sources, locate_sources(config, root, to_be_fetched=True)):
        for role in (role for role in candidates if role in run["corpora"]):
            with suppress(UserError, OSError, ParseError, Unread):  # it cannot be shown, then
                rules = cleaning_rules(work, config) if role.startswith(TRAINING_ROLES) else None
                own = [replace(x, encoding=config.data.encoding) for x in candidates[role]]
                own = [source.for_a_dry_run() for source in own] if is_dry_run else own
                copy = Copy(work, role, own, rules)
                parts = [Part(**part | {"later_test_copies": 0}) for part in run["corpora"][role]]
                if copy.record_file not in files and _is_copied(copy, parts, config):
                    files[copy.record_file] = (copy.record(parts), copying.FORMAT_VERSION)
    return files


def _is_copied(copy: Copy, parts: Sequence[Part], config: Config) -> bool:
    """Whether the copy's lines and those that were dropped add up to its sources' text."""
    saved = read_json(copy.work / copy.record_file, copying.FORMAT_VERSION).get("parts", [])
    is_of_that_run = [x["digests"] for x in saved] == [x.digests for x in parts]
    if not is_of_that_run or len(parts) != len(copy.sources):
        return False
    for number, source in enumerate(copy.sources):
        rows = copy.read(source, f"comparing {source.name} with its copy")
        if not _adds_up(rows, copy, parts, number, config):
            deque(rows, maxlen=0)  # for the key
            if not _adds_up(_Version1Source(**vars(source)).taken(), copy, parts, number, config):
                return False
    return True


def _adds_up(
    rows: Iterable[Row], copy: Copy, parts: Sequence[Part], number: int, config: Config
) -> bool:
    """Whether each row is either the next line of a part of the copy, or one that was dropped."""
    part, start = parts[number], sum(each.lines for each in parts[:number])
    lines = zip(*(read_verbatim(copy.work / name) for name in copy.files.values()), strict=True)
    kept, dropped_file = islice(lines, start, start + part.lines), copy.work / copy.dropped_file
    listed = read_verbatim(dropped_file) if dropped_file.exists() else ()
    first = 1 + sum(each.lines_read - each.lines for each in parts[:number])  # after the header
    dropped = (tuple(line.split("\t")[3:]) for line in islice(listed, first, None))
    # Version 1 listed no dropped lines, and had only these rules.
    text, to_drop = config.text, read_lines(copy.work / TO_DROP)
    cleaner = Cleaner(list(copy.files), text.max_length, text.max_length_ratio, (), to_drop)
    due, count = next(kept, None), 0
    for count, row in enumerate(rows, 1):  # noqa: B007
        if row == due:
            due = next(kept, None)
        elif not (row == next(dropped, None) or cleaner.reason_alone(row, 1.0)):
            return False
    return due is None and count == part.lines_read


class _Version1Source(Source):
    def read(self, lang: str) -> Iterator[str]:
        path, column = self.files[lang], self.languages.index(lang)
        return islice(_read_as_version_1(path, lang, column, self.encoding), self.first)


def _read_as_version_1(path: Path, lang: str, column: int, encoding: str) -> Iterator[str]:
    """It took a table's header for text, dropped TMX's inline codes, and kept WMT's test suites."""
    if ".tsv" in path.suffixes:
        yield from (f"{line}\t".split("\t")[column] for line in read_lines(path, encoding))
        return
    with xopen(path, "rb") as stream:
        for _, unit in iterparse(stream, forbid_entities=False):
            if unit.tag in ("tu", "doc"):
                sides = [each for each in unit if each.tag in ("tuv", "src", "ref")]
                own = next((each for each in sides if _is_in(each, lang)), None)
                blanks = ["" for _ in sides[0].iter("seg")] if sides else [""]
                yield from blanks if own is None else map(_without_codes, own.iter("seg"))
                unit.clear()


def _is_in(side: Element, lang: str) -> bool:
    code = next((value for name, value in side.items() if name.endswith("lang")), "")
    return code[:2].lower() == lang[:2].lower()


def _without_codes(element: Element) -> str:
    if element.tag in ("bpt", "ept", "it", "ph", "ut"):
        return ""
    return (element.text or "") + "".join(_without_codes(x) + (x.tail or "") for x in element)


_OUR_PAGE = re.compile(rb"(?is)<!DOCTYPE html>.*Content-Security-Policy.*default-src 'none'")


def claim_report_of_version_1(path: Path) -> None:
    """The first release kept no ledger, so a report's unedited files are known by their content."""
    if OutputFolder(path).has_ledger:
        return
    ours = []
    for html in filter(Path.is_file, (path / "report.html", path / "comparison.html")):
        if _OUR_PAGE.match(html.read_bytes()[:1000]):
            # The two pages were written together, so one that is seconds newer has been edited.
            times = {x: x.stat().st_mtime for x in (html, html.with_suffix(".md")) if x.is_file()}
            ours += [page for page in times if times[page] - min(times.values()) < 5]
    results, config = path / "results.json", path / "config.toml"
    if is_our_json(results, "stage_seconds"):
        text = config_text(read_json(results, FORMAT_VERSION)).encode()
        ours += [results, config] if config.is_file() and config.read_bytes() == text else [results]
    markdown = "".join(x.read_text("utf-8", "replace") for x in ours if x.suffix == ".md")
    ours += [x for x in path.glob("pictures/*.svg") if f"](pictures/{x.name})" in markdown]
    if ours:
        OutputFolder(path).claim(str(each.relative_to(path)) for each in ours)
