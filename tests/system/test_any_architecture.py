"""The recipe with an architecture from a user's plugin, and from a SentencePiece checkpoint."""

import json
import re
import shlex

import pytest
import sentencepiece
import torch
from recipe_runs import results_in, settings
from support import fairseq, installed, lines_of, wmt17, write_lines

from wmt17_plugin.translation.checkpoint import read_checkpoint

pytestmark = pytest.mark.full

PLUGIN = """
from fairseq.models import register_model_architecture
from fairseq.models.transformer import base_architecture

@register_model_architecture("transformer", "my_transformer")
def my_transformer(args):
    args.encoder_layers = args.decoder_layers = 1
    args.encoder_embed_dim = args.encoder_ffn_embed_dim = 32
    base_architecture(args)
"""
CONFIG = """
languages = ["en", "de"]
directions = ["en-de"]
jobs = 1

[data]
parallel = "train.{lang}"
valid = "valid.{lang}"
final_test = "final-test.{lang}"
"""
EVERY_PHASE = """
monolingual.de = "mono.de"

[text]
merges = 200

[model]
arch = "my_transformer"
user_dir = "my_plugin"
flags = "--encoder-learned-pos --max-source-positions 100 --encoder-embed-path vectors.txt"

[training]
lr = 0.005
decay = "linear"
max_tokens = 300
flags = ["--adam-betas", "(0.9, 0.98)", "--update-freq", 2, "--criterion", "cross_entropy"]

[parallel]
epochs = 3
force_anneal = 3

[synthetic]
decay_epochs = 2

[polish]
epochs = 1
dropout = 0.05

[specialise]
tune_lr = [0.01, 0.02]

[decoding]
beam = 1
flags = ["--no-repeat-ngram-size 1"]
"""


@pytest.fixture
def home(tmp_path, demo_corpus):
    """Each text but P has a line that is longer than any model's positions."""
    for path in demo_corpus.iterdir():
        lines = lines_of(path)[: {"train": 400, "mono": 60}.get(path.stem, 10)]
        if path.stem != "train":
            lines[0] = " ".join(["Anna" * 20] * 60) + "!" * (path.stem == "mono")
        if path.stem == "mono":  # within three times text.max_length, and over 100 subwords
            lines[1] = " ".join(["xqy" * 3] * 20)
        write_lines(tmp_path / "the user's" / path.name, lines)
    return tmp_path / "the user's"


def run(home, *options):
    """From another folder than the config's."""
    config = home.relative_to(home.parent) / "run.toml"
    return installed("wmt17", "run", config, "--work", "work", *options, cwd=home.parent)


def last_checkpoint(work, phase):
    return read_checkpoint(work / "checkpoints" / "en-de" / phase / "checkpoint_last.pt")


def test_a_plugins_architecture_goes_through_every_phase(home):
    write_lines(home / "my_plugin" / "__init__.py", [PLUGIN])
    write_lines(home / "vectors.txt", ["1 32", "the" + " 0.5" * 32])
    write_lines(home / "run.toml", [CONFIG, EVERY_PHASE])
    first = run(home)
    work = home.parent / "work"
    results = results_in(work)
    phases = ["parallel", "synthetic", "polished", "specialised"]
    assert [score["phase"] for score in results["scores"]] == phases
    assert (results["unfinished"], results["incidents"]) == ([], [])
    assert all(results[key] for key in ("attention", "selections", "rates"))
    saved = {phase: last_checkpoint(work, phase) for phase in ("synthetic", "polished")}
    for phase in ("synthetic", "polished"):
        updates = saved[phase]["optimizer_history"][-1]["num_updates"]
        assert saved[phase]["cfg"]["lr_scheduler"]["total_num_update"] == updates
    assert saved["polished"]["cfg"]["optimizer"]["adam_betas"] == "(0.9, 0.98)"
    assert saved["polished"]["cfg"]["model"].dropout == 0.05
    assert "'no_repeat_ngram_size': 1" in (work / "logs/back-translate.en-de.1.log").read_text()
    closing_line = re.findall(r"wmt17 (translate .*)", first.stdout + first.stderr)[-1]
    write_lines(home.parent / "text.en", ["Anna"])
    installed("wmt17", *shlex.split(closing_line), cwd=home.parent)  # not the config's folder
    assert len(lines_of(home.parent / "text.de")) == 1
    moved = home.rename(home.with_name("moved"))
    assert ": done in" not in run(moved).stderr
    run(moved, *settings("specialise.tune_lr="))
    assert [row["phase"] for row in results_in(work)["adaptations"]] == ["specialised"]
    run(moved, *settings("specialise.tune_lr=", "specialise.lr=0.01"))  # without Adam's flags
    assert last_checkpoint(work, "specialised")["optimizer_history"][-1]["optimizer_name"] == "SGD"


def test_a_run_goes_on_from_a_sentencepiece_transformer(home):
    texts = {lang: lines_of(home / f"train.{lang}") for lang in ("en", "de")}
    with (home / "spm.model").open("wb") as stream:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts["en"] + texts["de"]),
            model_writer=stream,
            vocab_size=200,
            minloglevel=2,
        )
    encoder = sentencepiece.SentencePieceProcessor(str(home / "spm.model"))
    for lang, lines in texts.items():
        write_lines(home / f"sp.{lang}", map(" ".join, encoder.encode(lines, out_type=str)))
    prefixes = (f"--{split}pref={home / 'sp'}" for split in ("train", "valid"))
    fairseq("preprocess", "-s", "en", "-t", "de", *prefixes, "--destdir", home / "bin")
    fairseq(
        *("train", home / "bin", "--arch", "transformer_iwslt_de_en", "--encoder-layers=1"),
        *("--decoder-layers=1", "--encoder-embed-dim=32", "--decoder-embed-dim=16"),
        *("--decoder-attention-heads=2", "--activation-fn=gelu", "--decoder-learned-pos"),
        *("--max-target-positions=300", "--optimizer=adam", "--lr=0.005", "--batch-size=16"),
        *("--max-epoch=2", "--num-workers=0", "--save-dir", home / "trained"),
    )
    exported = wmt17(
        *("export", home / "trained/checkpoint_last.pt", "--dictionaries", home / "bin"),
        *("--sentencepiece", home / "spm.model", "--out", home / "model"),
    )
    assert exported.exit_code == 0, exported.output
    manifest = json.loads((home / "model/manifest.json").read_text())
    (home / "model/manifest.json").write_text(json.dumps(manifest | {"seen_text": ["earlier"]}))
    write_lines(home / "run.toml", [CONFIG, '[training]\nstart_from = "model"'])
    options = [*settings("parallel.epochs=1", "specialise.epochs=0", "decoding.beam=1")]
    run(home, *options)

    model = home.parent / "work/models/en-de/parallel"
    before, after = (read_checkpoint(each / "model.pt") for each in (home / "model", model))
    torch.testing.assert_close(
        *({k: w for k, w in x["model"].items() if "decoder.layers" in k} for x in (before, after)),
        atol=0.001,
        rtol=0,
    )
    for option in ("activation_fn", "decoder_attention_heads"):  # which the weights do not show
        assert getattr(after["cfg"]["model"], option) == getattr(before["cfg"]["model"], option)
    assert (model / "dict.de.txt").read_text() == (home / "bin/dict.de.txt").read_text()
    assert "earlier" in json.loads((model / "manifest.json").read_text())["seen_text"]
    assert "▁" not in (home.parent / "work/translations/en-de/parallel/final-test.de").read_text()

    before["model"]["decoder.output_projection.weight"] = -after["model"][
        "decoder.output_projection.weight"
    ]
    torch.save(before, home / "other.pt")
    (home / "other.pt").replace(home / "model/model.pt")
    again = run(home, *options, "--until", "parallel").stderr
    assert "parallel.en-de: starting again, as start-models/en-de changed" in again
    assert "prepare: starting" not in again
