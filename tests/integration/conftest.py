import pytest
from file_server import file_server
from support import fairseq, first_valid_lines, installed, lines_of, wmt17, write_lines

from wmt17_plugin.recipe.datasets import download
from wmt17_plugin.text.case import plain_casings
from wmt17_plugin.text.learning import learn_text_model


@pytest.fixture(scope="session")
def demo_bin(demo_corpus, tmp_path_factory):
    """The demo from English to German. Its test lines are all in capitals."""
    folder = tmp_path_factory.mktemp("trained")
    train = {lang: lines_of(demo_corpus / f"train.{lang}") for lang in ("en", "de")}
    model = learn_text_model(train, merges=1500)
    model.save(folder / "text")
    for lang, lines in train.items():
        valid = lines_of(demo_corpus / f"valid.{lang}")
        shouted = [plain_casings(line)[-1] for line in valid]
        encode = model.encoder(lang).encode
        for split, text in {
            "train": lines,
            "valid": first_valid_lines(demo_corpus, lang),
            "test": shouted,
        }.items():
            write_lines(folder / f"{split}.{lang}", (" ".join(encode(line)) for line in text))
    fairseq(
        *("preprocess", "-s", "en", "-t", "de", "--destdir", folder / "bin"),
        *("--srcdict", folder / "text/dict.en.txt", "--tgtdict", folder / "text/dict.de.txt"),
        *(f"--{split}pref={folder / split}" for split in ("train", "valid", "test")),
    )
    return folder / "bin"


@pytest.fixture(scope="session")
def demo_model(demo_bin):
    """Trained by the installed command, from outside the checkout, with the stock criterion."""
    installed(
        *("fairseq-train", "bin", "--user-dir", "wmt17_plugin", "--arch", "systran_lstm_tiny"),
        *("--optimizer", "sgd", "--lr", 1, "--sentence-avg", "--clip-norm", 5, "--batch-size", 32),
        *("--lr-scheduler", "plateau_decay", "--force-anneal", 7, "--max-epoch", 9),
        *("--dropout", 0.1, "--num-workers", 0, "--eval-bleu", "--validate-interval", 9),
        cwd=demo_bin.parent,
    )
    return demo_bin.parent / "checkpoints" / "checkpoint_last.pt"


@pytest.fixture(scope="session")
def model_folder(demo_bin, demo_model):
    folder = demo_bin.parent / "model"
    result = wmt17("export", demo_model, "--text-model", demo_bin.parent / "text", "--out", folder)
    assert result.exit_code == 0, result.output
    return folder


@pytest.fixture(scope="session")
def small_bin(demo_corpus, tmp_path_factory):
    """Three batches of four an epoch, in cased words, with dictionaries that fairseq made."""
    folder = tmp_path_factory.mktemp("small")
    for lang in ("en", "de"):
        write_lines(folder / f"text.{lang}", lines_of(demo_corpus / f"train.{lang}")[:12])
    splits = (f"--{split}pref={folder / 'text'}" for split in ("train", "valid", "test"))
    fairseq("preprocess", "-s", "en", "-t", "de", *splits, "--destdir", folder / "bin")
    return folder / "bin"


@pytest.fixture(scope="session")
def small_transformer(small_bin):
    """fairseq's own architecture, which has learnt `small_bin` by heart."""
    sizes = {"layers": 1, "embed-dim": 32, "ffn-embed-dim": 32, "attention-heads": 2}
    fairseq(
        *("train", small_bin, "--user-dir", "wmt17_plugin", "--arch", "transformer"),
        *(f"--{side}-{name}={n}" for side in ("encoder", "decoder") for name, n in sizes.items()),
        *("--optimizer", "adam", "--lr", 0.01, "--batch-size", 16, "--max-epoch", 50),
        *("--dropout", 0, "--required-batch-size-multiple", 1, "--disable-validation"),
        *("--save-interval", 50),
        *("--num-workers", 0, "--save-dir", small_bin.parent / "transformer"),
    )
    return small_bin.parent / "transformer" / "checkpoint_last.pt"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "PAUSES", (0, 0))
    with file_server() as running:
        yield running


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
