"""`wmt17 tune`: choosing a model's beam and length penalty by BLEU on a validation set."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wmt17_plugin.io.outputs import require_our_file, require_writable
from wmt17_plugin.io.storage import text_digest
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.model.options import SHORTLIST
from wmt17_plugin.translation.manifest import SEARCH_FILE, Manifest, Search, save_best
from wmt17_plugin.translation.user_files import read_sides

logger = logging.getLogger(__name__)


def choose_search(
    model: Path,
    beams: Sequence[int],
    penalties: Sequence[float],
    valid: Sequence[Path],
    encoding: str,
    no_shortlist: bool,
    **options: Any,
) -> tuple[Search, dict[Search, float], str | None]:
    """Make the best search the model's own, and add a shortlist. `options` are `Translator`'s.

    Returns that search, each one's BLEU, and what came of the shortlist.
    """
    manifest = Manifest.load(model)
    require_writable(model)
    require_our_file(model / SEARCH_FILE, "beam")
    if not no_shortlist:
        require_our_file(model / SHORTLIST, "model")
    source, reference = read_sides(valid, manifest, encoding)
    if text_digest(reference) in manifest.seen_text:
        logger.warning("The model was trained on %s, so its BLEU there is a poor guide.", valid[1])

    # Only now, so that a bad argument is refused before a model is loaded.
    from wmt17_plugin.scoring.scorer import Scorer
    from wmt17_plugin.translation.shortlisting import add_shortlist
    from wmt17_plugin.translation.translator import Translator

    scorer, bleu = Scorer(reference, manifest.target_lang), {}
    for beam in beams:
        translator = Translator(model, beam=beam, length_penalty=1, exact=True, **options)
        lines = with_progress(source, f"beam {beam}", len(source))
        for penalty, found in translator.by_length_penalty(lines, penalties).items():
            bleu[Search(beam, penalty)] = scorer.bleu(found)
    best = save_best(model, bleu)
    if no_shortlist:
        return best, bleu, None
    return best, bleu, add_shortlist(model, source, options["precision"], options["device"])
