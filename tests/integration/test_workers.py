"""`wmt17 translate` on several cores."""

import multiprocessing
import os
import signal
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from support import BIN, installed, lines_of, wmt17

from wmt17_plugin import Translator, UserError
from wmt17_plugin.translation import translating


def test_the_processes_give_what_one_gives(model_folder, demo_corpus):
    text = "".join(f"{line}\n" for line in ["", *lines_of(demo_corpus / "train.en")[:200], ""])
    command = ("translate", model_folder, "--beam=2", "--precision=auto")
    several = installed("wmt17", *command, input=text, env=os.environ | {"OMP_NUM_THREADS": "2"})
    assert several.stdout == wmt17(*command, stdin=text).stdout


def test_a_killed_process_is_reported_and_none_is_left(model_folder, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(translating, "FEWEST_LINES_EACH", 1)
    translator, lines = Translator(model_folder), ["The dog.", "", "A cat sleeps."]
    before = set(multiprocessing.active_children())
    with closing(translating.Workers(translator)) as pool:
        assert [best.text for (best,) in pool.nbest(lines, 1)] == translator.translate(lines)
        first, _ = set(multiprocessing.active_children()) - before
        os.kill(first.pid, signal.SIGKILL)
        multiprocessing.connection.wait([first.sentinel])
        with pytest.raises(UserError, match="process was killed"):
            [pool.nbest(lines, 1) for _ in range(50)]
    assert set(multiprocessing.active_children()) == before


def test_the_processes_end_when_the_command_is_killed(model_folder, demo_corpus):
    text = "".join(f"{line}\n" for line in lines_of(demo_corpus / "train.en")[:400])
    command, pipe = [BIN / "wmt17", "translate", model_folder], subprocess.PIPE
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as process:
        process.stdin.write(text)
        process.stdin.flush()
        assert all(process.stdout.readline() for _ in range(400))
        assert Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        process.kill()
        assert process.communicate(timeout=60)[0] == ""  # which waits while any holds the pipe
