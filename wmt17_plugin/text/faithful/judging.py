"""Finding the machine translations that would teach a model to loop, or to change numbers."""

from collections.abc import Sequence

from wmt17_plugin.text.faithful.draft import checked
from wmt17_plugin.text.faithful.numbers import Numbers
from wmt17_plugin.text.faithful.source import Sentence
from wmt17_plugin.text.faithful.span import Kind
from wmt17_plugin.text.faithful.traced import Traced
from wmt17_plugin.text.loops import has_loop
from wmt17_plugin.text.marks import text_in

FAULTS = ("loop", "other_numbers")


def fault_of(translation: Sequence[str], source: Sequence[str], numbers: Numbers) -> str | None:
    """Both are in pieces, with any tool's marks. `numbers` is for the translation's direction."""
    if has_loop(translation, source):
        return "loop"
    real, written = text_in(source), text_in(translation)
    if not any(map(str.isdecimal, real + written)):
        return None
    spans = [span for span in numbers.find(real) if span.kind in (Kind.NUMBER, Kind.NAME)]
    sentence = Sentence(0, len(real), real, spans, [], [])
    unaligned = Traced(written, [-1] * len(written))
    return "other_numbers" if checked(sentence, spans, unaligned, numbers).faults else None
