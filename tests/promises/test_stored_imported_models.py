"""Model folders of another architecture and segmenter, as a release exported them."""

import json
import tarfile
from pathlib import Path

import pytest
from support import lines_of

from wmt17_plugin import Translator

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("imported/*.tar.xz"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
@pytest.mark.parametrize("name", ["sentencepiece", "moses"])
def test_it_gives_the_same_translations_and_scores(archive, name, tmp_path):
    with tarfile.open(archive) as opened:
        opened.extractall(tmp_path, filter="data")
    rows = list(map(json.loads, lines_of(tmp_path / name / "translated.jsonl")))
    sources = [row["source"] for row in rows]
    found = [best for (best,) in Translator(tmp_path / name, precision="fp32").nbest(sources, 1)]
    assert Translator(tmp_path / name).translate(sources) == [best.text for best in found]
    assert len({row["translation"] for row in rows}) > 5
    assert [best.text for best in found] == [row["translation"] for row in rows]
    assert [best.score for best in found] == pytest.approx([r["score"] for r in rows], abs=1e-3)
