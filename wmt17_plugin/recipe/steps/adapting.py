"""Specialisation by the training of `wmt17 adapt`. The work folder is the current one."""

from collections.abc import Sequence
from pathlib import Path

from wmt17_plugin.adaptation.request import Request, Text, Texts
from wmt17_plugin.adaptation.run import Adaptation
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import is_whole_archive, write_json
from wmt17_plugin.recipe.layout import ADAPTATION_FILE, CORPUS, WORK_FORMAT_VERSION
from wmt17_plugin.translation.manifest import CHECKPOINT, Manifest


def adapt_to_tests(request: Request, roles: Sequence[str], seen: Sequence[str]) -> None:
    """To the earlier test sets with their references, and to the final test's source alone."""
    out, start = request.out, Manifest.load(request.model)
    if (out / ADAPTATION_FILE).exists() and is_whole_archive(out / CHECKPOINT):
        return

    def text(role: str) -> Text:
        languages = [start.source_lang] + ([] if role == "final" else [start.target_lang])
        paths = [Path(CORPUS, f"{role}.{lang}") for lang in languages]
        return Text(paths, [list(read_lines(path)) for path in paths])

    adaptation = Adaptation(request, Texts(list(map(text, roles)), text("valid")), print)
    outcome = adaptation.run(out.name, seen)
    print(*outcome.lines(), sep="\n")
    kept: dict[str, object] = {"is_changed": outcome.is_changed, "drift": outcome.drift}
    for when, quality in (("before", outcome.before), ("after", outcome.after)):
        kept[when] = quality._asdict() if quality else None
    write_json(out / ADAPTATION_FILE, kept, WORK_FORMAT_VERSION)
