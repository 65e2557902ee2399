"""A whole config: the shared sections and each phase's own, checked against each other."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pydantic import create_model

from wmt17_plugin.corpus.filters import FILTERS
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import require_known_encoding
from wmt17_plugin.recipe import settings
from wmt17_plugin.recipe.default_rates import with_default_rates
from wmt17_plugin.recipe.phases import MODULES
from wmt17_plugin.recipe.settings import Many, Section, SettingError, setting
from wmt17_plugin.text.model import require_language_code

FORMAT_VERSION = 1
T = TypeVar("T")


class _Shared(Section):
    version: int = setting(FORMAT_VERSION, "The config's format", ge=1)
    languages: Many[str] = setting([], "Two language codes")
    directions: Many[str] = setting([], "The directions to train")
    seed: int = setting(1, "The seed of training, sampling and sharding", ge=0, lt=2**31)
    jobs: int | None = setting(None, "Stages that run at once", ge=1)
    engine: Literal["local", "slurm"] = setting("local", "What runs the stages")
    data: settings.Data = settings.Data()
    text: settings.Text = settings.Text()
    model: settings.Model = settings.Model()
    training: settings.Training = settings.Training()
    back_translation: settings.BackTranslation = settings.BackTranslation()
    decoding: settings.Decoding = settings.Decoding()
    slurm: settings.Slurm = settings.Slurm()


_OWN_SECTIONS: dict[str, Any] = {
    name: (module.Settings, module.Settings())
    for name, module in MODULES.items()
    if hasattr(module, "Settings")
}
if TYPE_CHECKING:
    Config = _Shared
else:
    Config = create_model("Config", __base__=_Shared, **_OWN_SECTIONS)


def all_keys() -> dict[str, Any]:
    """Each key, such as `seed` or `text.merges`, with its pydantic field."""
    keys: dict[str, Any] = {}
    for name, field in Config.model_fields.items():
        if isinstance(field.default, Section):
            inner = type(field.default).model_fields
            keys |= {f"{name}.{key}": each for key, each in inner.items()}
        else:
            keys[name] = field
    return keys


def call_with(function: Callable[..., T], available: Mapping[str, object]) -> T:
    """Give a phase's function just what its parameters name, such as `seed` or `decoding`."""
    wanted = inspect.signature(function).parameters
    return function(**{name: value for name, value in available.items() if name in wanted})


def completed(config: Config, splits: Callable[[str], bool]) -> Config:
    """Check the sections against each other, and fill in what follows from the languages."""
    languages, data = config.languages, config.data
    if len(languages) != 2 or len(set(languages)) != 2:
        raise UserError('name two languages, as in languages = ["en", "de"].')
    for lang in languages:
        require_language_code(lang)
    both = ["-".join(languages), "-".join(reversed(languages))]
    split = config.text.split_compounds
    if split is None:
        split = list(filter(splits, languages))
    _require_among(config.directions, both, "directions")
    _require_among(split, languages, "text.split_compounds")
    _require_among(data.monolingual, languages, "data.monolingual")
    _require_among(data.synthetic, both, "data.synthetic")
    _require_among(data.reverse_model, both, "data.reverse_model")
    if isinstance(config.training.start_from, dict):
        _require_among(config.training.start_from, both, "training.start_from")
    _require_agreeing_sections(config)
    for module in MODULES.values():
        if hasattr(module, "check"):
            call_with(module.check, dict(config))
    require_known_encoding(data.encoding)
    if not data.parallel:
        raise UserError('name the training text, as in data.parallel = ["train.{lang}"].')
    if data.valid and data.hold_out_valid:
        raise SettingError("data.hold_out_valid", "is for a run without data.valid. Remove one.")
    _require_among(config.text.filters, list(FILTERS), "text.filters")
    text = config.text.model_copy(update={"split_compounds": split})
    directions = list(dict.fromkeys(config.directions or both))
    config = config.model_copy(update={"directions": directions, "text": text})
    return config if config.training.start_from else with_defaults(config)


def with_defaults(config: Config) -> Config:
    """Fill in what follows from the architecture, which a start model may be the first to tell."""
    model, training = config.model, config.training
    if "share_all_embeddings" in model.chosen() and not config.text.joined_dictionary:
        raise SettingError("model.share_all_embeddings", "needs text.joined_dictionary = true.")
    if not model.is_ours and training.precision == "bf16":
        raise SettingError(
            "training.precision",
            f"of bf16 is for our own model, and not {model.arch}. Remove it. On a GPU, "
            "training.flags can have --fp16 or --amp.",
        )
    training = with_default_rates(training, model)
    return config.model_copy(update={"training": training})


def _require_agreeing_sections(config: Config) -> None:
    data, training = config.data, config.training
    if training.nodes > 1 and config.engine != "slurm":
        raise SettingError("training.nodes", 'above 1 needs engine = "slurm" to find the nodes.')
    # With its </s> and a tag. fairseq would leave out a longer pair without a word.
    least = (config.text.max_length + 2) * training.ranks
    if training.max_tokens and training.max_tokens < least:
        problem = f"must be at least {least}, so that each process has room for the longest pair."
        raise SettingError("training.max_tokens", problem)
    precisions = {training.precision, config.decoding.precision}
    if config.model.chosen().get("implementation") == "plain" and precisions - {"fp32", "auto"}:
        problem = "is plain, which has only fp32. Set training.precision and decoding.precision so."
        raise SettingError("model.implementation", problem)
    has_both_languages = sum(map(bool, data.monolingual.values())) == 2
    if config.back_translation.rounds > 1 and (data.reverse_model or not has_both_languages):
        raise SettingError(
            "back_translation.rounds",
            "above 1 improves the models of both directions. Give data.monolingual for both "
            "languages, and no data.reverse_model.",
        )


def _require_among(values: Iterable[str], choices: Sequence[str], key: str) -> None:
    for value in values:
        if value not in choices:
            raise SettingError(key, f"names {value!r}. Use {' or '.join(choices)}.")
