"""A whole run: check, fetch, gather, plan, and run the stages."""

import sys
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from wmt17_plugin.environment.installer import require_environment
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import remove_leftovers
from wmt17_plugin.recipe import user_models, validation
from wmt17_plugin.recipe.config import Config, find_config, load_config, locating_errors
from wmt17_plugin.recipe.corpora.copying import gather
from wmt17_plugin.recipe.corpora.locating import (
    check_new_sources,
    files_of,
    locate_sources,
    require_files,
)
from wmt17_plugin.recipe.corpora.parts import Corpora
from wmt17_plugin.recipe.corpora.sizing import expected_corpora
from wmt17_plugin.recipe.corpora.version_1 import kept_copies, splits_compounds_in_version_1
from wmt17_plugin.recipe.datasets import bytes_to_fetch, fetch_dataset
from wmt17_plugin.recipe.dry_run import describe_plan, seems_finished, still_to_run
from wmt17_plugin.recipe.estimator import Estimator, Preflight
from wmt17_plugin.recipe.layout import SCRIPTS
from wmt17_plugin.recipe.plan import Plan
from wmt17_plugin.recipe.revisions import Revisions
from wmt17_plugin.recipe.run_file import write_run
from wmt17_plugin.recipe.user_models import Findings
from wmt17_plugin.text.learning import splits_compounds
from wmt17_plugin.workflow.local import Runner
from wmt17_plugin.workflow.lock import locked, require_work_folder
from wmt17_plugin.workflow.machine import Machine
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.slurm.commands import require_slurm
from wmt17_plugin.workflow.slurm.following import run_on_slurm
from wmt17_plugin.workflow.slurm.jobs import require_no_jobs
from wmt17_plugin.workflow.stage import Stage


class Run:
    """Making one checks what can be checked without reading the corpora, and writes nothing."""

    def __init__(
        self,
        config_name: str,
        overrides: tuple[str, ...],
        work: Path | None,
        data: Path | None,
        until: str,
        forced: tuple[str, ...] = (),
        checks: bool = True,
    ) -> None:
        path = find_config(config_name)
        self._name, self._until, self._forced = path.stem, until, forced
        self.work = work = work or Path("work", path.stem)
        splits = splits_compounds_in_version_1 if kept_copies(work) else splits_compounds
        config = _with_stand_ins(load_config(path, overrides, splits), work)
        self._fetched = config.data.source if data is None else None
        self._root = work / "data" if self._fetched else data or path.parent
        require_work_folder(work, downloads=bool(self._fetched))
        sources = locate_sources(config, self._root, to_be_fetched=bool(self._fetched))
        self._sources, self._files = sources, files_of(sources)
        if not self._fetched:
            require_files(sources)
        self._findings = Findings()
        if validation.is_needed(config):
            require_environment()
            with locating_errors(path, overrides):
                folders = (self._root, path.parent, Path())
                config, self._findings = validation.rehearse(config, folders, work, checks)
        self._config, self._checks = config, checks
        self._reverse_models = user_models.load_reverse_models(
            config.data, config.directions, self._root
        )
        corpora, line_bytes = expected_corpora(sources, config.data, self._fetched)
        self._expected = self._plan(corpora, partial(seems_finished, records=Records(work)))
        self._estimator = Estimator(config, line_bytes, self._findings.sizes)

    @cached_property
    def _machine(self) -> Machine | None:
        """A run asks only once it has the lock, since a killed run's trainings hold their GPUs."""
        config = self._config
        if config.engine != "local":
            return None
        needs = self._estimator.memory_to_share()
        return Machine.detect(
            config.jobs, len(config.directions), config.training.processes, *needs
        )

    def describe(self) -> list[str]:
        """The plan, for --dry-run."""
        if self._config.data.check and not self._fetched:
            check_new_sources(self._sources, self.work, self._config.data.encoding, is_dry_run=True)
        plan = describe_plan(self._expected, self._expected.until(self._until), Records(self.work))
        return [f"Work folder: {self.work}", *plan, *self._preflight().describe()]

    def execute(self, detach: bool = False) -> None:
        require_environment()
        if self._config.engine != "local":
            require_slurm(self.work)
        elif detach:
            raise UserError("--detach is for engine=slurm. On one machine, use nohup or tmux.")
        with locked(self.work) as lock:
            require_no_jobs(self.work)
            remove_leftovers(self.work)
            if self._checks:
                self._preflight().check()
            plan, config = self._plan(self._gather(), Records(self.work).is_current), self._config
            self._link_users_models()
            write_run(self.work, self._name, config, plan)
            for line in plan.skipped:
                print(line, file=sys.stderr)
            if self._forced:
                print("To go on after an interruption, leave out --from.", file=sys.stderr)
            stages = plan.until(self._until)
            if self._machine is None:
                run_on_slurm(self.work, stages, config.slurm, config.training, detach)
            else:
                Runner(self.work, stages, self._machine, lock).run()

    def _link_users_models(self) -> None:
        links = {each.model: each.folder for each in self._reverse_models.values()}
        links |= {each.model: each.folder for each in self._findings.start_models.values()}
        for name, folder in links.items():
            path = self.work / name
            path.parent.mkdir(exist_ok=True)
            path.unlink(missing_ok=True)
            path.symlink_to(folder)

    def _plan(self, corpora: Corpora, is_finished: Callable[[Stage], bool]) -> Plan:
        revisions = Revisions.load(self.work).with_scripts(SCRIPTS / "phases", self.work)
        plan = partial(
            Plan,
            self._config,
            corpora,
            self._reverse_models,
            findings=self._findings,
            is_finished=is_finished,
        )
        if self._forced:
            revisions = revisions.forcing(plan(revisions).stages_called(self._forced, self._until))
        return plan(revisions)

    def _preflight(self) -> Preflight:
        downloads = bytes_to_fetch(self._fetched, self._root, self._files)
        stages, resumed = still_to_run(self._expected.until(self._until), Records(self.work))
        kept, corpora = (
            [path for stage in resumed for path in stage.outputs],
            self._expected.corpora,
        )
        return Preflight(
            self.work, self._estimator, corpora, stages, kept, downloads, self._machine
        )

    def _gather(self) -> Corpora:
        fetch_dataset(self._fetched, self._root, self._files, self._config.data.url)
        sources = locate_sources(self._config, self._root)
        require_files(sources)
        corpora = gather(sources, self.work, self._config)
        user_models.require_final_references_unseen(self._reverse_models, corpora)
        for role, parts in corpora.items():
            for part in (part for part in parts if any(part.dropped.values())):
                kept = f"kept {part.lines:,} of {part.lines_read:,} lines"
                print(f"{role}, {part.name}: {kept} ({part.describe_dropped()})", file=sys.stderr)
        return corpora


def _with_stand_ins(config: Config, work: Path) -> Config:
    """They are off by default, but a folder that began with them would have to train again."""
    if config.text.stand_ins is not None:
        return config
    began_with_them = "stand_ins" in Records(work).read("prepare").get("settings", ())
    text = config.text.model_copy(update={"stand_ins": began_with_them})
    return config.model_copy(update={"text": text})
