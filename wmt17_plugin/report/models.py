"""How a run's models are related, from the list in `results["models"]`."""

from wmt17_plugin.recipe.results import Results


def model_of(row: Results, results: Results) -> Results:
    """The model that a score, an epoch or a sample belongs to."""
    models: list[Results] = results["models"]
    return next(m for m in models if all(m[key] == row[key] for key in ("direction", "phase")))


def is_main_line(row: Results, results: Results) -> bool:
    """Whether the row's model is in the chain in which each goes on from the one before.

    The chain is the first seed's. Of two models with the same start, the first is in it.
    """
    line: list[str | None] = [None]
    for model in results["models"]:
        if (model["direction"], model["seed"], model["start"]) == (row["direction"], 1, line[-1]):
            line.append(model["phase"])
    return row["phase"] in line


def baseline_of(row: Results, results: Results) -> str | None:
    """The model that a gain is over: its start, or an ensemble's first member.

    The other seeds only repeat the first, and get no gain.
    """
    model = model_of(row, results)
    if model["seed"] is None:
        member = {"seed": 1} | {key: model[key] for key in ("direction", "base", "round")}
        model = next(each for each in results["models"] if member.items() <= each.items())
        return str(model["phase"])
    return model["start"] if model["seed"] == 1 else None
