"""Command-line flags: writing ours, and reading and refusing those that a user gives fairseq."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping


def flags(options: Mapping[str, object]) -> list[str]:
    """The command-line flags of the same names. None and False give no flag."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
        if value is not None and value is not False
    ]


_FLAG = re.compile(r"--?[A-Za-z]")  # and not a negative number


def by_flag(cures: Mapping[str, str]) -> dict[str, str]:
    """From a table that lists the flags for each cure."""
    return {flag: cure for cure, names in cures.items() for flag in names.split()}


# The flags that would fight the recipe, by the key to use in their place, if there is one.
_ALWAYS = {
    "seed": "--seed",
    "directions": "--source-lang -s --target-lang -t",
    "model.user_dir": "--user-dir",
    "": "--help -h --task --dataset-impl --log-format --tpu --bf16 --memory-efficient-bf16 "
    "--checkpoint-suffix --checkpoint-shard-count --num-shards --shard-id --model-parallel-size "
    "--distributed-rank --distributed-init-method --distributed-port --device-id --local_rank",
}
_IN_TRAINING = {
    "model.arch": "--arch -a",
    "model.implementation": "--implementation",
    "training.optimizer": "--optimizer",
    "training.lr": "--lr",
    "training.decay": "--lr-scheduler --linear-decay --total-num-update --decay-from",
    "training.hours": "--fit-seconds --fit-other-epochs",
    "training.lr_shrink": "--lr-shrink",
    "training.warmup_updates": "--warmup-updates",
    "training.batch_size": "--batch-size --max-sentences",
    "training.max_tokens": "--max-tokens",
    "training.precision": "--precision",
    "training.sampled_words": "--sampled-words",
    "training.start_from": "--restore-file --finetune-from-model --continue-once",
    "training.save_interval_updates": "--save-interval-updates",
    "training.keep_checkpoints": "--keep-last-epochs --keep-best-checkpoints "
    "--keep-interval-updates --no-epoch-checkpoints",
    "training.processes": "--distributed-world-size --nprocs-per-node",
    "parallel.epochs": "--max-epoch --max-update --stop-time-hours",
    "parallel.decay_epochs": "--stop-min-lr",
    "parallel.force_anneal": "--force-anneal",
    "parallel.lr_threshold": "--lr-threshold",
    "parallel.lr_patience": "--lr-patience --patience",
    "synthetic.select_top": "--select-top",
    "synthetic.select_order": "--select-order",
    "data.in_domain": "--in-domain --in-domain-target",
    "data.valid": "--valid-subset",
    "": "--save-dir --save-interval --no-save --no-last-checkpoints --no-save-optimizer-state "
    "--write-checkpoints-asynchronously --reset-optimizer --reset-lr-scheduler --reset-meters "
    "--reset-dataloader --best-checkpoint-metric --maximize-best-checkpoint-metric "
    "--train-subset --disable-validation --validate-interval --validate-after-updates "
    "--load-alignments --lr-metric",
}
_IN_DECODING = {
    "decoding.beam or back_translation.beam": "--beam",
    "decoding.length_penalty": "--lenpen",
    "decoding.batch_size": "--batch-size --max-sentences --max-tokens",
    "decoding.precision": "--model-overrides",
    "back_translation.sampling": "--sampling",
    "back_translation.sampling_topk": "--sampling-topk",
    "": "--path --gen-subset --results-path --quiet --remove-bpe --post-process --bpe "
    "--tokenizer --nbest --print-alignment --replace-unk --score-reference --prefix-size "
    "--constraints --skip-invalid-size-inputs-valid-test --distributed-world-size "
    "--max-source-positions --max-target-positions --truncate-source",
}


def reserved_in(key: str) -> dict[str, str]:
    """The flags that a key such as `model.flags` may not have, each with its cure."""
    keys = by_flag(_ALWAYS) | by_flag(_IN_DECODING if key == "decoding.flags" else _IN_TRAINING)
    return {flag: f"Use {x} in its place." if x else "Remove it." for flag, x in keys.items()}


def normalised(items: object) -> list[str]:
    """["--a", 1], ["--a 1"] and "--a 1" all become ["--a=1"], so they make the same record."""
    words: list[str] = []
    for item in items if isinstance(items, list) else [items]:
        if isinstance(item, bool) or not isinstance(item, str | int | float):
            raise ValueError('must be a list of flags, as in ["--dropout=0.1"]')
        is_a_line = isinstance(item, str) and re.match(r"\s*--?[\w-]+(\s|=.*\s--[a-z])", item)
        try:
            words += shlex.split(str(item).replace("\\\n", " ")) if is_a_line else [str(item)]
        except ValueError:
            raise ValueError("must close its quotes") from None
    if words and not _FLAG.match(words[0]):
        raise ValueError("must begin with a flag, such as --dropout")
    joined = []
    for group in _grouped(words):
        joined += ["=".join(group)] if len(group) == 2 and "=" not in group[0] else group
    return joined


def name_of(flag: str) -> str:
    return flag.partition("=")[0]


def names_in(flags: Iterable[str]) -> list[str]:
    return [name_of(group[0]) for group in _grouped(flags)]


def value_of(name: str, flags: Iterable[str]) -> str | None:
    """The last, as for argparse."""
    values = [flag.partition("=")[2] for flag in flags if name_of(flag) == name]
    return values[-1] if values else None


def without(names: Collection[str], flags: Iterable[str]) -> list[str]:
    return [word for group in _grouped(flags) if name_of(group[0]) not in names for word in group]


def refusal(flags: Iterable[str], reserved: Mapping[str, str]) -> str | None:
    """What is wrong with the user's flags, if one of them would work against our own."""
    for name in names_in(flags):
        name = name if name.startswith("--") else name[:2]  # as in -sde
        if name in reserved:
            return f"has {name}, which would work against our own flags. {reserved[name]}"
    return None


def _grouped(words: Iterable[str]) -> list[list[str]]:
    """Each flag with its values."""
    groups: list[list[str]] = []
    for word in words:
        if not groups or _FLAG.match(word):
            groups.append([])
        groups[-1].append(word)
    return groups
