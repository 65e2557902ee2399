"""`--arch systran_lstm`, `systran_lstm_small` and `systran_lstm_tiny`."""

from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import fields, make_dataclass
from typing import Any

import torch
from fairseq import models
from fairseq.dataclass import FairseqDataclass
from fairseq.models import FairseqEncoderDecoderModel, register_model
from fairseq.trainer import Trainer
from torch import Tensor

from wmt17_plugin.compat.patching import replaces
from wmt17_plugin.errors import UserError
from wmt17_plugin.extensions import refusals
from wmt17_plugin.extensions.command_line import flag
from wmt17_plugin.extensions.encoder_decoder import SystranDecoder, SystranEncoder
from wmt17_plugin.io.storage import require_known_format
from wmt17_plugin.nn.initialisation import WithoutWeights, adopt, randomise, weight_range
from wmt17_plugin.nn.network import FORMAT_VERSION, Entries, build_parts, dictionary_checksum
from wmt17_plugin.nn.options import ARCHITECTURES, ModelOptions
from wmt17_plugin.nn.output import FactoredOutput
from wmt17_plugin.nn.self_check import checked
from wmt17_plugin.nn.shortlist import Shortlist

_is_loading_a_checkpoint = ContextVar("is_loading_a_checkpoint", default=False)


def _register(arch: str) -> Any:
    """As a model of its own, and not a fairseq "architecture", whose sizes hydra would ignore."""
    flags = []
    for option in fields(ModelOptions):
        default = getattr(ARCHITECTURES[arch], option.name)
        help = f"{option.metadata['help']} (default: {default})"
        flags.append((option.name, option.type, flag(default, help)))
    config = make_dataclass("SystranLSTMConfig", flags, bases=(FairseqDataclass,))
    config.__module__ = __name__  # by which `--help` finds the configs that are ours
    return register_model(arch, dataclass=config)


@_register("systran_lstm")
class SystranLSTMModel(FairseqEncoderDecoderModel):
    """The network of Deng et al. (2017), "SYSTRAN Purely Neural MT Engines for WMT2017"."""

    # See shortcuts.py.
    takes_shortcuts = False
    shortlist: Shortlist | None = None

    def __init__(self, options: ModelOptions, task: Any, awaits_weights: bool) -> None:
        source, target = dictionaries = task.source_dictionary, task.target_dictionary
        entries = (Entries(tuple(each.symbols), each.nspecial) for each in dictionaries)
        encoder, decoder, output, arithmetic = build_parts(checked(options), *entries)
        super().__init__(SystranEncoder(source, encoder), SystranDecoder(target, decoder, output))
        self.arithmetic, self._awaits_weights = arithmetic, awaits_weights
        # --store-ema averages every buffer that lacks "version" in its name.
        checksums = [dictionary_checksum(each.symbols) for each in dictionaries]
        self.register_buffer("format_version", torch.tensor(FORMAT_VERSION))
        self.register_buffer("dictionary_versions", torch.tensor(checksums))
        randomise(self.parameters(), weight_range(options))

    @classmethod
    def build_model(cls, cfg: Any, task: Any) -> "SystranLSTMModel":
        options = ModelOptions(*(getattr(cfg, each.name) for each in fields(ModelOptions)))
        is_loading = _is_loading_a_checkpoint.get()
        if not is_loading:
            refusals.check_new_model(options)
        with WithoutWeights() if is_loading else nullcontext():
            return cls(options, task, awaits_weights=is_loading)

    @property
    def has_case_factor(self) -> bool:
        return isinstance(self.decoder.output, FactoredOutput)

    def prepare_for_inference_(self, cfg: Any) -> None:
        refusals.check_generation(cfg, self.arithmetic.precision)
        super().prepare_for_inference_(cfg)

    def make_generation_fast_(self, **kwargs: Any) -> None:
        super().make_generation_fast_(**kwargs)
        self.arithmetic.only_decodes = True

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor,
        prev_output_tokens: Tensor,
        scored_target: Tensor | None = None,
        with_total: bool = False,
        **kwargs: Any,
    ) -> Any:
        """fairseq's logits or, given `scored_target`, the output layer's `target_log_probs`.

        The criterion comes through here because distributed training hooks only `forward`.
        """
        if scored_target is None:
            return super().forward(src_tokens, src_lengths, prev_output_tokens, **kwargs)
        packing = self.decoder.packing(prev_output_tokens)
        features, _ = self.decoder.network(prev_output_tokens, packing, self.encoder(src_tokens))
        scores = self.decoder.output.target_log_probs(
            features, packing.pack(scored_target), with_total
        )
        return [None if each is None else packing.unpack(each[:, None]) for each in scores]

    def load_state_dict(self, state_dict: dict[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        if self._awaits_weights:
            self._awaits_weights = False
            adopt(self, state_dict)
        return super().load_state_dict(state_dict, *args, **kwargs)

    def upgrade_state_dict_named(self, state_dict: dict[str, Tensor], name: str) -> None:
        super().upgrade_state_dict_named(state_dict, name)
        if "format_version" not in state_dict:
            return  # --store-ema's partial state, or another model's, which strict loading refuses
        require_known_format("The checkpoint", int(state_dict["format_version"]), FORMAT_VERSION)
        if state_dict["dictionary_versions"].tolist() != self.dictionary_versions.tolist():
            raise UserError(
                "The checkpoint was trained with other dictionaries than this data-bin's. Check "
                "the direction, or binarise with the model's own (--srcdict and --tgtdict)."
            )


@_register("systran_lstm_small")
class SmallSystranLSTMModel(SystranLSTMModel):
    pass


@_register("systran_lstm_tiny")
class TinySystranLSTMModel(SystranLSTMModel):
    pass


@replaces(models, "build_model")
def _note_whether_loading(stock: Any, cfg: Any, task: Any, from_checkpoint: bool = False) -> Any:
    """fairseq knows, but does not tell the model. Random weights would double a load's memory."""
    previous = _is_loading_a_checkpoint.set(from_checkpoint)
    try:
        return stock(cfg, task, from_checkpoint)
    finally:
        _is_loading_a_checkpoint.reset(previous)


@replaces(Trainer, "__init__")
def _check_the_training(
    stock: Any, trainer: Any, cfg: Any, task: Any, model: Any, *args: Any, **kw: Any
) -> None:
    """A model is built from its own options alone, so it cannot refuse one of the training's."""
    if hasattr(model, "has_case_factor"):
        refusals.check_training(cfg, model.arithmetic.precision)
    stock(trainer, cfg, task, model, *args, **kw)
