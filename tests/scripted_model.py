"""A line through the pipeline, with the model's part played by the test."""

import math

from wmt17_plugin.protect.hypothesis import Output
from wmt17_plugin.protect.pipeline import choose

SURE, GUESSING = 0.6, 0.2  # the probability of each subword: a sound model's, and a lost one's


def translated(pipeline, line, model, confidence=GUESSING):
    """`model` gives, for a reading's pieces, those of a translation and where each attends.

    `confidence` is the probability of every piece, or of some by their places. The rest are sure.
    """

    def draft(sentence, reading):
        pieces, attended = model(reading.pieces)
        places = range(len(pieces) + 1)
        own = confidence if isinstance(confidence, dict) else dict.fromkeys(places, confidence)
        scores = [math.log(own.get(place, SURE)) for place in places]
        return pipeline.draft(sentence, reading, Output(pieces, attended, scores))

    prepared, chosen = pipeline.prepare(line), []
    for sentence in prepared.sentences:
        drafts = [draft(sentence, reading) for reading in sentence.readings]
        chosen.append(drafts[choose(drafts)] if drafts else None)
    return pipeline.finish(prepared, chosen)


def writing(pipeline, text, words=None):
    """A model that always writes `text`. Its nth word attends to the reading's `words[n]`th."""
    encode, spell = pipeline.encoders[1].encode, pipeline.encoders[0].spell

    def write(read):
        starts, done = [], 0
        for token in spell(read):
            starts += [done] * (token.follows_space or not done)
            done += len(token.pieces)
        own = [encode(word) for word in text.split()]
        places = (starts[min(n, len(starts) - 1)] for n in words or range(len(own)))
        attended = [place for place, pieces in zip(places, own, strict=True) for _ in pieces]
        return encode(text), attended

    return write
