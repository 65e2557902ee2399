"""Small untrained models and batches, built as fairseq builds them."""

from argparse import Namespace
from pathlib import Path

import torch
from fairseq.criterions import CRITERION_REGISTRY
from fairseq.data import Dictionary, LanguagePairDataset
from fairseq.models import MODEL_DATACLASS_REGISTRY, MODEL_REGISTRY
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from fairseq.utils import apply_to_sample

from wmt17_plugin.fast.ensemble import TorchBackend
from wmt17_plugin.runtime.export import cached_graphs, key_of_network
from wmt17_plugin.runtime.graphs import Graphs
from wmt17_plugin.runtime.session import RuntimeBackend
from wmt17_plugin.text.case import plain_casings

# As in a data-bin that we did not make: several mixed forms, and letters whose case is irregular.
FOREIGN = ["GmbH", "gmbH", "GMBH", "Straße", "STRASSE", "STRAßE", "İ", "i", "<S>", ".", "42"]
WORDS = "haus hund katze maus baum tisch stuhl lampe tor weg see berg tal ort"
SYMBOLS = FOREIGN + [casing for word in WORDS.split() for casing in plain_casings(word)]


def make_task(symbols=SYMBOLS):
    dictionary = Dictionary()
    for symbol in symbols:
        dictionary.add_symbol(symbol)
    return TranslationTask(TranslationConfig(), dictionary, dictionary)


def make_model(task, seed=0, **options):
    """Weights are larger than at the start of training, so that no distribution is flat."""
    torch.manual_seed(seed)
    sizes = {"encoder_layers": 2, "decoder_layers": 2, "hidden_size": 12, "embed_dim": 7}
    is_int8 = options.get("precision") == "int8"  # which only a loaded model can be built with
    chosen = sizes | options | ({"precision": "fp32"} if is_int8 else {})
    config = MODEL_DATACLASS_REGISTRY["systran_lstm"](**chosen)
    model = MODEL_REGISTRY["systran_lstm"].build_model(config, task)
    if is_int8:
        model.precision.name = "int8"
    for parameter in model.parameters():
        parameter.data *= 9
    return model.eval()


def make_batch(task, lengths=((3, 6), (7, 2), (1, 4), (7, 6)), **padding):
    """`lengths` are each pair's source and target lengths, the end of the sentence included."""
    generator = torch.Generator().manual_seed(1)
    dictionary = task.target_dictionary

    def sentence(length):
        words = torch.randint(4, len(dictionary), (length - 1,), generator=generator)
        return torch.cat([words, torch.tensor([dictionary.eos()])])

    sides = [
        ([sentence(n) for n in sizes], sizes, dictionary) for sizes in zip(*lengths, strict=True)
    ]
    dataset = LanguagePairDataset(*sides[0], *sides[1], **padding)
    return dataset.collater([dataset[i] for i in range(len(dataset))])


def moved(tensors, device):
    return apply_to_sample(lambda tensor: tensor.to(device), tensors)


def make_generator(task, models, **options):
    return task.build_generator(models, Namespace(**({"beam": 5, "max_len_b": 9} | options)))


def pair(task, seed=0, precision="fp32", **options):
    tuned = make_model(task, seed, precision=precision, **options)
    # A faulty tuned path would give way to the plain one, which then equals itself.
    assert tuned.decoder.network.options.implementation == "tuned"
    return tuned, make_model(task, seed, implementation="plain", **options)


def loss_and_gradients(task, model, batch, smoothing=0.0, criterion="factored_cross_entropy"):
    torch.manual_seed(5)
    losses = CRITERION_REGISTRY[criterion](task, True, smoothing)(model.train(), batch, False)[0]
    weighted = losses.flatten() @ torch.linspace(0.5, 1.5, losses.numel()).to(losses)
    return losses.detach(), torch.autograd.grad(weighted, list(model.parameters()))


def translations(task, models, batch, **options):
    return make_generator(task, models, **options).generate(models, batch)


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


def exported(model):
    """Its graphs, in the tests' cache."""
    key = key_of_network(model.parts())
    graphs = Graphs.find(key, Path("nowhere")) or cached_graphs(model.parts(), key)
    assert graphs
    return graphs


def on_torch(models, shortlist=None, precision=None):
    for model in models if precision else ():
        model.precision.name = precision
    return TorchBackend([model.parts() for model in models], shortlist)


def on_the_runtime(models, shortlist=None, precision="fp32"):
    return RuntimeBackend([exported(model) for model in models], precision, shortlist)
