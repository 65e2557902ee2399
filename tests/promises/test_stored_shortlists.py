"""A shortlist's file, as a release stored it."""

import shutil
import tarfile
from pathlib import Path

import pytest

from wmt17_plugin import Translator

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("shortlist", sorted(STORED.glob("shortlist/*.npz")), ids=lambda x: x.stem)
def test_its_ids_name_the_same_words(shortlist, tmp_path):
    with tarfile.open(STORED / "v4.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    model = tmp_path / "work/models/de-en/specialised"
    shutil.copy(shortlist, model / "shortlist.npz")
    lines = ["Eins ZWEI null Eins !", "Eins ZWEI null viel !"]
    assert ["many" in each for each in Translator(model, exact=True).translate(lines)] == [True] * 2
    assert ["many" in each for each in Translator(model).translate(lines)] == [False, True]
