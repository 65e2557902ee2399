"""Our model on ONNX Runtime, as its users meet it: the folder's graphs, the cache, no torch."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile

import pytest
import torch
from installing import Environment, copy_of_the_checkout
from libretranslatepy import LibreTranslateAPI
from support import BIN, ROOT, fairseq, first_valid_lines, installed, results_of, serving, wmt17

from wmt17_plugin import Translator
from wmt17_plugin.model.options import GRAPHS
from wmt17_plugin.runtime.graphs import runtime_version
from wmt17_plugin.runtime.session import RuntimeBackend

MAIN = "from wmt17_plugin.cli.main import main; main()"


def without(*modules):
    return f"import sys; sys.modules.update(dict.fromkeys({modules})); "


@pytest.fixture
def text(demo_corpus):
    return "".join(f"{line}\n" for line in first_valid_lines(demo_corpus, "en"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "wmt17_plugin"


@pytest.fixture
def folder(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "model")


def scored(folder, text, *options):
    result = wmt17("translate", folder, "--format=jsonl", *options, stdin=text)
    assert result.exit_code == 0, result.output
    return [
        (row["translation"], row["score"]) for row in map(json.loads, result.stdout.splitlines())
    ]


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_neither_the_command_nor_python_imports_torch(model_folder, text, cache):
    check = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules)); "
    python = "import wmt17_plugin as w; w.Translator(sys.argv[2]).translate(['The dog.'])"
    for code in (MAIN, python):
        result = installed("python", "-c", check + code, "translate", model_folder, input=text)
        assert result.stdout.splitlines()[-1] == "False"
    assert not cache.exists()


def test_the_default_is_int8_and_exact_is_fp32(model_folder, text):
    def as_(*options):
        return scored(model_folder, text, *options)

    assert as_() == as_("--precision=int8") != as_("--precision=fp32")
    assert (
        as_("--exact") == as_("--exact", "--precision=fp32") != as_("--exact", "--precision=int8")
    )


def test_a_folder_without_graphs_is_not_written_to(folder, text, cache):
    expected = scored(folder, text)
    shutil.rmtree(folder / GRAPHS)
    before = files_in(folder)
    assert scored(folder, text) == expected
    assert (files_in(folder), len(list(cache.iterdir()))) == (before, 1)
    installed("python", "-c", without("torch") + MAIN, "translate", folder, input=text)


def test_without_torch_it_names_the_command_that_adds_them(folder, text, cache):
    shutil.rmtree(folder / GRAPHS)
    command = ("python", "-c", without("torch") + MAIN, "translate", folder)
    refused = installed(*command, input=text, check=False)
    assert (refused.returncode, "Traceback" in refused.stderr) == (1, False)
    assert wmt17(*re.search("`wmt17 (.*?)`", refused.stderr)[1].split()).exit_code == 0
    assert installed(*command, input=text).stdout == wmt17("translate", folder, stdin=text).stdout
    assert not cache.exists()


def test_graphs_of_other_weights_are_not_run(folder, text):
    before, state = scored(folder, text, "--exact"), torch.load(folder / "model.pt")
    state["model"]["decoder.output.words.weight"] *= 0.5
    torch.save(state, folder / "model.pt")
    found, plain = (
        scored(folder, text, "--exact", f"--implementation={x}") for x in ("tuned", "plain")
    )
    assert [score for _, score in found] == pytest.approx([score for _, score in plain], abs=1e-4)
    assert found != before


def test_an_edit_to_the_networks_source_is_exported(model_folder, text, cache, tmp_path):
    checkout = copy_of_the_checkout(tmp_path / "checkout")
    source = checkout / "wmt17_plugin/model/attention.py"
    source.write_text(source.read_text().replace("torch.tanh(", "0.5 * torch.tanh("))
    command = ("python", "-c", MAIN, "translate", model_folder, "--exact", "--nbest=1")
    edited, plain = (
        installed(*command, *more, input=text, cwd=checkout).stdout.splitlines()
        for more in ([], ["--implementation=plain"])
    )
    stock = wmt17(*command[3:], stdin=text).stdout.splitlines()
    edited, plain, stock = ([float(x.split()[1]) for x in rows] for rows in (edited, plain, stock))
    assert edited == pytest.approx(plain, abs=1e-4) != stock
    assert len(list(cache.glob("*/step.fp32.onnx"))) == 1


@pytest.mark.parametrize("name", ["weights.bin", "step.int8.onnx"])
def test_damaged_graphs_are_not_run(folder, text, name, cache):
    expected, sound = scored(folder, text), (folder / GRAPHS / name).read_bytes()
    (folder / GRAPHS / name).write_bytes(sound[:-9] + bytes([sound[-9] ^ 1]) + sound[-8:])
    assert (scored(folder, text), cache.exists()) == (expected, True)
    assert wmt17("graphs", folder).exit_code == 0
    assert (folder / GRAPHS / name).read_bytes() == sound


def test_adding_graphs_keeps_a_users_files_and_private_weights(folder):
    (folder / GRAPHS / "graphs.json").rename(folder / GRAPHS / "loss.png")
    assert "loss.png" in wmt17("graphs", folder).stderr
    (folder / GRAPHS / "loss.png").unlink()
    (folder / "model.pt").chmod(0o600)
    assert wmt17("graphs", folder).exit_code == 0
    assert (folder / GRAPHS / "weights.bin").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_folder_of_links_runs_its_graphs(folder, text, link, cache, tmp_path):
    linked = shutil.copytree(folder, tmp_path / "linked", copy_function=link)
    assert (scored(linked, text), cache.exists()) == (scored(folder, text), False)


def test_a_translator_outlives_its_folder(folder, text):
    translator, expected = Translator(folder), Translator(folder).translate(text.splitlines())
    shutil.rmtree(folder)
    assert translator.translate(text.splitlines()) == expected


def test_an_ensemble_may_be_larger_than_the_cache(folder, demo_model, text, cache, monkeypatch):
    monkeypatch.setattr("wmt17_plugin.runtime.cache.MOST_BYTES", 1)
    other, options = folder.with_name("other"), ("--text-model", folder / "text-model", "--out")
    wmt17("export", demo_model.with_name("checkpoint4.pt"), *options, other)
    expected = scored(folder, text, other)
    for each in (folder, other):
        shutil.rmtree(each / GRAPHS)
    assert (scored(folder, text, other), len(list(cache.iterdir()))) == (expected, 1)


def test_an_ensemble_of_read_only_folders_gets_graphs(folder, tmp_path):
    shutil.rmtree(folder / GRAPHS)
    folder.chmod(0o555)
    assert wmt17("ensemble", folder, folder, "--out", tmp_path / "both").exit_code == 0
    assert (tmp_path / "both" / "1").stat().st_mode & 0o200
    assert (tmp_path / "both" / "2" / GRAPHS).is_dir()


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_translation_depends_on_neither_the_threads_nor_the_batch(model_folder, text, precision):
    def found(threads, batch_size):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("OMP_NUM_THREADS", threads)
            translator = Translator(model_folder, precision=precision, batch_size=batch_size)
            return [best for (best,) in translator.nbest(text.splitlines(), 1)]

    alone, together = found("1", 1), found("2", None)
    assert [x.text for x in together] == [x.text for x in alone]
    assert [x.score for x in together] == pytest.approx([x.score for x in alone], abs=1e-3)


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_program_that_forks_after_translating_on_threads_can_go_on(
    model_folder, is_ours, tmp_path
):
    """Either runtime would hang when the child destroys its copy."""
    if not is_ours:
        with tarfile.open(ROOT / "tests/promises/stored/imported/v1.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        model_folder = tmp_path / "moses"
    code = """import gc, os, sys, wmt17_plugin
translator = wmt17_plugin.Translator(sys.argv[1])
print(translator.translate(["The dog sleeps."] * 50)[0], flush=True)
if os.fork():
    sys.exit(os.wait()[1])
print(translator.translate(["The dog sleeps."] * 50)[0], flush=True)
del translator
gc.collect()"""
    threads = os.environ | {"OMP_NUM_THREADS": "2"}
    first, second = installed(
        "python", "-c", code, model_folder, env=threads, timeout=60
    ).stdout.splitlines()
    assert first == second


def test_fairseq_generate_runs_the_folders_graphs(demo_bin, model_folder, cache):
    def announcing():
        stock = RuntimeBackend.reading
        RuntimeBackend.reading = lambda *given: print("on the runtime") or stock(*given)

    (link := cache.parents[1] / "1.pt").symlink_to(model_folder / "model.pt")  # as back-translate's
    command = ("generate", demo_bin, "--path", link, "--gen-subset", "valid")
    ours = fairseq(*command, before=announcing).stdout
    plain = fairseq(*command, "--model-overrides", "{'implementation': 'plain'}", before=announcing)
    assert ["on the runtime" in each for each in (ours, plain.stdout)] == [True, False]
    assert results_of(ours) == results_of(plain.stdout)
    assert not cache.exists()


def test_the_plugin_decodes_where_the_runtimes_are_not_installed(demo_bin, demo_model, cache):
    code = "from fairseq_cli.generate import cli_main; cli_main()"
    arguments = (demo_bin, "--user-dir", "wmt17_plugin", "--path", demo_model, "--num-workers", 0)
    bare = installed(
        "python", "-c", without("onnx", "onnxruntime", "ctranslate2") + code, *arguments
    )
    assert "So torch runs it" in bare.stdout + bare.stderr
    assert results_of(bare.stdout) == results_of(fairseq("generate", *arguments).stdout)


def test_another_program_runs_the_graphs_as_the_docs_say(model_folder):
    page = (ROOT / "docs" / "models.md").read_text()
    (code,) = (
        each for each in re.findall("```python\n(.*?)```", page, re.S) if "onnxruntime" in each
    )
    (best,) = next(Translator(model_folder, beam=1, exact=True).nbest(["The dog sleeps."], 1))
    source = Translator(model_folder).attention("The dog sleeps.").source[:-1]
    code = without("torch", "wmt17_plugin") + code.replace('"model/', f'"{model_folder}/')
    assert installed("python", "-c", code, input=" ".join(source)).stdout.split() == list(
        best.pieces
    )


@pytest.mark.skipif(not shutil.which("strace"), reason="no strace")
def test_neither_runtime_opens_an_internet_socket(
    model_folder, small_bin, small_transformer, tmp_path
):
    def sockets(*command):
        trace = ("strace", "-f", "-e", "trace=connect,sendto", "-o", tmp_path / "calls")
        variables = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
        subprocess.run([*trace, *command], env=variables, input=b"A dog.\n", check=True)
        return (tmp_path / "calls").read_text().count("AF_INET")

    listen = "import socket as s; a = s.create_server(('127.0.0.1', 0))"
    assert sockets(sys.executable, "-c", f"{listen}; s.create_connection(a.getsockname())") == 1
    assert sockets(BIN / "wmt17", "translate", model_folder) == 0
    generate = (BIN / "fairseq-generate", small_bin, "--user-dir", "wmt17_plugin", "--path")
    assert sockets(*generate, small_transformer, "--model-overrides={'precision': 'auto'}") == 0


@pytest.mark.full
def test_the_small_install_translates(model_folder, text, tmp_path):
    """From the network, by the commands of docs/install.md."""
    small = Environment(tmp_path / "small", copy_of_the_checkout(tmp_path / "checkout"))
    subprocess.run([sys.executable, "-m", "venv", small.prefix], check=True)
    runtime = f"onnxruntime=={runtime_version()}"
    small.run("pip", "install", "--requirement", "requirements-translate.txt", runtime)
    small.run("pip", "install", "--no-deps", ".")
    small.folder = tmp_path
    assert int(small.run("du", "-s", "--block-size=1MB", small.prefix).split()[0]) < 300
    assert "torch" not in small.run("pip", "list")
    assert "translate" in small.run("wmt17", "--help")
    expected = wmt17("translate", model_folder, stdin=text).stdout
    assert small.run("wmt17", "translate", model_folder, stdin=text) == expected
    markdown = ("translate", model_folder, "--input-format", "markdown")
    assert small.run("wmt17", *markdown, stdin=text) == wmt17(*markdown, stdin=text).stdout
    small.run("pip", "install", "--requirement", tmp_path / "checkout/requirements-serve.txt")
    with serving(model_folder, programs=small.prefix / "bin") as (url, _):
        assert LibreTranslateAPI(url).translate(text.split("\n")[0], "en", "de") in expected
