"""Specialisation by the fine-tuning of `wmt17 adapt`. The work folder is the current one."""

from collections.abc import Sequence
from pathlib import Path

from wmt17_plugin.adaptation.request import Request, Text, Texts
from wmt17_plugin.adaptation.run import Adaptation
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import is_whole_archive, write_json
from wmt17_plugin.recipe.layout import ADAPTATION_FILE, CORPUS, RATES_FILE, WORK_FORMAT_VERSION
from wmt17_plugin.translation.manifest import CHECKPOINT, Manifest


def adapt_to_tests(request: Request, roles: Sequence[str], seen: Sequence[str]) -> None:
    """Train on the earlier test sets with their references, and on the final test's source."""
    out, languages = request.out, Manifest.load(request.model).languages
    if (out / ADAPTATION_FILE).exists() and is_whole_archive(out / CHECKPOINT):
        return

    def text(role: str) -> Text:
        paths = [Path(CORPUS, f"{role}.{x}") for x in languages[: 1 if role == "final" else 2]]
        return Text(paths, [list(read_lines(path)) for path in paths])

    texts = Texts(list(map(text, roles)), text("valid"))
    found = Adaptation(request, texts, print, checks=False).run(out.name, seen)
    print(*found.lines(), sep="\n")
    if found.before and found.tried:  # the learning rate 0 stands for the model as it was
        chosen = (
            lr for lr, each in found.tried.items() if found.is_changed and each is found.after
        )
        tried = [{"lr": lr, "bleu": each and each.bleu} for lr, each in found.tried.items()]
        choice = {"lr": next(chosen, 0), "before": found.before.bleu, "tried": tried}
        write_json(out / RATES_FILE, choice, WORK_FORMAT_VERSION)
    before, after = (each and each._asdict() for each in (found.before, found.after))
    kept = {"is_changed": found.is_changed, "drift": found.drift, "before": before, "after": after}
    write_json(out / ADAPTATION_FILE, kept, WORK_FORMAT_VERSION)
