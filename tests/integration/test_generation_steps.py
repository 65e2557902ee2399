"""The recipe scores what fairseq-generate gives through two steps: it must be `Translator`'s."""

import re
import shutil

import pytest
import torch
from support import fairseq, lines_of, wmt17, write_lines

from wmt17_plugin import Translator
from wmt17_plugin.io.lines import normalise
from wmt17_plugin.text.case import factor_vocabulary
from wmt17_plugin.translation.checkpoint import read_checkpoint

BY_SENTENCE = ("--task", "translation_by_sentence")


@pytest.fixture(scope="module")
def hard_lines(demo_corpus):
    plain = lines_of(demo_corpus / "valid.en")[:20]
    return [
        *(plain[0], "", "  ", " ".join(plain), "the red door, " * 40, "the", "...", "₿ 5"),
        *("The man sees https://example.org/A_b?c=1 and the door.", "a.b@example.org"),
        *("The man sees the ₿ and Erdoğan sees the table.", "„The“ soft\u00adhyphen ￭ <unk> @@"),
        "  - The man sees <b>the 4,750 doors</b>. {name} has %d &amp; more.",
        *plain[1:8],
        *(" ".join([*words[:-2], "₿", *words[-2:]]) for words in map(str.split, plain)),
    ]


def favouring(model_folder, out, boosts):
    """A copy of the model that likes some symbols or subwords more, or less, than it did."""
    shutil.copytree(model_folder, out)
    state = read_checkpoint(out / "model.pt")
    symbols = ["<s>", "<pad>", "</s>", "<unk>"]
    symbols += [line.split()[0] for line in lines_of(out / "dict.de.txt")]
    for subword, boost in boosts.items():
        word = factor_vocabulary(symbols, reserved=4).words[symbols.index(subword)]
        state["model"]["decoder.output.words.bias"][word] += boost
    (out / "model.pt").unlink()
    torch.save(state, out / "model.pt")
    return out


def generate(model, lines, folder, *flags, form=()):
    """As prepare-tests.sh and score.sh do."""
    text = [write_lines(folder / "raw", lines), "--text-model", model / "text-model", "--lang=en"]
    wmt17("step", "encode-source", *text, *form, "--out", folder / "text.en")
    fairseq(
        *("preprocess", "-s", "en", "-t", "de", "--only-source", "--testpref", folder / "text"),
        *("--srcdict", model / "dict.en.txt", "--destdir", folder),
    )
    shutil.copy(model / "dict.de.txt", folder)
    output = fairseq(
        *("generate", folder, "--user-dir", "wmt17_plugin", "--path", model / "model.pt"),
        *("-s", "en", "-t", "de", "--max-len-a", 2, "--max-len-b", 10, "--unkpen", 1000),
        *("--print-alignment", "hard", "--batch-size", 64, "--num-workers", 0, *flags),
    ).stdout
    result = wmt17("step", "collect", *text, *form, "--out", folder / "out", stdin=output)
    assert result.exit_code == 0, result.output
    return lines_of(folder / "out")


@pytest.mark.parametrize(
    "boosts",
    [{}, {"</s>": -100}, {"<s>": 22}, {"￭": 100}],
    ids=["trained", "runs away", "writes <s>", "writes only marks"],
)
def test_the_steps_give_the_translators_lines(model_folder, hard_lines, tmp_path, boosts):
    model = favouring(model_folder, tmp_path / "model", boosts)
    expected = Translator(model, exact=True).translate(map(normalise, hard_lines))
    assert generate(model, hard_lines, tmp_path / "ours", *BY_SENTENCE) == expected
    if "</s>" in boosts:  # fairseq's own task lets it loop, as far as the batch's longest
        thrice = re.compile(r"(?i)( .{2,60}?)\1\1(?!\w)")
        assert any(map(thrice.search, generate(model, hard_lines, tmp_path / "stock")))
        assert not any(map(thrice.search, [expected[0], *expected[-20:]]))


def test_back_translation_splits_no_line_and_copies_none_that_failed(
    model_folder, hard_lines, tmp_path
):
    model, limit = favouring(model_folder, tmp_path / "model", {"￭": 100}), ("--blank-above", 999)
    lines = [hard_lines[0], hard_lines[3], "a.b@example.org"]
    found = generate(model, lines, tmp_path, form=limit)
    assert len(lines_of(tmp_path / "text.en")) == len(lines)
    assert found == ["", "", "a.b@example.org"]
