import os

os.environ["OMP_NUM_THREADS"] = "1"  # before torch loads: the models are tiny, and tests fork

import tempfile

import pytest
from hypothesis import settings

from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.recipe.datasets.demo import write_demo_corpus
from wmt17_plugin.text.learning import learn_text_model

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_cache = tempfile.TemporaryDirectory()  # or the tests' graphs would fill the user's own
os.environ["XDG_CACHE_HOME"] = _cache.name


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests")
    parser.addoption("--matrix", action="store_true", help="also run the installs")
    parser.addoption("--device", choices=["cuda", "simulated"], help="run tests/device on it")


def pytest_ignore_collect(collection_path, config):
    if collection_path == config.rootpath / "tests" / "device" and not config.getoption("device"):
        return True
    return None


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(config, items):
    for item in items:  # these fixtures train models, so each one's tests share a process
        for fixture in {"demo_model", "run", "better", "whole_demo"}.intersection(
            item.fixturenames
        ):
            item.add_marker(pytest.mark.xdist_group(fixture))
    for marker in ("full", "matrix"):
        if not config.getoption(marker):
            config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker(marker)])
            items[:] = [item for item in items if not item.get_closest_marker(marker)]


@pytest.fixture(scope="session")
def demo_corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "demo"
    write_demo_corpus(folder)
    return folder


@pytest.fixture(scope="session")
def text_model(demo_corpus):
    corpora = {
        lang: list(read_lines(demo_corpus / f"train.{lang}"))[:2000] for lang in ("en", "de")
    }
    return learn_text_model(corpora, merges=600)


@pytest.fixture(scope="session")
def text_model_folder(text_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("text") / "model"
    text_model.save(folder)
    return folder
