import pytest
import torch
from fairseq.criterions import CRITERION_REGISTRY
from fairseq.models import MODEL_DATACLASS_REGISTRY, MODEL_REGISTRY
from models import loss_and_gradients, make_batch, make_model, make_task
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from wmt17_plugin.errors import UserError
from wmt17_plugin.model.options import ARCHITECTURES
from wmt17_plugin.optim.muon import Muon, mark_hidden_matrices
from wmt17_plugin.recipe.estimator import _MUON_OPERATIONS, NetworkSize
from wmt17_plugin.text.case import case_of, lowercase

VARIANTS = [{}, {"no_case_factor": True}, {"encoder_layers": 1}, {"decoder_layers": 1}]


@pytest.fixture(scope="module")
def task():
    return make_task()


def lstm_cell(gates, cell):
    i, f, g, o = gates.chunk(4)
    cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
    return o.sigmoid() * cell.tanh(), cell


def by_the_equations(model, symbols, source, previous, residual=False, layer_norm=False):
    """One unpadded sentence's log probabilities [T, V], from the weights alone."""
    words = symbols[:4] + list(dict.fromkeys(map(lowercase, symbols[4:])))
    word_of = [*range(4), *(words.index(lowercase(s), 4) for s in symbols[4:])]
    cases = [0] * 4 + [int(case_of(symbol)) for symbol in symbols[4:]]
    encoder, decoder, output = model.encoder.network, model.decoder.network, model.decoder.output
    zero = torch.zeros(encoder.left_to_right.hidden_size)

    def embed(table, token):
        return torch.cat([table.words.weight[word_of[token]], table.cases.weight[cases[token]]])

    def norm(x):
        return (x - x.mean()) / (x.var(unbiased=False) + 1e-5).sqrt() if layer_norm else x

    def read(stack, inputs):
        finals = []
        for depth, (w_input, w_hidden, b_input, b_hidden) in enumerate(stack.all_weights):
            h, c, outputs = zero, zero, []
            for x in inputs:
                h, c = lstm_cell(w_input @ norm(x) + w_hidden @ h + b_input + b_hidden, c)
                outputs.append(h + x if residual and depth else h)
            inputs = outputs
            finals.append(torch.stack([h, c]))
        return torch.stack(inputs), torch.stack(finals)

    inputs = [embed(encoder.embedding, token) for token in source]
    forward, forward_finals = read(encoder.left_to_right, inputs)
    backward, backward_finals = read(encoder.right_to_left, inputs[::-1])
    states, layers = forward + backward.flip(0), list(forward_finals + backward_finals)
    fed, rows = zero, []
    for token in previous:
        x = fed
        for depth, layer in enumerate(decoder.layers):
            gates = layer(torch.cat([norm(x) if depth else x, layers[depth][0]]))
            if depth == 0:
                gates = gates + decoder.embedding_gates(norm(embed(decoder.embedding, token)))
            layers[depth] = lstm_cell(gates, layers[depth][1])
            x = layers[depth][0] + (x if residual and depth else 0)
        weights = (x @ decoder.attention.score.weight @ states.T).softmax(0)
        fed = (decoder.attention.combine.weight @ torch.cat([weights @ states, x])).tanh()
        case_logits = output.cases(fed)[cases] + output.variant_bias
        same_word = torch.tensor(word_of)[:, None] == torch.tensor(word_of)
        case_given_word = case_logits.exp() / (same_word * case_logits.exp()).sum(1)
        rows.append(output.words(fed).log_softmax(0)[word_of] + case_given_word.log())
    return torch.stack(rows)


def gradients(model, loss):
    return torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.parametrize("left_pad_source", [True, False])
@pytest.mark.parametrize("left_pad_target", [True, False])
@pytest.mark.parametrize("lengths", [((3, 6), (7, 2), (1, 4), (7, 6)), ((4, 2), (4, 5))])
def test_a_padded_batch_follows_the_papers_equations(
    task, lengths, left_pad_source, left_pad_target
):
    model, dictionary = make_model(task), task.target_dictionary
    batch = make_batch(
        task, lengths, left_pad_source=left_pad_source, left_pad_target=left_pad_target
    )
    sources, previous = (batch["net_input"][key] for key in ("src_tokens", "prev_output_tokens"))
    pad = dictionary.pad()
    expected = torch.cat(
        [
            by_the_equations(model, dictionary.symbols, s[s != pad].tolist(), p[p != pad].tolist())
            for s, p in zip(sources, previous, strict=True)
        ]
    )
    found = model(**batch["net_input"])[0][previous != pad]
    assert_close(found, expected, atol=1e-4, rtol=1e-4)
    assert_close(found.exp().sum(1), torch.ones(len(found)))
    pair = (gradients(model, each[:, ::3].mean()) for each in (found, expected))
    assert_close(*pair, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("implementation", ["plain", "tuned"])
@pytest.mark.parametrize("options", [["residual"], ["layer_norm"], ["residual", "layer_norm"]])
def test_residuals_and_norms_follow_their_equations(task, options, implementation):
    options = dict.fromkeys(options, True)
    sizes = {"encoder_layers": 3, "decoder_layers": 3, "implementation": implementation}
    model, inputs = make_model(task, **sizes, **options), make_batch(task, [(5, 4)])["net_input"]
    source, previous = (inputs[key][0].tolist() for key in ("src_tokens", "prev_output_tokens"))
    expected = by_the_equations(model, task.target_dictionary.symbols, source, previous, **options)
    assert_close(model(**inputs)[0][0], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("implementation", ["plain", "tuned"])
def test_variational_dropout_silences_the_same_recurrent_inputs_at_every_step(task, implementation):
    model = make_model(task, dropout=0.0, variational_dropout=0.5, implementation=implementation)
    model.train()(**make_batch(task, [(9, 9)])["net_input"])[0][:, :, 5].sum().backward()
    recurrent = [p.grad for name, p in model.named_parameters() if "weight_hh" in name]
    recurrent += [layer.weight.grad[:, 12:] for layer in model.decoder.network.layers]
    silent = [tuple(gradient.eq(0).all(0).tolist()) for gradient in recurrent]
    assert len(set(silent)) == 6
    assert all(2 <= sum(columns) <= 10 for columns in silent)


def test_embedding_dropout_silences_parts_of_both_sides_embeddings_in_training_only(task):
    inputs = make_batch(task, [(2, 2)])["net_input"]
    model = make_model(task, dropout=0.0, embed_dropout=0.5)
    assert_close(model(**inputs)[0], make_model(task)(**inputs)[0])
    model.train()(**inputs)[0][:, :, 5].sum().backward()
    for side in (model.encoder, model.decoder):
        gradient = side.network.embedding.words.weight.grad
        assert 0.2 < gradient[gradient.any(1)].eq(0).float().mean() < 0.8


@pytest.mark.parametrize("options", VARIANTS)
def test_incremental_decoding_equals_teacher_forcing_through_a_reordering(task, options):
    model, inputs = make_model(task, **options), make_batch(task, ((5, 4), (2, 4)))["net_input"]
    logits, extra = model(**inputs)
    source, previous, state = model.encoder(inputs["src_tokens"]), inputs["prev_output_tokens"], {}
    assert_close(model.decoder(previous[:, :2], source, state)[0][:, 0], logits[:, 1])
    order = torch.tensor([1, 0, 1])
    model.decoder.reorder_incremental_state(state, order)
    source = model.encoder.reorder_encoder_out(source, order)
    step_logits, step_extra = model.decoder(previous[order, :3], source, state)
    assert_close(step_logits[:, 0], logits[order, 2])
    assert_close(step_extra["attn"][0][:, 0], extra["attn"][0][order, 2])


def test_fairseqs_features_go_through_the_output_layer_to_the_logits(task):
    model, inputs = make_model(task), make_batch(task, ((5, 4), (2, 4)))["net_input"]
    features, _ = model.extract_features(**inputs)
    assert features.shape == (2, 4, 12)
    assert_close(model.output_layer(features), model(**inputs)[0])


def loss_of(name, task, model, batch, smoothing, reduce=True):
    options = () if name == "cross_entropy" else (smoothing,)
    return CRITERION_REGISTRY[name](task, True, *options)(model, batch, reduce)


@pytest.mark.parametrize("options", VARIANTS[:2])
@pytest.mark.parametrize(
    ("stock", "smoothing"), [("cross_entropy", 0), ("label_smoothed_cross_entropy", 0.2)]
)
def test_the_factored_loss_equals_the_stock_one(task, options, stock, smoothing):
    model, batch, found = make_model(task, **options).train(), make_batch(task), []
    for name in (stock, "factored_cross_entropy"):
        torch.manual_seed(3)  # the same dropout
        losses, size, _ = loss_of(name, task, model, batch, smoothing, reduce=False)
        found.append((losses.flatten(), size, gradients(model, losses.sum())))
    assert_close(*found, atol=1e-4, rtol=1e-4)


def test_the_factored_loss_builds_nothing_the_size_of_the_cased_dictionary(task):
    model, batch = make_model(task), make_batch(task)

    def keeps_a_row_per_entry(name):
        shapes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: shapes.append(t.shape), id):
            loss_of(name, task, model, batch, 0.1)
        return any(len(s) > 1 and s[-1] == len(task.target_dictionary) for s in shapes)

    assert keeps_a_row_per_entry("label_smoothed_cross_entropy")
    assert not keeps_a_row_per_entry("factored_cross_entropy")


def test_target_padding_costs_no_multiplication(task):
    def flops(lengths):
        with FlopCounterMode(display=False) as counter:
            loss_of("factored_cross_entropy", task, make_model(task), make_batch(task, lengths), 0)
        return counter.get_total_flops()

    assert flops([(3, 9), (3, 1)]) == flops([(3, 5), (3, 5)]) < flops([(3, 9), (3, 9)])


def test_every_entry_keeps_a_finite_score_under_extreme_weights(task):
    output = make_model(task).decoder.output
    output.cases.weight.data *= 1000
    output.variant_bias.data *= 1000
    log_probs = output(torch.randn(20, 12))
    assert log_probs.isfinite().all()
    assert_close(log_probs.exp().sum(1), torch.ones(20), atol=1e-3, rtol=0)


def test_dropout_spares_the_embeddings_and_a_single_layer(task):
    tokens = make_batch(task)["net_input"]["src_tokens"]
    for layers, is_fixed in ((1, True), (2, False)):
        encoder = make_model(task, encoder_layers=layers).train().encoder
        assert torch.equal(encoder(tokens).states, encoder(tokens).states) == is_fixed


def test_the_default_is_the_papers_model():
    config = MODEL_DATACLASS_REGISTRY["systran_lstm"]()
    task = make_task([f"w{number}" for number in range(30_000)])
    with torch.device("meta"):
        model = MODEL_REGISTRY["systran_lstm"].build_model(config, task)
    assert round(sum(p.numel() for p in model.parameters()) / 1e6) == 157
    assert config.dropout == 0.3


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_dry_run_knows_each_architectures_size(arch):
    task = make_task([f"w{number}" for number in range(1200)])
    with torch.device("meta"):
        model = MODEL_REGISTRY[arch].build_model(MODEL_DATACLASS_REGISTRY[arch](), task)
    estimates = NetworkSize.of(ARCHITECTURES[arch], words=1200)
    parameters = sum(parameter.numel() for parameter in model.parameters())
    assert estimates.parameters == pytest.approx(parameters, rel=0.03)


@pytest.mark.parametrize("arch", ["systran_lstm_small", "systran_lstm_tiny"])
def test_a_dry_run_counts_muons_matrix_products(task, arch):
    model = MODEL_REGISTRY[arch].build_model(MODEL_DATACLASS_REGISTRY[arch](), task)
    mark_hidden_matrices(model)
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    with FlopCounterMode(display=False) as counter:
        Muon(model.parameters(), 0.01, 0, 1).step()
    estimated = _MUON_OPERATIONS * NetworkSize.of(ARCHITECTURES[arch], words=1).orthogonalised
    assert estimated == pytest.approx(counter.get_total_flops(), rel=0.3)


def test_weights_start_uniform_within_a_tenth(task):
    config = MODEL_DATACLASS_REGISTRY["systran_lstm_tiny"]()
    model = MODEL_REGISTRY["systran_lstm_tiny"].build_model(config, task)
    assert all(0.07 < parameter.abs().max() <= 0.1 for parameter in model.parameters())


@pytest.mark.parametrize(("width", "layers"), [(600, 1), (384, 4), (192, 8)])
def test_with_layer_norm_a_large_new_models_gradient_does_not_explode(task, width, layers):
    """A sum over eight times the subwords should be about three times as large, at most eight."""
    torch.manual_seed(0)
    sizes = {"hidden_size": width, "encoder_layers": layers, "decoder_layers": layers}
    config = MODEL_DATACLASS_REGISTRY["systran_lstm"](**sizes, layer_norm=True, residual=True)
    model, norms = MODEL_REGISTRY["systran_lstm"].build_model(config, task), []
    for length in (10, 80):
        _, gradients = loss_and_gradients(task, model, make_batch(task, [(length, length)]))
        norms.append(torch.stack([each.norm() for each in gradients]).norm())
    assert norms[1] < 8 * norms[0]


def test_weights_for_another_dictionary_or_a_newer_format_are_refused(task):
    weights = make_model(task).state_dict()
    reordered = make_task(task.target_dictionary.symbols[:3:-1])
    with pytest.raises(UserError, match="other dictionaries"):
        make_model(reordered).load_state_dict(weights)
    with pytest.raises(UserError, match="Upgrade"):
        make_model(task).load_state_dict(weights | {"format_version": torch.tensor(2)})
