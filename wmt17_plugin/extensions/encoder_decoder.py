"""Our encoder and decoder behind fairseq's interfaces."""

from typing import Any

from fairseq.data import Dictionary
from fairseq.models import FairseqEncoder, FairseqIncrementalDecoder
from torch import Tensor, nn

from wmt17_plugin.nn.decoder import InputFeedingDecoder
from wmt17_plugin.nn.encoder import EncodedSource, SummedEncoder
from wmt17_plugin.nn.output import FactoredOutput, UnfactoredOutput
from wmt17_plugin.nn.packing import Packing

IncrementalState = dict[str, Any]
DecoderOutput = tuple[Tensor, dict[str, list[Tensor]]]


class SystranEncoder(FairseqEncoder):
    def __init__(self, dictionary: Dictionary, network: SummedEncoder) -> None:
        super().__init__(dictionary)
        self.network = network

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None, **_: Any) -> Any:
        return self.network(src_tokens, src_tokens.eq(self.dictionary.pad()))

    def reorder_encoder_out(self, encoder_out: EncodedSource, new_order: Tensor) -> EncodedSource:
        return encoder_out.select(new_order)


class SystranDecoder(FairseqIncrementalDecoder):
    """Its logits are log probabilities already, which fairseq's softmax leaves as they are."""

    def __init__(
        self,
        dictionary: Dictionary,
        network: InputFeedingDecoder,
        output: FactoredOutput | UnfactoredOutput,
    ) -> None:
        super().__init__(dictionary)
        self.network = network
        self.output = output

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
        saved = self.get_incremental_state(incremental_state, "step")
        if saved is not None:
            saved["stepper"].keep_hypotheses(new_order)
            saved["stepper"].keep_sentences(new_order)  # fairseq gives each hypothesis its own

    def _step(
        self, tokens: Tensor, source: EncodedSource, incremental_state: IncrementalState
    ) -> tuple[Tensor, Tensor]:
        saved = self.get_incremental_state(incremental_state, "step")
        if saved is None:
            saved = {"stepper": self.network.stepper(source)}
            self.set_incremental_state(incremental_state, "step", saved)
        else:
            tokens = tokens[:, -1:]
        for column in tokens.unbind(1):
            features, attention = saved["stepper"].step(column)
        return features, attention
