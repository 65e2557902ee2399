"""Not in the paper: choosing a model's beam and length penalty on the validation set."""

from wmt17_plugin.recipe.corpora.parts import Corpora
from wmt17_plugin.recipe.settings import Decoding
from wmt17_plugin.translation.manifest import SEARCH_FILE
from wmt17_plugin.workflow.stage import Load, ModelStage, Stage, Work


def plan(subject: ModelStage, decoding: Decoding, corpora: Corpora) -> Stage:
    beams = decoding.tune_beam or [decoding.beam]
    penalties = decoding.tune_length_penalty or [decoding.length_penalty]
    flags = [
        *(f"--beam={beam}" for beam in beams),
        *(f"--length-penalty={penalty}" for penalty in penalties),
        f"--precision={decoding.precision}",
    ]
    lines = corpora.lines("valid") * len(subject.settings.get("members", [subject]))
    return Stage(
        script="tune",
        milestone=subject.milestone,
        run=subject.run,
        settings={"tuning_flags": flags},
        outputs=[f"{subject.model}/{SEARCH_FILE}"],
        needs=[subject],
        paths={"model": subject.model},
        is_named_for_model=True,
        work=Work.DECODING,
        load=Load(decoded=lines * len(penalties) * (len(beams) + sum(beams))),
    )
