"""Part of `segments`."""

from wmt17_plugin.io.segments import (
    BILINGUAL,
    Format,
    Side,
    format_by_name,
    require_readable_format,
    stem_of,
)

__all__ = ["BILINGUAL", "Format", "Side", "format_by_name", "require_readable_format", "stem_of"]
