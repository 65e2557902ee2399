"""Every setting of the recipe, with its default. docs/config.md explains them."""

from dataclasses import dataclass, field
from typing import Any, Literal

FORMAT_VERSION = 1
ADAMS_RATE = 0.001  # and Muon's, in place of `training.lr`'s default, which is SGD's

# A path with {lang} in it, or a table: `path` or a path by language; `name`, `lines` and `first`.
Corpus = str | dict[str, str | int]


def _setting(default: object, at_least: float = 0, below: float | None = None) -> Any:
    return field(default=default, metadata={"at_least": at_least, "below": below})


def _positive(default: float | None, below: float | None = None) -> Any:
    return field(default=default, metadata={"above": 0, "below": below})


@dataclass(frozen=True)
class Data:
    parallel: list[Corpus] = field(default_factory=list)
    valid: Corpus | None = None
    tests: list[Corpus] = field(default_factory=list)
    final_test: Corpus | None = None
    monolingual: dict[str, list[Corpus]] = field(default_factory=dict)  # by language
    in_domain: Corpus | None = None
    synthetic: dict[str, list[Corpus]] = field(default_factory=dict)  # by direction
    reverse_model: dict[str, str] = field(default_factory=dict)  # by the direction it serves
    encoding: str = "utf-8"
    description: str = ""
    source: Literal["demo", "multi30k", "news-small", "wmt17"] | None = None
    url: str | None = None


@dataclass(frozen=True)
class Text:
    merges: int = _setting(30_000)
    split_compounds: list[str] | None = None
    joined_dictionary: bool = False
    max_length: int = _setting(80, at_least=1)
    max_length_ratio: float = _setting(3.0)
    uppercase: float = _setting(0.0, below=1)


@dataclass(frozen=True)
class Model:
    """fairseq-train's flags of the same names. What is left out is the architecture's."""

    arch: Literal["systran_lstm", "systran_lstm_small", "systran_lstm_tiny"] = "systran_lstm"
    encoder_layers: int | None = _setting(None, at_least=1)
    decoder_layers: int | None = _setting(None, at_least=1)
    hidden_size: int | None = _setting(None, at_least=1)
    embed_dim: int | None = _setting(None, at_least=1)
    case_embed_dim: int | None = _setting(None, at_least=1)
    dropout: float | None = _setting(None, below=1)
    embed_dropout: float | None = _setting(None, below=1)
    variational_dropout: float | None = _setting(None, below=1)
    residual: bool = False
    layer_norm: bool = False
    no_case_factor: bool = False
    share_decoder_input_output_embed: bool = False
    share_all_embeddings: bool = False


@dataclass(frozen=True)
class Training:
    optimizer: Literal["sgd", "adam", "muon"] = "sgd"
    lr: float = _positive(1.0)
    decay: Literal["geometric", "linear"] = "geometric"
    lr_shrink: float = _positive(0.7, below=1)
    batch_size: int = _setting(64, at_least=1)
    clip_norm: float = _setting(5.0)
    label_smoothing: float = _setting(0.0, below=1)
    weight_decay: float = _setting(0.0)
    precision: Literal["fp32", "bf16", "auto"] = "fp32"
    average: int = _setting(1, at_least=1)
    seeds: int = _setting(1, at_least=1)
    save_interval_updates: int = _setting(5000)
    keep_checkpoints: int = _setting(1)
    processes: int = _setting(1, at_least=1)
    nodes: int = _setting(1, at_least=1)


@dataclass(frozen=True)
class Parallel:
    epochs: int = _setting(13, at_least=1)
    decay_epochs: int | None = _setting(None, at_least=1)
    force_anneal: int | None = _setting(None, at_least=1)
    lr_threshold: float = _setting(0.0, below=1)
    lr_patience: int = _setting(0)


@dataclass(frozen=True)
class BackTranslation:
    shards: int | None = _setting(None, at_least=1)
    shard_size: int | None = _setting(None, at_least=1)
    chunk_size: int = _setting(20_000, at_least=1)
    beam: int = _setting(5, at_least=1)
    sampling: bool = False
    sampling_topk: int | None = _setting(None, at_least=1)
    noise: bool = False
    tag: bool = False
    rounds: int = _setting(1, at_least=1)


@dataclass(frozen=True)
class Synthetic:
    select_top: float = _positive(0.5)
    select_order: int = _setting(3, at_least=2, below=7)
    decay_epochs: int = _setting(5, at_least=1)


@dataclass(frozen=True)
class Polish:
    epochs: int = _setting(0)
    lr_factor: float = _positive(0.3)
    dropout: float | None = _setting(None, below=1)
    embed_dropout: float | None = _setting(None, below=1)


@dataclass(frozen=True)
class Specialise:
    lr: float = _positive(0.7)
    tune_lr: list[float] | None = _positive(None)
    epochs: int = _setting(1)


@dataclass(frozen=True)
class Decoding:
    beam: int = _setting(5, at_least=1)
    length_penalty: float = _setting(1.0, below=10)
    tune_beam: list[int] | None = _setting(None, at_least=1)
    tune_length_penalty: list[float] | None = _setting(None, below=10)
    epoch_interval: int = _setting(1)
    batch_size: int = _setting(64, at_least=1)
    precision: Literal["fp32", "bf16", "int8", "auto"] = "fp32"


@dataclass(frozen=True)
class Slurm:
    cores: int = _setting(1, at_least=1)
    array_size: int = _setting(8, at_least=1)
    options: list[str] = field(default_factory=list)
    training_options: list[str] = field(default_factory=list)
    decoding_options: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Config:
    version: int = _setting(FORMAT_VERSION, at_least=1)
    languages: list[str] = field(default_factory=list)
    directions: list[str] = field(default_factory=list)
    seed: int = _setting(1, below=2**31)
    jobs: int | None = _setting(None, at_least=1)
    engine: Literal["local", "slurm"] = "local"
    data: Data = field(default_factory=Data)
    text: Text = field(default_factory=Text)
    model: Model = field(default_factory=Model)
    training: Training = field(default_factory=Training)
    parallel: Parallel = field(default_factory=Parallel)
    back_translation: BackTranslation = field(default_factory=BackTranslation)
    synthetic: Synthetic = field(default_factory=Synthetic)
    polish: Polish = field(default_factory=Polish)
    specialise: Specialise = field(default_factory=Specialise)
    decoding: Decoding = field(default_factory=Decoding)
    slurm: Slurm = field(default_factory=Slurm)

    def linear_epochs(self, run: Literal["parallel", "selected"]) -> int | None:
        """In how many epochs that training's rate falls to zero, if its decay is linear."""
        schedule = self.parallel
        if self.training.decay != "linear":
            return None
        if run == "selected":
            return self.synthetic.decay_epochs
        return schedule.decay_epochs or schedule.epochs + 1 - (schedule.force_anneal or 1)
