"""Checkpoints as people have them. No published weights are run: each has their shape, tiny.

Those in stored/ were trained, and translated with, by the release of fairseq in their name.
"""

import pickle
import shlex
import shutil
import tarfile
import zipfile
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest
import torch
from fairseq.data.multilingual import multilingual_data_manager
from other_tools import fairseqs_sentencepiece, learn_sentencepiece
from recipe_runs import settings
from support import fairseq, installed, lines_of, results_of, slow, wmt17, write_lines

from wmt17_plugin import Translator, UserError
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.search.repetition import has_loop
from wmt17_plugin.text.model import import_text_model
from wmt17_plugin.translation.checkpoint import Checkpoint, read_checkpoint
from wmt17_plugin.translation.generation import _best_outputs

pytestmark = pytest.mark.xdist_group("published")

DIRECTION = ("--source-lang", "en", "--target-lang", "de")
SEARCH = ("--max-len-a=2", "--max-len-b=10", "--unkpen=1000", "--batch-size=1")
SMALL = [
    f"--{half}coder-{size}"
    for half in ("en", "de")
    for size in ("layers=1", "embed-dim=32", "ffn-embed-dim=32", "attention-heads=2")
]
TAGS = ["--task=translation_multi_simple_epoch", "--encoder-langtok=src", "--decoder-langtok"]
NLLB = ("eng_Latn", "deu_Latn")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    with tarfile.open(Path(__file__).with_name("stored") / "old-fairseq.tar.xz") as archive:
        archive.extractall(folder)
    pairs = ("-s", "en", "-t", "de", "--joined-dictionary", "--srcdict", folder / "bin/dict.en.txt")
    fairseq("preprocess", *pairs, "--testpref", folder / "test", "--destdir", folder / "test-bin")
    return folder


def export(home, checkpoint, out, *options):
    options = options if "--dictionaries" in options else (*options, "--dictionaries", home / "bin")
    return wmt17(
        "export", checkpoint, "--sentencepiece", home / "spm.model", *options, "--out", out
    )


def exported(home, checkpoint, out, *options):
    result = export(home, checkpoint, out, *options)
    assert result.exit_code == 0, result.output
    return out


def texts(home, printed):
    """fairseq's translations, but for those in which we would stop a loop."""
    decode = fairseqs_sentencepiece(home / "spm.model").decode
    pairs = zip(results_of(printed, "S"), results_of(printed), strict=True)
    found = [ANY if has_loop(x.split(), s.split()) else decode(x) for (s,), (x,) in pairs]
    assert len({each for each in found if each is not ANY}) >= 2
    return found


def back_translated(home, model, out, *options, languages=("en", "de")):
    command = ("back-translate", home / "raw.en", "--model", model, "--out", out, "--keep-all")
    result = wmt17(*command, "--precision=fp32", "--batch-size=1", "--exact", *options)
    assert result.exit_code == 0, result.output
    assert lines_of(out / f"synthetic.{languages[0]}") == lines_of(home / "raw.en")
    return lines_of(out / f"synthetic.{languages[1]}"), result.stdout


def options_for(name, home):
    return {
        "mbart50": (*DIRECTION, "--lang-dict", home / "langs.txt"),
        "m2m100": (*DIRECTION, "--dictionaries", home / "model_dict.txt"),
    }.get(name, ())


OLD = ["wmt19", "lstm-0.9", "bleu-0.10", "bleu-0.11", "dictconfig", "mbart50", "m2m100"]


@pytest.mark.parametrize("name", OLD)
def test_it_translates_as_its_own_release_did_and_needs_no_other_file(home, name, tmp_path):
    given = shutil.copytree(home, tmp_path / "given")
    model = exported(given, given / f"{name}.pt", tmp_path / "model", *options_for(name, given))
    shutil.rmtree(given)
    expected = texts(home, (home / f"{name}.out").read_text())
    assert Translator(model, exact=True).translate(lines_of(home / "raw.en")) == expected


@pytest.mark.parametrize("name", ["m2m100", *slow(*OLD[:-1])])
def test_its_folder_back_translates_without_flags_and_the_printed_line_trains(home, name, tmp_path):
    model = exported(home, home / f"{name}.pt", tmp_path / "model", *options_for(name, home))
    found, line = back_translated(home, model, tmp_path / "bt", "--data-bin", home / "bin")
    assert found == texts(home, (home / f"{name}.out").read_text())
    trained = fairseq("train", *shlex.split(line)[1:], "--max-update=1", "--num-workers=0").stdout
    assert "train1 de-en 12 examples" in trained


@pytest.mark.parametrize("name", ["dictconfig", *slow("wmt19", "bleu-0.10")])
def test_fairseq_generate_opens_it_as_it_is(home, name):
    flags = ("--user-dir", "wmt17_plugin", "--path", home / f"{name}.pt", *SEARCH)
    found = results_of(fairseq("generate", home / "test-bin", *flags).stdout)
    assert found == results_of((home / f"{name}.out").read_text())


def test_a_list_of_languages_that_is_gone_is_asked_for(home, tmp_path):
    result = export(home, home / "mbart50.pt", tmp_path / "model", *DIRECTION)
    assert (result.exit_code, "as --lang-dict" in result.output) == (1, True)


@pytest.mark.parametrize(("name", "message"), [("mbart50", "lacks en"), ("wmt19", "Drop --lang")])
def test_a_list_of_languages_that_cannot_be_the_models_is_refused(home, name, message, tmp_path):
    (empty := tmp_path / "langs.txt").touch()
    result = export(home, home / f"{name}.pt", tmp_path / "model", *DIRECTION, "--lang-dict", empty)
    assert (result.exit_code, message in result.output) == (1, True)


def test_a_checkpoint_of_only_options_and_weights_exports(home, tmp_path):
    state = read_checkpoint(home / "bleu-0.11.pt")
    torch.save({key: state[key] for key in ("args", "cfg", "model")}, tmp_path / "bare.pt")
    exported(home, tmp_path / "bare.pt", tmp_path / "model", *DIRECTION)


def test_a_sound_file_of_the_older_format_is_never_called_damaged(home, tmp_path):
    path, older = tmp_path / "old.pt", {"_use_new_zipfile_serialization": False}
    numbers = {"counts": np.array([1], "int32"), "flag": np.bool_(True)}
    torch.save(read_checkpoint(home / "bleu-0.11.pt") | numbers, path, **older)
    assert read_checkpoint(path)["counts"] == 1
    torch.save({"weights": torch.ones(1)}, path, pickle_protocol=4, **older)
    with pytest.raises(UserError, match=r"cannot be read here \(Unsupported operand"):
        read_checkpoint(path)


@pytest.mark.full
def test_naming_a_folders_own_task_keeps_its_tags(home, tmp_path):
    model = exported(home, home / "m2m100.pt", tmp_path / "model", *options_for("m2m100", home))
    task = ("--", "--task", "translation_multi_simple_epoch", "--lang-pairs", "en-de")
    found, _ = back_translated(home, model, tmp_path / "bt", *task)
    assert found == texts(home, (home / "m2m100.out").read_text())


def test_a_dictionary_without_the_languages_tags_is_refused(home, tmp_path):
    result = export(home, home / "m2m100.pt", tmp_path / "model", *DIRECTION)
    assert (result.exit_code, "size mismatch" in result.output) == (1, True)
    assert not [*tmp_path.iterdir()]


def train(data, save_dir, *flags, epochs=12, before=None):
    how = ("--optimizer=adam", "--lr=0.01", "--max-tokens=600", "--num-workers=0", "--dropout=0")
    saving = ("--save-dir", save_dir, "--no-epoch-checkpoints", f"--max-epoch={epochs}")
    fairseq("train", data, "--user-dir=wmt17_plugin", *flags, *how, *saving, before=before)
    return save_dir / "checkpoint_last.pt"


def as_on_the_nllb_branch():
    """Its dictionaries have three more tags, after those of the languages."""
    stock = multilingual_data_manager.augment_dictionary

    def augment(dictionary, **options):
        stock(dictionary, **options)
        for tag in ("<MINED_DATA>", "<MMT_BT_DATA>", "<SMT_BT_DATA>"):
            dictionary.add_symbol(tag)

    multilingual_data_manager.augment_dictionary = augment


@pytest.fixture(scope="module")
def nllb(home):
    """Its folder, and the translations that fairseq-generate gives."""
    data = home / "nllb-bin"
    data.mkdir()
    for path in (*home.glob("bin/*"), *home.glob("test-bin/test.*")):
        parts = [
            {"en": NLLB[0], "de": NLLB[1], "en-de": "-".join(NLLB)}.get(x, x)
            for x in path.name.split(".")
        ]
        shutil.copy(path, data / ".".join(parts))
    task = [*TAGS, f"--lang-pairs={'-'.join(NLLB)}", "--langs=ace_Arab,deu_Latn,eng_Latn,zul_Latn"]
    shape = ["--arch=transformer", *SMALL, "--share-all-embeddings", "--encoder-normalize-before"]
    path = train(data, home / "nllb", *task, *shape, before=as_on_the_nllb_branch)
    state = read_checkpoint(path)
    state["model"] = {name: weights.half() for name, weights in state["model"].items()}
    for section in ("task", "model"):
        state["cfg"][section].add_data_source_prefix_tags = True
    torch.save(state, path := home / "nllb.pt")
    flags = ("--user-dir=wmt17_plugin", "--path", path, "-s", NLLB[0], "-t", NLLB[1], *task)
    printed = fairseq("generate", data, *flags, *SEARCH, before=as_on_the_nllb_branch).stdout
    given = ("--source-lang", NLLB[0], "--target-lang", NLLB[1], "--dictionaries")
    folder = exported(home, path, home / "nllb-model", *given, home / "bin" / "dict.en.txt")
    return folder, texts(home, printed)


def test_nllbs_shape_has_three_more_embeddings_than_fairseq_builds(home, nllb):
    assert Translator(nllb[0], exact=True).translate(lines_of(home / "raw.en")) == nllb[1]


@pytest.mark.full
def test_nllbs_shape_back_translates_alone_and_for_a_run_with_other_codes(
    home, nllb, demo_corpus, tmp_path
):
    model, expected = nllb
    assert back_translated(home, model, tmp_path / "bt", languages=NLLB)[0] == expected
    for lang in ("en", "de"):
        write_lines(tmp_path / f"train.{lang}", lines_of(demo_corpus / f"train.{lang}")[-300:])
    config = write_lines(tmp_path / "mine.toml", ['languages = ["en", "de"]'])
    keys = settings(
        *("directions=de-en", "data.parallel=train.{lang}", f"data.reverse_model.de-en={model}"),
        *(f"data.monolingual.en={home / 'raw.en'}", "model.arch=systran_lstm_tiny"),
        *("text.merges=200", "parallel.epochs=1", "decoding.batch_size=1"),
    )
    installed("wmt17", "run", config, *keys, "--until=back-translate", "--work", tmp_path / "work")
    sides = (lines_of(tmp_path / f"work/back-translated/de-en/text.{x}") for x in ("en", "de"))
    found = dict(zip(*sides, strict=True))
    assert list(map(found.get, lines_of(home / "raw.en"))) == expected


@pytest.mark.full
@pytest.mark.parametrize(
    ("shape", "task"),
    [
        (["--arch=systran_lstm_tiny"], [*TAGS, "--lang-pairs=en-de"]),
        (["--arch=transformer", *SMALL], [*TAGS, "--lang-pairs=en-de", "--source-dict=OWN"]),
        (
            ["--arch=transformer", *SMALL, "-s=en", "-t=de"],
            ["--task=translation_from_pretrained_bart", "--langs=en,de"],
        ),
        (
            ["--arch=multilingual_transformer", *SMALL],
            ["--task=multilingual_translation", "--lang-pairs=en-de", "--encoder-langtok=tgt"],
        ),
    ],
    ids=["ours", "source-dict", "mbart-25", "a-model-for-each-pair"],
)
def test_other_multilingual_models(home, shape, task, tmp_path):
    own = shutil.copy(home / "bin" / "dict.en.txt", tmp_path / "own.txt")
    task = [flag.replace("OWN", str(own)) for flag in task]
    path = train(home / "bin", tmp_path / "save", *shape, *task, epochs=20)
    flags = ("--user-dir=wmt17_plugin", "--path", path, *DIRECTION, *task, *SEARCH)
    expected = texts(home, fairseq("generate", home / "test-bin", *flags).stdout)
    model = exported(home, path, tmp_path / "model", *DIRECTION)
    own.unlink()
    assert Translator(model, exact=True).translate(lines_of(home / "raw.en")) == expected
    assert back_translated(home, model, tmp_path / "bt")[0] == expected


def test_a_languages_tags_shift_no_alignment_and_no_score():
    printed = ["S-0\t__en__ a b", "H-0\t-1\tB A", "P-0\t-9 -1 -2 -3", "A-0\t0-0 2-1 1-2"]
    (found,) = _best_outputs(printed, 1)
    assert found.attended == [1, 0]
    assert found.log_probs == pytest.approx(np.log([1 / 2, 1 / 4, 1 / 8]))


@pytest.mark.parametrize("arch", ["lightconv", *slow("transformer")])
def test_the_main_branch_saves_fewer_buffers_and_more_options(home, arch, tmp_path):
    kernels = [f"--{x}coder-kernel-size-list=[3]" for x in ("en", "de") if arch == "lightconv"]
    path = train(home / "bin", tmp_path / "save", f"--arch={arch}", *SMALL, *kernels, epochs=8)
    state = read_checkpoint(path)
    gone = ("_float_tensor", "in_proj_weight", "in_proj_bias", "out_proj_weight", "out_proj_bias")
    gone += ("fc1_weight", "fc1_bias", "fc2_weight", "fc2_bias")
    state["model"] = {k: v for k, v in state["model"].items() if not k.endswith(gone)}
    state["cfg"]["optimization"]["debug_param_names"] = False
    state["cfg"]["generation"] |= {"beam_mt": 0, "eos_token": None}
    state["cfg"]["model"].merge_src_tgt_embed = False
    torch.save(state, tmp_path / "main.pt")
    first, second = (
        Translator(exported(home, each, tmp_path / each.stem)).translate(lines_of(home / "raw.en"))
        for each in (path, tmp_path / "main.pt")
    )
    assert first == second


@pytest.mark.parametrize("core", ["core", "_core"])
def test_either_numpys_arrays_are_read(home, core, tmp_path):
    with zipfile.ZipFile(home / "bleu-0.11.pt") as old, zipfile.ZipFile(tmp_path / "a", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            assert b"numpy.core." in content or not name.endswith(".pkl")
            new.writestr(name, content.replace(b"numpy.core.", f"numpy.{core}.".encode()))
    assert Checkpoint.read(tmp_path / "a").architecture == "transformer"


def test_an_old_config_is_checked_and_saved_again_as_plain_values(home, tmp_path):
    assert b"wmt17_plugin" not in pickle.dumps(read_checkpoint(home / "dictconfig.pt"))
    with (
        zipfile.ZipFile(home / "dictconfig.pt") as old,
        zipfile.ZipFile(tmp_path / "a", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'{"beam": 1, "', b"${oc.env:AB} "))
    with pytest.raises(UserError, match="could run as code"):
        Checkpoint.read(tmp_path / "a")


def test_only_a_damaged_file_is_called_damaged(home, tmp_path):
    def refusal(content):
        (tmp_path / "a.pt").write_bytes(content)
        result = export(home, tmp_path / "a.pt", tmp_path / "model")
        assert result.exit_code == 1
        return result.output

    whole = (home / "wmt19.pt").read_bytes()
    torch.save({"model": {}, "extra_state": Path("x")}, tmp_path / "b.pt")
    assert "pickled pathlib" in refusal((tmp_path / "b.pt").read_bytes())
    assert "not a file of torch's" in refusal(b"version 1\noid sha256:0\nsize 3\n")
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as archive:
        archive.writestr("model.pt", whole)
    assert "cannot be read here" in refusal((tmp_path / "c.zip").read_bytes())
    torch.save(
        read_checkpoint(home / "wmt19.pt"), tmp_path / "d", _use_new_zipfile_serialization=False
    )
    for content in (b"", whole[:-999], (tmp_path / "d").read_bytes()[:-999]):
        assert "damaged or cut short" in refusal(content)


def test_an_edited_network_is_refused_at_export_with_the_cause(home, tmp_path):
    state = read_checkpoint(
        train(home / "bin", tmp_path / "save", "--arch=systran_lstm_tiny", epochs=1)
    )
    torch.save(
        state | {"model": state["model"] | {"decoder.gate": torch.ones(1)}}, tmp_path / "a.pt"
    )
    state["cfg"]["model"]["coverage"] = 0.5
    torch.save(state, tmp_path / "b.pt")
    for name, cause in {"a.pt": "decoder.gate", "b.pt": "model option coverage"}.items():
        result = export(home, tmp_path / name, tmp_path / "model")
        assert (result.exit_code, cause in result.output) == (1, True)
        assert not (tmp_path / "model").exists()


def test_runs_of_characters_that_sentencepiece_does_not_know_are_entries(home, tmp_path):
    lines = list(read_lines(home / "raw.en")) * 400
    lines += [f"the {chr(0x4E00 + n)}{chr(0x5E00 + n)} door" for n in range(30)]
    file = learn_sentencepiece(tmp_path, lines, 80, character_coverage=0.9995)
    encode = fairseqs_sentencepiece(file).encode
    entries = sorted({subword for line in set(lines) for subword in encode(line).split()})
    assert sum(entry.isalpha() and not entry.isascii() for entry in entries) > 0.05 * len(entries)
    for lang in ("en", "de"):
        write_lines(tmp_path / f"dict.{lang}.txt", (f"{entry} 1" for entry in entries))
    assert len(import_text_model(("en", "de"), tmp_path, [file], [], False).dictionaries) == 2
