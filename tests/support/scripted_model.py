"""A line through the pipeline, with the model's part played by the test."""

import math

from wmt17_plugin.protect.hypothesis import Output

SURE, GUESSING = 0.6, 0.2  # the probability of each subword: a sound model's, and a lost one's


def translated(pipeline, line, model, confidence=GUESSING):
    """`model` gives, for a variant's subwords, those of a translation and where each attends.

    `confidence` is the probability of every subword, or of some by their places. The rest are sure.
    """

    def beam(query):
        subwords, attended = model(query.variant.subwords)
        places = range(len(subwords) + 1)
        own = confidence if isinstance(confidence, dict) else dict.fromkeys(places, confidence)
        return [Output(subwords, attended, [math.log(own.get(place, SURE)) for place in places])]

    prepared = pipeline.prepare(line)
    beams = pipeline.search([prepared], lambda batch: map(beam, batch))
    return pipeline.finish(prepared, beams)[0]


def writing(pipeline, text, words=None):
    """A model that always writes `text`. Its nth word attends to the variant's `words[n]`th."""
    encode, spell = pipeline.encoders[1].encode, pipeline.encoders[0].spell

    def write(read):
        starts, done = [], 0
        for token in spell(read):
            starts += [done] * (token.follows_space or not done)
            done += len(token.subwords)
        own = [encode(word) for word in text.split()]
        places = (starts[min(n, len(starts) - 1)] for n in words or range(len(own)))
        attended = [place for place, subwords in zip(places, own, strict=True) for _ in subwords]
        return encode(text), attended

    return write
