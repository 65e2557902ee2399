"""What fairseq registers, and the hooks that those parts need. Importing it sets all that up."""

from wmt17_plugin.compat import patches  # noqa: F401
from wmt17_plugin.extensions import (  # noqa: F401
    bpe,
    criterion,
    model,
    optimizer,
    scheduler,
    search,
    sentence_task,
    task,
    watch,
)
