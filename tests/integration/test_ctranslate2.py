"""A stock Transformer on CTranslate2, against fairseq's own search."""

import os
import pickle
import shutil

import pytest
import torch
from fairseq.models import ARCH_CONFIG_REGISTRY, ARCH_MODEL_REGISTRY, BaseFairseqModel
from fairseq.options import get_training_parser, parse_args_and_arch
from models import make_batch, make_generator, make_task
from support import fairseq, installed, results_of, write_lines

import wmt17_plugin
from wmt17_plugin.errors import warn_once
from wmt17_plugin.search.repetition import has_loop

wmt17_plugin.register()
from wmt17_plugin.fast.precision import decode_in  # noqa: E402
from wmt17_plugin.plugin import converted  # noqa: E402

AUTO = ("--model-overrides", "{'precision': 'auto'}")
KEPT = "The search is fairseq's"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    warn_once.cache_clear()
    return tmp_path / "wmt17_plugin"


@pytest.fixture
def generate(small_bin, small_transformer):
    def run(*flags, path=small_transformer):
        line = ("generate", small_bin, "--path", path, "--num-workers", 0, *flags)
        return fairseq(*line, before=warn_once.cache_clear).stdout

    return run


def numbers(output, kind):
    return [float(x) for beam in results_of(output, kind) for x in beam[0].split()]


def test_it_is_converted_once_and_translates_as_fairseq_does(generate, cache):
    stock, ours = (generate("--print-alignment", *flags) for flags in ((), AUTO))
    (model,) = cache.glob("*/model.bin")
    written = model.stat().st_mtime_ns
    assert KEPT not in ours
    assert results_of(ours) == results_of(stock)
    assert numbers(ours, "P") == pytest.approx(numbers(stock, "P"), abs=0.1)
    assert numbers(ours, "P") != numbers(stock, "P")
    links = zip(
        *(" ".join(x for (x,) in results_of(y, "A")).split() for y in (ours, stock)), strict=True
    )
    assert (agree := [a == b for a, b in links]).count(True) > 0.9 * len(agree)
    assert results_of(generate(*AUTO)) == results_of(ours)
    assert [each.stat().st_mtime_ns for each in cache.glob("*/model.bin")] == [written]


@pytest.mark.parametrize(
    "flags",
    [
        ("--beam", 1),
        ("--max-len-b", 3),
        ("--beam", 1, "--task", "translation_by_sentence", "--max-len-a", 0.5, "--max-len-b", 1),
        ("--no-repeat-ngram-size", 2, "--unkpen", 1000, "--beam", 1),
        ("--lenpen", 0.5),
        ("--unnormalized",),
    ],
)
def test_so_it_does_under_fairseqs_flags(generate, flags):
    ours = generate(*flags, *AUTO)
    assert KEPT not in ours
    assert results_of(ours) == results_of(generate(*flags))


def test_an_nbest_list_and_a_least_length_are_kept(generate):
    beams = results_of(generate("--nbest", 3, "--min-len", 20, "--max-len-b", 30, *AUTO))
    assert {len(set(beam)) for beam in beams} == {3}
    assert min(len(each.split()) for beam in beams for each in beam) >= 20


def test_sampling_follows_its_seed(generate):
    flags = ("--sampling", "--beam", 1, "--temperature", 3, "--sampling-topk", 10, *AUTO)
    first, again, other = (results_of(generate(*flags, "--seed", each)) for each in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (("--unkpen", 1), "--unkpen"),
        (("--prefix-size", 1), "prefixes"),
        (("--diverse-beam-groups", 5), "only beam search and sampling"),
        (("--temperature", 2), "--temperature"),
        (("--sampling", "--sampling-topk", 1, "--nbest", 5), "--sampling-topk 1"),
        (("--print-alignment", "soft"), "soft alignments"),
    ],
)
def test_a_flag_that_it_lacks_keeps_fairseqs_search(generate, flags, reason):
    ours = generate(*flags, *AUTO)
    assert [reason in line for line in ours.splitlines() if KEPT in line] == [True]
    assert results_of(ours) == results_of(generate(*flags))


def test_so_does_an_ensemble(generate, small_transformer):
    assert "it has no ensembles" in generate(*AUTO, path=f"{small_transformer}:{small_transformer}")


def test_other_weights_under_the_same_name_are_converted_again(generate, small_transformer, cache):
    path = shutil.copy(small_transformer, cache.parent / "model.pt")
    before, state = results_of(generate(*AUTO, path=path)), torch.load(path)
    state["model"]["decoder.output_projection.weight"] *= -1
    torch.save(state, path)
    assert results_of(generate(*AUTO, "--max-len-b", 30, path=path)) != before
    assert len(list(cache.iterdir())) == 2


def test_a_damaged_conversion_is_made_again(generate, cache):
    expected = results_of(generate(*AUTO))
    os.truncate(next(cache.glob("*/model.bin")), 1000)
    assert results_of(generate(*AUTO)) == expected


@pytest.mark.full
def test_an_edit_to_a_plugins_decoder_is_noticed(small_bin, small_transformer, cache, tmp_path):
    def translated(factor):
        code = f"""from fairseq.models.transformer import TransformerDecoder, TransformerModel
class Decoder(TransformerDecoder):
    def output_layer(self, features): return {factor} * super().output_layer(features)
TransformerModel.build_decoder = classmethod(lambda _, *given: Decoder(*given))"""
        write_lines(tmp_path / "mine" / "__init__.py", [code])
        flags = ("--user-dir", "wmt17_plugin", "--path", small_transformer, "--beam", 1, *AUTO)
        variables = os.environ | {"WMT17_USER_DIR": str(tmp_path / "mine")}
        result = installed("fairseq-generate", small_bin, *flags, env=variables)
        return result.stdout + result.stderr

    assert [KEPT in translated(factor) for factor in ("1", "0.5")] == [False, True]


def test_a_hub_samples_anew_aligns_and_gives_plain_results(small_bin, small_transformer):
    place = str(small_transformer.parent), small_transformer.name, str(small_bin)
    hub = BaseFairseqModel.from_pretrained(*place, precision="auto")
    assert len({hub.sample("The man", sampling=True, temperature=1.5) for _ in range(10)}) > 1
    best, *_ = hub.generate(hub.encode("The man"), print_alignment="hard")
    assert isinstance(best, converted._Hypothesis)
    assert best["alignment"]
    assert len(pickle.loads(pickle.dumps(best))["positional_scores"]) == len(best["tokens"])


def test_a_loop_is_searched_again_by_fairseq(small_bin, small_transformer):
    flags = ("--path", small_transformer, "--task", "translation_by_sentence", "--min-len", 200)
    output = fairseq("interactive", small_bin, *flags, *AUTO, stdin="The man\n").stdout
    ((translation,),) = results_of(output)
    assert KEPT not in output
    assert not has_loop(translation.split(), ["The", "man"])


@pytest.mark.parametrize(
    ("flags", "runs"),
    [
        ("--share-all-embeddings --activation-fn gelu --no-scale-embedding", True),
        ("--encoder-normalize-before --decoder-normalize-before", True),
        ("--layernorm-embedding --encoder-learned-pos --decoder-learned-pos", True),
        ("--decoder-normalize-before", False),
        ("--cross-self-attention", False),
        ("--decoder-output-dim 8", False),
        ("--adaptive-softmax-cutoff 10,20", False),
        ("--activation-fn tanh", False),
        ("normformer", False),
    ],
)
def test_only_a_model_that_it_scores_rightly_goes_to_it(flags, runs, cache, caplog):
    sizes = {"layers": 1, "embed-dim": 16, "ffn-embed-dim": 16, "attention-heads": 2}
    line = [f"--{side}-{k}={n}" for side in ("encoder", "decoder") for k, n in sizes.items()]
    line += ["bin", "--arch", "transformer", *flags.replace("normformer", "").split()]
    args, task = parse_args_and_arch(get_training_parser(), line), make_task()
    args.scale_fc = args.scale_attn = flags == "normformer"
    ARCH_CONFIG_REGISTRY["transformer"](args)
    torch.manual_seed(1)
    model = ARCH_MODEL_REGISTRY["transformer"].build_model(args, task).eval()
    decode_in(model, "auto")
    weights = [each.clone() for each in model.parameters()]
    generator = make_generator(task, [model], beam=1)
    assert isinstance(generator._generate, converted._Search) == runs
    assert (KEPT in caplog.text) != runs
    assert all(map(torch.equal, model.parameters(), weights))
    assert len(generator.generate([model], make_batch(task))) == 4
