from collections import Counter

import pytest
from support import lines_of, wmt17, write_lines

from wmt17_plugin.corpus.pairs import TAG, Augmenting
from wmt17_plugin.text.encoder import join_subwords


def noised(line, times):
    return [Augmenting(noise=True).source(line, number) for number in range(times)]


def test_noise_drops_a_tenth_blanks_a_tenth_and_moves_no_word_far():
    lines = [line.split() for line in noised(" ".join(map(str, range(20))), 1000)]
    counts = Counter(word == TAG for line in lines for word in line)
    assert counts.total() / 20_000 == pytest.approx(0.9, abs=0.01)
    assert counts[True] / counts.total() == pytest.approx(0.1, abs=0.01)
    words = [[int(word) for word in line if word != TAG] for line in lines]
    assert max(abs(i - sorted(line).index(w)) for line in words for i, w in enumerate(line)) == 3


def test_noise_keeps_words_whole_and_leaves_no_line_empty():
    found = {
        w
        for line in noised("Trep@@ pen ￭ haus „￭ ja ￭!", 200)
        for w in join_subwords(line.split()).split()
    }
    assert found == {"Treppenhaus", "„ja!", TAG}
    assert set(noised("ja", 200)) == {"ja", TAG}


@pytest.fixture
def encode(demo_corpus, text_model_folder, tmp_path):
    for lang in ("en", "de"):
        write_lines(tmp_path / f"raw.{lang}", lines_of(demo_corpus / f"train.{lang}")[:300])

    def run(*options):
        result = wmt17(
            *("step", "encode-pairs", tmp_path / "raw", "--languages", "en", "de"),
            *(
                "--text-model",
                text_model_folder,
                "--out",
                tmp_path / "out",
                "--workers",
                1,
                *options,
            ),
        )
        assert result.exit_code == 0, result.output
        return [lines_of(tmp_path / "out" / f"text.{lang}") for lang in ("en", "de")]

    return run


def test_tags_and_noise_touch_only_the_source_and_depend_only_on_the_seed(encode):
    source, target = encode()
    assert encode("--tag") == [[f"<s> {line}" for line in source], target]
    noisy = encode("--noise")
    assert noisy[0] != source
    assert noisy[1] == target
    assert encode("--noise", "--workers", 2) == noisy != encode("--noise", "--seed", 2)


def test_a_share_of_the_pairs_is_put_in_capitals_on_both_sides(encode):
    plain, changed = (
        [tuple(join_subwords(side.split()) for side in pair) for pair in zip(*sides, strict=True)]
        for sides in (encode(), encode("--uppercase", 0.2))
    )
    shouted = [(old, new) for old, new in zip(plain, changed, strict=True) if old != new]
    assert 40 < len(shouted) < 80
    assert all(new == tuple(side.upper() for side in old) for old, new in shouted)
