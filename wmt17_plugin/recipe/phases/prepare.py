"""Learning the text model from the parallel text P, and binarising P and the validation set."""

from wmt17_plugin.recipe.corpora.parts import Corpora
from wmt17_plugin.recipe.fairseq_flags import augmenting_flags, flags
from wmt17_plugin.recipe.layout import RunId
from wmt17_plugin.recipe.settings import Model, Text
from wmt17_plugin.recipe.user_models import Findings
from wmt17_plugin.workflow.stage import Load, Stage


def plan(
    languages: list[str], text: Text, model: Model, seed: int, corpora: Corpora, findings: Findings
) -> Stage:
    options = {
        "merges": text.merges,
        "split_compounds": ",".join(text.split_compounds or ()),
        "joined_dictionary": text.joined_dictionary,
    }
    settings = {
        "languages": languages,
        "text_flags": flags(options),
        "max_length": text.max_length,
        "augmenting_flags": augmenting_flags(text.uppercase, seed, stand_ins=bool(text.stand_ins)),
    }
    paths: dict[str, str] = {}
    outputs = ("text-model", "encoded/parallel", "encoded/valid", "data-bin/parallel")
    inputs, pairs = corpora.digests(["parallel", "valid"], languages), corpora.lines("parallel")
    if start := next(iter(findings.start_models.values()), None):
        # Which of two models gives it must not matter to the record.
        settings["text_flags"], paths = [], {"start_model": start.model}
        inputs = {**inputs, "text-model": [start.text_digest]}
    elif not model.is_ours and not text.uppercase:
        settings["seen_pieces_only"] = True
    if text.stand_ins:
        settings["stand_ins"] = True
    load = Load(binarised=pairs, encoded=2 * pairs, counted=pairs)
    return Stage(
        "prepare", "prepare", RunId(), settings, outputs, inputs=inputs, paths=paths, load=load
    )
