"""A whole back-translation: try a few lines, read the text, run the stages, and sum up."""

import shlex
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from wmt17_plugin.back_translation.plan import Plan
from wmt17_plugin.corpus.pairs import describe
from wmt17_plugin.environment.machine import survey, usable_gpus
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import remove, write_lines
from wmt17_plugin.io.streaming import available_cores, with_progress
from wmt17_plugin.plugin.flags import training_flags, unknown_parts
from wmt17_plugin.recipe.migrate import migrate
from wmt17_plugin.recipe.settings import Slurm
from wmt17_plugin.workflow import display, engines, processes
from wmt17_plugin.workflow.machine import Allotment, Machine
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.scripts import write_settings
from wmt17_plugin.workflow.slurm.jobs import Cluster
from wmt17_plugin.workflow.stage import Work

_TRIAL_LINES = 3
_DECODER_BYTES = 600_000_000  # fairseq's and the pipe's, beside twice the checkpoints' size


def run(plan: Plan) -> bool:
    """Whether the results are there, and not left to Slurm."""
    request, work = plan.request, plan.out.work
    start, lines = _peek(plan.model.open_text(request.files, request.encoding))
    if request.flags or request.user_dir or request.engine == "slurm":
        _try(plan, start)
    with engines.holding(work) as folder:
        migrate(work)
        write_lines(plan.text_file(work), with_progress(lines, "reading"))
        sampled, translated, published = plan.stages(work)
        if plan.out.is_published(published.cache_key, bool(plan.data_bin)):
            return True
        remove(work / published.outputs[0])  # so that it publishes again
        chunks = translated.most_tasks
        _say(f"{sampled.lines:,} lines to translate, in {chunks:,} chunk{'s' * (chunks > 1)}")
        engines.run(folder, [sampled, translated, published], _engine(plan))
    return not request.detach


def summary(plan: Plan) -> list[str]:
    counts = plan.out.counts()
    source, target, left_out, _ = (plan.out.path / name for name in plan.out.files)
    kept, dropped = counts["kept"], counts["dropped"]
    reasons = f" ({describe(dropped)})" if any(dropped.values()) else ""
    lines = [f"Kept {kept:,} pairs of {kept + sum(dropped.values()):,} lines{reasons}."]
    lines.append(f"They are in {source} and {target}.")
    if reasons and left_out.exists():
        lines.append(f"What is left out is in {left_out}, with the reasons.")
    for name in plan.data_bin.left_out if plan.data_bin and not plan.request.is_forward else ():
        lines.append(
            f"{name} of {plan.request.data_bin} is left out: its {plan.model.tgt} side is machine "
            "output, which would now be the target."
        )
    if unknown := counts["kept_with_unknown"]:
        lines.append(f"{unknown:,} of them have a subword that the dictionary lacks.")
    if plan.request.tag:
        lines.append(f"Each source begins with the tag {plan.tag}")
    return lines


def training_line(plan: Plan) -> str | None:
    """The command that trains on the new pairs, as the first checkpoint was trained."""
    if not plan.data_bin:
        return None
    out, model = plan.out, plan.model
    data = ":".join(map(str, out.shards() or [out.data_bin]))
    words = ["fairseq-train", f"./{data}" if data.startswith("-") else data]
    words += ["--user-dir", "wmt17_plugin", "-s", plan.languages[0], "-t", plan.languages[1]]
    words += ["--upsample-primary", "1"]  # without the plugin, fairseq leaves out the real pairs
    if plan.data_bin.implementation != "mmap":
        words += ["--dataset-impl", plan.data_bin.implementation]
    words += _training_flags(model.members[0].options, len(out.shards()))
    words += ["--save-dir", str(out.path / "checkpoints")]
    plugin = plan.search.user_dir
    return (f"WMT17_USER_DIR={shlex.quote(str(plugin))} " if plugin else "") + shlex.join(words)


def _try(plan: Plan, lines: Sequence[str]) -> None:
    """Run the script on a few lines, in a folder of their own."""
    with tempfile.TemporaryDirectory(prefix="wmt17-trial-") as name:
        work, log = Path(name), Path(name, "log")
        write_lines(plan.text_file(work), lines)
        sample, translate, _ = plan.stages(work)
        record = Records(plan.out.work).read(translate.name)
        if all(record.get(x) == translate.key_parts[x] for x in ("settings", "inputs")):
            return  # an earlier run has tried them
        _say("Trying the model and the flags on a few lines")
        write_lines(work / sample.outputs[0] / "1", lines)
        write_settings(work, [translate])
        Records(work).begin(translate)
        # If the work will not run on these GPUs, a fault of theirs is nothing to report.
        is_spared = plan.request.engine == "slurm" or "--cpu" in plan.request.flags
        gpus = survey().usable if is_spared else usable_gpus()
        env = Allotment(1, tuple(gpu.name for gpu in gpus[:1])).environment()
        try:
            with display.opened(log) as out:
                script = processes.start_script(work, translate.name, env, out)
            status = script.wait()
        finally:
            processes.stop_all(processes.own_mark())
        if status:
            raise UserError(
                f"fairseq-generate failed on a trial of a few lines:\n{display.failure_cause(log)}"
                "\nCheck the model, and the flags after --."
            )


def _engine(plan: Plan) -> engines.Engine:
    request = plan.request
    if request.engine == "slurm":
        return Cluster(
            cores=request.slurm_cores,
            array_size=request.jobs or Slurm().array_size,
            options=request.slurm_options,
            decoding_options=request.slurm_decoding_options,
            detach=request.detach,
        )
    weights = sum(path.stat().st_size for path in plan.model.checkpoints)
    cores = request.jobs or available_cores()
    needed = _DECODER_BYTES + 2 * weights
    machine = Machine.detect(cores, 1, 1, needed, {Work.DECODING: needed}, "--cpu" in request.flags)
    decoders = min(machine.decoders, request.jobs or len(machine.gpus) or cores)
    return replace(machine, jobs=1, threads=cores, decoders=decoders)


def _peek(lines: Iterator[str]) -> tuple[list[str], Iterator[str]]:
    """The first few lines that are not blank, and all lines."""
    for blank, first in enumerate(lines):
        if first.strip():
            start = [first, *islice(lines, _TRIAL_LINES - 1)]
            return start, chain(("" for _ in range(blank)), start, lines)
    raise UserError("There is no text to translate. Check the files.")


def _training_flags(saved: Mapping[str, Any], shards: int) -> list[str]:
    options = dict(saved)
    if options.get("fit_seconds"):  # the length that it fitted was for its own run's data and time
        options |= dict.fromkeys(("fit_seconds", "fit_other_epochs", "decay_from", "max_update"))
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
