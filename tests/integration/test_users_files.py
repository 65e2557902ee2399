"""No command loses a user's file, and none uses a model folder whose parts are not its own."""

import gzip
import os
import shutil
import stat
import subprocess
import tarfile
from pathlib import Path

import click
import numpy as np
import pytest
from support import (
    BIN,
    ROOT,
    fairseq,
    installed,
    lines_of,
    overriding,
    public_commands,
    wmt17,
    write_lines,
)
from xopen import xopen

from wmt17_plugin import Translator, UserError
from wmt17_plugin.cli import options
from wmt17_plugin.io.outputs import OutputFolder, require_our_file
from wmt17_plugin.io.storage import write_text

PAIR = "--source valid.de --target valid.en"
SELECT = "select train.de --in-domain valid.de --top 3"
# For each output option: the rest of a command, an output, and one of that command's inputs.
OUTPUTS = {
    "translate -o": ("translate model -i valid.de", "out.txt", "valid.de"),
    "translate --plot-attention": ("translate model -i valid.de", "out.svg", "valid.de"),
    "adapt --out": (f"adapt model {PAIR}", "out", None),
    "ensemble --out": ("ensemble model model", "out", None),
    "average --out": ("average one.pt one.pt", "out.pt", "one.pt"),
    "export --out": ("export one.pt --text-model work/text-model", "out", None),
    "back-translate --out": ("back-translate valid.de --model model", "out", None),
    "forward-translate --out": ("forward-translate valid.de --model model", "out", None),
    "run --work": ("run config.toml --dry-run", "out", None),
    "report --out": ("report work", "out", None),
    "text learn --out": ("text learn --corpus de valid.de --merges 5", "out", None),
    "text encode -o": ("text encode work/text-model --lang de -i valid.de", "out.txt", "valid.de"),
    "text decode -o": ("text decode work/text-model --lang de -i valid.de", "out.txt", "valid.de"),
    "select --out": (SELECT, "out", None),
    "select --scores": (f"{SELECT} --out new", "out.txt", "valid.de"),
}
FILES = [key for key, (_, _, source) in OUTPUTS.items() if source]
FOLDERS = [key for key in OUTPUTS if key not in FILES]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(ROOT / "tests/promises/stored/v1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    shutil.move(folder / "better/models/de-en/polished-ensemble", folder / "ensemble")
    shutil.rmtree(folder / "better")
    shutil.copytree(folder / "work/models/de-en/parallel", folder / "model")
    shutil.copy(folder / "model/model.pt", folder / "one.pt")
    return folder


@pytest.fixture(autouse=True)
def _among_a_users_files(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "home", symlinks=True))


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def writing(key, path):
    return [*OUTPUTS[key][0].split(), key.split()[-1], path]


def assert_refused(command, message):
    before = snapshot()
    result = wmt17(*(command.split() if isinstance(command, str) else command))
    assert result.exit_code == 1, result.output
    assert message in result.stderr
    assert snapshot() == before


def test_every_path_is_declared_an_input_or_an_output_and_every_output_is_tried_here():
    outputs = set()
    for words, command in public_commands():
        for parameter in command.params:
            kinds = getattr(parameter.type, "types", [parameter.type])
            for kind in (each for each in kinds if isinstance(each, click.Path | click.File)):
                assert isinstance(kind, options.Input | options.Output), (words, parameter.name)
            if isinstance(kinds[0], options.Output) or parameter.name in ("out", "output"):
                outputs.add(" ".join((*words, parameter.opts[0])))
    assert outputs == {*OUTPUTS, "init -o"}  # which replaces only its own, as test_init.py shows


@pytest.mark.parametrize("key", FILES)
def test_a_named_file_is_replaced_and_keeps_its_mode_unless_it_is_read_only(key):
    path = write_lines(Path(OUTPUTS[key][1]), ["old"])
    path.chmod(0o444)
    assert_refused(writing(key, path), "read-only")
    path.chmod(0o600)
    for _ in range(2):
        assert wmt17(*writing(key, path)).exit_code == 0
    assert path.read_bytes() != b"old\n"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("key", FILES)
def test_an_input_or_a_models_part_is_refused_by_any_path(key):
    _, name, source = OUTPUTS[key]
    os.link(source, f"hard-{name}")
    Path(f"soft-{name}").symlink_to(source)
    for path in (f"work/../{source}", f"hard-{name}", f"soft-{name}"):
        assert_refused(writing(key, path), "would overwrite an input")
    Path(name).symlink_to("ensemble/1/model.pt")
    for path in (name, "ensemble/manifest.json", "ensemble/2/text-model/bpe.codes"):
        assert_refused(writing(key, path), "part of the model folder")


@pytest.mark.parametrize("key", FOLDERS)
def test_a_folder_is_refused_in_a_model_or_read_only_and_keeps_its_mode(key):
    assert_refused(writing(key, "model/text-model"), "part of the model folder")
    Path("out").mkdir(0o555)
    assert_refused(writing(key, "out"), "read-only")
    Path("out").chmod(0o700)
    assert wmt17(*writing(key, "out")).exit_code == 0
    assert stat.S_IMODE(Path("out").stat().st_mode) == 0o700


@pytest.mark.parametrize("key", [key for key in FOLDERS if key != "run --work"])
def test_in_a_folder_a_users_file_of_any_name_that_we_write_is_refused(key):
    assert wmt17(*writing(key, "ours")).exit_code == 0
    names = [path.relative_to("ours") for path in Path("ours").rglob("[!.]*") if path.is_file()]
    assert names
    for number, name in enumerate(names):
        write_lines(f"users{number}" / name, ["mine"])
        assert_refused(writing(key, f"users{number}"), f"users{number}")


@pytest.mark.parametrize("key", ["report --out", "select --out"])
def test_a_rerun_replaces_our_files_until_the_user_edits_them(key):
    mine = write_lines(Path("out/notes.txt"), ["mine"])
    for more in ([], ["--top", 5] if key == "select --out" else ["work"], []):
        assert wmt17(*overriding(writing(key, "out"), *more)).exit_code == 0
    assert lines_of(mine) == ["mine"]
    write_lines(Path("out", "train.de" if key == "select --out" else "config.toml"), ["edited"])
    assert_refused(writing(key, "out"), "has been changed since")


def test_a_corpus_is_never_cut_to_its_chosen_lines():
    write_lines(Path("full/train.de"), lines_of(Path("train.de")))
    assert_refused(f"{SELECT} --out full", "full/train.de would be replaced")


def test_a_file_beside_a_named_one_and_a_second_output_are_safe():
    write_lines(Path("s.json"), ['{"mine": 1}'])
    assert_refused(f"{SELECT} --out new --scores s", "s.json would be replaced")
    assert_refused(f"{SELECT} --out new --scores new/train.de", "both write")
    assert_refused("translate model -i valid.de -o a.svg --plot-attention a.svg", "both write")
    write_lines(Path("model/search.json"), ['{"mine": 1}'])
    assert_refused("tune model --valid valid.de valid.en", "search.json would be replaced")


def test_a_versioned_file_is_ours_only_if_it_is_of_the_kind_that_we_would_write():
    assert_refused(f"{SELECT} --out new --scores work/run", "run.json would be replaced")
    np.savez_compressed("ours.npz", format_version=1, model=[2])
    np.savez_compressed("users.npz", model=[2])
    require_our_file(Path("ours.npz"), "model")
    with pytest.raises(UserError, match=r"users\.npz would be replaced"):
        require_our_file(Path("users.npz"), "model")


def test_a_standard_stream_counts_as_a_file():
    before, command = snapshot(), "wmt17 text decode work/text-model --lang de"
    for streams in ("-o valid.de <valid.de", "-i valid.de >>valid.de"):
        result = subprocess.run(f"{BIN}/{command} {streams}", shell=True, capture_output=True)
        assert b"would overwrite an input" in result.stderr
    assert snapshot() == before


@pytest.mark.parametrize("name", ["records/a.json", "corpus/parallel.de", "superseded/a", "data/a"])
def test_a_run_does_not_start_among_files_of_its_own_names(name):
    write_lines(Path("mine", name), ["mine"])
    assert_refused("run demo --work mine", "is not from a run of ours")


def test_a_run_replaces_neither_its_input_nor_an_edited_report():
    run = "run config.toml --work work --set"
    assert wmt17(*run.split(), "seed=1").exit_code == 0  # which brings the folder up to date
    assert_refused_but_for_the_lock(f"{run} data.valid=work/corpus/parallel.{{lang}}", "an input")
    write_lines(Path("work/corpus/in-domain-de.de"), ["mine"])
    assert_refused_but_for_the_lock(f"{run} data.in_domain=mono.de", "would be replaced")
    write_lines(Path("work/report/config.toml"), ["mine"])
    assert_refused_but_for_the_lock(f"{run} seed=2", "config.toml would be replaced")


def assert_refused_but_for_the_lock(command, message):
    before = {path: content for path, content in snapshot().items() if path.name[0] != "."}
    assert message in wmt17(*command.split()).stderr
    assert before.items() <= snapshot().items()


@pytest.mark.parametrize("suffix", ["gz", "xz", "bz2", "zst"])
def test_an_output_is_compressed_as_its_name_says(suffix):
    command = OUTPUTS["text encode -o"][0].split()
    wmt17(*command, "-o", f"out.{suffix}")
    with xopen(f"out.{suffix}", format=suffix, threads=0) as stream:
        assert stream.read() == wmt17(*command).stdout != ""
    assert_refused([*command, "-o", f"out.tar.{suffix}"], "do not write .tar")


def test_private_text_is_never_open_to_others_while_it_is_written():
    write_lines(Path("private/a.gz"), []).chmod(0o600)
    with write_text(Path("private/a.gz")) as stream:
        stream.write("secret")
        assert [stat.S_IMODE(p.stat().st_mode) for p in Path("private").iterdir()] == [0o600] * 2
    assert gzip.decompress(Path("private/a.gz").read_bytes()) == b"secret"


def test_after_a_kill_among_the_renames_both_versions_are_ours(monkeypatch):
    def write(text):
        with OutputFolder(Path("out")).writing() as scratch:
            for name in "ab":
                write_lines(scratch / name, [text])

    def move_only_one(source, target):
        patch.setattr(shutil, "move", None)
        source.rename(target)

    write("old")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "move", move_only_one)
        with pytest.raises(TypeError):
            write("new")
    assert {lines_of(Path("out", name))[0] for name in "ab"} == {"old", "new"}
    write("newer")
    assert lines_of(Path("out/a")) == lines_of(Path("out/b")) == ["newer"]


def test_damaged_weights_are_refused_by_every_route():
    content = bytearray(Path("model/model.pt").read_bytes())
    place = content.index(b"/data/5") + 200
    content[place : place + 16] = bytes(16)
    Path("model/model.pt").write_bytes(content)
    with pytest.raises(UserError, match=r"model\.pt is damaged"):
        Translator("model", implementation="plain")  # its graphs are sound, and need no checkpoint
    for command in (
        "ensemble model model --out new",
        "export model/model.pt --text-model work/text-model --out new",
        "average model/model.pt one.pt --out new.pt",
        "run config.toml --dry-run --set directions=en-de --set data.reverse_model.en-de=model",
    ):
        assert_refused(command, "model.pt is damaged")
    flags = ["model", "--path=model/model.pt", "--user-dir=wmt17_plugin", "-s", "de", "-t", "en"]
    assert "model.pt is damaged" in fairseq("interactive", *flags, check=False).stdout


@pytest.mark.parametrize(("corpus", "merges"), [("train", 5), ("valid", 40), ("mono", 40)])
def test_a_folder_with_another_text_model_is_refused(corpus, merges):
    corpora = [part for x in ("de", "en") for part in ("--corpus", x, f"{corpus}.{x}")]
    wmt17("text", "learn", *corpora, "--merges", merges, "--out", "other")
    assert_refused("export one.pt --text-model other --dictionaries model --out new", "not belong")
    shutil.copytree("other", "model/text-model", dirs_exist_ok=True)
    assert_refused("translate model -i valid.de", "do not belong together")
    flags = ["model", "--path=model/model.pt", "--user-dir=wmt17_plugin", "-s", "de", "-t", "en"]
    assert "not belong" in fairseq("interactive", *flags, "--bpe=wmt17", check=False).stdout


def test_a_folder_with_other_merges_alone_is_refused():
    codes = Path("model/text-model/bpe.codes")
    codes.write_text(codes.read_text().replace("e", "q"))
    assert_refused("translate model -i valid.de", "do not belong together")


def test_a_refusal_in_mid_pipe_ends_without_a_traceback():
    result = installed("wmt17", "translate", "model", input="a" * 1_000_010, check=False)
    assert "line 1: over" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_users_file_among_a_models_parts_stays():
    learn = "text learn --corpus de valid.de --merges 5 --out"
    assert_refused(f"{learn} work/text-model", "needs its text model")
    wmt17(*learn.split(), "own")
    write_lines(Path("own/dict.fr.txt"), ["mine 1"])
    assert_refused(f"{learn} own", "own")

    notes = write_lines(Path("model/notes/model.pt"), ["mine"])
    write_lines(Path("model/search.json"), ["for the old weights"])
    export = (
        "step export work/checkpoints/de-en/parallel --languages de en --text-model work/text-model"
    )
    assert wmt17(*export.split(), "--out", "model").exit_code == 0
    assert lines_of(notes) == ["mine"]
    assert not Path("model/search.json").exists()


def test_a_loop_of_links_is_an_error_like_any_other():
    Path("loop").symlink_to("loop")
    assert_refused(writing("text encode -o", "loop"), "loop: Too many levels")
