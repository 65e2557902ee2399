"""A model folder, checked against itself. It runs no code, and our own models need no fairseq."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from wmt17_plugin.environment.gpus import may_have_a_gpu
from wmt17_plugin.errors import UserError
from wmt17_plugin.fast.precision import warn_once
from wmt17_plugin.fast.self_check import checked
from wmt17_plugin.model.network import Entries, Parts, WithoutWeights, adopt, build_parts
from wmt17_plugin.model.options import ARCHITECTURES, ModelOptions
from wmt17_plugin.protect.pipeline import Pipeline, Rules
from wmt17_plugin.search.shortlist import traits_of
from wmt17_plugin.text.encoder import RESERVED, LineEncoder
from wmt17_plugin.text.model import TEXT_MODEL, TextModel, require_matching
from wmt17_plugin.translation.checkpoint import (
    SIDES,
    architecture_of,
    is_ours,
    misfit,
    model_options,
    read_translation_checkpoint,
    task_of,
)
from wmt17_plugin.translation.dictionary import Dictionary
from wmt17_plugin.translation.manifest import CHECKPOINT, Manifest
from wmt17_plugin.translation.user_plugin import import_fairseq

if TYPE_CHECKING:
    from wmt17_plugin.plugin.stock_model import StockModels


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    manifest: Manifest
    text_model: TextModel
    source: Dictionary
    target: Dictionary
    checkpoint: dict[str, Any]

    @classmethod
    def open(cls, path: Path) -> "ModelFolder":
        manifest = Manifest.of_one_model(path)
        text_model = TextModel.load(path / TEXT_MODEL)
        checkpoint = read_translation_checkpoint(path / CHECKPOINT)
        files = [path / f"dict.{lang}.txt" for lang in (manifest.source_lang, manifest.target_lang)]
        source, target = map(Dictionary.load, files)
        for file, dictionary, side in zip(files, (source, target), SIDES, strict=True):
            if misfit(checkpoint, side, dictionary):
                raise UserError(f"{file} is cut short, or is not this model's. Restore it.")
            require_matching(text_model, path / TEXT_MODEL, file)
        return cls(path, manifest, text_model, source, target, checkpoint)

    @property
    def is_ours(self) -> bool:
        """Whether `network` can build it. Any other architecture needs `load_with_fairseq`."""
        return is_ours(self.checkpoint)

    @property
    def has_case_factor(self) -> bool:
        return "decoder.output.variant_bias" in self.checkpoint["model"]

    @property
    def shortlist_traits(self) -> list[int]:
        return traits_of(self.source.symbols, self.target.symbols, self.has_case_factor)

    def encoders(self) -> tuple[LineEncoder, LineEncoder]:
        return (
            self.text_model.encoder(self.manifest.source_lang, self.source.ids),
            self.text_model.encoder(self.manifest.target_lang, self.target.ids),
        )

    def pipeline(self, rules: Rules) -> Pipeline:
        languages = (self.manifest.source_lang, self.manifest.target_lang)
        return Pipeline(self.text_model, languages, rules, (self.source.ids, self.target.ids))

    def network(
        self, precision: str, device: torch.device, implementation: str = "tuned"
    ) -> "Network":
        """Its weights are the checkpoint's own tensors, mapped from the file and never written."""
        saved = model_options(self.checkpoint)
        defaults = ARCHITECTURES.get(saved.get("_name", ""), ModelOptions())
        chosen = {"precision": precision, "implementation": implementation}  # never the training's
        source, target = (Entries(d.symbols, len(RESERVED)) for d in (self.source, self.target))
        weights = {k: v.float() for k, v in self.checkpoint["model"].items() if "version" not in k}
        try:
            options = checked(defaults.updated(saved | chosen))
            with WithoutWeights():
                network = Network(build_parts(options, source, target))
            adopt(network, weights)  # torch's own `assign` would untie shared embeddings
            network.load_state_dict(weights)
        except (AttributeError, RuntimeError, TypeError):
            raise UserError(
                f"{self.path / CHECKPOINT} does not fit its own options. Export it again."
            ) from None
        return network.to(device).eval()


class Network(nn.Module):
    """The parts, under the names that they have in a checkpoint."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.parts = parts
        self.encoder = nn.ModuleDict({"network": parts.encoder})
        self.decoder = nn.ModuleDict({"network": parts.decoder, "output": parts.output})


def load_with_fairseq(folders: Sequence[ModelFolder]) -> "StockModels":
    import_fairseq()
    from wmt17_plugin.plugin.stock_model import StockModels, require_known

    for folder in folders:
        require_known(folder.path, architecture_of(folder.checkpoint), task_of(folder.checkpoint))
    return StockModels([folder.path / CHECKPOINT for folder in folders])


def choose_device(name: str | None) -> torch.device:
    """A GPU if there is one, unless `name` says otherwise."""
    if not name and may_have_a_gpu() and not torch.cuda.is_available():
        warn_once("torch can use no GPU here, so this runs on the CPU. wmt17 doctor says why.")
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):
        raise UserError(
            f"torch cannot use the device {name!r} here. Try cpu or cuda:0, or run wmt17 doctor."
        ) from None
    return device
