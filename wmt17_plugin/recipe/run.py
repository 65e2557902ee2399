"""A whole run: check, fetch, gather, plan, run the stages, report."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from wmt17_plugin.environment import installer, requirements
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import remove_leftovers, write_json, write_text
from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.dry_run import changed_settings, describe_plan
from wmt17_plugin.recipe.engines.local import Runner
from wmt17_plugin.recipe.engines.lock import locked, require_work_folder
from wmt17_plugin.recipe.engines.machine import Machine
from wmt17_plugin.recipe.engines.slurm.commands import require_slurm
from wmt17_plugin.recipe.engines.slurm.following import run_on_slurm
from wmt17_plugin.recipe.engines.slurm.submission import require_no_jobs
from wmt17_plugin.recipe.estimates import Estimates
from wmt17_plugin.recipe.layout import RUN_FILE, WORK_FORMAT_VERSION
from wmt17_plugin.recipe.plan import Plan
from wmt17_plugin.recipe.preflight import Preflight
from wmt17_plugin.recipe.records import Records
from wmt17_plugin.recipe.results import current_versions
from wmt17_plugin.recipe.script_settings import common_settings
from wmt17_plugin.recipe.sources.corpora import Corpora, describe_dropped, gather, lines_read
from wmt17_plugin.recipe.sources.demo.corpus import write_demo_corpus
from wmt17_plugin.recipe.sources.fetching import multi30k, wmt
from wmt17_plugin.recipe.sources.locating import Sources, files_of, locate_sources, require_files
from wmt17_plugin.recipe.sources.reverse_models import (
    load_reverse_models,
    require_final_references_unseen,
)
from wmt17_plugin.recipe.sources.sizing import expected_corpora
from wmt17_plugin.recipe.sources.version_1 import KEPT_COPIES, kept_copies
from wmt17_plugin.recipe.stage import Stage, shell_variables


class Run:
    """Making one checks what can be checked without reading the corpora, and writes nothing."""

    def __init__(self, config: Config, config_path: Path, work: Path, data: Path | None) -> None:
        self.config, self.name, self.work = config, config_path.stem, work
        self._fetched = config.data.source if data is None else None
        self._root = work / "data" if self._fetched else data or config_path.parent
        require_work_folder(work, downloads=bool(self._fetched))
        sources = self._sources()
        if not self._fetched:
            require_files(sources)
        self._reverse_models = load_reverse_models(config, self._root)
        corpora, line_bytes = expected_corpora(sources, self._fetched)
        self._expected = Plan(config, corpora, self._reverse_models)
        self._estimates = Estimates(config, corpora, line_bytes)
        is_local = config.engine == "local"
        self._machine = Machine.detect(config, self._estimates.decoder_bytes) if is_local else None

    def describe(self, until: str) -> list[str]:
        """The plan, for --dry-run."""
        plan = describe_plan(self._expected, self._expected.until(until), Records(self.work))
        return [f"Work folder: {self.work}", *plan, *self._preflight(until).describe()]

    def execute(self, until: str, checks: bool = True, detach: bool = False) -> None:
        _require_environment()
        if self._machine is None:
            require_slurm(self.work)
        elif detach:
            raise UserError("--detach is for engine=slurm. On one machine, use nohup or tmux.")
        with locked(self.work) as lock:
            require_no_jobs(self.work)
            remove_leftovers(self.work)
            if checks:
                self._preflight(until).check()
            plan = Plan(self.config, self._gather(), self._reverse_models)
            self._hand_over(plan)
            for line in plan.skipped:
                print(line, file=sys.stderr)
            if self._machine is None:
                run_on_slurm(self.work, self.config, plan.until(until), detach)
            else:
                Runner(self.work, plan.until(until), self._machine, lock).run()

    def _sources(self) -> Sources:
        return locate_sources(self.config, self._root, to_be_fetched=bool(self._fetched))

    def _preflight(self, until: str) -> Preflight:
        downloads = wmt.bytes_to_fetch(self._fetched, self._root, files_of(self._sources()))
        stages, resumed = _still_to_run(self._expected.until(until), Records(self.work))
        return Preflight(self.work, stages, resumed, self._estimates, downloads, self._machine)

    def _gather(self) -> Corpora:
        files, mirror = files_of(self._sources()), self.config.data.url
        if self._fetched == "demo":
            write_demo_corpus(self._root / "demo")
        elif self._fetched == "multi30k":
            multi30k.fetch_multi30k(self._root, mirror)
        elif self._fetched == "news-small":
            wmt.fetch_news_small(self._root, files, mirror)
        elif self._fetched == "wmt17":
            wmt.fetch_wmt17(self._root, files, mirror)
        sources = locate_sources(self.config, self._root)
        require_files(sources)
        corpora = gather(sources, self.work, self.config)
        require_final_references_unseen(self._reverse_models, corpora)
        for role, parts in corpora.items():
            for part in (part for part in parts if any(part.dropped.values())):
                kept = f"kept {part.lines:,} of {lines_read(part):,} lines"
                print(f"{role}, {part.name}: {kept} ({describe_dropped(part)})", file=sys.stderr)
        return corpora

    def _hand_over(self, plan: Plan) -> None:
        """Write what the scripts and the report read."""
        files = {"common": common_settings(self.config)} | {s.name: s.settings for s in plan.stages}
        for name, settings in files.items():
            with write_text(self.work / "settings" / f"{name}.sh") as stream:
                stream.write(shell_variables(settings))
        for direction, model in self._reverse_models.items():
            link = self.work / "reverse-models" / direction  # fairseq would split a path at a colon
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(model.folder)
        description = {
            "name": self.name,
            "config": asdict(self.config),
            "corpora": {role: list(map(asdict, parts)) for role, parts in plan.corpora.items()},
            "stages": {stage.name: stage.fingerprint for stage in plan.stages},
            KEPT_COPIES: kept_copies(self.work),
            "skipped": plan.skipped,
            "versions": current_versions(),
        }
        write_json(self.work / RUN_FILE, description, WORK_FORMAT_VERSION)


def _require_environment() -> None:
    requirements.require_recent_torch()
    if installer.is_needed() and installer.is_in_own_environment():
        installer.install_fairseq()
    for problem in requirements.recipe_problems():
        raise UserError(problem)


def _still_to_run(stages: Sequence[Stage], records: Records) -> tuple[list[Stage], list[Stage]]:
    """And which of them resume, as far as their settings tell before the corpora are read."""
    stale: list[Stage] = []
    changed: set[Stage] = set()
    for stage in stages:
        record = records.read(stage.name)
        if not record or changed_settings(record, stage) or changed & stage.all_needs:
            changed.add(stage)
        if stage in changed or not record["finished"]:
            stale.append(stage)
    return stale, [stage for stage in stale if stage not in changed]
