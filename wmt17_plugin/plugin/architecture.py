"""`--arch systran_lstm`, `systran_lstm_small` and `systran_lstm_tiny`.

These put the network of `wmt17_plugin.model` behind fairseq's interfaces. They also refuse those of
fairseq's options that the network would otherwise ignore without a word.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import fields, make_dataclass
from pathlib import Path
from typing import Any

import torch
from fairseq import models
from fairseq.data import Dictionary
from fairseq.dataclass import FairseqDataclass
from torch import Tensor, nn

from wmt17_plugin.errors import UserError
from wmt17_plugin.fast.network import build_network
from wmt17_plugin.fast.precision import NO_TRAINING_IN_INT8
from wmt17_plugin.io.storage import require_known_format
from wmt17_plugin.model import network
from wmt17_plugin.model.decoder import InputFeedingDecoder
from wmt17_plugin.model.encoder import EncodedSource, SummedEncoder
from wmt17_plugin.model.options import ARCHITECTURES, SHORTLIST, ModelOptions
from wmt17_plugin.model.output import FactoredOutput, Output
from wmt17_plugin.model.packing import Packing
from wmt17_plugin.plugin.command_line import flag
from wmt17_plugin.search.shortlist import Shortlist, load_shortlist, traits_of
from wmt17_plugin.text.encoder import dictionary_checksum

is_loading_a_checkpoint = ContextVar("is_loading_a_checkpoint", default=False)

IncrementalState = dict[str, Any]
DecoderOutput = tuple[Tensor, dict[str, list[Tensor]]]


def _refuse_torchscript(*_: object) -> None:
    raise UserError(
        "systran_lstm has no TorchScript, and torch's dynamic quantisation does not reach it. To "
        "translate quickly, use `wmt17 export` and wmt17_plugin.Translator, with int8."
    )


class SystranEncoder(models.FairseqEncoder):
    # torch.jit.script calls the first, and quantize_dynamic sets the second.
    __prepare_scriptable__ = _refuse_torchscript
    qconfig = property(lambda _: None, _refuse_torchscript)

    def __init__(self, dictionary: Dictionary, network: SummedEncoder) -> None:
        super().__init__(dictionary)
        self.network = network

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None, **_: Any) -> Any:
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            _refuse_torchscript()  # a trace would hold this batch's lengths as constants
        return self.network(src_tokens, src_tokens.eq(self.dictionary.pad()))

    def reorder_encoder_out(self, encoder_out: EncodedSource, new_order: Tensor) -> EncodedSource:
        return encoder_out.select(new_order)


class SystranDecoder(models.FairseqIncrementalDecoder):
    """Its logits are log probabilities already, which fairseq's softmax leaves as they are."""

    def __init__(
        self, dictionary: Dictionary, network: InputFeedingDecoder, output: Output
    ) -> None:
        super().__init__(dictionary)
        self.network, self.output = network, output

    def forward(
        self,
        prev_output_tokens: Tensor,
        encoder_out: EncodedSource,
        incremental_state: IncrementalState | None = None,
        *,
        features_only: bool = False,
        **_: Any,
    ) -> DecoderOutput:
        """Logits [B, T, V] and attention [B, T, S]; T is 1 when decoding incrementally."""
        head = nn.Identity() if features_only else self.output
        if incremental_state is not None:
            features, attention = self._step(prev_output_tokens, encoder_out, incremental_state)
            return head(features)[:, None], {"attn": [attention[:, None]]}
        packing = self.packing(prev_output_tokens)
        features, attention = self.network(prev_output_tokens, packing, encoder_out)
        return packing.unpack(head(features)), {"attn": [packing.unpack(attention)]}

    def extract_features(self, *args: Any, **kwargs: Any) -> DecoderOutput:
        return self.forward(*args, **kwargs, features_only=True)

    def output_layer(self, features: Tensor, **_: Any) -> Any:
        return self.output(features.flatten(0, -2)).unflatten(0, features.shape[:-1])

    def packing(self, prev_output_tokens: Tensor) -> Packing:
        return Packing.of(prev_output_tokens.ne(self.dictionary.pad()))

    def reorder_incremental_state(
        self, incremental_state: IncrementalState, new_order: Tensor
    ) -> None:
        stepper = self.get_incremental_state(incremental_state, "stepper")
        if stepper is not None:
            stepper.keep_hypotheses(new_order)
            stepper.keep_sentences(new_order)  # fairseq gives each hypothesis its own

    def _step(self, tokens: Tensor, source: EncodedSource, state: IncrementalState) -> Any:
        """The last token's features and attention. The first call reads all of the `tokens`."""
        stepper = self.get_incremental_state(state, "stepper")
        if stepper is None:
            stepper = self.network.stepper(source)
            self.set_incremental_state(state, "stepper", stepper)
            for column in tokens[:, :-1].unbind(1):
                stepper.step(column)
        return stepper.step(tokens[:, -1])


def _register(arch: str) -> Any:
    """Register a model of its own. Hydra would ignore the sizes of a fairseq "architecture"."""
    defaults = vars(ARCHITECTURES[arch])
    flags = [
        (option.name, option.type, flag(defaults[option.name], option.metadata["help"]))
        for option in fields(ModelOptions)
    ]
    config = make_dataclass("SystranLSTMConfig", flags, bases=(FairseqDataclass,))
    config.__module__ = __name__  # by which `--help` finds the configs that are ours
    return models.register_model(arch, dataclass=config)


@_register("systran_lstm")
class SystranLSTMModel(models.FairseqEncoderDecoderModel):
    """The network of Deng et al. (2017), "SYSTRAN Purely Neural MT Engines for WMT2017"."""

    # Set by `take_shortcuts`, on the first model of an ensemble.
    takes_shortcuts = False
    shortlist: Shortlist | None = None
    checkpoint: Path | None = None  # that it was loaded from

    def __init__(self, options: ModelOptions, task: Any, awaits_weights: bool) -> None:
        source, target = dictionaries = task.source_dictionary, task.target_dictionary
        entries = (network.Entries(tuple(each.symbols), each.nspecial) for each in dictionaries)
        (encoder, decoder, output), precision = build_network(options, *entries)
        super().__init__(SystranEncoder(source, encoder), SystranDecoder(target, decoder, output))
        self.precision, self._awaits_weights = precision, awaits_weights
        # --store-ema averages every buffer that lacks "version" in its name.
        checksums = [dictionary_checksum(each.symbols) for each in dictionaries]
        self.register_buffer("format_version", torch.tensor(network.FORMAT_VERSION))
        self.register_buffer("dictionary_versions", torch.tensor(checksums))
        network.randomise(self.parameters(), network.weight_range(options))

    @classmethod
    def build_model(cls, cfg: Any, task: Any) -> "SystranLSTMModel":
        options = ModelOptions(*(getattr(cfg, each.name) for each in fields(ModelOptions)))
        if is_loading_a_checkpoint.get():
            with network.WithoutWeights():
                return cls(options, task, awaits_weights=True)
        if options.precision == "int8":
            raise UserError(NO_TRAINING_IN_INT8)
        if options.no_case_factor and options.case_embed_dim != ModelOptions.case_embed_dim:
            raise UserError("--no-case-factor leaves no case to embed. Drop --case-embed-dim.")
        return cls(options, task, awaits_weights=False)

    @property
    def has_case_factor(self) -> bool:
        return isinstance(self.decoder.output, FactoredOutput)

    def parts(self) -> network.Network:
        return network.Network(self.encoder.network, self.decoder.network, self.decoder.output)

    def runtime_precision(self) -> str | None:
        """That in which ONNX Runtime is to run it, if at all.

        A plugin's subclass has code that no key covers.
        """
        precision, weight = self.precision, next(self.parameters())
        is_final = self.checkpoint and precision.only_decodes and type(self).__module__ == __name__
        is_tuned = self.decoder.network.options.implementation == "tuned"
        if is_final and is_tuned and weight.is_cpu and precision.applies_to(weight):
            return {"fp32": "fp32", "int8": "int8", "auto": "int8"}.get(precision.name)
        return None

    def take_shortcuts(self, checkpoints: Sequence[str]) -> None:
        """Search as `wmt17 translate` does: with pruning, and the checkpoints' shortlists."""
        symbols = self.encoder.dictionary.symbols, self.decoder.dictionary.symbols
        paths = list(dict.fromkeys(Path(name).with_name(SHORTLIST) for name in checkpoints))
        self.takes_shortcuts = True
        self.shortlist = load_shortlist(paths, traits_of(*symbols, self.has_case_factor))

    def check_training(self, cfg: Any) -> None:
        _refuse_tpu(cfg)
        if (cfg.common.fp16 or cfg.common.amp) and self.precision.name == "bf16":
            raise UserError("--fp16 and --amp choose their own precision. Drop --precision bf16.")
        if getattr(cfg.criterion, "_name", None) == "adaptive_loss":
            raise UserError("systran_lstm has no adaptive softmax. Use factored_cross_entropy.")
        if cfg.common.quantization_config_path:
            raise UserError(
                "systran_lstm cannot be trained with --quantization-config-path. Drop it, and "
                "generate with --model-overrides \"{'precision': 'int8'}\"."
            )

    def prepare_for_inference_(self, cfg: Any) -> None:
        _refuse_tpu(cfg)
        # A precision that only the checkpoint names was its training's, and gives way to --fp16.
        name = self.precision.name
        is_asked_for = "precision" in str(cfg.common_eval.model_overrides)
        if cfg.common.fp16 and is_asked_for and name in ("bf16", "int8"):
            raise UserError(f"--fp16 and the precision {name} exclude each other. Drop one.")
        if cfg.generation.retain_dropout:
            raise UserError(
                "systran_lstm decodes without dropout. Drop --retain-dropout, and use --sampling "
                "for varied translations."
            )
        super().prepare_for_inference_(cfg)

    def make_generation_fast_(self, **kwargs: Any) -> None:
        super().make_generation_fast_(**kwargs)
        self.precision.only_decodes = True

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor,
        prev_output_tokens: Tensor,
        scored_target: Tensor | None = None,
        with_total: bool = False,
        sampled_words: int = 0,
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
            features, packing.pack(scored_target), with_total, sampled_words
        )
        return [None if each is None else packing.unpack(each[:, None]) for each in scores]

    def load_state_dict(self, state_dict: dict[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        if self._awaits_weights:
            self._awaits_weights = False
            network.adopt(self, state_dict)
        return super().load_state_dict(state_dict, *args, **kwargs)

    def upgrade_state_dict_named(self, state_dict: dict[str, Tensor], name: str) -> None:
        super().upgrade_state_dict_named(state_dict, name)
        if "format_version" not in state_dict:
            return  # --store-ema's partial state, or another model's, which strict loading refuses
        version = int(state_dict["format_version"])
        require_known_format("The checkpoint", version, network.FORMAT_VERSION)
        if state_dict["dictionary_versions"].tolist() != self.dictionary_versions.tolist():
            raise UserError(
                "The checkpoint was trained with other dictionaries than this data-bin's. Check "
                "the direction, or binarise with the model's own (--srcdict and --tgtdict)."
            )


@_register("systran_lstm_small")
class SmallSystranLSTMModel(SystranLSTMModel):
    """The same network, with the sizes that `ARCHITECTURES` has under this name."""


@_register("systran_lstm_tiny")
class TinySystranLSTMModel(SystranLSTMModel):
    """The smallest of the three, for trials and tests."""


def is_ours(model: nn.Module) -> bool:
    """This also sees through the wrapper of a distributed training."""
    return hasattr(model, "has_case_factor")


def _refuse_tpu(cfg: Any) -> None:
    if cfg.common.tpu or cfg.common.bf16:
        raise UserError(
            "fairseq's --bf16 and --tpu are for TPUs, on which systran_lstm does not run. Train "
            "with --precision bf16, or generate with --model-overrides \"{'precision': 'bf16'}\"."
        )
