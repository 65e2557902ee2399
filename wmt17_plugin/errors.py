"""Telling a user of a mistake: one exception family, and a warning that is not repeated."""

import logging
from functools import cache


class UserError(Exception):
    """Bad input or settings. The message names the place and the cure; no traceback is shown."""


@cache
def warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)
