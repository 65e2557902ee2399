"""Translating the sampled text into the source language, with the other direction's model."""

import math

from wmt17_plugin.recipe.fairseq_flags import generation_flags
from wmt17_plugin.recipe.layout import RunId, directions_path
from wmt17_plugin.recipe.settings import BackTranslation, Decoding, Text
from wmt17_plugin.recipe.user_models import Findings, ReverseModel
from wmt17_plugin.workflow.stage import Load, ModelStage, Stage, Work


def search_flags(back_translation: BackTranslation, decoding: Decoding) -> list[str]:
    sampling, topk = back_translation.sampling, back_translation.sampling_topk
    beam = 1 if sampling else back_translation.beam
    own = generation_flags(decoding.precision, beam=beam, sampling=sampling, sampling_topk=topk)
    return [*own, *decoding.flags]


def plan(
    run: RunId,
    sampled: Stage,
    reverse: ModelStage | ReverseModel,
    back_translation: BackTranslation,
    decoding: Decoding,
    text: Text,
    seed: int,
    findings: Findings,
) -> Stage:
    milestone, needs, inputs = "back-translate", [sampled], {}
    if isinstance(reverse, ReverseModel):
        inputs[reverse.model] = [reverse.digest]
    else:
        needs.append(reverse)
        if reverse.milestone == "synthetic":  # in a later round
            milestone = "synthetic"
    beam = 1 if back_translation.sampling else back_translation.beam
    settings = {
        "reverse_model": reverse.model,
        "search_flags": search_flags(back_translation, decoding),
        "max_length": text.max_length,
        "seed": seed,
    }
    longest = (
        reverse.longest_sentence if isinstance(reverse, ReverseModel) else findings.longest_source
    )
    if longest and longest < 3 * text.max_length:  # which the script would otherwise allow
        settings["longest_source"] = longest
    out, lines = directions_path("back-translated", run), sampled.lines
    return Stage(
        script="back-translate",
        milestone=milestone,
        run=run,
        settings=settings,
        outputs=[out],
        needs=needs,
        inputs=inputs,
        paths={"sampled": sampled.paths["out"], "out": out},
        seen_text=[*sampled.seen_text, *reverse.seen_text],
        work=Work.DECODING,
        most_shares=math.ceil(lines / back_translation.chunk_size),
        lines=lines,
        load=Load(written=2 * lines, decoded=lines * (1 + beam)),
    )
