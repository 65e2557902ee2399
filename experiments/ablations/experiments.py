"""The questions that the paper leaves open."""

import json
import random
from collections.abc import Callable, Iterator
from string import capwords

from experiments.ablations.findings import Finding, compare
from experiments.ablations.lab import Lab, wmt17
from experiments.ablations.noise import with_noise
from wmt17_plugin.corpus.cleaning import FILTERS
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_aligned
from wmt17_plugin.io.storage import file_digest, write_lines

POOL = ("multi30k/train", "europarl/train", *(f"newstest/newstest{y}" for y in range(2009, 2015)))
SELECTED_SHARE = 0.25


def case(lab: Lab) -> Iterator[Finding]:
    """The case factor against a cased vocabulary, on normal, shouted and title-case input."""
    for corpus in lab.corpora:
        arms = {
            "cased vocabulary": lab.train(corpus, "en-de", "cased", "model.no_case_factor=true"),
            "case factor": lab.train(corpus, "en-de", "base"),
            "case factor, 5% in capitals": lab.train(
                corpus, "en-de", "shouted", "text.uppercase=0.05"
            ),
        }
        source, reference = arms["case factor"].final_test()
        for setting, lines, lowercase in (
            ("normal, cased BLEU", source, False),
            ("normal", source, True),
            ("ALL CAPITALS", [line.upper() for line in source], True),
            ("Title Case", list(map(capwords, source)), True),
        ):
            systems = {name: lab.translate(arm.models, lines) for name, arm in arms.items()}
            yield from compare(f"{corpus}, {setting}", systems, reference, "de", lowercase)


def compounds(lab: Lab) -> Iterator[Finding]:
    """German compounds split before BPE, or left whole."""
    for corpus, direction in (("captions", "en-de"), ("captions", "de-en"), ("news", "en-de")):
        if corpus not in lab.corpora:
            continue
        whole = lab.train(corpus, direction, "whole", "text.split_compounds=[]")
        arms = {"whole": whole, "split": lab.train(corpus, direction, "base")}
        source, reference = whole.final_test()
        systems = {name: lab.translate(arm.models, source) for name, arm in arms.items()}
        yield from compare(f"{corpus}, {direction}", systems, reference, whole.languages[1])


def selection(lab: Lab) -> Iterator[Finding]:
    """Moore-Lewis against a random sample of the same size, from captions, Europarl and news."""
    if "captions" not in lab.corpora:
        raise UserError("selection is measured on captions alone. Leave out --corpus.")
    folder, languages = lab.work / "pool", ("en", "de")
    files = ([lab.data / f"{name}.{lang}.gz" for lang in languages] for name in POOL)
    pool = [pair for sides in files for pair in read_aligned(sides)]
    size = round(SELECTED_SHARE * len(pool))
    for name, pairs in (("all", pool), ("random", random.Random(1).sample(pool, size))):
        for lang, lines in zip(languages, zip(*pairs, strict=True), strict=True):
            write_lines(folder / name / f"text.{lang}", lines)
    wmt17(
        *("select", *(folder / "all" / f"text.{lang}" for lang in languages), "--top", size),
        *("--in-domain", lab.data / "multi30k/val.en.gz", "--out", folder / "Moore-Lewis"),
    )
    systems = {}
    for name in ("random", "Moore-Lewis"):
        text = json.dumps(str(folder.resolve() / name / "text.{lang}"), ensure_ascii=False)
        arm = lab.train("captions", "en-de", name, f"data.parallel={text}")
        source, reference = arm.final_test()
        systems[name] = lab.translate(arm.models, source)
    yield from compare(f"captions, {size:,} of {len(pool):,} pairs", systems, reference, "de")


def cleaning(lab: Lab) -> Iterator[Finding]:
    """With and without the filters, on captions of which a third is synthetic noise."""
    if "captions" not in lab.corpora:
        raise UserError("cleaning is measured on captions alone. Leave out --corpus.")
    languages = ("en", "de")
    clean = list(read_aligned([lab.data / f"multi30k/train.{lang}.gz" for lang in languages]))
    for lang, lines in zip(languages, zip(*with_noise(clean, 1 / 3, 1), strict=True), strict=True):
        write_lines(lab.work / "noisy" / f"text.{lang}", lines)
    text = json.dumps(str(lab.work.resolve() / "noisy" / "text.{lang}"), ensure_ascii=False)
    systems = {}
    for name, filters in (("unfiltered", []), ("filtered", list(FILTERS))):
        arm = lab.train(
            "captions", "en-de", name, f"data.parallel={text}", f"text.filters={filters}"
        )
        source, reference = arm.final_test()
        systems[name] = lab.translate(arm.models, source)
    yield from compare("captions with synthetic noise", systems, reference, "de")


def specialisation(lab: Lab) -> Iterator[Finding]:
    """A model of everyday text, specialised to captions on each part of T (Table 4)."""
    if "captions" not in lab.corpora:
        raise UserError("specialisation is measured on captions alone. Leave out --corpus.")
    arm = lab.train("everyday", "en-de", "base")
    earlier, final = arm.files("earlier"), arm.files("final")
    real, own = ["--source", earlier[0], "--target", earlier[1]], ["--source", final[0]]
    digests = list(map(file_digest, (*earlier, final[0])))
    source, reference = arm.final_test()
    systems = {"not specialised": lab.translate(arm.models, source)}
    for name, options in {
        "own output": own,
        "references": real,
        "both": [*real, *own],
        "both, by the paper's SGD": [*real, *own, "--lr", 0.7],
    }.items():
        adapted = [lab.place("adapted", model, name, digests) for model in arm.models]
        for seed, (model, out) in enumerate(zip(arm.models, adapted, strict=True), 1):
            if not out.exists():
                wmt17("adapt", model, *options, "--seed", seed, "--out", out)
        systems[name] = lab.translate(adapted, source)
    yield from compare("captions", systems, reference, "de")
    both = {name: systems[name] for name in ("references", "both")}
    yield from compare("what its own output adds", both, reference, "de")


EXPERIMENTS: dict[str, Callable[[Lab], Iterator[Finding]]] = {
    each.__name__: each for each in (case, compounds, selection, cleaning, specialisation)
}
