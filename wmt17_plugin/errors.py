"""The one exception family for mistakes that a user can mend."""


class UserError(Exception):
    """Bad input or settings. The message names the place and the cure; no traceback is shown."""
