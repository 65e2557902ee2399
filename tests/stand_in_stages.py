"""Stages for the engines' tests, which need no config."""

from wmt17_plugin.recipe.layout import RunId
from wmt17_plugin.workflow.stage import Stage, Work


def stand_in(script, direction="", settings=None, outputs=(), needs=(), shares=0, **fields):
    """With `shares`, one that decodes."""
    if shares:
        fields |= {"work": Work.DECODING, "most_shares": shares}
    return Stage(script, "prepare", RunId(direction), settings or {}, outputs, needs, **fields)
