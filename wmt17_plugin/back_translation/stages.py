"""The command's work folder: three stages, of which the first two are the recipe's own scripts."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from wmt17_plugin.back_translation.out_folder import DataBin
from wmt17_plugin.back_translation.request import Request
from wmt17_plugin.back_translation.reverse_model import ReverseModel
from wmt17_plugin.back_translation.search import Search
from wmt17_plugin.io.storage import file_digest, value_digest
from wmt17_plugin.recipe.fairseq_flags import flags
from wmt17_plugin.recipe.layout import CORPUS, RunId
from wmt17_plugin.recipe.phases.synthetic import sampling_stage, translation_stage
from wmt17_plugin.recipe.settings import BackTranslation, SharedConfig
from wmt17_plugin.recipe.stages import ModelInfo, Setup, Stage
from wmt17_plugin.workflow.records import Revisions

_PHASE = "back-translate"
_MODEL, _SAMPLED, _TRANSLATED, _PAIRS = "reverse-model", "sampled", "back-translated", "pairs"


@dataclass(frozen=True)
class Stages:
    request: Request
    model: ReverseModel
    search: Search
    data_bin: DataBin | None
    max_length: int  # of a side, within the model's limits
    tag: str | None

    def text_file(self, work: Path) -> Path:
        """Where sample.sh looks for it."""
        return work / CORPUS / f"mono-{self.model.tgt}.{self.model.tgt}"

    def set_up(self, work: Path, lines: int) -> list[Stage]:
        """Link the model beside the text, which has so many `lines`, and return the stages."""
        self.model.link(work / _MODEL)
        config = SharedConfig(back_translation=BackTranslation(chunk_size=self.request.chunk_size))
        setup = Setup(config, Revisions(work), info=ModelInfo(user_dir=self.search.user_dir))
        sampled = self._sample(setup, work, lines)
        translated = self._back_translate(setup, work, sampled)
        return [sampled, translated, self._add_pairs(setup, translated)]

    @property
    def _shard_size(self) -> int:
        """0 if there are no shards."""
        if self.request.shards and self.data_bin:
            return self.request.shard_size or self.data_bin.size
        return self.request.shard_size or 0

    def _sample(self, setup: Setup, work: Path, lines: int) -> Stage:
        shards, run = self.request.shards or 0, RunId(f"{self.model.src}-{self.model.tgt}")
        settings = {
            "shards": shards,
            "shard_size": self._shard_size if shards else 0,
            "seed": self.search.seed if shards else 0,
        }
        inputs = {"the text": file_digest(self.text_file(work))}
        taken = min(lines, shards * self._shard_size or lines)
        return sampling_stage(setup, run, settings, inputs, _SAMPLED, taken)

    def _back_translate(self, setup: Setup, work: Path, sampled: Stage) -> Stage:
        search, work_dir = self.search, os.path.relpath(work.resolve())
        numbers = range(1, len(self.model.checkpoints) + 1)
        settings = {
            "search_flags": search.flags,
            "longest_source": self.max_length,
            "seed": search.seed,
            "is_exact": self.request.exact,
        }
        variables = {
            "reverse_model": _MODEL,
            "out": _TRANSLATED,
            "run_in": Path.cwd(),
            "work_dir": work_dir,
            "checkpoints": ":".join(f"{work_dir}/{_MODEL}/{number}.pt" for number in numbers),
            # Not among the settings: neither they nor a new shortlist is worth translating again.
            "pruning_flags": search.pruning_flags,
        }
        plugin = {"--user-dir": str(search.user_dir)} if search.user_dir else {}
        inputs = {"the model": self.model.digests, **plugin, **search.files}
        return translation_stage(setup, _PHASE, sampled, settings, variables, inputs)

    def _add_pairs(self, setup: Setup, translated: Stage) -> Stage:
        request, data_bin, inputs = self.request, self.data_bin, {}
        marking = {"noise": request.noise, "tag": request.tag, "tag_text": self.tag}
        cleaning = {"known_only": request.known_only, "max_length": self.max_length}
        settings = {
            "pair_flags": flags(marking | cleaning),
            "seed": self.search.seed,
            "data_bin": data_bin and str(data_bin.folder.resolve()),
            "dataset_impl": data_bin and data_bin.implementation,
            "shard_size": self._shard_size if data_bin else 0,
        }
        if data_bin:  # too large to read for a digest, and a change only repeats this short stage
            files = [(p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in data_bin.files()]
            inputs["the data-bin"] = value_digest(files)
        paths = {"reverse_model": _MODEL, "translated": _TRANSLATED, "pairs": _PAIRS}
        call = setup.call("add-pairs", _PHASE, translated.run, settings, paths, inputs)
        # Its key is published in counts.json, which outlasts the work folder. It has every setting.
        call["settings"] = settings
        stage = Stage(**call, needs=[translated], outputs=[_PAIRS])
        published = {"out": request.out.resolve(), "fingerprint": stage.cache_key}
        return replace(stage, variables={**stage.variables, **published})
