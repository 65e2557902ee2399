"""What happens to a line before the search and after it. Needs no torch.

`Translator` and the recipe's fairseq-generate both go through here, so a score in the report is
that of the lines which `wmt17 translate` gives.
"""

from collections.abc import Sequence

from wmt17_plugin.text.encoder import LineEncoder
from wmt17_plugin.text.source import (
    LONGEST_SENTENCE,
    Token,
    needs_translating,
    prepare_source,
    split_if_long,
)
from wmt17_plugin.text.target import Unit, copy_whole, restore

Sentence = Sequence[Token]  # what one search translates


def sentences_of(
    line: str, encoder: LineEncoder, longest: int = LONGEST_SENTENCE
) -> list[Sentence]:
    """The line as one sentence, unless it is longer than any that the model was trained on."""
    return split_if_long(prepare_source(line, encoder, longest), longest)


def translation_of(
    sentence: Sentence, pieces: Sequence[str], attended: Sequence[int], target: LineEncoder
) -> list[Unit]:
    """The words that the model's `pieces` spell, with the sentence's copied tokens among them.

    `attended` is the source piece on which each of `pieces` has most attention, or empty. The
    sentence is copied if it has nothing to translate, or if the model wrote only marks.
    """
    units = restore(sentence, pieces, attended, target) if needs_translating(sentence) else []
    return units if any(unit.text for unit in units) else copy_whole(sentence)
