"""How much there is to learn from, judged by a survey of each corpus."""

import io
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from wmt17_plugin.configuring.rule import MAX_LENGTH
from wmt17_plugin.corpus.cleaning import Cleaner, usual_ratio
from wmt17_plugin.corpus.survey import Row, Survey
from wmt17_plugin.recipe.settings import Text

_CLEANED, _SAMPLED = 2000, 20_000  # rows
_BYTES_A_WORD = 6  # which also gives a measure for scripts without spaces


@dataclass(frozen=True)
class CorpusSize:
    lines: list[int]  # of each corpus
    kept: list[int]  # an estimate of what cleaning will leave
    sample: list[Row]
    commonest_reason: str | None = None  # to drop a line

    @classmethod
    def of(
        cls, surveys: Sequence[Survey], languages: Sequence[str], filters: Sequence[str]
    ) -> "CorpusSize":
        kept, sample, rng, seen = [], list[Row](), random.Random(1), set[int]()
        cleaner = Cleaner(languages, MAX_LENGTH, Text().max_length_ratio, filters)
        total, reasons = sum(each.distinct for each in surveys), Counter[str | None]()
        one_in = max(each.one_in for each in surveys)
        for survey in surveys:
            rows = list(dict.fromkeys(survey.rows))
            rng.shuffle(rows)
            ratio = usual_ratio(rows) if len(languages) > 1 else 1.0
            found = Counter(cleaner.reason_alone(row, ratio) for row in rows[:_CLEANED])
            hashes = {each for each in survey.hashes if each % one_in == 0}
            new = len(hashes - seen) / len(hashes) if hashes else 1
            kept.append(round(survey.distinct * new * found[None] / found.total()))
            sample += filter(all, rows[: 1 + _SAMPLED * survey.distinct // total])
            seen, reasons = seen | hashes, reasons + found
        rng.shuffle(sample)
        commonest = next((why for why, _ in reasons.most_common() if why), None)
        return cls([each.lines for each in surveys], kept, sample, commonest)

    @property
    def pairs(self) -> int:
        return sum(self.kept)

    @property
    def line_bytes(self) -> float:
        return fmean(len(line.encode()) + 1 for row in self.sample for line in row)

    @property
    def words(self) -> float:
        """On one side."""
        return self.pairs * self.line_bytes / _BYTES_A_WORD

    def lengths(self, merges: int) -> list[tuple[int, ...]]:
        """Of some pairs that are short enough to train on, in pieces, with the end's mark.

        SentencePiece stands in for our text model, which would take a minute to learn.
        """
        import sentencepiece

        lines = [line.lower() for row in self.sample for line in row]
        stream = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=stream,
            model_type="bpe",
            vocab_size=merges + len(set("".join(lines))) + 10,
            hard_vocab_limit=False,
            normalization_rule_name="identity",
            minloglevel=2,
        )
        encode = sentencepiece.SentencePieceProcessor(model_proto=stream.getvalue()).encode
        rows = (tuple(len(encode(x.lower())) + 1 for x in row) for row in self.sample[:_CLEANED])
        return [row for row in rows if max(row) <= MAX_LENGTH] or [(MAX_LENGTH, MAX_LENGTH)]
