import shutil
import subprocess

import pytest
from recipe_runs import settings
from support import ROOT, installed, lines_of, write_lines

AWKWARD_NAME = "my run: 1; $(touch ran) 'ü'"
CUT = [
    "training.batch_size=8",  # with fewer updates, most back-translations may loop and be dropped
    *("parallel.epochs=5", "parallel.force_anneal=2", "parallel.decay_epochs=1"),
    *("back_translation.shards=2", "back_translation.shard_size=60", "synthetic.decay_epochs=1"),
    *("back_translation.chunk_size=60", "training.keep_checkpoints=2"),
    "specialise.lr=0.7",
]


@pytest.fixture(scope="session")
def data(demo_corpus, tmp_path_factory):
    """A cut of the demo, with hard lines in its final test and its monolingual text."""
    folder = tmp_path_factory.mktemp("system") / f"data {AWKWARD_NAME}"
    for path in demo_corpus.iterdir():
        lines = lines_of(path)[: {"train": 1500, "mono": 110}.get(path.stem, 20)]
        if path.stem in ("final-test", "mono"):
            end = " x" * (path.stem == "mono")  # or cleaning would drop them as copies
            lines[:4] = [f"a | <b>b</b>{end}", "", f"red\rdoor\u2028₿\x85\0{end}", "Anna " * 90]
        write_lines(folder / "demo" / path.name, lines)
    return folder


@pytest.fixture(scope="session")
def cut(data):
    """The command that runs it."""
    return ["run", "demo", "--data", data, *settings(*CUT)]


@pytest.fixture
def work(tmp_path):
    return tmp_path / f"work {AWKWARD_NAME}"


@pytest.fixture(scope="session")
def run(cut, data):
    """The cut, unbroken."""
    work = data.with_name(f"work {AWKWARD_NAME}")
    result = installed("wmt17", *cut, "--work", work, cwd=data.parent)
    result.work = work
    return result


@pytest.fixture
def rerun(cut, run, work):
    """Run again in `work`, a copy of the work folder, and say which stages ran."""
    shutil.copytree(run.work, work, symlinks=True)

    def again(*options, **how):
        result = installed("wmt17", *cut, "--work", work, *options, **how)
        lines = result.stderr.splitlines()
        result.stages = {line.split()[1].rstrip(":") for line in lines if ": done in" in line}
        return result

    return again


@pytest.fixture(scope="session")
def whole_demo(tmp_path_factory):
    """Its work folder."""
    work = tmp_path_factory.mktemp("demo")
    subprocess.run([ROOT / "scripts" / "run.sh", "demo", "--work", work], check=True)
    return work
