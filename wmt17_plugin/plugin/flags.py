"""Asking fairseq's own parsers what flags mean, and which flags would give a checkpoint's options.

`TrialModel` goes further, and tries the flags on a made-up sentence. The recipe does that in a
process of its own: see recipe/validation.py.
"""

import tempfile
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

import torch
from fairseq import checkpoint_utils, models, optim, options, registry, tasks, utils
from fairseq.data import LanguagePairDataset
from fairseq.dataclass.configs import OptimizationConfig
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.logging import metrics
from fairseq.models.nat import FairseqNATModel
from fairseq.trainer import Trainer

from wmt17_plugin.errors import UserError
from wmt17_plugin.model.options import ARCHITECTURES, flag_name

# The options of every training that say how a model was trained, beside those of optimization.
_OF_BATCHES = ("max_tokens", "batch_size", "required_batch_size_multiple", "fp16", "amp")
_OF_VALIDATION = ("patience", "skip_invalid_size_inputs_valid_test")
_OF_THE_METRIC = ("best_checkpoint_metric", "maximize_best_checkpoint_metric")
# fairseq's own registries, which grow when a user's plugin is loaded.
_KINDS = ("criterion", "optimizer", "lr_scheduler")
_PARTS = {"task": tasks.TASK_REGISTRY} | {x: registry.REGISTRIES[x]["registry"] for x in _KINDS}
# These belong to the direction or the data, and not to the way of training.
_OF_THE_DATA = ("_lang", "_path", "upsample_primary", "load_alignments")
_PLAIN_TASKS = ("translation", "moore_lewis", "translation_by_sentence")
_POSITIONS = ("max_source_positions", "max_target_positions")
# These only shaped how a model began, or how it is run.
_NOT_ARCHITECTURE = ("precision", "implementation", "pretrained_checkpoint")
_PARSERS = {"train": options.get_training_parser, "generate": options.get_generation_parser}


def parse_generation_flags(flags: Sequence[str]) -> Namespace:
    return _parse("generate", flags)[0]


def unknown_parts(saved: Mapping[str, Any]) -> dict[str, str]:
    """The task, criterion, optimizer or scheduler that came from a plugin which is not loaded."""
    named = {kind: name for kind in _PARTS if (name := saved.get(kind))}
    return {kind: name for kind, name in named.items() if name not in _PARTS[kind]}


def training_flags(saved: Mapping[str, Any]) -> list[str]:
    """Those that train a model as the one with the `saved` options was, on any data."""
    if not _has_its_metric(saved):
        saved = {**saved, **dict.fromkeys(_OF_THE_METRIC)}
    parts = [kind for kind in _PARTS if saved.get(kind) in _PARTS[kind]]
    chosen = ["arch", *(kind for kind in parts if saved[kind] not in _PLAIN_TASKS)]
    flags = {name: f"{flag_name(name)}={saved[name]}" for name in chosen}
    general = {action.dest for action in options.get_training_parser()._actions}
    general -= {each.name for each in fields(OptimizationConfig)}
    general -= {*_OF_BATCHES, *_OF_VALIDATION, *_OF_THE_METRIC}
    while True:  # one flag may move another's default, as the encoder's width does the decoder's
        parsed, parser = _parse("train", flags.values())
        differing = {
            action.dest: _flag(action, value)
            for action in parser._actions
            if action.option_strings
            and action.dest not in {*general, *flags}
            and not action.dest.endswith(_OF_THE_DATA)
            and (value := saved.get(action.dest)) is not None
            and _text(value) != _text(getattr(parsed, action.dest, None))
            and (action.nargs != 0 or value == action.const)
        }
        if not differing:
            return list(flags.values())
        flags |= differing


def _has_its_metric(saved: Mapping[str, Any]) -> bool:
    """Whether validation still reports it, without the parts that are left out."""
    metric = saved.get("best_checkpoint_metric")
    is_stock = metric in ("loss", "ppl") or (metric == "bleu" and bool(saved.get("eval_bleu")))
    return is_stock or not unknown_parts(saved).keys() & {"task", "criterion"}


def _flag(action: Action, value: object) -> str:
    name = max(action.option_strings, key=lambda each: each[2:].replace("-", "_") == action.dest)
    return name if action.nargs == 0 else f"{name}={_text(value)}"


def _text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _parse(command: str, flags: Iterable[str]) -> tuple[Namespace, ArgumentParser]:
    """The options, and the parser, to which fairseq has added the flags of the chosen parts."""

    def refuse(message: str) -> NoReturn:
        raise UserError(message)

    parser = _PARSERS[command]()
    parser.error = refuse
    return options.parse_args_and_arch(parser, ["data-bin", *flags]), parser


def begin(user_dir: Path | None) -> list[str]:
    """Load the user's plugin, and return the names that `--arch` takes."""
    torch.set_num_threads(1)
    utils.import_user_module(Namespace(user_dir=user_dir and str(user_dir)))
    return sorted(models.ARCH_MODEL_REGISTRY)


def translates(arch: str) -> bool:
    """Whether its class is that of an encoder with a decoder that writes from left to right."""
    kind = models.ARCH_MODEL_REGISTRY[arch]
    is_encoder_decoder = issubclass(kind, models.FairseqEncoderDecoderModel)
    return is_encoder_decoder and not issubclass(kind, FairseqNATModel)


def known_flags(command: str, arguments: Sequence[str]) -> set[str]:
    """They depend on the architecture, the optimizer and the criterion among `arguments`."""
    return set(_parse(command, arguments)[1]._option_string_actions)


def architecture_flags(checkpoint: Path) -> tuple[str, list[str]]:
    """The `--arch` of a checkpoint, and the flags with which that builds its model again."""
    cfg = checkpoint_utils.load_checkpoint_to_cpu(str(checkpoint))["cfg"]
    task, saved = (_as_dict(cfg[section]) for section in ("task", "model"))
    arch = saved.get("arch") or saved["_name"]
    if arch not in models.ARCH_MODEL_REGISTRY:
        return arch, []
    own = {name: saved.get(name) for name in _options_of(arch) if name not in _NOT_ARCHITECTURE}
    flags = training_flags({**own, "arch": arch})[1:]
    if arch not in ARCHITECTURES:  # learned positions are among the weights
        limits = {flag_name(name): saved.get(name) or task.get(name) for name in _POSITIONS}
        flags += [f"{flag}={limit}" for flag, limit in limits.items() if limit]
    return arch, list(dict.fromkeys(flags))


def contradicted(arch: str, flags: Sequence[str], more: Sequence[str]) -> bool:
    """Whether the flags `more` would build another model than `flags` do."""
    before, _ = _parse("train", [f"--arch={arch}", *flags])
    after, _ = _parse("train", [f"--arch={arch}", *flags, *more])
    names = {*_POSITIONS, *_options_of(arch)}
    fixed = (name for name in names if "drop" not in name and name != "implementation")
    return any(getattr(before, name, None) != getattr(after, name, None) for name in fixed)


class TrialModel:
    """A model built as fairseq-train would, on the CPU."""

    def __init__(
        self, arguments: Sequence[str], dictionaries: Mapping[str, str], weights: Path | None
    ) -> None:
        """`dictionaries` has each language's as text, the source's first."""
        self._dictionaries = dictionaries
        self._cfg, self._task = self._set_up("train", arguments)
        self._model = self._task.build_model(self._cfg.model)
        if weights:
            state = checkpoint_utils.load_checkpoint_to_cpu(str(weights))
            self._model.load_state_dict(state["model"], strict=True, model_cfg=self._cfg.model)

    def sizes(self) -> dict[str, int]:
        """The fields of the recipe's `NetworkSize`."""
        tables = {m.weight for m in self._model.modules() if isinstance(m, torch.nn.Embedding)}
        words = len(self._task.target_dictionary)
        weights = list(self._model.parameters())
        hidden = [w for w in weights if w.dim() > 1 and w not in tables and len(w) != words]
        width = min((each.size(1) for each in tables), default=0)
        return {
            "parameters": sum(each.numel() for each in weights),
            "multiplied": sum(each.numel() for each in hidden) + words * width,
            "states": 2 * (sum(map(len, hidden)) + words),
            "orthogonalised": sum(each.numel() * min(each.shape) for each in hidden),
        }

    def longest_source(self) -> int:
        """In subwords, without the </s>."""
        limits = (self._task.max_positions(), self._model.max_positions())
        return int(utils.resolve_max_positions(*limits)[0]) - 1

    def validate(self) -> None:
        criterion = self._task.build_criterion(self._cfg.criterion)
        trainer = Trainer(self._cfg, self._task, self._model, criterion)
        with metrics.aggregate(new_root=True) as meters:
            trainer.valid_step(self._batch())
        if "ppl" not in meters.get_smoothed_values():
            raise UserError("its criterion gives no perplexity, which the schedule follows")

    def update(self) -> None:
        """One weight alone, since a real update would need four times the model's memory."""
        if min(self._cfg.optimization.update_freq) < 1:
            raise UserError("argument --update-freq: it must be 1 or more")
        weight = torch.nn.Parameter(torch.ones(1))
        weight.sum().backward()  # type: ignore[no-untyped-call]
        optimizer = optim.build_optimizer(self._cfg.optimizer, [weight])
        optim.lr_scheduler.build_lr_scheduler(self._cfg.lr_scheduler, optimizer)
        optimizer.step()

    def generate(self, arguments: Sequence[str]) -> None:
        cfg, task = self._set_up("generate", arguments)
        cfg.generation.max_len_a, cfg.generation.max_len_b = 0, cfg.generation.min_len + 2
        self._model.prepare_for_inference_(cfg)
        generator = task.build_generator([self._model], cfg.generation)
        task.inference_step(generator, [self._model], self._batch())

    def _set_up(self, command: str, arguments: Sequence[str]) -> tuple[Any, Any]:
        source, target = self._dictionaries
        with tempfile.TemporaryDirectory() as data_bin:
            for lang, text in self._dictionaries.items():
                Path(data_bin, f"dict.{lang}.txt").write_text(text, encoding="utf-8")
            given = [f"--source-lang={source}", f"--target-lang={target}", *arguments]
            parsed, _ = _parse(command, given)
            parsed.data = data_bin
            # The stages may run on other machines, which have a GPU.
            parsed.cpu, parsed.distributed_world_size = True, 1
            parsed.fp16 = parsed.memory_efficient_fp16 = parsed.amp = False
            cfg = convert_namespace_to_omegaconf(parsed)
            return cfg, tasks.setup_task(cfg.task)

    def _batch(self) -> Any:
        source, target = self._task.source_dictionary, self._task.target_dictionary
        lines = [torch.tensor([*range(source.nspecial, source.nspecial + 3), source.eos()])]
        pairs = LanguagePairDataset(lines, [4], source, lines, [4], target)
        return pairs.collater([pairs[0]])


def _options_of(arch: str) -> list[str]:
    parser = ArgumentParser(add_help=False)
    models.ARCH_MODEL_REGISTRY[arch].add_args(parser)
    return [action.dest for action in parser._actions]


def _as_dict(section: Any) -> dict[str, Any]:
    return vars(section) if isinstance(section, Namespace) else dict(section or {})
