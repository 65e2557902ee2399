"""The model's flags."""

from dataclasses import dataclass, field
from typing import Any

from fairseq.dataclass import FairseqDataclass

_HELP = {
    "encoder_layers": "layers in each of the two encoders",
    "decoder_layers": "layers in the decoder",
    "hidden_size": "LSTM cells in a layer",
    "embed_dim": "size of a word's embedding",
    "case_embed_dim": "size of a case's embedding",
    "dropout": "dropout on the inputs of layers 2 and up, and on the attentional vector",
    "embed_dropout": "dropout on the embeddings of both sides",
    "variational_dropout": "dropout on every layer's recurrent input, with one mask for a sentence",
    "residual": "layers 2 and up add their input to their output",
    "layer_norm": "normalise the embeddings, and the inputs of layers 2 and up",
    "no_case_factor": "treat each casing as a word of its own",
    "share_decoder_input_output_embed": "score words with the decoder's embeddings",
    "share_all_embeddings": "the same, and one embedding for both sides of a joined dictionary",
    "precision": "of the matrix products: fp32, bf16, int8 (decoding only) or auto, the fastest",
    "implementation": "tuned, or plain: the slower reference, in fp32",
}


def _option(name: str, default: object) -> Any:
    return field(default=default, metadata={"help": f"{_HELP[name]} (default: {default})"})


@dataclass
class SystranLSTMConfig(FairseqDataclass):
    encoder_layers: int = _option("encoder_layers", 4)
    decoder_layers: int = _option("decoder_layers", 4)
    hidden_size: int = _option("hidden_size", 1000)
    embed_dim: int = _option("embed_dim", 500)
    case_embed_dim: int = _option("case_embed_dim", 8)
    dropout: float = _option("dropout", 0.3)
    embed_dropout: float = _option("embed_dropout", 0.0)
    variational_dropout: float = _option("variational_dropout", 0.0)
    residual: bool = _option("residual", False)
    layer_norm: bool = _option("layer_norm", False)
    no_case_factor: bool = _option("no_case_factor", False)
    share_decoder_input_output_embed: bool = _option("share_decoder_input_output_embed", False)
    share_all_embeddings: bool = _option("share_all_embeddings", False)
    precision: str = _option("precision", "fp32")
    implementation: str = _option("implementation", "tuned")


def resized(layers: int, width: int) -> type:
    @dataclass
    class ResizedConfig(SystranLSTMConfig):
        encoder_layers: int = _option("encoder_layers", layers)
        decoder_layers: int = _option("decoder_layers", layers)
        hidden_size: int = _option("hidden_size", width)
        embed_dim: int = _option("embed_dim", width)

    return ResizedConfig
