"""`--arch systran_lstm`, `systran_lstm_small` and `systran_lstm_tiny`."""

from typing import Any

import torch
from fairseq.models import FairseqEncoderDecoderModel, register_model
from torch import Tensor

from wmt17_plugin.compat.loading_flag import is_loading_a_checkpoint
from wmt17_plugin.errors import UserError
from wmt17_plugin.extensions import refusals
from wmt17_plugin.extensions.coders import SystranDecoder, SystranEncoder
from wmt17_plugin.extensions.model_options import SystranLSTMConfig, resized
from wmt17_plugin.extensions.search import search_by_word
from wmt17_plugin.io.storage import require_known_format
from wmt17_plugin.nn.fast.arithmetic import Arithmetic
from wmt17_plugin.nn.initialisation import WithoutWeights, adopt, randomise
from wmt17_plugin.nn.network import FORMAT_VERSION, Entries, build_parts, dictionary_checksum
from wmt17_plugin.nn.output import FactoredOutput


@register_model("systran_lstm", dataclass=SystranLSTMConfig)
class SystranLSTMModel(FairseqEncoderDecoderModel):
    """The network of Deng et al. (2017), "SYSTRAN Purely Neural MT Engines for WMT2017"."""

    def __init__(
        self, encoder: SystranEncoder, decoder: SystranDecoder, arithmetic: Arithmetic
    ) -> None:
        super().__init__(encoder, decoder)
        self.arithmetic = arithmetic
        # --store-ema averages every buffer that lacks "version" in its name.
        checksums = [dictionary_checksum(coder.dictionary.symbols) for coder in (encoder, decoder)]
        self.register_buffer("format_version", torch.tensor(FORMAT_VERSION))
        self.register_buffer("dictionary_versions", torch.tensor(checksums))
        self._awaits_weights = False
        randomise(self.parameters())

    @classmethod
    def build_model(cls, cfg: SystranLSTMConfig, task: Any) -> "SystranLSTMModel":
        if not is_loading_a_checkpoint.get():
            refusals.check_new_model(cfg)
            return cls._build(cfg, task)
        with WithoutWeights():
            model = cls._build(cfg, task)
        model._awaits_weights = True
        return model

    @classmethod
    def _build(cls, cfg: SystranLSTMConfig, task: Any) -> "SystranLSTMModel":
        source, target = task.source_dictionary, task.target_dictionary
        entries = (Entries(tuple(each.symbols), each.nspecial) for each in (source, target))
        encoder, decoder, output, arithmetic = build_parts(cfg, *entries)
        return cls(
            SystranEncoder(source, encoder), SystranDecoder(target, decoder, output), arithmetic
        )

    @property
    def has_case_factor(self) -> bool:
        return isinstance(self.decoder.output, FactoredOutput)

    def adapt_beam_search(self, generator: Any) -> None:
        """Called through `compat` when an ensemble's models are ours, and alike in the factor."""
        search_by_word(generator, self.decoder.output)

    def check_training_options(self, cfg: Any) -> None:
        """Called through `compat`, since a model is built without fairseq's other options."""
        refusals.check_training(cfg, self.arithmetic.precision)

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


# Models of their own, not fairseq "architectures", whose sizes fairseq-hydra-train would ignore.
@register_model("systran_lstm_small", dataclass=resized(layers=2, width=256))
class SmallSystranLSTMModel(SystranLSTMModel):
    pass


@register_model("systran_lstm_tiny", dataclass=resized(layers=1, width=64))
class TinySystranLSTMModel(SystranLSTMModel):
    pass
