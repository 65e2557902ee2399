"""A whole run: check, fetch, gather, plan, run the stages, report."""

import sys
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.corpora import Part, Sources, gather, locate_sources, require_files
from wmt17_plugin.recipe.demo.corpus import write_demo_corpus
from wmt17_plugin.recipe.layout import RUN_FILE, WORK_FORMAT_VERSION
from wmt17_plugin.recipe.multi30k import fetch_multi30k
from wmt17_plugin.recipe.plan import Plan
from wmt17_plugin.recipe.records import Records, locked, require_work_folder
from wmt17_plugin.recipe.reverse_models import load_reverse_models, require_final_references_unseen
from wmt17_plugin.recipe.runner import Runner
from wmt17_plugin.recipe.stage import Stage, shell_variables
from wmt17_plugin.storage import write_json, write_text
from wmt17_plugin.streaming import available_cores


class Run:
    """Making one checks what can be checked without reading the corpora, and writes nothing."""

    def __init__(self, config: Config, config_path: Path, work: Path, data: Path | None) -> None:
        self.config, self.name, self.work = config, config_path.stem, work
        self._fetches = data is None and config.data.source is not None
        self._root = work / "data" if self._fetches else data or config_path.parent
        require_work_folder(work)
        sources = locate_sources(config, self._root)
        if not self._fetches:
            require_files(sources)
        self._reverse_models = load_reverse_models(config, self._root)

    def describe(self, until: str) -> list[str]:
        """The plan, for --dry-run."""
        sources = locate_sources(self.config, self._root)
        plan = Plan(self.config, _unread(sources), self._reverse_models)
        lines = [f"Work folder: {self.work}", "Corpora:"]
        lines += [f"  {role}: {', '.join(s.name for s in each)}" for role, each in sources.items()]
        lines.append("Stages (a run skips those that are up to date):")
        records = Records(self.work)
        for stage in plan.until(until):
            lines.append(f"  {stage.name}{_history(records.read(stage.name), stage)}")
            lines += [f"      {line}" for line in shell_variables(stage.settings).splitlines()]
        return lines + plan.skipped

    def execute(self, until: str) -> None:
        if find_spec("fairseq") is None:
            raise UserError("fairseq is not installed. Run: pip install --no-deps fairseq==0.12.2")
        config = self.config
        with locked(self.work) as lock:
            if self._fetches and config.data.source == "demo":
                write_demo_corpus(self._root / "demo")
            elif self._fetches:
                fetch_multi30k(self._root, config.data.url)
            sources = locate_sources(config, self._root)
            require_files(sources)
            corpora = gather(sources, self.work, config.data.encoding)
            require_final_references_unseen(self._reverse_models, corpora)
            plan = Plan(config, corpora, self._reverse_models)
            self._hand_over(plan)
            for line in plan.skipped:
                print(line, file=sys.stderr)
            jobs = config.jobs or min(len(config.directions), available_cores())
            Runner(self.work, plan.until(until), jobs, lock).run()

    def _hand_over(self, plan: Plan) -> None:
        """Write what the scripts and the report read."""
        files = {"common": plan.common_settings} | {s.name: s.settings for s in plan.stages}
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
            "skipped": plan.skipped,
        }
        write_json(self.work / RUN_FILE, description, WORK_FORMAT_VERSION)


def _history(record: dict[str, Any], stage: Stage) -> str:
    """A dry run reads no corpus, so it can compare only the settings that hold no digests."""
    if not record:
        return ""
    now = stage.settings.items()
    changed = [k for k, value in now if k != "seen_flags" and record["settings"].get(k) != value]
    if changed:
        return f" (will run again, with all that needs it, as {', '.join(changed)} changed)"
    return " (has run with these settings)" if record["finished"] else " (unfinished)"


def _unread(sources: Sources) -> dict[str, list[Part]]:
    return {
        role: [Part(each.name, {}, 0, dict.fromkeys(each.files, each.name)) for each in found]
        for role, found in sources.items()
    }
