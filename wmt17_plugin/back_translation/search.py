"""The flags of fairseq-generate: ours, and after them the user's, which override them."""

import ast
from argparse import Namespace
from pathlib import Path
from typing import Any

from wmt17_plugin.back_translation.request import Request
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import file_digest
from wmt17_plugin.plugin.flags import parse_generation_flags
from wmt17_plugin.recipe import fairseq_flags
from wmt17_plugin.recipe.fairseq_flags import flags, value_of, without
from wmt17_plugin.recipe.settings import BackTranslation, Decoding
from wmt17_plugin.translation.user_plugin import import_user_dir

_RESERVED = fairseq_flags.by_flag(
    {
        "Give it before --.": "--path --source-lang -s --target-lang -t --help -h",
        "The work is shared out by --jobs.": "--num-shards --shard-id --distributed-world-size "
        "--distributed-rank",
        "The translations are written in the form of the input: for raw text, use --model.": (
            "--remove-bpe --post-process --replace-unk"
        ),
        "The text has no references.": "--score-reference --prefix-size --constraints",
        "We read what it prints for each chunk.": "--quiet --results-path --gen-subset",
        "The model is read from one file.": "--checkpoint-suffix --checkpoint-shard-count",
    }
)
_NO_LIMIT = 1_000_000


class Search:
    """Making one imports the user's plugin, which may have flags of its own."""

    def __init__(self, request: Request, task_flags: list[str]) -> None:
        user_flags = _normalised(request.flags)
        if value_of("--task", user_flags) in (None, value_of("--task", task_flags)):
            user_flags = [*task_flags, *user_flags]
        self.user_dir = _import_user_dir(request.user_dir, value_of("--user-dir", user_flags))
        user_flags = without(["--user-dir"], user_flags)
        try:
            parsed = parse_generation_flags(user_flags)
        except UserError as error:
            raise UserError(f"fairseq-generate rejects the flags after --: {error}") from None
        named, sampling = fairseq_flags.names_in(user_flags), request.sampling or parsed.sampling
        if request.model and parsed.print_alignment == "soft":
            raise UserError("Raw text needs the hard alignment. Drop --print-alignment.")
        if parsed.nbest > 1 and not sampling:
            raise UserError(
                "Each line gets one translation, so drop --nbest. For more, run again with "
                "--sampling, another --seed and another --out."
            )
        beam = request.beam or (1 if sampling else BackTranslation().beam)
        batch_size = _NO_LIMIT if parsed.max_tokens else Decoding().batch_size
        overrides = _overrides(request.precision, parsed)
        ours = {
            "beam": parsed.beam if "--beam" in named else beam,
            "sampling": request.sampling,
            "sampling_topk": request.sampling_topk,
            "batch_size": request.batch_size or batch_size,
            "model_overrides": overrides or None,
        }
        # The chunks are binarised by us, and each has a seed of its own.
        user_flags = without(["--model-overrides", "--dataset-impl", "--seed"], user_flags)
        self.seed: int = parsed.seed if "--seed" in named else request.seed
        self.flags = [*flags(ours), *user_flags]
        faster = flags({"model_overrides": {"shortcuts": True} | overrides})
        self.pruning_flags = [] if request.exact else faster  # which come after `flags`

        limits = [parsed.max_tokens, overrides.get("max_source_positions")]
        limits += [parsed.max_source_positions] if "--max-source-positions" in named else []
        # The most subwords that the user's flags allow in a line, beside its </s>.
        self.longest: int = min(limit or _NO_LIMIT for limit in limits) - 1
        values = [word.partition("=")[2] or word for word in user_flags] + [*overrides.values()]
        # The digests of the files that the flags name.
        self.files = {str(x): file_digest(Path(x)) for x in values if _is_an_input(x, parsed)}


def _normalised(words: tuple[str, ...]) -> list[str]:
    try:
        user_flags = fairseq_flags.normalised(list(words))
    except ValueError as error:
        raise UserError(f"The words after -- {error}. Put the files before --.") from None
    if problem := fairseq_flags.refusal(user_flags, _RESERVED):
        raise UserError(f"The line for fairseq-generate {problem}")
    return user_flags


def _import_user_dir(*given: Path | str | None) -> Path | None:
    folders = {Path(each).resolve() for each in given if each and Path(each).name != "wmt17_plugin"}
    if len(folders) > 1:
        raise UserError("--user-dir names two plugins. fairseq takes one, beside ours.")
    for folder in folders:
        import_user_dir(folder)
    return next(iter(folders), None)


def _overrides(precision: str, parsed: Namespace) -> dict[str, Any]:
    try:
        given = dict(ast.literal_eval(parsed.model_overrides))
    except (ValueError, SyntaxError, TypeError):
        cure = "Write it like \"{'name': 1}\"."
        raise UserError(f"--model-overrides is {parsed.model_overrides}. {cure}") from None
    if parsed.fp16 and given.get("precision", precision) in ("bf16", "int8"):
        raise UserError("--fp16 chooses the precision itself. Drop it, or the other precision.")
    return given if parsed.fp16 else {"precision": precision} | given


def _is_an_input(value: object, parsed: Namespace) -> bool:
    is_a_name = isinstance(value, str) and 0 < len(value) < 255 and value != parsed.log_file
    return is_a_name and Path(str(value)).is_file()
