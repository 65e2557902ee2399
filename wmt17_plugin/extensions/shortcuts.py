"""The shortcuts of `wmt17 translate` in fairseq: `--model-overrides "{'shortcuts': True}"`."""

from pathlib import Path
from typing import Any

from fairseq import checkpoint_utils

from wmt17_plugin.compat.patching import replaces
from wmt17_plugin.nn.options import SHORTLIST
from wmt17_plugin.nn.shortlist_file import load_shortlist, traits_of


@replaces(checkpoint_utils, "load_model_ensemble_and_task")
def _note_the_override(
    stock: Any, filenames: Any, arg_overrides: Any = None, *args: Any, **kwargs: Any
) -> Any:
    """Only here are the checkpoints' paths known, beside which their shortlists lie."""
    models, *_ = loaded = stock(filenames, arg_overrides, *args, **kwargs)
    are_ours = all(hasattr(model, "has_case_factor") for model in models)
    if are_ours and (arg_overrides or {}).get("shortcuts"):
        first = models[0]
        symbols = (first.encoder.dictionary.symbols, first.decoder.dictionary.symbols)
        paths = list(dict.fromkeys(Path(name).with_name(SHORTLIST) for name in filenames))
        first.takes_shortcuts = True
        if all(model.decoder.network.options.implementation == "tuned" for model in models):
            first.shortlist = load_shortlist(paths, traits_of(*symbols, first.has_case_factor))
    return loaded
