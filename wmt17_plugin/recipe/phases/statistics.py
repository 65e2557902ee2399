"""Counting the parallel and the monolingual text, for Table 1."""

from wmt17_plugin.recipe.corpora.parts import Corpora
from wmt17_plugin.recipe.layout import RESULTS, RunId
from wmt17_plugin.workflow.stage import Load, Stage


def plan(languages: list[str], corpora: Corpora) -> Stage:
    inputs = corpora.digests(["parallel", *(f"mono-{lang}" for lang in languages)], languages)
    settings, outputs = {"files": list(inputs)}, [f"{RESULTS}/statistics"]
    pairs, lines = corpora.lines("parallel"), corpora.lines(*(f"mono-{x}" for x in languages))
    load = Load(counted=pairs, encoded=0.5 * (pairs + lines / 2))
    return Stage("statistics", "prepare", RunId(), settings, outputs, inputs=inputs, load=load)
