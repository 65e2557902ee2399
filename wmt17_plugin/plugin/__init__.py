"""What fairseq registers, and the hooks that those parts need. Importing it sets all that up."""

from wmt17_plugin.compat import patches as _repairs  # noqa: F401
from wmt17_plugin.plugin import (  # noqa: F401
    architecture,
    bpe,
    command_line,
    criterion,
    generator,
    optimizer,
    overrides,
    patches,
    scheduler,
    tasks,
    trainer,
)

command_line.import_from_environment()  # last, since it may build on our parts
