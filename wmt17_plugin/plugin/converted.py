"""A stock Transformer on CTranslate2, behind fairseq's generator: its precision `auto` on a CPU.

CTranslate2's converter takes some architectures without a word and gets them wrong, such as
NormFormer. So we keep no list of what it can run: a conversion in fp32 must score some sentences as
fairseq does. The model is then kept in the cache in int8, or else the reason why it is not.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from importlib.util import find_spec
from itertools import zip_longest
from operator import itemgetter
from os import getpid
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from fairseq import utils
from fairseq.models.transformer import TransformerDecoderBase, TransformerEncoderBase
from fairseq.search import BeamSearch, Sampling
from fairseq.sequence_generator import SequenceGeneratorWithAlignment
from torch import Tensor

from wmt17_plugin.errors import warn_once
from wmt17_plugin.io.storage import file_digest
from wmt17_plugin.io.streaming import THREADED, thread_count
from wmt17_plugin.plugin.generator import AligningGenerator, kept_for, max_lengths, sentence_ids
from wmt17_plugin.runtime import cache
from wmt17_plugin.runtime.export import key_of_weights
from wmt17_plugin.text.encoder import EOS, PAD, UNK

_REFUSAL = "refusal.txt"
_TOLERANCE = 2e-3  # of a log probability
_FORBIDDING = 100  # an --unkpen from which <unk> is never written
_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "gelu_accurate": "GELUTanh", "swish": "SWISH"}


def use_ctranslate2(generator: Any, models: Sequence[Any]) -> None:
    """Give the generator CTranslate2's search, or log why it keeps fairseq's."""
    model, search = models[0], getattr(generator, "search", None)
    if not all(x.is_cpu and x.dtype == torch.float32 for x in model.parameters()):
        return  # a GPU keeps fairseq's search
    parts = ("encoder", TransformerEncoderBase), ("decoder", TransformerDecoderBase)
    if not all(isinstance(getattr(model, name, None), kind) for name, kind in parts):
        reason: str | None = "it runs only Transformers"
    elif type(search) not in (BeamSearch, Sampling):
        reason = "it has only beam search and sampling"
    elif not find_spec("ctranslate2"):
        reason = "it is not installed"
    elif not (reason := _lacking(generator, models)):
        conversion = kept_for(models, partial(_conversion_of, model))
        if not (reason := conversion.refusal):
            generator._generate = _Search(generator, conversion)
            return
    _explain(reason)


def _explain(reason: str | None) -> None:
    warn_once(f"The search is fairseq's and not the faster CTranslate2's, since {reason}.")


class _Conversion:
    """An entry of the cache: the converted model, or the reason why there is none."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._translators = folder, dict[int, Any]()
        is_refused = (folder / _REFUSAL).exists()
        self.refusal = (folder / _REFUSAL).read_text(encoding="utf-8") if is_refused else None

    @classmethod
    def if_sound(cls, folder: Path) -> "_Conversion | None":
        with suppress(RuntimeError):
            return found if (found := cls(folder)).refusal or found.translator() else None
        return None

    def translator(self) -> Any:
        """One for each process, since its threads survive no fork."""
        import ctranslate2

        if getpid() not in self._translators:
            self._translators[getpid()] = ctranslate2.Translator(
                str(self._folder), compute_type="int8", intra_threads=thread_count()
            )
            THREADED.update(self._translators.values())
        return self._translators[getpid()]


def _conversion_of(model: Any) -> _Conversion:
    """Its key covers the source of every class in the model, since a plugin's may be edited."""
    import ctranslate2  # which is slow

    ctranslate2.set_random_seed(torch.initial_seed() % 2**32)
    modules = {kind.__module__ for each in model.modules() for kind in type(each).__mro__}
    loaded = (sys.modules.get(name) for name in sorted({*modules, __name__}))
    files = (getattr(module, "__file__", None) for module in loaded)
    source = [file_digest(Path(each)) for each in files if each], ctranslate2.__version__
    key = key_of_weights(model.parameters(), str(model), str(model.encoder.cfg), source)
    found = cache.found(key, _Conversion.if_sound)
    return found or cache.made(key, partial(_convert, model), _Conversion)


def _lacking(generator: Any, models: Sequence[Any]) -> str | None:
    is_beam_search = type(generator.search) is BeamSearch
    dropouts = (getattr(each, "apply_during_inference", False) for each in models[0].modules())
    lacks = {
        "ensembles": len(models) > 1,
        "--lm-path": generator.lm_model is not None,
        "such an --unkpen": generator.unk_penalty and generator.unk_penalty < _FORBIDDING,
        "--temperature without --sampling": generator.temperature != 1 and is_beam_search,
        "--sampling-topk 1": getattr(generator.search, "sampling_topk", 0) == 1,
        "soft alignments": isinstance(generator, SequenceGeneratorWithAlignment),
        "--match-source-len": generator.match_source_len,
        "--retain-dropout": any(dropouts),
        "other reserved symbols": (generator.pad, generator.eos, generator.unk) != (PAD, EOS, UNK),
    }
    return next((f"it has no {name}" for name, is_asked_for in lacks.items() if is_asked_for), None)


@torch.no_grad()
def _convert(model: Any, out: Path) -> None:
    import ctranslate2

    draws, sides = torch.Generator().manual_seed(1), (model.encoder, model.decoder)
    source, target = (torch.randint(UNK, len(x.dictionary), (4, 7), generator=draws) for x in sides)
    source[:, -1] = target[:, -1] = EOS
    try:
        with torch.enable_grad():  # under which its linear layers stay in fp32
            found = model(source, torch.full((4,), 7), target.roll(1, 1))
        expected = model.get_normalized_probs(found, True).gather(2, target[..., None])[..., 0]
        with TemporaryDirectory() as exact:
            _save(model, exact, "float32")
            pairs = _spelt(source.tolist()), _spelt(target[:, :-1].tolist())
            scored = ctranslate2.Translator(exact, intra_threads=1).score_batch(*pairs)
        if not torch.tensor([x.log_probs for x in scored]).allclose(expected, 0, _TOLERANCE):
            raise ValueError("it gives other scores than fairseq")
        _save(deepcopy(model), str(out), "int8")  # it quantises the weights in place
    except (OSError, MemoryError):
        raise
    except Exception as error:  # its converter may raise anything for an option that it lacks
        reason = f"it cannot run this model ({type(error).__name__}: {error!s:.200})"
        (out / _REFUSAL).write_text(reason, encoding="utf-8")


def _save(model: Any, folder: str, precision: str) -> None:
    """Its own converter would load the file again, and cannot read hydra's configs."""
    from ctranslate2 import specs
    from ctranslate2.converters import fairseq as converter

    encoder, decoder, cfg = model.encoder, model.decoder, model.encoder.cfg
    spec = specs.TransformerSpec.from_config(
        (len(encoder.layers), len(decoder.layers)),
        cfg.encoder.attention_heads,
        pre_norm=cfg.encoder.normalize_before,
        activation=getattr(specs.Activation, _ACTIVATIONS[str(cfg.activation_fn)]),
        alignment_layer=getattr(model, "alignment_layer", -1),
        alignment_heads=getattr(model, "alignment_heads", 0),  # which is all of them
        layernorm_embedding=cfg.layernorm_embedding,
    )
    converter.set_transformer_encoder(spec.encoder, encoder)
    converter.set_transformer_decoder(spec.decoder, decoder)
    spec.register_source_vocabulary(*_spelt([range(len(encoder.dictionary))]))
    spec.register_target_vocabulary(*_spelt([range(len(decoder.dictionary))]))
    config = spec.config
    config.bos_token, config.unk_token = "0", str(UNK)
    config.eos_token = config.decoder_start_token = str(EOS)
    spec.validate()
    spec.optimize(precision)
    spec.save(folder)


def _spelt(sentences: Sequence[Sequence[int]]) -> list[list[str]]:
    """CTranslate2 takes only strings, so an entry's name there is its id."""
    return [list(map(str, each)) for each in sentences]


class _Hypothesis(dict[str, Any]):
    """CTranslate2's search keeps only a total, so the subwords are scored if someone asks."""

    score_subwords: Any

    def __missing__(self, field: str) -> Tensor:
        if field != "positional_scores":
            raise KeyError(field)
        return self.setdefault(field, torch.tensor(self.score_subwords()[0].log_probs))  # type: ignore[no-any-return]

    def __reduce__(self) -> Any:
        return dict, ({**self, "positional_scores": self["positional_scores"]},)


class _Search:
    """Takes the place of a generator's `_generate`, which still does what CTranslate2 cannot."""

    def __init__(self, generator: Any, conversion: _Conversion) -> None:
        self._generator, self._stock = generator, generator._generate
        self._translator = conversion.translator

    def __call__(self, sample: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if any(forced is not None for forced in (*args, *kwargs.values())):
            _explain("it is given no prefixes or constraints")
            return self._stock(sample, *args, **kwargs)
        generator, sources = self._generator, sample["net_input"]["src_tokens"]
        limits, ids, beams = max_lengths(generator, sample), sentence_ids(sample), {}
        # It has no rule for loops, and does not search for an empty source.
        rows = [n for n, x in enumerate(ids) if x not in getattr(generator, "stops_loops", ())]
        rows = [n for n in rows if (sources[n] > EOS).any()]
        read = _spelt([[n for n in each if n != PAD] for each in sources[rows].tolist()])
        results = self._translator().translate_batch(read, **self._options(max(limits) + 1))
        for row, source, result in zip(rows, read, results, strict=True):
            # At the limit of length it only stops, where fairseq scores an end mark.
            if all(x[-1] == str(EOS) and len(x) <= limits[row] + 1 for x in result.hypotheses):
                beams[row] = self._beam(result, source, sources[row] != PAD)
        if others := [n for n in range(len(sources)) if n not in beams]:
            part = {"id": torch.tensor(ids), "net_input": sample["net_input"]}
            found = self._stock(utils.apply_to_sample(itemgetter(others), part))
            beams.update(zip(others, found, strict=True))
        return [beams[n] for n in range(len(sources))]

    def _beam(self, result: Any, source: list[str], is_read: Tensor) -> list[_Hypothesis]:
        beam = []
        scored = zip_longest(result.hypotheses, result.scores, result.attention)
        for written, score, weights in scored:
            tokens, nothing = torch.tensor([*map(int, written)]), torch.empty(0)
            found = _Hypothesis(tokens=tokens, score=torch.tensor(score))
            found.update(alignment=nothing, attention=nothing)
            if weights:
                found["attention"] = torch.zeros(len(is_read), len(written))
                found["attention"][is_read] = torch.tensor(weights).T
            found.score_subwords = partial(
                self._translator().score_batch, [source], [written[:-1]], max_input_length=0
            )
            if getattr(self._generator.model.models[0], "takes_shortcuts", False):
                found["positional_scores"] = nothing
            beam.append(found)
        return beam

    def _options(self, longest: int) -> dict[str, Any]:
        generator, search = self._generator, self._generator.search
        blocker, aligns = generator.repeat_ngram_blocker, isinstance(generator, AligningGenerator)
        options = {
            "beam_size": generator.beam_size,
            "num_hypotheses": generator.beam_size,
            "length_penalty": generator.len_penalty if generator.normalize_scores else 0,
            "min_decoding_length": generator.min_len,
            "max_decoding_length": longest,
            "max_input_length": 0,  # or it would cut a long source off
            "no_repeat_ngram_size": blocker.no_repeat_ngram_size if blocker else 0,
            "disable_unk": bool(generator.unk_penalty),
            "suppress_sequences": _spelt([[PAD]]),
            "return_attention": aligns
            or bool(generator.model.models[0].decoder.layers[0].need_attn),
        } | dict.fromkeys(("return_scores", "return_end_token"), True)
        if type(search) is Sampling:
            top_k, top_p = max(search.sampling_topk, 0), search.sampling_topp
            top_k, top_p = (0, top_p) if top_p > 0 else (top_k, 1)  # as in fairseq, never both
            options |= {"beam_size": 1, "sampling_temperature": generator.temperature}
            options |= {"sampling_topk": top_k, "sampling_topp": top_p}
        return options
