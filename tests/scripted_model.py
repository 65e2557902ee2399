"""A line through the pipeline, with the model's part played by the test."""

import math

from wmt17_plugin.text.faithful.draft import Output
from wmt17_plugin.text.faithful.pipeline import choose

SURE, GUESSING = 0.6, 0.2  # the probability of each subword: a sound model's, and a lost one's


def translated(pipeline, line, model, confidence=GUESSING):
    """`model` gives, for a reading's pieces, those of a translation and where each attends."""

    def draft(sentence, reading):
        pieces, attended = model(reading.pieces)
        scores = [math.log(confidence)] * (len(pieces) + 1)
        return pipeline.draft(sentence, reading, Output(pieces, attended, scores))

    prepared, chosen = pipeline.prepare(line), []
    for sentence in prepared.sentences:
        drafts = [draft(sentence, reading) for reading in sentence.readings]
        chosen.append(drafts[choose(drafts)] if drafts else None)
    return pipeline.finish(prepared, chosen)
