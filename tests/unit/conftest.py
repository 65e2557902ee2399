import pytest
from support import write_lines

from wmt17_plugin.recipe.config_file import find_config, load_config
from wmt17_plugin.recipe.plan import Plan
from wmt17_plugin.recipe.sources.corpora import gather
from wmt17_plugin.recipe.sources.locating import locate_sources
from wmt17_plugin.recipe.sources.reverse_models import (
    load_reverse_models,
    require_final_references_unseen,
)


@pytest.fixture
def data(tmp_path):
    for name in ("train", "valid", "earlier-test", "final-test", "mono"):
        for lang in ("en", "de"):
            write_lines(tmp_path / "data" / "demo" / f"{name}.{lang}", [f"{name} {lang}"] * 3)
    return tmp_path / "data"


@pytest.fixture
def plan(data, tmp_path):
    def make(*overrides):
        config = load_config(find_config("demo"), overrides)
        corpora = gather(locate_sources(config, data), tmp_path / "work", config)
        models = load_reverse_models(config, data)
        require_final_references_unseen(models, corpora)
        made = Plan(config, corpora, models)
        made.by_name = {stage.name: stage for stage in made.stages}
        return made

    return make
