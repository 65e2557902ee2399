"""A line through the pipeline, with the model's part played by the test."""

from wmt17_plugin.text.faithful.pipeline import choose


def translated(pipeline, line, model):
    """`model` gives, for a reading's pieces, those of a translation and where each attends."""
    prepared, chosen = pipeline.prepare(line), []
    for sentence in prepared.sentences:
        drafts = [pipeline.draft(sentence, r, *model(r.pieces)) for r in sentence.readings]
        chosen.append(drafts[choose(drafts)] if drafts else None)
    return pipeline.finish(prepared, chosen)
