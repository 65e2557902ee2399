"""What a checkpoint can show of the dictionaries that it was trained with."""

from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.nn.network import dictionary_checksum
from wmt17_plugin.translation.checkpoints import is_ours, task_of
from wmt17_plugin.translation.dictionary import Dictionary

SIDES = ("source", "target")
CHECKSUMS = "dictionary_checksums"  # which we add to another architecture's state as we export it
_EMBEDDINGS = {"source": "encoder.embed_tokens.weight", "target": "decoder.embed_tokens.weight"}
# Others may add symbols of their own, such as a tag for each language.
_PLAIN_TASKS = ("translation", "translation_lev", "translation_by_sentence", "moore_lewis")


def misfit(state: dict[str, Any], side: str, dictionary: Dictionary) -> str | None:
    """How the dictionary differs from that side's, as far as the checkpoint shows."""
    if (embedding := state["model"].get(_EMBEDDINGS[side])) is not None:
        size, trained = len(dictionary.symbols), len(embedding)
        if size > trained or (size < trained and task_of(state) in _PLAIN_TASKS):
            return f"it has {size:,} entries with fairseq's own four, and the model {trained:,}"
    sums = (
        state["model"]["dictionary_versions"].tolist() if is_ours(state) else state.get(CHECKSUMS)
    )
    if sums and sums[SIDES.index(side)] != dictionary_checksum(dictionary.symbols):
        return "its entries are not the same"
    return None


def require_dictionaries_fit(
    state: dict[str, Any], checkpoint: Path, source: Path, target: Path
) -> None:
    for side, path in zip(SIDES, (source, target), strict=True):
        if reason := misfit(state, side, Dictionary.load(path)):
            raise UserError(
                f"{path} is not the {side} dictionary of {checkpoint}: {reason}. Check the "
                "direction, and give the data-bin that the model was trained on."
            )
