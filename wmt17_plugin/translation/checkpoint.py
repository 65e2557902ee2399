"""A checkpoint of fairseq, of any architecture and release, read and written without fairseq.

`Checkpoint` says what one is: its options, its direction and its longest sentence. It also says
whether it fits some dictionaries, and whether it can back-translate. A user's checkpoint never runs
code: torch unpickles only its weights and plain values, and an option that fairseq would evaluate
is refused unless it is a plain value too.
"""

import ast
import copy
import re
import zipfile
from argparse import Namespace
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import torch

from wmt17_plugin.compat.safe_loading import allow_checkpoint_types, explaining_refusals
from wmt17_plugin.environment.installer import require_recent_torch
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import require_known_format, staged
from wmt17_plugin.model.network import FORMAT_VERSION
from wmt17_plugin.model.options import ARCHITECTURES, ModelOptions
from wmt17_plugin.translation.manifest import Dictionary

SIDES = ("source", "target")
CHECKSUMS = "dictionary_checksums"  # which exporting adds to the state of another architecture
NO_LIMIT = 1_000_000

_HALVES = {"source": "encoder", "target": "decoder"}
_SECTIONS = "common checkpoint dataset optimization task criterion optimizer lr_scheduler model"
# Any other task may add symbols to its dictionaries, such as a tag for each language.
_PLAIN_TASKS = ("translation", "translation_lev", "translation_by_sentence", "moore_lewis")
_MULTILINGUAL_TASKS = (
    "translation_from_pretrained_bart",
    "translation_multi_simple_epoch",
    "multilingual_translation",
    "semisupervised_translation",
    "online_backtranslation",
)
# What such a task must be told, to put the same tags around a sentence as in training.
_TAG_OPTIONS = "langs lang_pairs lang_tok_style lang_tok_replacing_bos_eos prepend_bos"
_TAG_OPTIONS += " encoder_langtok decoder_langtok langtoks langtoks_specs"


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The state of any model. For one that fairseq will load, use `Checkpoint.read`."""
    require_recent_torch()
    allow_checkpoint_types()
    with explaining_refusals(path):
        can_be_mapped = zipfile.is_zipfile(path)  # as from torch 1.6 on
        state = torch.load(path, "cpu", weights_only=True, mmap=can_be_mapped)
    if not (isinstance(state, dict) and isinstance(state.get("model"), dict)):
        raise UserError(f"{path} is not a checkpoint of fairseq. Give one.")
    if isinstance(state.get("extra_state"), dict):
        state["extra_state"].pop("train_meters", None)
    # Neither those nor the config keep the stand-ins of compat/safe_loading.py.
    return state | {key: copy.deepcopy(state[key]) for key in ("cfg", "args") if key in state}


def write_checkpoint(state: dict[str, Any], path: Path) -> None:
    """Every model that we make is written here, so none has weights that are not finite."""
    for name, weights in state["model"].items():
        # fairseq's sinusoidal embeddings save one uninitialised number, for its type alone.
        if not name.endswith("._float_tensor") and not weights.isfinite().all():
            raise UserError(
                f"The weights {name} are not finite, so no model is written. The training "
                "diverged: repeat it at a lower learning rate, or take an earlier checkpoint."
            )
    with staged(path) as temporary, temporary.open("wb") as stream:
        try:
            torch.save(state, stream)
        except RuntimeError as error:  # which is how torch reports a full disk
            raise error.__context__ or error from None


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    state: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """Refuses all but a translation model that fairseq can safely load."""
        found = cls(path, read_checkpoint(path))
        try:
            architecture, weights = found.architecture, found.state["model"]
            if found.is_ours:
                version, (_, _) = weights["format_version"], weights["dictionary_versions"]
                require_known_format(str(path), int(version), FORMAT_VERSION)
            has_both = all(any(f"{x}." in name for name in weights) for x in _HALVES.values())
        except (AttributeError, KeyError, TypeError, IndexError, ValueError):
            raise UserError(f"{path} is not a checkpoint of fairseq. Give one.") from None
        if not has_both:
            raise UserError(
                f"{path} is a checkpoint of {architecture}, which has no encoder and decoder. Give "
                "that of a translation model."
            )
        _require_plain_options(found.state, path)
        if found.is_ours:
            given = {name for name, value in found.section("model").items() if value}
            for name in given - {"_name", *vars(ModelOptions())}:
                raise UserError(
                    f"{path} has the model option {name}, which this wmt17_plugin lacks. Use the "
                    "code that trained it."
                )
        return found

    def section(self, name: str) -> dict[str, Any]:
        """A section of its config, not a copy. Up to fairseq 0.10, `args` held all of them."""
        found = self.state.get("args") or (self.state.get("cfg") or {}).get(name) or {}
        return found if isinstance(found, dict) else vars(found)

    @cached_property
    def options(self) -> dict[str, Any]:
        """All that are set, by the names of fairseq-train's flags."""
        found: dict[str, Any] = {}
        for name in _SECTIONS.split():
            if not self.state.get("args") and (choice := self.section(name).get("_name")):
                found["arch" if name == "model" else name] = choice
            found |= _flattened(self.section(name))
        return found

    @property
    def architecture(self) -> str:
        return str(self.options["arch"])

    @property
    def task(self) -> str:
        return str(self.options.get("task", "translation"))

    @property
    def is_ours(self) -> bool:
        """Whether it runs without fairseq.

        A plugin's architecture that builds on ours has code of its own, and so has a task that adds
        language tags.
        """
        return self.architecture in ARCHITECTURES and not self.is_multilingual

    @property
    def is_multilingual(self) -> bool:
        return self.task in _MULTILINGUAL_TASKS

    @property
    def has_case_factor(self) -> bool:
        return "decoder.output.variant_bias" in self.state["model"]

    @property
    def longest_sentence(self) -> int:
        """The most subwords that its flags give it positions for, on either side."""
        if self.architecture.startswith("systran_lstm"):
            return NO_LIMIT
        limits = (self.options.get(f"max_{side}_positions") or NO_LIMIT for side in SIDES)
        # </s> takes a position, and fconv counts two more that no subword can have.
        # A language's tag takes one more, and mBART may add <s>.
        taken = 3 if self.architecture.startswith("fconv") or self.is_multilingual else 1
        return int(min(limits)) - taken

    @property
    def recorded_direction(self) -> tuple[str, str] | None:
        """fairseq records one only if it was given -s and -t."""
        source, target = (self.options.get(f"{side}_lang") for side in SIDES)
        return (source, target) if source and target else None

    @property
    def direction(self) -> tuple[str, str] | None:
        """The recorded direction, or else that of its data-bin, if that can still be found."""
        data, save_dir = (Path(self.options.get(x, "").split(":")[0]) for x in ("data", "save_dir"))
        if not data.is_absolute():  # both are relative to where the training was started
            path = self.path.resolve()
            start = next((each for each in path.parents if each / save_dir == path.parent), None)
            if start is None or save_dir.is_absolute():
                return self.recorded_direction
            data = start / data
        return self.recorded_direction or _binarised_direction(data)

    def direction_among(
        self, folder: Path, given: Sequence[str | None], known: Collection[str] | None
    ) -> tuple[str, str]:
        """The direction that is `given` or recorded, or else the one whose dictionaries fit.

        `folder` has the dictionaries, or is the one for every language. Only those of `known`
        languages count, if there are any.
        """
        recorded = self.recorded_direction or (None, None)
        if any(lang and lang == other for lang, other in zip(given, recorded[::-1], strict=True)):
            raise UserError(
                f"The checkpoint was trained from {recorded[0]} to {recorded[1]}. Correct "
                "--source-lang and --target-lang, or leave them out."
            )
        paths = {path.stem.removeprefix("dict."): path for path in folder.glob("dict.*.txt")}
        if folder.is_file():
            paths = dict.fromkeys(filter(None, (*given, *recorded)), folder)
        paths = {k: paths[k] for k in sorted(paths) if k in (known or paths)}
        if all(given):  # a multilingual model may come with a hundred
            paths = {k: path for k, path in paths.items() if k in given}
        found = {k: Dictionary.load(path) for k, path in paths.items()}
        fitting = []
        for side, lang, its_own in zip(SIDES, given, recorded, strict=True):
            lang = lang or (its_own if its_own in found else None)
            faults = {k: self._mismatch(side, found[k]) for k in found if lang in (None, k)}
            if all(faults.values()) and (faults or folder.is_dir()):
                reasons = "; ".join(f"{paths[k].name}: {x}" for k, x in faults.items())
                raise UserError(
                    f"{folder} lacks the checkpoint's {side} dictionary ({reasons or 'no file'}). "
                    "Give its data-bin as --dictionaries, and what encoded that data."
                )
            fitting.append([k for k, fault in faults.items() if not fault])
        directions = [(source, target) for source, target in product(*fitting) if source != target]
        if len(directions) > 1:
            directions = [each for each in directions if each == _binarised_direction(folder)]
        if not directions:
            raise UserError(
                f"The dictionaries in {folder} do not show two languages and their order, so give "
                "--source-lang and --target-lang, which must differ."
            )
        return directions[0]

    def _mismatch(self, side: str, dictionary: Dictionary) -> str | None:
        """How the dictionary differs from the one that it was trained with, as far as it shows."""
        weights = self.state["model"]
        if (embedding := weights.get(f"{_HALVES[side]}.embed_tokens.weight")) is not None:
            size, trained = len(dictionary.symbols), len(embedding)
            if size > trained or (size < trained and self.task in _PLAIN_TASKS):
                return f"it has {size:,} entries with fairseq's own four, and the model {trained:,}"
        sums = weights["dictionary_versions"] if self.is_ours else self.state.get(CHECKSUMS, [])
        if len(sums) and int(sums[SIDES.index(side)]) != dictionary.checksum():
            return "its entries are not the same"
        return None

    def require_dictionaries(self, source: Dictionary, target: Dictionary) -> None:
        for side, dictionary in zip(SIDES, (source, target), strict=True):
            if reason := self._mismatch(side, dictionary):
                raise UserError(
                    f"{dictionary.path} is not the {side} dictionary of {self.path}: {reason}. "
                    "Check the direction, and give or restore the one that it was trained with."
                )

    def back_translation_options(self) -> dict[str, object]:
        """What fairseq-generate must be told of a model folder's task, by its flags' names."""
        if self.task == "translation_lev":
            raise UserError(
                f"{self.path} is a non-autoregressive model, which cannot back-translate here. Use "
                "an autoregressive one, or make the pairs' sources with `wmt17 translate`."
            )
        if not self.is_multilingual:
            return {}
        saved = {name: self.section("task").get(name) or None for name in _TAG_OPTIONS.split()}
        lists = {name: ",".join(each) for name, each in saved.items() if isinstance(each, list)}
        return {"task": self.task} | saved | lists


def _binarised_direction(data_bin: Path) -> tuple[str, str] | None:
    """The direction in names like train.en-de.de.bin. Without -s and -t, fairseq trains that."""
    names = (re.match(r"[^.]+\.(\w+)-(\w+)\.", path.name) for path in data_bin.glob("*"))
    directions = {(name[1], name[2]) for name in names if name}
    return directions.pop() if len(directions) == 1 else None


# The options that fairseq 0.12.2's models, tasks and optimizers evaluate, or that its parser does
# when we repeat them as flags.
_EVALUATED = re.compile(
    r"(en|de)coder_(layers|attention|kernel_size_list)|self_attention|project_input|gated_attention"
    r"|downsample|pretrained|adaptive_(softmax|input)_cutoff|character_filters"
    r"|((en|de)coder_)?xformers_att_config|conv_(feature|aggregator)_layers"
    r"|pipeline_((en|de)coder_)?(balance|devices)|left_pad_(source|target)|wer_args"
    r"|extra_data|extra_lang_pairs|langtoks|sampling_weights"
    r"|(adam|adamax|lamb)_betas|adafactor_eps|lr|update_freq|phase_ratio"
)
_LITERALS = (ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Load)
_ARITHMETIC = (ast.BinOp, ast.Add, ast.Mult, ast.UnaryOp, ast.USub)
_REFERENCE = re.compile(r"\$\{[\w.]+\}")  # omegaconf's, to another option


def _require_plain_options(state: Mapping[str, Any], path: Path) -> None:
    """fairseq passes some of a checkpoint's options to eval(), so they may hold only values."""
    for keys, value in _leaves({name: state.get(name) for name in ("args", "cfg")}, ()):
        # hydra's `encoder.layers` is also known as `encoder_layers`.
        is_evaluated = any(_EVALUATED.fullmatch("_".join(keys[-n:])) for n in (1, 2))
        # A resolver, as in ${oc.create:…}, could make a whole section of any string.
        has_resolver = isinstance(value, str) and "${" in _REFERENCE.sub("", value)
        if has_resolver or (is_evaluated and not _is_plain(keys[-1], value)):
            raise UserError(
                f"{path} has {value!r:.80} as its option {'.'.join(keys[1:])}, which fairseq could "
                "run as code. If you trust the file, save it with a plain value there."
            )


def _leaves(value: object, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    if isinstance(value, Namespace):
        value = vars(value)
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _leaves(each, (*keys, str(key)))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _leaves(each, keys)
    else:
        yield keys, value


def _is_plain(name: str, value: object) -> bool:
    if not isinstance(value, str):
        return value is None or isinstance(value, int | float)  # eval() also takes bytes
    if name == "pretrained":  # or fconv_self_att would build another checkpoint's model too
        return value in ("", "False", "0")
    if "${" in value:  # an option of the same name is checked in its own place
        return bool(_REFERENCE.fullmatch(value)) and value.endswith(f".{name}}}")
    try:
        expression = ast.parse(value.strip() or "None", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    if isinstance(expression, ast.Constant):  # fairseq unquotes some options before it runs them
        return not isinstance(expression.value, str | bytes)
    return all(isinstance(node, _LITERALS + _ARITHMETIC) for node in ast.walk(expression))


def _flattened(section: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """hydra's `encoder.layers` is the flag --encoder-layers."""
    found: dict[str, Any] = {}
    for name, value in section.items():
        if isinstance(value, dict):
            found |= _flattened(value, f"{prefix}{name}_")
        elif value is not None:
            found[prefix + name] = value
    return found
