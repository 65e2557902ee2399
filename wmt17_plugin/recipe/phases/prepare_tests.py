"""Binarising the sources of one direction's test sets."""

from wmt17_plugin.recipe.corpora.parts import Corpora
from wmt17_plugin.recipe.layout import RunId, test_bins
from wmt17_plugin.workflow.stage import Stage


def plan(run: RunId, prepared: Stage, corpora: Corpora) -> Stage:
    roles, paths = corpora.scored_roles, {"test_bins": test_bins(run)}
    settings, outputs = {"tests": roles}, [f"{test_bins(run)}/{role}" for role in roles]
    inputs = corpora.digests(roles, [run.source])
    return Stage("prepare-tests", "prepare", run, settings, outputs, [prepared], inputs, paths)
