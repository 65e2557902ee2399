import json
import re
from dataclasses import fields

import pytest
from support import ROOT

from wmt17_plugin.errors import UserError
from wmt17_plugin.model.options import ModelOptions
from wmt17_plugin.recipe.config import Config, by_key, find_config, load_config
from wmt17_plugin.recipe.corpora.locating import locate_sources
from wmt17_plugin.recipe.corpora.sizing import expected_corpora

MINIMAL = 'languages = ["fr", "de"]\n[data]\nparallel = "train.{lang}"\nvalid = "valid.{lang}"\n'


@pytest.fixture
def load(tmp_path):
    def run(*overrides, text=MINIMAL, encoding="utf-8"):
        (tmp_path / "run.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "run.toml", overrides)

    return run


def test_the_defaults_are_the_papers(load):
    config = load()
    assert config.directions == ["fr-de", "de-fr"]
    assert (config.text.merges, config.text.max_length) == (30_000, 80)
    assert config.text.split_compounds == ["de"]
    assert (config.training.lr, config.training.batch_size, config.training.clip_norm) == (1, 64, 5)
    assert (config.parallel.epochs, config.synthetic.decay_epochs) == (13, 5)
    assert config.decoding.beam == 5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_the_same(load, encoding):
    assert load(text=MINIMAL.replace("\n", "\r\n"), encoding=encoding) == load()


def test_set_takes_toml_or_bare_text_and_nothing_means_the_default(load):
    config = load(
        *("directions=de-fr", "text.split_compounds=[]", "training.lr=2", "seed=5", "seed="),
        "data.monolingual.fr=my news.txt",
    )
    assert (config.directions, config.text.split_compounds) == (["de-fr"], [])
    assert (config.training.lr, config.seed) == (2.0, 1)
    assert config.data.monolingual == {"fr": ["my news.txt"]}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("parallel.epocs=3", "Did you mean parallel.epochs?"),
        ("paralel.epochs=3", "Did you mean parallel?"),
        ("training.merges=3", "Did you mean text.merges?"),
        ("parallel.epochs=many", "must be a whole number"),
        ("parallel.epochs=true", "must be a whole number"),
        ("data.in_domain=['a.{lang}']", "must be text in quotes or a table"),
        ("parallel.epochs=0", "at least 1"),
        ("training.lr=nan", "training.lr must be a finite number"),
        ("training.lr=0", "training.lr must be above 0, not 0."),
        ("seed=2147483648", "must be below 2147483648"),
        ("parallel.epocs=", "Did you mean parallel.epochs?"),
        ("parallel=3", "parallel must be a table"),
        ("data.monolingual=news.txt", "data.monolingual must be a table"),
        ("decoding.tune_beam=[1, 2.5]", "decoding.tune_beam must be a whole number, not 2.5."),
        ("model.residual=yes", "must be true or false"),
        ("model.implementation=quick", "must be 'tuned' or 'plain'"),
        ("model.dropout=1", "below 1"),
        ("synthetic.select_top=2.5", "whole count"),
        ("synthetic.select_top=1.0", "keeps one pair"),
        ("directions=en-de", "fr-de or de-fr"),
        ("languages=['a;b', 'de']", "not a language code"),
        ("data.hold_out_valid=100", "without data.valid"),
        ("text.filters=duplicates", "Use duplicate or"),
        ("data.encoding=klingon", "no encoding"),
        ("version=2", "Upgrade"),
        ("training.processes=3", "cannot be shared evenly"),
        ("training.nodes=2", 'needs engine = "slurm"'),
        ("seed", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cure(load, override, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load(override)


@pytest.mark.parametrize("mistake", ["tests = [oops]", "tsets = []", "tests = 3"])
def test_a_mistake_in_the_file_is_refused_with_its_line(load, mistake):
    with pytest.raises(UserError, match=r"run\.toml.*line 5"):
        load(text=f"{MINIMAL}{mistake}\n")


def test_an_unknown_config_is_refused_with_the_bundled_ones():
    with pytest.raises(
        UserError, match="demo, multi30k, multi30k-best, multi30k-transformer, news"
    ):
        find_config("demmo")


def test_the_docs_table_has_each_keys_default_and_description():
    page = (ROOT / "docs" / "config.md").read_text()
    rows = re.findall(r"^\| `([a-z_.]+?)(?:\.[A-Z-]+)?` \| (.*?) \| (.*) \|$", page, re.M)
    documented = {key: (default, meaning) for key, default, meaning in rows if key != "model"}
    flags = {f"model.{option.name}" for option in fields(ModelOptions)}
    table = {
        name: getattr(field.annotation, "model_fields", field)  # a section's, or its own
        for name, field in Config.model_fields.items()
    }
    keys = {key: field for key, field in by_key(table).items() if key not in flags}
    assert documented.keys() == keys.keys()
    for key, field in keys.items():
        default, meaning = documented[key]
        assert meaning.startswith(field.description), key
        if field.default in (None, [], {}, ""):
            assert "`" not in default, key
        else:
            assert default.startswith(f"`{json.dumps(field.default)}`"), key


def test_each_option_of_the_model_is_a_key_and_a_documented_flag(load):
    page = (ROOT / "docs" / "plugin.md").read_text()
    for option in fields(ModelOptions):
        assert f"`--{option.name.replace('_', '-')}" in page
        if option.name != "precision":
            config = load(f"model.{option.name}={json.dumps(option.default)}")
            assert getattr(config.model, option.name) == option.default


def test_the_plain_implementation_is_refused_with_another_precision(load):
    with pytest.raises(UserError, match="is plain, which has only fp32"):
        load("model.implementation=plain", "decoding.precision=int8")


@pytest.mark.parametrize("name", ["multi30k", "wmt17"])
def test_a_better_recipe_has_the_data_of_the_papers(name):
    papers, better = (load_config(find_config(each)) for each in (name, f"{name}-best"))
    assert better.data.model_copy(update={"in_domain": None}) == papers.data
    assert (papers.training.optimizer, better.training.optimizer) == ("sgd", "muon")


@pytest.mark.parametrize(("stated", "is_believed"), [(70_000, True), (7_000_000, False)])
def test_a_plausible_size_is_believed_over_a_files_start(load, tmp_path, stated, is_believed):
    (tmp_path / "train.fr").write_text(f"{'a' * 99}\n" * 30_000 + f"{'a' * 49}\n" * 40_000)
    config = load(f"data.parallel={{ path = 'train.{{lang}}', lines = {stated} }}")
    corpora, _ = expected_corpora(locate_sources(config, tmp_path, True), config.data, None)
    assert corpora["parallel"][0].lines == pytest.approx(stated if is_believed else 50_000, 0.01)


def test_an_empty_path_names_no_training_text(load):
    with pytest.raises(UserError, match="name the training text"):
        load("data.parallel=''")
