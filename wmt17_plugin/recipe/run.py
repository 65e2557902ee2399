"""A whole run: resolve the config, fetch and copy the corpora, plan the stages, and run them."""

import platform
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from wmt17_plugin.environment.installer import own_commit, require_environment
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import write_json
from wmt17_plugin.recipe import layout, migrate
from wmt17_plugin.recipe.config import as_table, find_config, locating_errors, read_config
from wmt17_plugin.recipe.corpora import locating
from wmt17_plugin.recipe.corpora.gathering import gather
from wmt17_plugin.recipe.corpora.parts import Corpora, last_corpora
from wmt17_plugin.recipe.corpora.sizing import expected_corpora
from wmt17_plugin.recipe.datasets import bytes_to_fetch, fetch_dataset
from wmt17_plugin.recipe.estimator import Estimator, Preflight
from wmt17_plugin.recipe.phases.parallel import fits_the_hours
from wmt17_plugin.recipe.plan import Plan
from wmt17_plugin.recipe.stages import Setup
from wmt17_plugin.recipe.user_models import load_reverse_models
from wmt17_plugin.recipe.validation import resolve_with_fairseq
from wmt17_plugin.workflow import engines
from wmt17_plugin.workflow.machine import Machine
from wmt17_plugin.workflow.records import RECORDS, Records, Revisions
from wmt17_plugin.workflow.scripts import write_settings
from wmt17_plugin.workflow.slurm.commands import require_slurm
from wmt17_plugin.workflow.slurm.jobs import Cluster

_PACKAGES = ("wmt17_plugin", "fairseq", "torch", "sacrebleu", "sacremoses", "subword-nmt", "kenlm")


class Run:
    """Making one checks what can be checked without reading the corpora, and writes nothing."""

    def __init__(
        self,
        config_name: str,
        overrides: Sequence[str],
        work: Path | None,
        data: Path | None,
        until: str,
        forced: Sequence[str] = (),
        checks: bool = True,
    ) -> None:
        path = find_config(config_name)
        self._name, self._until, self._forced, self._checks = path.stem, until, forced, checks
        self.work = work = work or Path("work", path.stem)
        self._pins = migrate.pins_of(work)
        for direction in list(self._pins["specialise_lr"]):  # --from ends this pin
            if any(x == "specialise" or x.startswith(f"specialise.{direction}.") for x in forced):
                del self._pins["specialise_lr"][direction]
        given = read_config(path, overrides, self._pins["config"])
        self._fetched = given.data.source if data is None else None
        self._root = root = work / "data" if self._fetched else data or path.parent
        layout.require_work_folder(work, downloads=bool(self._fetched))
        with locating_errors(path, overrides):
            config, info = resolve_with_fairseq(given, (root, path.parent, Path()), work, checks)
        self._sources = locating.locate_sources(config, root, to_be_fetched=bool(self._fetched))
        self._files = locating.files_of(self._sources)
        if not self._fetched:
            locating.require_files(self._sources)
        reverse_models = load_reverse_models(config.data, config.directions, root)
        self._config, self._info = config, replace(info, reverse_models=reverse_models)
        self._expected, line_bytes = expected_corpora(self._sources, config.data, self._fetched)
        self._estimator = Estimator(config, line_bytes, info.sizes)

    def execute(self, detach: bool = False) -> None:
        config, work = self._config, self.work
        require_environment()
        if config.engine != "local":
            require_slurm(work)
        elif detach:
            raise UserError("--detach is for engine=slurm. On one machine, use nohup or tmux.")
        with engines.holding(work) as folder:
            migrate.migrate(work, self._root, self._sources)
            is_missing = not all(map(Path.exists, self._files))
            if self._checks and is_missing and self._fetched != "demo":
                # Nobody should wait for a download to be refused. The config gives its sizes.
                self._preflight(self._plan(self._unread(work), work), work).check()
            plan = self._plan(self._gather(), work)
            if self._checks:
                self._preflight(plan, work).check()
            self._save(plan)
            for line in plan.skipped:
                print(line, file=sys.stderr)
            if self._forced:
                print("To go on after an interruption, leave out --from.", file=sys.stderr)
            engines.run(folder, plan.wanted, self._machine or self._cluster(detach))

    def describe(self) -> list[str]:
        """For --dry-run. It prepares as `execute` does, but in a shadow of the work folder."""
        config, sources = self._config, self._sources
        if config.data.check and not self._fetched:
            locating.check_new_sources(sources, self.work, is_dry_run=True)
        with migrate.shadow_of(self.work) as shadow:
            migrate.migrate(shadow, self._root, sources, is_dry_run=True)
            corpora = self._unread(shadow)
            if (shadow / RECORDS).exists():  # or every stage will run, whatever the text is
                with suppress(locating.Unread):
                    corpora |= gather(sources, shadow, config, is_dry_run=True)
            plan = self._plan(corpora, shadow)
            described = [*plan.describe(Records(shadow)), *self._preflight(plan, shadow).describe()]
        return [f"Work folder: {self.work}", *described]

    def _plan(self, corpora: Corpora, folder: Path) -> Plan:
        """`folder` is the work folder, or its shadow."""
        setup = Setup(self._config, Revisions(self.work, folder), corpora, self._info)
        lrs = self._pins["specialise_lr"]
        plan = Plan(replace(setup, forced=self._forced, until=self._until, specialise_lr=lrs))
        if not fits_the_hours(self._config):
            return plan
        time = self._estimator.time_for_p(plan.stages, corpora, self._machine)
        return Plan(replace(plan.setup, time_for_p=time))

    def _unread(self, folder: Path) -> Corpora:
        """The corpora with unknown digests, and their sizes in the last run or as expected."""
        last, corpora = last_corpora(folder), Corpora()
        for role, parts in self._expected.items():
            lines = {part.name: part.lines for part in last.get(role, ())}
            corpora[role] = [replace(x, lines=lines.get(x.name, x.lines)) for x in parts]
        return corpora

    def _gather(self) -> Corpora:
        config = self._config
        fetch_dataset(self._fetched, self._root, self._files, config.data.url)
        sources = locating.locate_sources(config, self._root)
        locating.require_files(sources)
        corpora = gather(sources, self.work, config)
        for role, parts in corpora.items():
            for part in (part for part in parts if any(part.dropped.values())):
                kept = f"kept {part.lines:,} of {part.lines_read:,} lines"
                print(f"{role}, {part.name}: {kept} ({part.describe_dropped()})", file=sys.stderr)
        return corpora

    def _save(self, plan: Plan) -> None:
        """Write the plan for the scripts and the report, with links to the user's own models."""
        work, info = self.work, self._info
        for model in (*info.reverse_models.values(), *info.start_models.values()):
            link = work / model.model
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(model.folder)
        versions = {name: version(name) for name in _PACKAGES}
        content = {
            "name": self._name,
            "config": as_table(self._config),
            "user_dir": info.user_dir and str(info.user_dir),
            "corpora": {role: [*map(asdict, parts)] for role, parts in plan.setup.corpora.items()},
            "stages": {stage.name: stage.cache_key for stage in plan.stages},
            "models": plan.scored_models(),
            "skipped": plan.skipped,
            "versions": {"Python": platform.python_version()} | versions | own_commit(),
        }
        plan.setup.revisions.save()
        if (work / layout.PINS_FILE).exists():
            write_json(work / layout.PINS_FILE, self._pins, layout.WORK_FORMAT_VERSION)
        write_json(work / layout.RUN_FILE, content, layout.RECIPE_VERSION)
        write_settings(work, plan.stages)  # beyond --until too, for a script that is run by hand

    def _preflight(self, plan: Plan, folder: Path) -> Preflight:
        records, corpora = Records(folder), plan.setup.corpora
        stages = [stage for stage in plan.wanted if not records.is_current(stage)]
        kept = [path for stage in stages if not records.changes(stage) for path in stage.outputs]
        to_fetch = bytes_to_fetch(self._fetched, self._root, self._files)
        return Preflight(self.work, self._estimator, corpora, stages, kept, to_fetch, self._machine)

    @cached_property
    def _machine(self) -> Machine | None:
        """A run asks only once it has the lock, since a killed run's trainings hold their GPUs."""
        config, processes = self._config, self._config.training.processes
        if config.engine != "local":
            return None
        memory = self._estimator.memory_to_share()
        return Machine.detect(config.jobs, len(config.directions), processes, *memory)

    def _cluster(self, detach: bool) -> Cluster:
        return Cluster(
            **dict(self._config.slurm),
            training_processes=self._config.training.processes,
            training_nodes=self._config.training.nodes,
            reports=True,
            detach=detach,
        )
