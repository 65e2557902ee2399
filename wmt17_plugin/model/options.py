"""The model's options. fairseq's flags and the recipe's `[model]` keys are made from them.

This module imports no torch, because the recipe reads it.
"""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from wmt17_plugin.errors import UserError

PRECISIONS = ("auto", "fp32", "bf16", "int8")
IMPLEMENTATIONS = ("tuned", "plain")
SHORTLIST = "shortlist.npz"  # the file, beside a checkpoint
GRAPHS = "onnx-graphs"  # the folder, beside a checkpoint
FALLBACK_NOTICE = "The tuned path differs from the plain modules"  # how that warning begins
_LIMITS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def _option(default: object, help: str, **limits: object) -> Any:
    """The limits are `choices`, and those in `_LIMITS`."""
    if default is True:
        raise TypeError("fairseq cannot turn a switch off. Make it no_NAME, False by default.")
    return field(default=default, metadata={"help": help, **limits})


@dataclass(frozen=True)
class ModelOptions:
    """The defaults are the paper's model.

    Add a new option at the end, with a default that leaves the model as it was: a checkpoint that
    does not name an option means its default.
    """

    encoder_layers: int = _option(4, "layers in each of the two encoders", ge=1)
    decoder_layers: int = _option(4, "layers in the decoder", ge=1)
    hidden_size: int = _option(1000, "LSTM cells in a layer", ge=1)
    embed_dim: int = _option(500, "size of a word's embedding", ge=1)
    case_embed_dim: int = _option(8, "size of a case's embedding", ge=1)
    dropout: float = _option(
        0.3, "dropout on the inputs of layers 2 and up, and on the attentional vector", ge=0, lt=1
    )
    embed_dropout: float = _option(0.0, "dropout on the embeddings of both sides", ge=0, lt=1)
    variational_dropout: float = _option(
        0.0, "dropout on every layer's recurrent input, with one mask for a sentence", ge=0, lt=1
    )
    residual: bool = _option(False, "layers 2 and up add their input to their output")
    layer_norm: bool = _option(False, "normalise the embeddings, and the inputs of layers 2 and up")
    no_case_factor: bool = _option(False, "treat each casing as a word of its own")
    share_decoder_input_output_embed: bool = _option(
        False, "score words with the decoder's embeddings"
    )
    share_all_embeddings: bool = _option(
        False, "the same, and one embedding for both sides of a joined dictionary"
    )
    precision: str = _option(
        "fp32",
        "of the matrix products: fp32, bf16, int8 (decoding only) or auto, the fastest",
        choices=PRECISIONS,
    )
    implementation: str = _option(
        "tuned", "tuned, or plain: the slower reference, in fp32", choices=IMPLEMENTATIONS
    )

    def updated(self, values: Mapping[str, Any]) -> "ModelOptions":
        """With the `values` of a checkpoint or a command line, which hold other things too."""
        return replace(self, **{name: values[name] for name in vars(self) if name in values})

    def __post_init__(self) -> None:
        check_limits(ModelOptions, self)
        if self.implementation == "plain" and self.precision not in ("fp32", "auto"):
            raise UserError(
                f"The plain implementation has no {self.precision}. Set the precision to fp32, or "
                "the implementation to tuned."
            )


def check_limits(config: Any, values: object) -> None:
    """Refuse `values` that are outside the limits in the fields of the dataclass `config`."""
    for option in fields(config):
        limits = {kind: option.metadata[kind] for kind in _LIMITS if kind in option.metadata}
        value, choices = getattr(values, option.name), option.metadata.get("choices")
        if choices and value not in choices:
            raise UserError(f"The {option.name} is {value!r}. Use {' or '.join(choices)}.")
        if value is not None and not all(getattr(operator, k)(value, limits[k]) for k in limits):
            wanted = " and ".join(f"{_LIMITS[kind]} {limit}" for kind, limit in limits.items())
            raise UserError(f"{flag_name(option.name)} must be {wanted}.")


def flag_name(option: str) -> str:
    return f"--{option.replace('_', '-')}"


ARCHITECTURES = {
    "systran_lstm": ModelOptions(),
    "systran_lstm_small": ModelOptions(
        encoder_layers=2, decoder_layers=2, hidden_size=256, embed_dim=256
    ),
    "systran_lstm_tiny": ModelOptions(
        encoder_layers=1, decoder_layers=1, hidden_size=64, embed_dim=64
    ),
}
