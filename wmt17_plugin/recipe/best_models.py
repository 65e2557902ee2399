"""Which of a run's models to translate new text with."""

from collections.abc import Iterator, Mapping
from typing import Any


def best_models(results: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """For each direction, by BLEU on the validation set if the run took it, or else the last.

    No test score has a say. A specialised model is fitted to the test sets, and is never chosen.
    """
    for direction in results["config"]["directions"]:
        bleu = {
            row["phase"]: max(each["bleu"] for each in row["tried"])
            for row in results["searches"]
            if row["direction"] == direction
        }
        finished = [
            model
            for model in results["models"]
            if model["direction"] == direction and model["scoring"] not in results["unfinished"]
        ]
        general = [model for model in finished if not model["base"].startswith("specialised")]
        if general:
            order = list(dict.fromkeys((model["base"], model["round"]) for model in general))
            best = max(
                general,
                key=lambda model: (
                    bleu.get(model["phase"], 0),
                    order.index((model["base"], model["round"])),
                    model["seed"] is None,  # an ensemble
                ),
            )
            yield {"direction": direction, "phase": best["phase"], "bleu": bleu.get(best["phase"])}
