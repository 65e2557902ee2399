"""Set by a patch and read by our model. It is apart from both, because either may load first."""

from contextvars import ContextVar

is_loading_a_checkpoint = ContextVar("is_loading_a_checkpoint", default=False)
