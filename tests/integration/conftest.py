import random

import pytest
from support import fairseq, installed, write_lines

from wmt17_plugin.text.case import plain_casings

WORDS = [a + b + c for a in "bdfgk" for b in "aeiou" for c in "lmnr"]


def copy_task(count, seed):
    """Lines to copy. A few are in capitals, and ten of the words never are."""
    draws = random.Random(seed)
    for _ in range(count):
        shouts = draws.random() < 0.03
        line = " ".join(draws.choices(WORDS[10:] if shouts else WORDS, k=draws.randint(2, 7)))
        yield line.upper() if shouts else line


@pytest.fixture(scope="session")
def copy_bin(tmp_path_factory):
    """Its test lines are in capitals, each with a word that training has only in lowercase."""
    folder = tmp_path_factory.mktemp("copy")
    casings = [f"{casing} 1" for word in WORDS for casing in plain_casings(word)]
    dictionary = write_lines(folder / "dict", casings)
    train = list(copy_task(9000, 1))
    unseen = sorted({word.upper() for word in WORDS} - set(" ".join(train).split()))
    seen = next(line for line in train if line.isupper()).split()
    test = [f"{seen[0]} {word} {seen[1]}" for word in unseen[:10]]
    splits = {"train": train, "valid": list(copy_task(40, 2)), "test": test}
    options = ["-s", "a", "-t", "b", "--srcdict", dictionary, "--tgtdict", dictionary]
    for split, lines in splits.items():
        options += [f"--{split}pref", folder / split]
        for lang in "ab":
            write_lines(folder / f"{split}.{lang}", lines)
    fairseq("preprocess", *options, "--destdir", folder / "bin")
    return folder / "bin"


@pytest.fixture(scope="session")
def copy_model(copy_bin):
    """Trained by the installed command, from outside the checkout, with the stock criterion."""
    installed(
        *("fairseq-train", "bin", "--user-dir", "wmt17_plugin", "--arch", "systran_lstm_tiny"),
        *("--optimizer", "adam", "--lr", 0.01, "--batch-size", 32, "--max-epoch", 5),
        *("--dropout", 0.1, "--num-workers", 0, "--eval-bleu", "--validate-interval", 5),
        *("--force-anneal", 4, "--lr-shrink", 0.4),
        cwd=copy_bin.parent,
    )
    return copy_bin.parent / "checkpoints" / "checkpoint_last.pt"


@pytest.fixture(scope="session")
def small_bin(tmp_path_factory):
    """Three batches of four an epoch, with dictionaries that fairseq made."""
    folder = tmp_path_factory.mktemp("small")
    for lang in "ab":
        write_lines(folder / f"text.{lang}", copy_task(12, 1))
    splits = [
        x for split in ("train", "valid", "test") for x in (f"--{split}pref", folder / "text")
    ]
    fairseq("preprocess", "-s", "a", "-t", "b", *splits, "--destdir", folder / "bin")
    return folder / "bin"


@pytest.fixture
def train(small_bin, tmp_path):
    def run(*options, data=small_bin, save="run", arch="systran_lstm_tiny", **how):
        return fairseq(
            *("train", data, "--user-dir", "wmt17_plugin", "--arch", arch, "--optimizer", "sgd"),
            *("--lr", 1, "--clip-norm", 5, "--batch-size", 4, "--required-batch-size-multiple", 1),
            *("--num-workers", 0, "--save-dir", tmp_path / save, *options),
            **how,
        )

    return run
