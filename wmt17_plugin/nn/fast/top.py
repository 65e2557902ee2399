"""The few largest of many scores.

On a CPU, `topk` looks at them one by one, and `argmax` sixteen at once. On a GPU, `topk` reads them
five times, and `amax` once.
"""

import numpy as np
import torch
from torch import Tensor

WORTHWHILE_FROM = 5000  # scores
_MOST_PASSES = 20  # then `topk` is as fast
_SCORES_IN_THE_CACHE = 500_000
_GROUP = 64  # columns


def largest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `scores.topk(count, sorted=False)` on [R, W], but with -inf a column may come again."""
    if not scores.is_cpu and scores.size(1) > 4 * count * _GROUP:
        return _in_the_best_groups(scores, count)
    if not scores.is_cpu or count > _MOST_PASSES or scores.numel() < WORTHWHILE_FROM:
        return scores.topk(count, sorted=False)
    size, values = 1 + _SCORES_IN_THE_CACHE // scores.size(1), scores.numpy()
    best, columns = (np.empty((len(values), count), each) for each in (values.dtype, np.int64))
    for first in range(0, len(values), size):
        part = slice(first, first + size)
        block, rows = values[part], np.arange(len(best[part]))
        for rank in range(count):
            columns[part, rank] = found = block.argmax(1)
            best[part, rank] = block[rows, found]
            block[rows, found] = -np.inf
        for rank in reversed(range(count)):  # a column that came twice had its score at first
            block[rows, columns[part, rank]] = best[part, rank]
    return torch.from_numpy(best), torch.from_numpy(columns)


def _in_the_best_groups(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """They lie in the `count` groups of columns with the largest maxima, or in no whole group."""
    (rows, width), groups = scores.shape, scores.size(1) // _GROUP
    maxima = scores[:, : _GROUP * groups].unflatten(1, (_GROUP, groups)).amax(1)
    firsts = maxima.topk(count, sorted=False).indices
    members = torch.arange(0, _GROUP * groups, groups, device=scores.device)
    rest = torch.arange(_GROUP * groups, width, device=scores.device).expand(rows, -1)
    columns = torch.cat([(firsts[:, :, None] + members).flatten(1), rest], 1)
    best, places = scores.gather(1, columns).topk(count, sorted=False)
    return best, columns.gather(1, places)
