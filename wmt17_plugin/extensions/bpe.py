"""`--bpe wmt17`: raw text for `fairseq-interactive` and `from_pretrained`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from fairseq.data.encoders import register_bpe
from fairseq.dataclass import FairseqDataclass
from omegaconf import II

from wmt17_plugin.errors import UserError
from wmt17_plugin.extensions.command_line import flag
from wmt17_plugin.text.encoder import RESERVED
from wmt17_plugin.text.matching import require_matching
from wmt17_plugin.text.model import TEXT_MODEL, TextModel


@dataclass
class TextModelConfig(FairseqDataclass):
    text_model: Optional[str] = flag(None, f"a text model's folder (default: DATA/{TEXT_MODEL})")
    data: Optional[str] = II("task.data")
    source_lang: Optional[str] = II("task.source_lang")


@register_bpe("wmt17", dataclass=TextModelConfig)
class TextModelBPE:
    """It also tokenises, so it needs no `--tokenizer`."""

    def __init__(self, cfg: TextModelConfig) -> None:
        if not cfg.source_lang:
            raise UserError("--bpe wmt17 needs --source-lang.")
        folder = Path(cfg.text_model) if cfg.text_model else Path(str(cfg.data), TEXT_MODEL)
        model = TextModel.load(folder)
        self._encoder, self._target = model.encoders_from(cfg.source_lang)
        if (dictionary := Path(str(cfg.data), f"dict.{cfg.source_lang}.txt")).is_file():
            require_matching(model, folder, dictionary)

    def encode(self, line: str) -> str:
        return " ".join(self._encoder.encode(line))

    def decode(self, pieces: str) -> str:
        return self._target.decode(piece for piece in pieces.split() if piece not in RESERVED)
