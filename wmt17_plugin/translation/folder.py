"""A model folder, opened without fairseq and checked against itself. It runs no code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from wmt17_plugin.errors import UserError
from wmt17_plugin.nn.initialisation import WithoutWeights, adopt
from wmt17_plugin.nn.network import Entries, Parts, build_parts, dictionary_checksum
from wmt17_plugin.nn.options import ARCHITECTURES, ModelOptions
from wmt17_plugin.nn.self_check import checked
from wmt17_plugin.text.encoder import RESERVED, LineEncoder
from wmt17_plugin.text.matching import require_matching
from wmt17_plugin.text.model import TEXT_MODEL, TextModel
from wmt17_plugin.translation.checkpoints import model_options, read_our_checkpoint
from wmt17_plugin.translation.dictionary import Dictionary
from wmt17_plugin.translation.manifest import CHECKPOINT, Manifest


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
        checkpoint = read_our_checkpoint(path / CHECKPOINT)
        files = [path / f"dict.{lang}.txt" for lang in (manifest.source_lang, manifest.target_lang)]
        source, target = map(Dictionary.load, files)
        checksums = checkpoint["model"]["dictionary_versions"].tolist()
        for file, dictionary, checksum in zip(files, (source, target), checksums, strict=True):
            if dictionary_checksum(dictionary.symbols) != checksum:
                raise UserError(f"{file} is cut short, or is not this model's. Restore it.")
            require_matching(text_model, path / TEXT_MODEL, file)
        for lang in (manifest.source_lang, manifest.target_lang):
            text_model.require_language(lang)
        return cls(path, manifest, text_model, source, target, checkpoint)

    def encoders(self) -> tuple[LineEncoder, LineEncoder]:
        return (
            self.text_model.encoder(self.manifest.source_lang, self.source.ids),
            self.text_model.encoder(self.manifest.target_lang, self.target.ids),
        )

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


def choose_device(name: str | None) -> torch.device:
    """A GPU if there is one, unless `name` says otherwise."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):
        raise UserError(f"torch cannot use the device {name!r} here. Try cpu or cuda:0.") from None
    return device
