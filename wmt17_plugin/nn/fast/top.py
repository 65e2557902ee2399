"""The few largest of many scores. `topk` looks at them one by one, and `amax` sixteen at once."""

import math

import torch
from torch import Tensor

WORTHWHILE_FROM = 20_000  # scores
_VECTOR_COLUMNS = 64  # `amax` takes so many together, and any others one by one


def largest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `scores.topk(count, sorted=False)` on [R, W].

    The columns are split into groups, and only the groups with the largest maxima are searched.
    """
    width = scores.size(1)
    group_size = math.isqrt(width // (2 * count))
    if not scores.is_cpu or group_size < 2 or scores.numel() < WORTHWHILE_FROM:
        return scores.topk(count, sorted=False)
    groups = width // group_size
    if groups > _VECTOR_COLUMNS * 4:
        groups -= groups % _VECTOR_COLUMNS
        group_size = width // groups
    grouped = groups * group_size
    maxima = scores[:, :grouped].unflatten(1, (group_size, groups)).amax(1)
    members = maxima.topk(count, sorted=False).indices[:, :, None] + torch.arange(
        0, grouped, groups
    )
    left_over = torch.arange(grouped, width).expand(len(scores), -1)
    columns = torch.cat([members.flatten(1), left_over], 1)
    best, places = scores.gather(1, columns).topk(count, sorted=False)
    return best, columns.gather(1, places)
