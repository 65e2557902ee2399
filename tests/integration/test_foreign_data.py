"""Data-bins that other tools made."""

import io
import shutil

import pytest
import sentencepiece
import torch
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe
from support import fairseq, lines_of, results_of, slow, write_lines

MIXED_CASE = "The GmbH and GMBH in İzmir"
LEARN_BY_HEART = ["--optimizer", "adam", "--lr", 0.02, "--dropout", 0, "--disable-validation"]


def with_subword_nmt(lines, path):
    with path.open("w") as codes:
        learn_bpe(io.StringIO("\n".join(lines)), codes, 150, min_frequency=1)
    with path.open() as codes:
        return BPE(codes).process_line, ["--bpe", "subword_nmt", "--bpe-codes", path]


def with_sentencepiece(lines, path):
    with path.open("wb") as model:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=200,
            character_coverage=1.0,
            minloglevel=2,
            num_threads=1,
        )
    subwords = sentencepiece.SentencePieceProcessor(model_file=str(path)).encode_as_pieces
    return lambda line: " ".join(subwords(line)), [
        "--bpe=sentencepiece",
        "--sentencepiece-model",
        path,
    ]


@pytest.mark.parametrize("learn", [with_subword_nmt, with_sentencepiece])
@pytest.mark.parametrize("is_joined", [False, *slow(True)])
def test_cased_subwords_are_learnt_and_come_back_as_raw_text(
    train, demo_corpus, tmp_path, learn, is_joined
):
    text = {
        lang: [*lines_of(demo_corpus / f"train.{lang}")[:3], MIXED_CASE] for lang in ("en", "de")
    }
    segment, bpe_flags = learn(text["en"] + text["de"], tmp_path / "codes")
    for lang, lines in text.items():
        write_lines(tmp_path / f"text.{lang}", map(segment, lines))
    data = tmp_path / "bin"
    fairseq(
        *("preprocess", "-s", "en", "-t", "de", "--destdir", data),
        *(f"--{split}pref={tmp_path / 'text'}" for split in ("train", "valid")),
        *["--joined-dictionary"] * is_joined,
    )
    train(
        *(*LEARN_BY_HEART, "--max-epoch", 120, "--save-interval", 120),
        *["--share-all-embeddings"] * is_joined,
        data=data,
    )
    path = tmp_path / "run" / "checkpoint_last.pt"
    output = fairseq("interactive", data, "--path", path, *bpe_flags, stdin="\n".join(text["en"]))
    assert results_of(output.stdout, "D") == [[line] for line in text["de"]]
    saved = torch.load(path)["model"]
    source, target = (saved[f"{s}coder.network.embedding.words.weight"] for s in ("en", "de"))
    assert torch.equal(source, target) == is_joined


def updates(folder, epoch):
    return torch.load(folder / f"checkpoint{epoch}.pt")["optimizer_history"][-1]["num_updates"]


@pytest.fixture
def with_train1(small_bin, tmp_path):
    folder = shutil.copytree(small_bin, tmp_path / "two-parts")
    for path in folder.glob("valid.*"):
        shutil.copy(path, path.with_name(path.name.replace("valid", "train1")))
    return folder


@pytest.mark.parametrize(("selects", "batches"), [(False, [3, 9, 12]), (True, [1, 3, 4])])
def test_shards_take_turns_and_train1_joins_train(
    train, small_bin, with_train1, tmp_path, selects, batches
):
    domain = write_lines(tmp_path / "domain", ["The man sees the table."] * 3)
    task = ["--task", "moore_lewis", "--select-top", 4, "--in-domain", domain] * selects
    options = ["--upsample-primary", 1, "--lr-scheduler", "plateau_decay", "--max-epoch", 3]
    train(*task, *options, data=f"{small_bin}:{with_train1}:{small_bin}")
    assert [updates(tmp_path / "run", epoch) for epoch in (1, 2, 3)] == batches


@pytest.mark.parametrize(("line", "status"), [("▁The ▁man ▁sees", 1), ("Rare words only", 0)])
def test_in_domain_text_in_other_subwords_is_refused_and_unknown_words_are_not(
    train, tmp_path, line, status
):
    domain = write_lines(tmp_path / "domain", [line] * 3)
    options = ["--task=moore_lewis", "--select-top=4", "--in-domain", domain, "--max-epoch=1"]
    log = train(*options, check=False)
    assert f"100% of the tokens in {domain} are not in the dictionary" in log.stdout
    assert log.returncode == status
