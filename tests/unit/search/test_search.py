import math

import pytest
import torch
from fairseq.search import BeamSearch
from fairseq.sequence_generator import SequenceGenerator, SequenceGeneratorWithAlignment
from models import make_batch, make_generator, make_model, make_task
from torch.testing import assert_close

from wmt17_plugin.plugin.generator import WordSequenceGenerator
from wmt17_plugin.text.case import lowercase


@pytest.fixture(scope="module")
def task():
    return make_task()


def ending_model(task, seed):
    """A model whose sentences end at many lengths."""
    model = make_model(task, seed)
    model.decoder.output.words.bias.data[task.target_dictionary.eos()] += 1
    return model


@pytest.mark.parametrize("members", [1, 2])
@pytest.mark.parametrize(
    "options",
    [{}, {"beam": 1}, {"lenpen": 0.4, "unkpen": 2}, {"min_len": 4}, {"unnormalized": True}],
)
def test_our_search_finds_what_fairseqs_loop_finds(task, members, options):
    batch = make_batch(task, [(length % 7 + 1, 2) for length in range(14)])
    for seed in range(3):
        models = [ending_model(task, seed + 10 * member) for member in range(members)]
        generator = make_generator(task, models, **options)
        assert type(generator) is WordSequenceGenerator
        ours = generator.generate(models, batch)
        generator.__class__ = SequenceGenerator
        assert_close(ours, generator.generate(models, batch), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"print_alignment": "hard"}, {"temperature": 2.0}])
def test_a_beam_of_five_differs_in_more_than_case(task, options):
    models, batch = [make_model(task)], make_batch(task)
    output = models[0].decoder.output  # sure of its words and unsure of their case
    output.words.weight.data *= 5
    output.cases.weight.data.zero_()

    def distinct(generator):
        spell = task.target_dictionary.symbols.__getitem__
        return min(
            len(
                {tuple(lowercase(spell(t)) if t > 3 else int(t) for t in h["tokens"]) for h in beam}
            )
            for beam in generator.generate(models, batch)
        )

    assert distinct(make_generator(task, models, **options)) == 5
    assert distinct(SequenceGenerator(models, task.target_dictionary, 5, max_len_b=9)) < 5


def test_our_hard_alignments_are_fairseqs(task):
    models, batch = [ending_model(task, 0)], make_batch(task)
    generator = make_generator(task, models, print_alignment="hard")
    assert isinstance(generator, WordSequenceGenerator)
    ours = generator.generate(models, batch)
    generator.__class__ = SequenceGeneratorWithAlignment
    stock = generator.generate(models, batch)
    links = [[each["alignment"] for beam in found for each in beam] for found in (ours, stock)]
    assert links[0] == links[1]
    assert any(links[0])


def test_the_best_casing_gets_its_words_whole_probability(task):
    model, batch = make_model(task), make_batch(task, [(4, 2)])
    first = model(**batch["net_input"])[0][0, 0].exp()
    symbols = task.target_dictionary.symbols
    for hypothesis in make_generator(task, [model]).generate([model], batch)[0]:
        token = int(hypothesis["tokens"][0])
        casings = [
            i for i in range(4, len(symbols)) if lowercase(symbols[i]) == lowercase(symbols[token])
        ]
        casings = casings if token > 3 else [token]
        assert first[token] == first[casings].max()
        assert_close(hypothesis["positional_scores"][0], first[casings].sum().log())


def test_a_prefix_in_a_hopeless_casing_is_honoured_with_its_exact_score(task):
    model, batch = make_model(task), make_batch(task, [(4, 2)])
    token = task.target_dictionary.index("HAUS")
    model.decoder.output.variant_bias.data[token] = -300
    generator = make_generator(task, [model])
    best = generator.generate([model], batch, prefix_tokens=torch.tensor([[token]]))[0][0]
    assert best["tokens"][0] == token
    assert math.isfinite(best["score"])
    assert_close(best["positional_scores"][0], model(**batch["net_input"])[0][0, 0, token])


def test_the_search_is_stock_unless_every_model_has_the_case_factor(task):
    models = [make_model(task), make_model(task, no_case_factor=True)]
    generator = make_generator(task, models)
    assert (type(generator), type(generator.search)) == (SequenceGenerator, BeamSearch)
