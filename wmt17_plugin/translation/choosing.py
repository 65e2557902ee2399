"""Which model is best: the one rule of `wmt17 adapt` and the recipe. It imports without torch."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.translation.search_file import Search


def validation_bleu(
    model: Path,
    source: Sequence[str],
    reference: Sequence[str],
    search: Search | None = None,
    device: str | None = None,
) -> float:
    """Of what `wmt17 translate` gives. Without a `search`, the model folder's own is used."""
    from wmt17_plugin.scoring.scorer import Scorer
    from wmt17_plugin.translation.translator import Translator

    translator = Translator(model, **asdict(search or Search.of(model)), device=device)
    translation = translator.translate(with_progress(source, "validating", len(source)))
    return Scorer(reference, translator.target_lang).bleu(translation)


def best_rate(bleu_by_rate: Mapping[float, float]) -> float:
    """The learning rate with the highest BLEU. Of equals it is the lowest, the most cautious."""
    return max(sorted(bleu_by_rate), key=lambda rate: bleu_by_rate[rate])
