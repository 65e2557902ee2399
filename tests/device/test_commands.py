"""Training, a resume, translating and adapting, as the commands do them."""

import random
import shutil
import sys

import pytest
import torch
from fairseq import checkpoint_utils
from fairseq.logging import metrics
from fairseq.trainer import Trainer
from fairseq_cli import preprocess, train
from models import moved
from support import lines_of, wmt17, write_lines
from torch.testing import assert_close

from wmt17_plugin import Translator
from wmt17_plugin.adaptation import guarded
from wmt17_plugin.text.case import plain_casings
from wmt17_plugin.text.learning import learn_text_model
from wmt17_plugin.translation import shortlisting

WORDS = {"dog": "hund", "cat": "katze", "tree": "baum", "lake": "see", "and": "und"}
OURS = ("--arch", "systran_lstm_tiny", "--hidden-size", 16, "--layer-norm", "--dropout", 0.1)
STOCK = ("--arch", "lstm", *(f"--{x}coder-embed-dim=16" for x in ("en", "de")))


def call(command, *arguments):
    """In this process, since a fork has no device."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["fairseq", *map(str, arguments)])
        patch.setenv("WMT17_WATCH", "training.lr")
        metrics.reset()
        vars(checkpoint_utils.save_checkpoint).pop("best", None)
        command.cli_main()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Synthetic pairs, word for word and in any casing, with their text model and data-bin."""
    folder, draws = tmp_path_factory.mktemp("device"), random.Random(1)
    drawn = [[(draws.choice([*WORDS]), draws.randrange(3)) for _ in range(2)] for _ in range(48)]
    text = {
        lang: [" ".join(plain_casings(spell(w))[case] for w, case in line) for line in drawn]
        for lang, spell in (("en", str), ("de", WORDS.get))
    }
    model = learn_text_model(text, merges=50)
    model.save(folder / "text")
    for lang, lines in text.items():
        write_lines(folder / f"raw.{lang}", lines)
        write_lines(
            folder / f"train.{lang}", (" ".join(model.encoder(lang).encode(x)) for x in lines)
        )
    call(
        *(preprocess, "-s", "en", "-t", "de", "--destdir", folder / "bin"),
        *("--srcdict", folder / "text/dict.en.txt", "--tgtdict", folder / "text/dict.de.txt"),
        *("--trainpref", folder / "train", "--validpref", folder / "train"),
    )
    return folder


@pytest.fixture(scope="module")
def train_on_device(folder, device):
    """fairseq knows only CUDA by name, so it is handed the simulated device."""
    initialise = Trainer.__init__

    def on_the_device(trainer, *arguments):
        initialise(trainer, *arguments)
        trainer.device = device
        trainer.model.to(device)
        prepare = trainer._prepare_sample
        trainer._prepare_sample = lambda *a, **k: moved(prepare(*a, **k), device)

    def trained(name, epochs, *flags):
        with pytest.MonkeyPatch.context() as patch:
            if device.type != "cuda":
                patch.setattr(Trainer, "__init__", on_the_device)
            call(
                *(train, folder / "bin", *flags, "--optimizer", "muon", "--lr", 0.02),
                *("--label-smoothing", 0.1, "--batch-size", 24, "--max-epoch", epochs),
                *("--best-checkpoint-metric", "ppl", "--num-workers", 0, "--seed", 1),
                *("--distributed-world-size", 1, "--save-dir", folder / name),
            )
        return folder / name / "checkpoint_last.pt"

    return trained


def test_a_resumed_training_ends_with_the_same_weights(train_on_device):
    flags = (*OURS, "--criterion", "label_smoothed_cross_entropy")  # which sums over casings
    train_on_device("resumed", 1, *flags)
    resumed, unbroken = (train_on_device(name, 2, *flags) for name in ("resumed", "unbroken"))
    weights = (torch.load(path, "cpu", weights_only=False)["model"] for path in (resumed, unbroken))
    assert_close(*weights, atol=0, rtol=0)


@pytest.fixture(scope="module", params=[OURS, STOCK], ids=["ours", "stock"])
def model(request, folder, train_on_device):
    name = request.param[1]
    checkpoint = train_on_device(name, 6, *request.param, "--criterion", "factored_cross_entropy")
    out = folder / f"{name}-model"
    result = wmt17("export", checkpoint, "--text-model", folder / "text", "--out", out)
    assert result.exit_code == 0, result.output
    return out


def test_translate_gives_the_cpus_lines_and_alignments(folder, model, device):
    lines = [*lines_of(folder / "raw.en")[:6], "dog dog dog dog", "cat <b>and</b> 4,750 lake"]
    found, expected = (
        [
            (best.text, best.alignment)
            for (best,) in Translator(model, device=name, precision="fp32").nbest(lines, 1)
        ]
        for name in (str(device), "cpu")
    )
    assert found == expected
    assert len({text for text, _ in found}) > 2


def test_a_shortlist_is_learnt_and_used_there(folder, model, device, tmp_path, monkeypatch):
    for name, value in {"COMMON_WORDS": (8,), "FEWEST_SENTENCES": 8, "LEAST_COVERAGE": 0}.items():
        monkeypatch.setattr(shortlisting, name, value)
    model, lines = shutil.copytree(model, tmp_path / "model"), lines_of(folder / "raw.en")
    if "architecture" in (outcome := shortlisting.add_shortlist(model, lines, "fp32", str(device))):
        pytest.skip(outcome)
    assert outcome.startswith("a shortlist")
    found, expected = (
        Translator(model, device=x, precision="fp32").translate(lines) for x in (str(device), "cpu")
    )
    assert found == expected


@pytest.mark.parametrize("flags", [(), ("--lr", 0.1)], ids=["guarded", "plain"])
def test_adapt_writes_a_model_that_the_cpu_opens(
    folder, model, device, flags, tmp_path, monkeypatch
):
    pairs = [write_lines(tmp_path / x, lines_of(folder / f"raw.{x}")[:8]) for x in ("en", "de")]
    whole = guarded.replay_data
    monkeypatch.setattr(guarded, "replay_data", lambda at, _, *more: whole(at, 8, *more))
    options = (*flags, "--epochs", 1, "--device", device, "--out", tmp_path / "adapted")
    result = wmt17("adapt", model, "--source", pairs[0], "--target", pairs[1], *options)
    assert result.exit_code == 0, result.output
    old, new = (
        torch.load(m / "model.pt", weights_only=False)["model"] for m in (model, options[-1])
    )
    assert all(each.is_cpu for each in new.values())
    assert not all(torch.equal(old[name], new[name]) for name in old)
    assert Translator(options[-1], device="cpu").translate(["dog"]) != [""]
