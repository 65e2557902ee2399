"""The settings that follow from a corpus's size and from the effort spent on it.

docs/your-corpus.md states this rule.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from wmt17_plugin.recipe.sources.held_out import usual_size

WIDTHS = (128, 192, 256, 320, 384, 448, 512, 640, 768, 896, 1024)
USUAL_WIDTH = 256
MAX_LENGTH = 120  # pieces: a small vocabulary makes lines longer than the paper's
PIECES_A_PARAMETER = 2.5  # that training must get through, or a narrower model learns more

_CAPTIONS_WORDS = 330_000  # Multi30k's, which suits the usual width
_MOST_EPOCHS, _MOST_EPOCHS_BEFORE_SYNTHETIC, _MOST_SEEDS = 40, 12, 4
_FEWEST_UPDATES = 2000
_FEWEST_FOR_TUNING = 500  # validation pairs


class Effort(NamedTuple):
    share: float  # of the parallel text
    epochs: int
    seeds: int


@dataclass(frozen=True)
class Rule:
    pairs: int
    words: float  # on one side
    pieces_a_line: float
    monolingual: int  # lines to back-translate
    hours: float
    jobs: int  # trainings at once
    gpus: int

    def widths(self) -> list[int]:
        """Those that the corpus is large enough for."""
        widest = USUAL_WIDTH * (self.words / _CAPTIONS_WORDS) ** 0.3
        return [width for width in WIDTHS if width <= max(widest + 32, WIDTHS[0])]

    def efforts(self) -> list[Effort]:
        """From the least to the most that is of any use."""
        shares = (float(f"{0.93**n:.2g}") for n in range(150, 0, -1))
        most = _MOST_EPOCHS_BEFORE_SYNTHETIC if self.monolingual else _MOST_EPOCHS
        seeds = range(self.jobs, _MOST_SEEDS + 1, self.jobs)
        return [
            *(Effort(share, 1, self.jobs) for share in shares if share * self.pairs >= 5000),
            *(Effort(1, epochs, self.jobs) for epochs in range(1, most)),
            *(Effort(1, most, count) for count in seeds),
        ]

    def merges(self, share: float) -> int:
        return int(_within(500, round(7.5 * math.sqrt(share * self.words) / 500) * 500, 32_000))

    def shards(self, effort: Effort) -> int:
        return min(effort.epochs, math.ceil(self.monolingual / (effort.share * self.pairs)))

    def settings(self, width: int, effort: Effort) -> dict[str, Any]:
        pairs, layers = round(effort.share * self.pairs), max(1, width // 256)
        later = self._after_parallel(effort) if self.monolingual else {}
        passes = effort.epochs * (3 if later else 1)  # over P, in all phases
        # Dropout only slows a model that meets each pair once or twice, or has many to meet.
        dropout = _within(0, 0.1 * math.log2(passes / 2), 0.2 if pairs > 10**6 else 0.3)
        pieces = passes * pairs * self.pieces_a_line
        tokens = _within(1000, round(pieces / _FEWEST_UPDATES, -2), 8000 * self.gpus or 4000)
        tunes = self.hours >= 1 and usual_size(pairs) >= _FEWEST_FOR_TUNING
        return {
            "jobs": self.jobs,
            "data": {"hold_out_test": usual_size(pairs)},
            "text": {
                "merges": self.merges(effort.share),
                "joined_dictionary": True,
                "max_length": MAX_LENGTH,
                "uppercase": 0.01,
            },
            "model": {
                "hidden_size": width,
                "embed_dim": 512 if width >= 512 else min(width, USUAL_WIDTH),
                "encoder_layers": layers,
                "decoder_layers": layers,
                **({"residual": True} if layers > 1 else {}),
                "layer_norm": True,
                "share_all_embeddings": True,
                "dropout": round(dropout, 2),
                "embed_dropout": round(max(0, dropout - 0.1), 2),
            },
            "training": {
                "optimizer": "muon",
                "lr": float(f"{0.007 * min(1, USUAL_WIDTH / width):.2g}"),
                **({"decay": "linear"} if later else {}),
                "max_tokens": max(int(tokens), (MAX_LENGTH + 2) * self.gpus),
                "label_smoothing": 0.1,
                "weight_decay": 0.05 if pairs > 10**6 else 0.1,
                "precision": "auto",
                "seeds": effort.seeds,
                **({"processes": self.gpus} if self.gpus > 1 else {}),
            },
            "parallel": {"schedule": "linear", "epochs": effort.epochs},
            **later,
            "decoding": {
                "precision": "auto",
                **({"tune_length_penalty": [0.6, 1.0, 1.4]} if tunes else {}),
            },
        }

    def _after_parallel(self, effort: Effort) -> dict[str, Any]:
        shards = self.shards(effort)
        return {
            "back_translation": {"shards": shards, "beam": 2, "tag": True},
            "synthetic": {"decay_epochs": max(1, round(effort.epochs / (shards + 1)))},
            "polish": {"epochs": math.ceil(effort.epochs / 2)},
        }


def _within(least: float, value: float, most: float) -> float:
    return max(least, min(value, most))
