"""Keeping a format string one that its program can use, whatever order the translation has."""

from collections.abc import Sequence

from wmt17_plugin.text.faithful.draft import Unit
from wmt17_plugin.text.faithful.span import Passage
from wmt17_plugin.text.faithful.syntax import UNNUMBERED


def as_format_string(units: Sequence[Unit], source: Passage) -> list[Unit]:
    """With numbered arguments if their order has changed, and no % or brace that is made up."""
    order = {s.start: s.written for s in source.spans if UNNUMBERED.fullmatch(s.written)}
    found = [u.origins[0] for u in units if UNNUMBERED.fullmatch(u.text) and u.origins[0] in order]
    signs = {s.written[n] for s in source.spans for n in (0, -1)} & {*"%{}"} - {*source.masked()}
    mended, lost_space, has_stars = list[Unit](), False, "*" in "".join(order.values())
    for text, follows_space, origins in units:
        if found != [*order] and UNNUMBERED.fullmatch(text) and origins[0] in order:
            n = [*order].index(origins[0])
            text = f"%{n + 1}${text[1:]}" if text[0] == "%" else f"{{{n}{text[1:]}"
            # A * takes an argument of its own, so those strings get the source's order instead.
            text = [*order.values()][found.index(origins[0])] if has_stars else text
        if text == "%" and "%" in signs and mended and mended[-1].text.isdigit():
            text = "%%"
        if text not in signs:
            mended.append(Unit(text, follows_space or lost_space, origins))
        lost_space = text in signs and (follows_space or lost_space)
    return mended
