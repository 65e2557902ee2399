"""The one exception family for mistakes that a user can put right."""


class UserError(Exception):
    """Bad input or settings. The message names the place and the cure; no traceback is shown."""
