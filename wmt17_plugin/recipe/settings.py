"""The sections of a config that several phases share. A phase's own section is in its module.

docs/config.md is checked against the defaults and descriptions here.
"""

from dataclasses import fields, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from wmt17_plugin.errors import UserError
from wmt17_plugin.model.options import ARCHITECTURES, ModelOptions
from wmt17_plugin.recipe import fairseq_flags

FORMAT_VERSION = 1
T = TypeVar("T")
S = TypeVar("S", bound="Section")


class SettingError(UserError):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key} {problem}")
        self.key, self.problem = key, problem

    def __reduce__(self) -> tuple[Any, ...]:
        """It comes back from the process that asks fairseq."""
        return type(self), (self.key, self.problem)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    def changed(self: S, **values: Any) -> S:
        """A copy with these values, which are not validated."""
        return self.model_copy(update=values)


def setting(default: object, description: str, **bounds: Any) -> Any:
    """The bounds are pydantic's: `ge`, `gt` and `lt`."""
    return Field(default, description=description, **bounds)


def _text_or_table(value: object) -> object:
    if not isinstance(value, str | dict):
        raise ValueError("must be text in quotes or a table")
    return value


def _paths(value: object) -> object:
    paths = value.values() if isinstance(value, dict) else [value]
    if not all(isinstance(path, str) for path in paths):
        raise ValueError("must be a path in quotes, or a table of them by direction")
    return value


# A list, which needs no brackets around a single item.
Many = Annotated[list[T], BeforeValidator(lambda x: x if isinstance(x, list) else [x])]
# A path with {lang} in it, or a table: `path` or a path by language; `name`, `lines` and so on.
Corpus = Annotated[str | dict[str, Any], BeforeValidator(_text_or_table)]
# One path, or a table of them by direction.
Folders = Annotated[str | dict[str, str], BeforeValidator(_paths)]
Flags = Annotated[list[str], BeforeValidator(fairseq_flags.normalised)]
Penalty = Annotated[float, Field(ge=0, lt=10)]


class Data(Section):
    parallel: Many[Corpus] = setting([], "Corpora: the paper's P")
    valid: Corpus | None = setting(None, "A corpus. Its perplexity drives the schedule")
    hold_out_valid: int | None = setting(None, "Pairs of P to hold out in its place", ge=1)
    hold_out_test: int = setting(0, "Pairs of P to hold out as a test set", ge=0)
    evaluation: Many[Corpus] = setting([], "Corpora: test sets that are only scored")
    tests: Many[Corpus] = setting([], "Corpora: the earlier test sets")
    final_test: Corpus | None = setting(None, "A corpus whose references never reach training")
    monolingual: dict[str, Many[Corpus]] = setting({}, "Files to back-translate")
    in_domain: Corpus | None = setting(None, "Text to select by, written like a corpus")
    synthetic: dict[str, Many[Corpus]] = setting({}, "Corpora of your own synthetic pairs")
    reverse_model: dict[str, str] = setting({}, "A model folder to back-translate with")
    encoding: str = setting("utf-8", "The encoding of every file without a byte order mark")
    check: bool = setting(True, "Refuse a broken corpus")
    description: str = setting("", "A line for the top of the report")
    source: Literal["demo", "multi30k", "news-small", "wmt17"] | None = setting(
        None, "The corpus to generate or download when there is no `--data`"
    )
    url: str | None = setting(None, "A mirror to download it from")


class Text(Section):
    merges: int = setting(30_000, "Joint BPE merges", ge=0)
    split_compounds: Many[str] | None = setting(None, "Languages whose compounds are split")
    joined_dictionary: bool = setting(False, "One dictionary for both sides")
    max_length: int = setting(80, "Training pairs with more subwords on a side are left out", ge=1)
    max_length_ratio: float = setting(3.0, "Pairs whose lengths differ more are left out", ge=0)
    filters: Many[str] = setting([], "More rules of cleaning, for crawled text")
    uppercase: float = setting(0.0, "The share of training pairs put in capitals", ge=0, lt=1)
    stand_ins: bool | None = setting(None, "Teach the model the placeholders for protected spans")


class _Architecture(Section):
    arch: str = setting("systran_lstm", "The architecture")
    flags: Flags = setting([], "More of the architecture's flags")
    user_dir: str | None = setting(None, "Your own fairseq plugin")

    @property
    def is_ours(self) -> bool:
        return self.arch in ARCHITECTURES

    def chosen(self) -> dict[str, Any]:
        """The keys that stand for the flags of their names, where the config sets them."""
        keys = self.model_dump(exclude={"arch", "flags", "user_dir"})
        return {name: x for name, x in keys.items() if x is not None and x is not False}

    def options(self) -> ModelOptions:
        """Our architecture's, with those that the config sets."""
        return replace(ARCHITECTURES[self.arch], **self.chosen())


def _model_keys() -> dict[str, Any]:
    """One for each option of the model. The precision is `training`'s and `decoding`'s."""
    keys: dict[str, Any] = {}
    for option in (each for each in fields(ModelOptions) if each.name != "precision"):
        bounds = dict(option.metadata)
        description, choices = bounds.pop("help"), bounds.pop("choices", None)
        kind: Any = Literal[choices] if choices else option.type
        if kind is bool:
            keys[option.name] = (bool, setting(option.default, description))
        else:  # None leaves it to the architecture
            keys[option.name] = (kind | None, setting(None, description, **bounds))
    return keys


if TYPE_CHECKING:
    Model = _Architecture
else:
    Model = create_model("Model", __base__=_Architecture, **_model_keys())


class Training(Section):
    optimizer: Literal["sgd", "adam", "muon"] = setting("sgd", "The optimiser")
    lr: float = setting(1.0, "The learning rate before decay", gt=0)
    warmup_updates: int | None = setting(None, "Updates over which the learning rate rises", ge=0)
    decay: Literal["geometric", "linear"] = setting("geometric", "How the learning rate falls")
    lr_shrink: float = setting(0.7, "The learning rate's factor in each epoch of decay", gt=0, lt=1)
    batch_size: int = setting(64, "Sentences in an update, over all processes", ge=1)
    max_tokens: int | None = setting(None, "Subwords in an update, over all processes", ge=1)
    clip_norm: float = setting(5.0, "The longest that a gradient may be", ge=0)
    label_smoothing: float = setting(0.0, "The share of probability to spread", ge=0, lt=1)
    weight_decay: float = setting(0.0, "The optimiser's weight decay", ge=0)
    rough_muon: bool = setting(False, "Muon orthogonalises roughly, which is faster on a CPU")
    sampled_words: int = setting(0, "Train with a softmax over a sample of so many words", ge=0)
    precision: Literal["fp32", "bf16", "auto"] = setting("fp32", "The precision of training")
    hours: float | None = setting(None, "The time that the whole run fits itself to", gt=0)
    average: int = setting(1, "A parallel or synthetic model averages so many last epochs", ge=1)
    seeds: int = setting(1, "Models to train in each phase, from `seed` upwards", ge=1)
    save_interval_updates: int = setting(5000, "Save this often inside an epoch", ge=0)
    keep_checkpoints: int = setting(1, "Epochs whose checkpoints are kept after scoring", ge=0)
    processes: int = setting(1, "Processes on each node, for each training", ge=1)
    nodes: int = setting(1, "Nodes for each training", ge=1)
    flags: Flags = setting([], "More flags for `fairseq-train`")
    start_from: Folders | None = setting(None, "A model folder to go on from")
    start_lr: float | None = setting(None, "`training.lr` for a direction that does so", gt=0)

    @property
    def ranks(self) -> int:
        return self.nodes * self.processes


class BackTranslation(Section):
    shards: int | None = setting(None, "Translate only a sample that fills so many", ge=1)
    shard_size: int | None = setting(None, "Synthetic pairs in a shard", ge=1)
    chunk_size: int = setting(20_000, "Lines that are translated and saved together", ge=1)
    beam: int = setting(5, "The beam for making the pairs", ge=1)
    sampling: bool = setting(False, "Sample each subword, in place of a beam search")
    sampling_topk: int | None = setting(None, "Sample from only so many likeliest subwords", ge=1)
    noise: bool = setting(False, "Drop, blank and move some of a synthetic source's words")
    tag: bool = setting(False, "Begin each synthetic source with a tag")
    rounds: int = setting(1, "Times that back-translation and the training on it are run", ge=1)


class Decoding(Section):
    beam: int = setting(5, "The beam for the test sets", ge=1)
    length_penalty: Penalty = setting(1.0, "The length penalty for the test sets")
    tune_beam: Many[Annotated[int, Field(ge=1)]] | None = setting(None, "Beams to choose among")
    tune_length_penalty: Many[Penalty] | None = setting(None, "Length penalties to choose among")
    epoch_interval: int = setting(1, "Every so many epochs of a training get a BLEU", ge=0)
    batch_size: int = setting(64, "Sentences translated at once", ge=1)
    precision: Literal["fp32", "bf16", "int8", "auto"] = setting(
        "fp32", "The precision for the test sets and for back-translation"
    )
    flags: Flags = setting([], "More flags for `fairseq-generate`")

    @property
    def chooses_search(self) -> bool:
        return bool(self.tune_beam or self.tune_length_penalty)

    def search_flags(self, **overrides: object) -> list[str]:
        """For fairseq-generate, which would otherwise keep the precision of the training."""
        overrides = {"precision": self.precision, **overrides}
        own = {"beam": self.beam, "lenpen": self.length_penalty, "model_overrides": overrides}
        users = fairseq_flags.without({"--sampling-topp"}, self.flags)  # back-translation's alone
        return [*fairseq_flags.flags(own), *users]


class Slurm(Section):
    cores: int = setting(1, "CPUs for each process of a job", ge=1)
    array_size: int = setting(8, "The most tasks in a job array", ge=1)
    options: Many[str] = setting([], "`sbatch` options for every job")
    training_options: Many[str] = setting([], "More of them, for the jobs that train")
    decoding_options: Many[str] = setting([], "More of them, for the job arrays")


class SharedConfig(Section):
    """A config without the phases' own sections, which config.py adds."""

    version: int = setting(FORMAT_VERSION, "The config's format", ge=1)
    languages: Many[str] = setting([], "Two language codes")
    directions: Many[str] = setting([], "The directions to train")
    seed: int = setting(1, "The seed of training, sampling and sharding", ge=0, lt=2**31)
    jobs: int | None = setting(None, "Stages that run at once", ge=1)
    engine: Literal["local", "slurm"] = setting("local", "What runs the stages")
    data: Data = Data()
    text: Text = Text()
    model: Model = Model()
    training: Training = Training()
    back_translation: BackTranslation = BackTranslation()
    decoding: Decoding = Decoding()
    slurm: Slurm = Slurm()

    @property
    def user_flags(self) -> dict[str, list[str]]:
        """The flags that the config passes on to fairseq, by their key."""
        sections = ("model", "training", "decoding")
        return {f"{name}.flags": getattr(self, name).flags for name in sections}

    def section(self, kind: type[T]) -> T:
        """A phase's own, by its class."""
        return next(value for _, value in self if isinstance(value, kind))
