"""`fairseq-generate --num-shards`, for every architecture."""

from typing import Any

from fairseq import options

from wmt17_plugin.compat.patching import replaces
from wmt17_plugin.errors import UserError


@replaces(options, "parse_args_and_arch")
def _honour_num_shards(stock: Any, *args: Any, **kwargs: Any) -> Any:
    """fairseq-generate parses --num-shards, and then shards by the world size instead.

    The other commands must keep their world size, since they start that many processes.
    """
    result = stock(*args, **kwargs)
    parsed = result[0] if isinstance(result, tuple) else result  # beside the unknown flags
    is_generate = hasattr(parsed, "beam") and not hasattr(parsed, "buffer_size")  # interactive's
    if is_generate and hasattr(parsed, "num_shards"):
        count, shard = parsed.num_shards, parsed.shard_id
        if not 0 <= shard < count:
            raise UserError(f"--shard-id counts from 0, and must be below --num-shards ({count}).")
        if count > 1:
            parsed.distributed_world_size, parsed.distributed_rank = count, shard
    return result
