"""Running our commands and fairseq's from tests."""

import importlib
import logging
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from wmt17_plugin.cli.main import wmt17 as wmt17_group

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
DATA = Path(os.environ.get("WMT17_TEST_DATA", ROOT.parent / "shared" / "data"))
needs_real_text = pytest.mark.skipif(
    not DATA.is_dir(), reason="no real text: set WMT17_TEST_DATA, as experiments/README.md says"
)


def slow(*values):
    """Parameters that only --full runs."""
    return [pytest.param(value, marks=pytest.mark.full) for value in values]


def wmt17(*arguments, stdin=None):
    """`wmt17` in this process. An exception that would be a traceback fails the test."""
    return CliRunner().invoke(wmt17_group, list(map(str, arguments)), stdin, catch_exceptions=False)


def public_commands(group=wmt17_group, path=()):
    """Each with the words that call it."""
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group) and not command.hidden:
            yield from public_commands(command, (*path, name))
        elif not command.hidden:
            yield (*path, name), command


def installed(command, *arguments, check=True, **options):
    """An installed command, as a user runs it."""
    line = [str(BIN / command), *map(str, arguments)]
    result = subprocess.run(line, capture_output=True, text=True, check=False, **options)
    assert not check or result.returncode == 0, result.stderr[-3000:]
    return result


@contextmanager
def serving(*arguments, programs=BIN):
    """`wmt17 serve` on a free port: its address, and its process."""
    command = [programs / "wmt17", "serve", *arguments, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            first = process.stderr.readline()
            url = re.search(r"http://127\.0\.0\.1:\d+", first)
            assert url, first
            yield url[0], process
        finally:
            process.kill()


def fairseq(command, *arguments, before=None, stdin="", check=True):
    """fairseq's own entry point in a fork, which saves importing fairseq for every test.

    `before` runs in the fork first.
    """
    module = importlib.import_module(f"fairseq_cli.{command}")
    importlib.import_module("torch._dynamo")  # or each fork's optimizer would, which takes seconds
    line = [f"fairseq-{command}", *map(str, arguments)]

    def child(folder):
        with (folder / "in").open() as source, (folder / "out").open("w", 1) as output:
            sys.argv, sys.stdin, sys.stdout, sys.stderr = line, source, output, output
            logging.basicConfig(stream=output, level="INFO", format="%(message)s", force=True)
            if before:
                before()
            try:
                module.cli_main()
            except Exception:
                sys.excepthook(*sys.exc_info())
                sys.exit(1)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in").write_text(stdin)
        process = multiprocessing.get_context("fork").Process(target=child, args=(folder,))
        process.start()
        process.join()
        output = (folder / "out").read_text()
    assert not check or process.exitcode == 0, output[-3000:]
    return subprocess.CompletedProcess(line, process.exitcode, output)


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def lines_of(path):
    return path.read_text(encoding="utf-8").split("\n")[:-1]


def results_of(output, kind="H"):
    """The last field of fairseq-generate's lines of one kind, as a list for each sentence."""
    found = {}
    for line in output.split("\n"):
        if line.startswith(f"{kind}-"):
            label, *fields = line.split("\t")
            found.setdefault(int(label[2:]), []).append(fields[-1])
    return [found[index] for index in sorted(found)]


def first_valid_lines(demo_corpus, lang):
    """Forty, of which none is in capitals: `translate` would read that as fairseq does not."""
    pairs = zip(*(lines_of(demo_corpus / f"valid.{each}") for each in ("en", lang)), strict=True)
    return [line for english, line in pairs if not english.isupper()][:40]


def overriding(arguments, *more):
    """`arguments` and `more`, without the options that `more` gives again."""
    kept = list(arguments)
    for name in (each for each in more if each in kept and str(each).startswith("-")):
        del kept[kept.index(name) : kept.index(name) + 2]
    return [*kept, *more]
