"""Training pairs from which a model learns to copy the stand-ins."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from wmt17_plugin.text.faithful.numbers import Numbers
from wmt17_plugin.text.faithful.span import Kind, Passage, Span
from wmt17_plugin.text.faithful.stand_ins import ALL_LEARNT, LEARNT
from wmt17_plugin.text.faithful.syntax import MARKUP
from wmt17_plugin.text.model import TextModel
from wmt17_plugin.text.words import whole_words

# The shares of pairs that get them. The rest teach the model to read such text as it is.
_WITH_SPANS, _WITH_NAMES = 0.3, 0.12
_NAME = re.compile(r"(?<![\w'’])[^\W\d_a-z]\w{2,}(?: [^\W\d_a-z]\w{2,}){0,2}")


def with_stand_in_entries(model: TextModel) -> TextModel:
    entries = dict.fromkeys(ALL_LEARNT, 1)
    return replace(model, dictionaries={k: {**d, **entries} for k, d in model.dictionaries.items()})


def has_stand_in_entries(model: TextModel) -> bool:
    return all(entry in each for each in model.dictionaries.values() for entry in ALL_LEARNT)


def with_stand_ins(pair: Sequence[str], numbers: Numbers, rng: random.Random) -> tuple[str, ...]:
    """In some pairs, what both sides have alike becomes a stand-in. Names stand for rare words."""
    if (draw := rng.random()) >= _WITH_SPANS:
        return tuple(pair)
    source, target = pair
    copied = [m for m in MARKUP.finditer(source) if m["address"] or m["placeholder"]]
    whole = Passage.of(source, (Span(*m.span(), Kind.NAME, m[0]) for m in copied))
    spans = list((whole := whole.with_numbers(numbers)).spans)
    if draw < _WITH_NAMES:
        for name in _NAME.finditer(whole.masked()):
            text = name[0] if name[0] in target else name[0].split()[-1]
            if text[0].isupper():
                spans.append(Span(name.end() - len(text), name.end(), Kind.NAME, text))
    unused = {kind: rng.sample(pool, len(pool)) for kind, pool in LEARNT.items()}
    for span in sorted(spans, key=lambda span: -span.start):
        matches = list(whole_words(span.written, target))
        is_single = source.count(source[span.start : span.end]) == len(matches) == 1
        if is_single and unused.get(span.kind):  # a lone digit has none
            stand_in = unused[span.kind].pop()
            source = source[: span.start] + stand_in + source[span.end :]
            target = target[: matches[0][0]] + stand_in + target[matches[0][1] :]
    return source, target
