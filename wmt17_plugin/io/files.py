"""Part of `lines`."""

from wmt17_plugin.io.lines import (
    LONGEST_ENCODED_LINE,
    LONGEST_LINE,
    TextFile,
    decompressed,
    name_of,
    open_unnamed,
    require_known_encoding,
)

__all__ = [
    "LONGEST_ENCODED_LINE",
    "LONGEST_LINE",
    "TextFile",
    "decompressed",
    "name_of",
    "open_unnamed",
    "require_known_encoding",
]
