import pytest
from support import write_lines

from wmt17_plugin.recipe import user_models
from wmt17_plugin.recipe.config import find_config, load_config
from wmt17_plugin.recipe.corpora.copying import gather
from wmt17_plugin.recipe.corpora.locating import locate_sources
from wmt17_plugin.recipe.plan import Plan


@pytest.fixture
def data(tmp_path):
    for name in ("train", "valid", "earlier-test", "final-test", "mono"):
        for lang in ("en", "de"):
            write_lines(tmp_path / "data" / "demo" / f"{name}.{lang}", [f"{name} {lang}"] * 3)
    return tmp_path / "data"


@pytest.fixture
def plan(data, tmp_path):
    def make(*overrides, **state):
        config = load_config(find_config("demo"), overrides)
        corpora = gather(locate_sources(config, data), tmp_path / "work", config)
        models = user_models.load_reverse_models(config.data, config.directions, data)
        user_models.require_final_references_unseen(models, corpora)
        return Plan(config, corpora, models, **state)

    return make
