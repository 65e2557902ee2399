"""A user's own checkpoint as a model folder, against fairseq's own commands."""

import json
import re
import shutil
import sys
import types
from argparse import Namespace
from unittest.mock import ANY

import pytest
import torch
from fairseq.models.transformer import TransformerEncoderBase
from other_tools import (
    fairseqs_moses,
    fairseqs_sentencepiece,
    fairseqs_subword_nmt,
    learn_codes,
    learn_sentencepiece,
)
from support import fairseq, installed, lines_of, results_of, wmt17, write_lines

from wmt17_plugin import Translator, UserError
from wmt17_plugin.search.repetition import has_loop
from wmt17_plugin.translation.checkpoint import read_checkpoint

pytestmark = pytest.mark.xdist_group("their_setup")

OUR_SEARCH = ("--max-len-a", 2, "--max-len-b", 10, "--unkpen", 1000)
SMALL = " ".join(
    f"--{half}-layers 1 --{half}-embed-dim 32 --{half}-ffn-embed-dim 32 --{half}-attention-heads 2"
    for half in ("encoder", "decoder")
)
LSTM = "--encoder-embed-dim 16 --decoder-embed-dim 16 --decoder-out-embed-dim 16"
PLUGIN = """
from fairseq.models import register_model_architecture
from fairseq.models.transformer import base_architecture

print("a plugin that talks")

@register_model_architecture("transformer", "their_transformer")
def their_transformer(args):
    base_architecture(args)
"""


class Setup:
    """English to German, with a joined dictionary. `encode` and `decode` are the user's tools."""

    def __init__(self, folder, text, encode, decode, export_options):
        self.folder, self.bin, self.decode = folder, folder / "bin", decode
        self.options = ("--dictionaries", self.bin, *export_options)
        self.sources = text["en"][:12]
        for lang, lines in text.items():
            write_lines(folder / f"train.{lang}", (encode(lang, line) for line in lines))
            write_lines(folder / f"test.{lang}", (encode(lang, line) for line in lines[:12]))
            write_lines(folder / f"raw.{lang}", lines[:12])
        fairseq(
            *("preprocess", "-s", "en", "-t", "de", "--joined-dictionary", "--destdir", self.bin),
            *("--trainpref", folder / "train", "--validpref", folder / "test"),
            *("--testpref", folder / "test"),
        )

    def train(self, name, flags, updates=20):
        fairseq(
            *(
                "train",
                self.bin,
                "--user-dir",
                "wmt17_plugin",
                *flags.split(),
                "--optimizer",
                "adam",
                "--lr",
                0.01,
            ),
            *("--batch-size", 32, "--max-update", updates, "--num-workers", 0),
            *("--no-epoch-checkpoints", "--disable-validation", "--save-dir", self.folder / name),
        )
        return self.folder / name / "checkpoint_last.pt"

    def export(self, checkpoint, out, *options):
        result = wmt17("export", checkpoint, *self.options, "--out", out, *options)
        assert result.exit_code == 0, result.output
        return out

    def generate(self, *checkpoints, flags=("--batch-size", 1), exactly=False, may_loop=False):
        path = ":".join(map(str, checkpoints))
        flags = ("--user-dir", "wmt17_plugin", *flags)
        output = fairseq("generate", self.bin, "--path", path, *OUR_SEARCH, *flags).stdout
        found = []
        for (source,), (best, *_) in zip(results_of(output, "S"), results_of(output), strict=True):
            line = " ".join(self.decode(best).split())
            # We step in where a poor model loops, makes up a number or writes only marks.
            loops = not may_loop and has_loop(best.split(), source.split())
            is_mended = loops or not re.fullmatch(r"\D+", line)
            found.append(ANY if is_mended and not exactly else line)
        assert sum(line is not ANY for line in found) >= 3
        return found


@pytest.fixture(scope="module")
def text(demo_corpus):
    return {lang: lines_of(demo_corpus / f"train.{lang}")[:300] for lang in ("en", "de")}


@pytest.fixture(scope="module")
def users(text, tmp_path_factory):
    folder = tmp_path_factory.mktemp("users")
    file = learn_sentencepiece(folder, [*text["en"], *text["de"]], 400)
    segmenter = fairseqs_sentencepiece(file)
    options = ("--sentencepiece", file)
    return Setup(folder, text, lambda _, line: segmenter.encode(line), segmenter.decode, options)


@pytest.fixture(scope="module")
def checkpoint(users):
    """It records no direction, since fairseq took that from the data-bin."""
    return users.train("transformer", f"--arch transformer {SMALL} --max-source-positions 70", 60)


@pytest.fixture(scope="module")
def model(users, checkpoint):
    return users.export(checkpoint, users.folder / "a model: exported")


def test_a_transformer_translates_as_in_fairseq_whatever_its_batch(users, checkpoint, model):
    expected = users.generate(checkpoint)
    assert len(set(map(str, expected))) > 2
    assert Translator(model, exact=True).translate(users.sources) == expected
    assert Translator(model, exact=True, batch_size=1).translate(users.sources) == expected
    alone, together = (Translator(model, batch_size=n).translate(users.sources) for n in (1, None))
    assert alone == together


def test_a_runaway_translation_ends_by_its_own_source(users, checkpoint):
    endless = ("--min-len", 1, "--max-len-a", 0.5, "--max-len-b", 0)
    by_sentence = (*endless, "--task", "translation_by_sentence", "--print-alignment", "hard")
    alone = users.generate(checkpoint, flags=(*endless, "--batch-size", 1))
    assert users.generate(checkpoint, flags=by_sentence, exactly=True) == alone
    assert users.generate(checkpoint, flags=endless, exactly=True) != alone


def test_the_command_writes_nothing_but_translations(users, model):
    lines = ["The man sees www.a.org/b.", "", " ".join(users.sources)]  # over its 70 positions
    result = installed("wmt17", "translate", model, "--format=jsonl", input="\n".join(lines))
    first, blank, long = map(json.loads, result.stdout.splitlines())
    assert "www.a.org/b" in first["translation"]
    assert blank["translation"] == ""
    assert [line.split(":")[0] for line in result.stderr.splitlines()] == ["Flagged lines"]
    assert max(source for source, _ in long["alignment"]) > len(lines[2].split()) / 2


def test_a_limit_in_the_models_own_code_is_kept(users, model, monkeypatch):
    forward = TransformerEncoderBase.forward

    def refusing(self, src_tokens, *others, **options):
        assert src_tokens.size(1) <= 20
        return forward(self, src_tokens, *others, **options)

    monkeypatch.setattr(TransformerEncoderBase, "max_positions", lambda _: 20)
    monkeypatch.setattr(TransformerEncoderBase, "forward", refusing)
    ((best,),) = Translator(model).nbest(["the man sees the door, " * 8], 1)
    assert "cut" in best.flags


def test_it_is_tuned_adapted_and_bundled(users, checkpoint, model, tmp_path):
    pair = [users.folder / f"raw.{lang}" for lang in ("en", "de")]
    adapted, both = tmp_path / "adapted", tmp_path / "both"
    files = ("--source", pair[0], "--target", pair[1])
    assert wmt17("adapt", model, *files, "--epochs", 10, "--out", adapted).exit_code == 0

    def loss(path):
        flags = ("--task", "translation", "--batch-size", 12, "--log-format", "json")
        output = fairseq("validate", users.bin, "--path", path, *flags).stdout
        return float(re.findall(r'"valid_loss": "(.*?)"', output)[-1])

    shutil.copy(adapted / "model.pt", tmp_path / "adapted.pt")
    assert loss(tmp_path / "adapted.pt") < loss(checkpoint) - 0.1
    assert wmt17("ensemble", model, adapted, "--out", both).exit_code == 0
    expected = users.generate(checkpoint, tmp_path / "adapted.pt")
    assert Translator(both, exact=True).translate(users.sources) == expected
    assert wmt17("tune", adapted, "--valid", *pair, "--beam", 2).exit_code == 0
    assert json.loads((adapted / "search.json").read_text())["beam"] == 2


@pytest.mark.full
def test_our_own_model_on_their_data_bin_needs_no_fairseq(users, checkpoint, model, tmp_path):
    ours = users.train("ours", "--arch systran_lstm_tiny", 300)
    folder = users.export(ours, tmp_path / "ours")
    code = (
        "import sys, wmt17_plugin; t = wmt17_plugin.Translator(sys.argv[1], exact=True); "
        "print(*t.translate(sys.argv[2:]), sep='\\n'); assert 'fairseq' not in sys.modules"
    )
    found = installed("python", "-c", code, folder, *users.sources).stdout.splitlines()
    assert found == users.generate(ours)
    both = Translator([folder, model], exact=True)
    assert both.translate(users.sources) == users.generate(ours, checkpoint)


@pytest.mark.full
def test_a_plugins_architecture_needs_its_user_dir(users, tmp_path):
    plugin = write_lines(tmp_path / "their_plugin" / "__init__.py", [PLUGIN]).parent
    trained = users.train("plugin", f"--user-dir {plugin} --arch their_transformer {SMALL}")
    export = ("export", trained, *users.options, "--out", tmp_path / "model")
    assert "--user-dir" in installed("wmt17", *export).stderr
    translate = ("translate", tmp_path / "model", "-i", users.folder / "raw.en", "--exact")
    refused = installed("wmt17", *translate, check=False)
    assert refused.returncode == 1
    assert "their_transformer" in refused.stderr
    assert "talks" not in refused.stderr + refused.stdout  # though the checkpoint has its path
    found = installed("wmt17", *translate, "--user-dir", plugin).stdout.splitlines()
    assert found == users.generate(trained, flags=("--batch-size", 1, "--user-dir", plugin))


@pytest.mark.full
@pytest.mark.parametrize(
    ("flags", "task"),
    [
        (f"--arch lstm {LSTM}", ""),
        (f"--arch lstm {LSTM} --decoder-attention 0", ""),
        (f"--arch fconv {LSTM} --encoder-layers [(16,3)] --decoder-layers [(16,3)]", ""),
        (
            f"--arch lightconv {SMALL} --encoder-kernel-size-list [3] "
            "--decoder-kernel-size-list [3]",
            "",
        ),
        (f"--arch transformer {SMALL} --encoder-learned-pos --share-all-embeddings", ""),
        (
            f"--arch cmlm_transformer {SMALL} --criterion nat_loss --noise random_mask",
            "--task translation_lev",
        ),
        (
            f"--arch transformer {SMALL} -s en -t de",
            "--task translation_from_pretrained_bart --langs en,de",
        ),
        (
            f"--arch transformer {SMALL}",
            "--task translation_multi_simple_epoch --lang-pairs en-de --encoder-langtok src "
            "--decoder-langtok",
        ),
        (
            f"--arch multilingual_transformer {SMALL}",
            "--task multilingual_translation --lang-pairs en-de",
        ),
    ],
    ids=lambda flags: flags.split()[1] if flags else "",
)
def test_other_architectures_and_tasks_translate_as_in_fairseq(
    users, tmp_path, flags, task, monkeypatch
):
    trained = users.train(tmp_path.name, f"{flags} {task}", 60)
    translator = Translator(users.export(trained, tmp_path / "model"), exact=True)
    generating = ("--batch-size", 1, "-s", "en", "-t", "de", *task.split())
    expected = users.generate(trained, flags=generating, may_loop=True)
    with monkeypatch.context() as patch:  # so briefly trained, most of them loop in every line
        patch.setattr("wmt17_plugin.translation.translator.has_loop", lambda *_: False)
        assert translator.translate(users.sources) == expected
    line = "The man sees www.a.org."
    (alone,), (beside_a_longer,) = (
        next(translator.nbest(lines, 1)) for lines in ([line], [line, *users.sources])
    )
    assert "www.a.org" in alone.text
    assert (alone.text, alone.alignment) == (beside_a_longer.text, beside_a_longer.alignment)


@pytest.mark.full
def test_moses_and_subword_nmt(text, tmp_path):
    moses = {lang: fairseqs_moses(lang, "de") for lang in text}
    codes = learn_codes(tmp_path, [moses[k].encode(line) for k in text for line in text[k]], 400)
    bpe = fairseqs_subword_nmt(codes)
    setup = Setup(
        *(tmp_path, text, lambda lang, line: bpe.encode(moses[lang].encode(line))),
        *(
            lambda subwords: moses["en"].decode(bpe.decode(subwords)),
            ("--bpe-codes", codes, "--moses"),
        ),
    )
    trained = setup.train("transformer", f"--arch transformer {SMALL}", 60)
    folder = setup.export(trained, tmp_path / "model")
    expected = setup.generate(trained)
    assert Translator(folder, exact=True).translate(setup.sources) == expected
    output = fairseq(
        *("interactive", folder, "--path", folder / "model.pt", "--user-dir", "wmt17_plugin"),
        *("--bpe", "wmt17", "-s", "en", "-t", "de", *OUR_SEARCH),
        stdin="\n".join(setup.sources),
    )
    assert [best for (best,) in results_of(output.stdout, "D")] == expected


def test_a_checkpoint_of_an_old_fairseq(users, checkpoint, model, tmp_path, monkeypatch):
    """Up to 0.9: all options in `args`, pickled meters, and torch's format before zip files."""
    state = read_checkpoint(checkpoint)
    meters = types.ModuleType("fairseq.meters")
    meters.AverageMeter = type("AverageMeter", (), {"__module__": meters.__name__})
    state["extra_state"]["train_meters"] = {"loss": meters.AverageMeter()}
    state["args"] = Namespace(**vars(state.pop("cfg")["model"]))
    del state["args"]._name
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, meters.__name__, meters)
        torch.save(state, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    old = Translator(users.export(tmp_path / "old.pt", tmp_path / "model"))
    assert old.translate(users.sources) == Translator(model).translate(users.sources)


def test_what_does_not_belong_together_is_refused(users, checkpoint, text, tmp_path):
    def refusal(*options, dictionaries=users.bin):
        out = tmp_path / "out"
        result = wmt17("export", checkpoint, "--dictionaries", dictionaries, *options, "--out", out)
        assert result.exit_code == 1
        assert not out.exists()
        return result.output

    segmenter = users.options[2:]
    assert "one of --sentencepiece" in refusal()
    assert "--moses goes with" in refusal(*segmenter, "--moses")
    other = learn_sentencepiece(tmp_path, text["en"], 100)
    assert "does not give the subwords" in refusal("--sentencepiece", other)
    assert "does not give the subwords" in refusal("--bpe-codes", learn_codes(tmp_path, text["en"]))
    for lang in ("en", "de"):
        entries = lines_of(users.bin / f"dict.{lang}.txt")
        write_lines(tmp_path / "short" / f"dict.{lang}.txt", entries[:-8])
        write_lines(tmp_path / "bare" / f"dict.{lang}.txt", entries)
    assert "lacks the checkpoint's source" in refusal(*segmenter, dictionaries=tmp_path / "short")
    assert "give --source-lang" in refusal(*segmenter, dictionaries=tmp_path / "bare")


def test_an_exported_model_knows_its_direction_and_its_dictionaries(users, model, tmp_path):
    swapped = ("--source-lang", "de", "--target-lang", "en", "--out", tmp_path / "swapped")
    result = wmt17("export", model / "model.pt", *users.options, *swapped)
    assert "trained from en to de" in result.output
    copy = shutil.copytree(model, tmp_path / "copy")
    first, second, *rest = lines_of(copy / "dict.de.txt")
    write_lines(copy / "dict.de.txt", [second, first, *rest])
    with pytest.raises(UserError, match="is not the target dictionary"):
        Translator(copy)
