"""The one way in which we change a function of fairseq's, whose files are never edited."""

import functools
from collections.abc import Callable
from typing import Any


def replaces(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Decorates a function that replaces `owner.name`. Its first argument is the stock function."""
    stock = getattr(owner, name)

    def install(replacement: Callable[..., Any]) -> None:
        @functools.wraps(stock)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return replacement(stock, *args, **kwargs)

        setattr(owner, name, patched)

    return install
