"""Not in the paper: a shortlist for each of our models, with which it translates sooner."""

from wmt17_plugin.model.options import SHORTLIST
from wmt17_plugin.recipe.settings import Decoding, Model, Text
from wmt17_plugin.workflow.stage import Load, ModelStage, Skipped, Stage, Work

_FEWEST_MERGES = 4000  # a smaller softmax is too little of a search
_LINES_A_WORD = 2  # decoded, as an estimate


def evaluate(subject: ModelStage, model: Model, text: Text, decoding: Decoding) -> Stage:
    if not model.is_ours or text.merges < _FEWEST_MERGES:
        raise Skipped
    members = len(subject.settings.get("members", [subject]))
    return Stage(
        script="shortlist",
        milestone=subject.milestone,
        run=subject.run,
        settings={"precision": decoding.precision},
        outputs=[f"{subject.model}/{SHORTLIST}"],
        needs=[subject],
        paths={"model": subject.model},
        is_named_for_model=True,
        work=Work.DECODING,
        load=Load(decoded=2 * _LINES_A_WORD * text.merges * members),
    )
