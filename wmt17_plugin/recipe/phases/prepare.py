"""Section 3.1: the text model, the binarised parallel text P, and the counts of Table 1."""

from wmt17_plugin.recipe.fairseq_flags import flags
from wmt17_plugin.recipe.layout import RESULTS, RunId
from wmt17_plugin.recipe.settings import SharedConfig
from wmt17_plugin.recipe.stages import Load, Setup, Stage


def augmenting_flags(config: SharedConfig, **marks: bool) -> list[str]:
    """For `wmt17 step encode-pairs`."""
    text = config.text
    chosen = flags({"uppercase": text.uppercase or None, **marks, "stand_ins": text.stand_ins})
    return [*chosen, f"--seed={config.seed}"] if chosen else []


def prepare(setup: Setup) -> Stage:
    config, corpora, text = setup.config, setup.corpora, setup.config.text
    start = next(iter(setup.info.start_models.values()), None)
    options = {
        "merges": text.merges,
        "split_compounds": ",".join(text.split_compounds or ()),
        "joined_dictionary": text.joined_dictionary,
    }
    settings = {
        "languages": config.languages,
        "text_flags": [] if start else flags(options),
        "max_length": text.max_length,
        "augmenting_flags": augmenting_flags(config),
        "seen_subwords_only": not (start or config.model.is_ours or text.uppercase),
        "has_placeholders": bool(text.stand_ins),
    }
    inputs = corpora.digests(["parallel", "valid"], config.languages)
    if start:  # which of two start models gives the text model must not matter to the cache key
        inputs["text-model"] = [start.text_digest]
    pairs, variables = corpora.lines("parallel"), {"start_model": start and start.model}
    call = setup.call("prepare", "prepare", RunId(), settings, variables, inputs)
    outputs = ["text-model", "encoded/parallel", "encoded/valid", "data-bin/parallel"]
    return Stage(
        **call, outputs=outputs, load=Load(binarised=pairs, encoded=2 * pairs, counted=pairs)
    )


def statistics(setup: Setup) -> Stage:
    corpora, monolingual = setup.corpora, [f"mono-{lang}" for lang in setup.config.languages]
    inputs = corpora.digests(["parallel", *monolingual], setup.config.languages)
    pairs = corpora.lines("parallel")
    call = setup.call("statistics", "prepare", RunId(), {"files": list(inputs)}, inputs=inputs)
    load = Load(counted=pairs, encoded=0.5 * (pairs + corpora.lines(*monolingual) / 2))
    return Stage(**call, outputs=[f"{RESULTS}/statistics"], load=load)
