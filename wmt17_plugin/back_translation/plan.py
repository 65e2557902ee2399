"""The plan of a back-translation: its checks, and its three stages.

The first two stages, which sample and translate, are the recipe's own.
"""

import os
from dataclasses import replace
from pathlib import Path

from wmt17_plugin.back_translation.out_folder import DataBin, OutFolder
from wmt17_plugin.back_translation.request import Request
from wmt17_plugin.back_translation.reverse_model import ReverseModel
from wmt17_plugin.back_translation.search import Search
from wmt17_plugin.corpus.pairs import choose_tag
from wmt17_plugin.io.storage import file_digest, value_digest
from wmt17_plugin.recipe.fairseq_flags import flags
from wmt17_plugin.recipe.layout import CORPUS, RunId
from wmt17_plugin.recipe.phases.synthetic import sampling_stage, translation_stage
from wmt17_plugin.recipe.settings import BackTranslation, SharedConfig
from wmt17_plugin.recipe.stages import ModelInfo, Setup, Stage
from wmt17_plugin.translation.user_plugin import require_registered
from wmt17_plugin.workflow.records import Revisions
from wmt17_plugin.workflow.slurm.commands import require_slurm

_PHASE = "back-translate"
_MODEL, _SAMPLED, _TRANSLATED, _PAIRS = "reverse-model", "sampled", "back-translated", "pairs"


class Plan:
    """Making one checks the model, the flags and the output folder, and writes nothing."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.model = model = ReverseModel(request)
        self.languages = (model.tgt, model.src) if request.is_forward else (model.src, model.tgt)
        self.out = OutFolder(request.out, self.languages, request.is_forward)
        inputs = [*request.files, *model.checkpoints, model.folder, request.data_bin]
        self.data_bin, self._shard_size = None, request.shard_size or 0  # 0 without shards
        if request.data_bin:
            self.data_bin = DataBin(request.data_bin, *self.languages)
            self.data_bin.require_training_pairs()
            inputs += self.data_bin.files()
            if request.shards:
                self._shard_size = request.shard_size or self.data_bin.size
        self.out.require_free(filter(None, inputs), request.data_bin)
        if request.engine == "slurm":
            require_slurm(self.out.work)
        self.search = Search(request, model.task_flags)
        for member in model.members:  # only now that the user's plugin is loaded
            require_registered(member.path, member.architecture)
        needs_tag = request.tag or request.noise  # which blanks words with it
        source = self.languages[0]
        self.tag = choose_tag(model.folder, source, request.tag_text) if needs_tag else None
        limits = (member.longest_sentence for member in model.members)
        self.longest = min(self.search.longest, *limits)  # that the model can take
        self.max_length = min(request.max_length, self.longest)

    def text_file(self, work: Path) -> Path:
        """The place in which sample.sh looks for the text."""
        return work / CORPUS / f"mono-{self.model.tgt}.{self.model.tgt}"

    def stages(self, work: Path) -> list[Stage]:
        """Link the model beside the text in `work`, and return the stages."""
        self.model.link(work / _MODEL)
        config = SharedConfig(back_translation=BackTranslation(chunk_size=self.request.chunk_size))
        setup = Setup(config, Revisions(work), info=ModelInfo(user_dir=self.search.user_dir))
        sampled = self._sample(setup, work)
        translated = self._back_translate(setup, work, sampled)
        return [sampled, translated, self._add_pairs(setup, translated)]

    def _sample(self, setup: Setup, work: Path) -> Stage:
        shards, run = self.request.shards or 0, RunId(f"{self.model.src}-{self.model.tgt}")
        size, seed = (self._shard_size, self.search.seed) if shards else (0, 0)
        settings = {"shards": shards, "shard_size": size, "seed": seed}
        inputs = {"the text": file_digest(self.text_file(work))}
        with self.text_file(work).open("rb") as text:
            lines = sum(1 for _ in text)
        taken = min(lines, shards * size or lines)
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
        cleaning["keep_all_up_to"] = request.keep_all and self.longest
        settings = {
            "pair_flags": flags(marking | cleaning),
            "seed": self.search.seed,
            "data_bin": data_bin and str(data_bin.folder.resolve()),
            "dataset_impl": data_bin and data_bin.implementation,
            "shard_size": self._shard_size if data_bin else 0,
        }
        settings |= {"is_forward": True} if request.is_forward else {}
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
