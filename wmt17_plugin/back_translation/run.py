"""A whole back-translation: check, try a few lines, read the text, and run the stages."""

import os
import shlex
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from wmt17_plugin.back_translation.monolingual import open_text
from wmt17_plugin.back_translation.out_folder import DataBin, OutFolder
from wmt17_plugin.back_translation.request import Request
from wmt17_plugin.back_translation.reverse_model import ReverseModel
from wmt17_plugin.back_translation.search import Search
from wmt17_plugin.back_translation.stages import Stages
from wmt17_plugin.corpus.pairs import choose_tag, describe
from wmt17_plugin.environment.machine import survey, usable_gpus
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import remove, write_lines, write_text
from wmt17_plugin.io.streaming import available_cores, with_progress
from wmt17_plugin.plugin.flags import training_flags, unknown_parts
from wmt17_plugin.recipe.fairseq_flags import names_in
from wmt17_plugin.recipe.migrate import migrate
from wmt17_plugin.recipe.settings import Slurm
from wmt17_plugin.workflow import display, engines, processes
from wmt17_plugin.workflow.machine import Allotment, Machine
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.scripts import write_settings
from wmt17_plugin.workflow.slurm.commands import require_slurm
from wmt17_plugin.workflow.slurm.jobs import Cluster
from wmt17_plugin.workflow.stage import Work

_TRIAL_LINES = 3
_DECODER_BYTES = 600_000_000  # fairseq's and the pipe's, beside twice the checkpoints' size


class BackTranslation:
    """Making one checks the model, the flags and the output folder, and writes nothing."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._model = model = ReverseModel.of(request)
        self._out = OutFolder(request.out, (model.src, model.tgt))
        inputs = [*request.files, *model.checkpoints, model.folder, request.data_bin]
        data_bin = DataBin(request.data_bin, model.src, model.tgt) if request.data_bin else None
        self._data_bin = data_bin
        if data_bin:
            data_bin.require_training_pairs()
            inputs += data_bin.files()
        self._out.require_free(filter(None, inputs), request.data_bin)
        if ":" in f"{request.out}{os.path.relpath(request.out.resolve())}":
            raise UserError(f"fairseq would split {request.out} at its colon. Name another --out.")
        if request.engine == "slurm":
            require_slurm(self._out.work)
        self._search = search = Search.of(request)
        model.require_runnable(names_in(search.flags))
        self._tag = None
        if request.tag or request.noise:
            self._tag = choose_tag(model.folder, model.src, request.tag_text)
        limits = [request.max_length, search.longest, *(x.longest_sentence for x in model.members)]
        self._stages = Stages(request, model, search, data_bin, min(limits), self._tag)

    def run(self) -> bool:
        """Whether the results are there, and not left to Slurm."""
        request, work = self._request, self._out.work
        start, lines = _peek(open_text(request.files, request.encoding, self._model))
        if request.flags or request.user_dir or request.engine == "slurm":
            self._try(start)
        with engines.holding(work) as folder:
            migrate(work)
            stages = self._stages.set_up(work, _write(lines, self._stages.text_file(work)))
            if self._out.is_published(stages[-1].cache_key, bool(self._data_bin)):
                return True
            remove(work / stages[-1].outputs[0])  # so that it publishes again
            chunks = stages[1].most_tasks
            _say(f"{stages[0].lines:,} lines to translate, in {chunks:,} chunk{'s' * (chunks > 1)}")
            engines.run(folder, stages, self._engine())
        return not request.detach

    def summary(self) -> list[str]:
        counts, files = self._out.counts(), self._out.files
        kept, dropped = counts["kept"], counts["dropped"]
        reasons = f" ({describe(dropped)})" if any(dropped.values()) else ""
        lines = [
            f"Kept {kept:,} pairs of {kept + sum(dropped.values()):,} lines{reasons}.",
            f"They are in {self._out.path / files[0]} and {self._out.path / files[1]}.",
        ]
        if unknown := counts["kept_with_unknown"]:
            lines.append(f"{unknown:,} of them have a subword that the dictionary lacks.")
        if self._request.tag:
            lines.append(f"Each source begins with the tag {self._tag}")
        return lines

    def training_line(self) -> str | None:
        """It trains the other direction as the first checkpoint was trained."""
        if not self._data_bin:
            return None
        out, model = self._out, self._model
        data = ":".join(map(str, out.shards() or [out.data_bin]))
        words = ["fairseq-train", f"./{data}" if data.startswith("-") else data]
        words += ["--user-dir", "wmt17_plugin", "-s", model.src, "-t", model.tgt]
        words += ["--upsample-primary", "1"]  # by default, fairseq leaves out the real pairs
        if self._data_bin.implementation != "mmap":
            words += ["--dataset-impl", self._data_bin.implementation]
        words += _training_flags(model.members[0].options, len(out.shards()))
        words += ["--save-dir", str(out.path / "checkpoints")]
        plugin = self._search.user_dir
        return (f"WMT17_USER_DIR={shlex.quote(str(plugin))} " if plugin else "") + shlex.join(words)

    def _try(self, lines: Sequence[str]) -> None:
        """Run the script on a few lines, in a folder of their own."""
        with tempfile.TemporaryDirectory(prefix="wmt17-trial-") as name:
            work, log = Path(name), Path(name, "log")
            write_lines(self._stages.text_file(work), lines)
            sample, translate, _ = self._stages.set_up(work, len(lines))
            record = Records(self._out.work).read(translate.name)
            if all(record.get(x) == translate.key_parts[x] for x in ("settings", "inputs")):
                return  # an earlier run has tried them
            _say("Trying the model and the flags on a few lines")
            write_lines(work / sample.outputs[0] / "1", lines)
            write_settings(work, [translate])
            Records(work).begin(translate)
            # Under Slurm the work runs elsewhere, so a fault of these GPUs is nothing to report.
            gpus = survey().usable if self._request.engine == "slurm" else usable_gpus()
            allotted = Allotment(1, tuple(gpu.name for gpu in gpus[:1])).environment()
            try:
                with display.opened(log) as stream:
                    status = processes.start_script(work, translate.name, allotted, stream).wait()
            finally:
                processes.stop_all(processes.own_mark())
            if status:
                cause = display.failure_cause(log)
                raise UserError(
                    f"fairseq-generate failed on a trial of a few lines:\n{cause}"
                    "\nCheck the model, and the flags after --."
                )

    def _engine(self) -> engines.Engine:
        request = self._request
        if request.engine == "slurm":
            return Cluster(
                cores=request.slurm_cores,
                array_size=request.jobs or Slurm().array_size,
                options=request.slurm_options,
                decoding_options=request.slurm_decoding_options,
                detach=request.detach,
            )
        weights = sum(path.stat().st_size for path in self._model.checkpoints)
        cores = request.jobs or available_cores()
        needed = _DECODER_BYTES + 2 * weights
        machine = Machine.detect(cores, 1, 1, needed, {Work.DECODING: needed})
        gpus = () if "--cpu" in request.flags else machine.gpus
        decoders = min(machine.decoders, request.jobs or len(gpus) or cores)
        return replace(machine, jobs=1, threads=cores, decoders=decoders, gpus=gpus)


def _peek(lines: Iterator[str]) -> tuple[list[str], Iterator[str]]:
    """The first few lines that are not blank, and all lines."""
    for blank, first in enumerate(lines):
        if first.strip():
            start = [first, *islice(lines, _TRIAL_LINES - 1)]
            return start, chain(("" for _ in range(blank)), start, lines)
    raise UserError("There is no text to translate. Check the files.")


def _write(lines: Iterable[str], path: Path) -> int:
    count = 0
    with write_text(path) as stream:
        for line in with_progress(lines, "reading"):
            print(line, file=stream)
            count += 1
    return count


def _training_flags(saved: Mapping[str, Any], shards: int) -> list[str]:
    options = dict(saved)
    if options.get("max_epoch"):
        options["max_epoch"] = max(options["max_epoch"], shards)  # an epoch takes one shard
        if options.get("lr_scheduler") == "linear_to_zero":
            if shards > 1:  # over which the scheduler cannot count
                _say("Set --total-num-update in this line: it is the count for the old data.")
            else:
                options["total_num_update"] = None
    for kind, name in unknown_parts(options).items():
        _say(
            f"This line leaves out --{kind.replace('_', '-')} {name}, which fairseq does not know. "
            "To keep it, name its plugin with --user-dir."
        )
    try:
        return training_flags(options)
    except UserError:  # as for options that today's fairseq spells otherwise
        _say("Add your optimiser's and batches' flags to this line.")
        return [f"--arch={options['arch']}"]


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
