import pytest

from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.recipe.config import find_config, load_config
from wmt17_plugin.text.learning import corpus_statistics, learn_text_model

LINES = {"de": "Das Haus bzw. Tor, Treppenhaus", "fr": "Voir l'art. Deux de M. Paul"}


@pytest.mark.parametrize("code", ["de_AT", "deu", "ger", "DE", "German", "fr_CA", "fra_Latn"])
def test_a_code_has_its_languages_abbreviations_and_compounds(code):
    lang = "fr" if code.startswith("fr") else "de"

    def subwords(each):
        corpus = [LINES[lang], *["treppen haus"] * 5]
        return learn_text_model({each: corpus}, merges=99).encoder(each).encode(LINES[lang])

    assert subwords(code) == subwords(lang) != subwords("xx")
    assert corpus_statistics([LINES[lang]], code) == corpus_statistics([LINES[lang]], lang)


@pytest.mark.parametrize("code", ["xx", "source", "l1", "en_1", "gloss"])
def test_a_code_of_ones_own_stays(code):
    assert language_of(code) == code


def test_a_config_splits_compounds_under_any_code_for_german():
    overrides = ['languages=["en", "de_AT"]', "data.monolingual="]
    assert load_config(find_config("demo"), overrides).text.split_compounds == ["de_AT"]
