import pytest
from support import write_lines

from wmt17_plugin.recipe import user_models
from wmt17_plugin.recipe.config import find_config, load_config
from wmt17_plugin.recipe.corpora.gathering import gather
from wmt17_plugin.recipe.corpora.locating import locate_sources
from wmt17_plugin.recipe.plan import Plan
from wmt17_plugin.recipe.stages import ModelInfo, Setup
from wmt17_plugin.workflow.records import Revisions


@pytest.fixture
def data(tmp_path):
    for name in ("train", "valid", "earlier-test", "final-test", "mono"):
        for lang in ("en", "de"):
            write_lines(tmp_path / "data" / "demo" / f"{name}.{lang}", [f"{name} {lang}"] * 3)
    return tmp_path / "data"


@pytest.fixture
def plan(data, tmp_path):
    def make(*overrides, revisions=None, info=None, **options):
        config, work = load_config(find_config("demo"), overrides), tmp_path / "work"
        corpora = gather(locate_sources(config, data), work, config)
        models = user_models.load_reverse_models(config.data, config.directions, data)
        info = info or ModelInfo(reverse_models=models)
        setup = Setup(config, revisions or Revisions(work), corpora, info, **options)
        return Plan(setup)

    return make
