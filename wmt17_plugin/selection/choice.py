"""From scores to the lines that are kept."""

import logging
import math

import numpy as np
from numpy.typing import NDArray

from wmt17_plugin.errors import UserError
from wmt17_plugin.selection.moore_lewis import Scores

logger = logging.getLogger(__name__)


def require_valid_top(top: float, option: str) -> None:
    if not (0 < top < 1 or (1 <= top < math.inf and top == int(top))):
        raise UserError(
            f"{option} takes a whole count, or a fraction between 0 and 1, not {top:g}."
        )


def choose(scores: Scores, top: float) -> NDArray[np.bool_]:
    """Mark the `top` lowest scores, a count or a fraction. Of equals, the earlier line wins."""
    count = max(1, round(top * len(scores))) if top < 1 else int(top)
    if top >= 1 and count > len(scores):
        logger.warning(
            "%d lines were asked for, but there are %d: keeping all.", count, len(scores)
        )
    if top == 1 < len(scores):
        logger.warning("1 is a count, not a fraction: keeping one line of %d.", len(scores))
    if count >= len(scores):
        return np.ones(len(scores), dtype=bool)
    # Sorting would take twelve bytes a line more.
    worst = np.partition(scores, count - 1)[count - 1]
    chosen: NDArray[np.bool_] = scores < worst
    chosen[np.flatnonzero(scores == worst)[: count - chosen.sum()]] = True
    return chosen
