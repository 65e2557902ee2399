import json
import math
import os
import shutil

import pytest
import torch
from fairseq import checkpoint_utils
from support import fairseq, installed, lines_of, results_of, wmt17

from wmt17_plugin import UserError


@pytest.fixture
def generate(demo_bin, demo_model):
    def run(*options, path=demo_model, command="generate", **how):
        common = [demo_bin, "--user-dir", "wmt17_plugin", "--path", path, "--num-workers", 0]
        return fairseq(command, *common, "--gen-subset", "valid", *options, **how).stdout

    return run


def test_the_installed_commands_learn_to_translate_with_weights_only_on(demo_bin, demo_model):
    assert not any("WEIGHTS_ONLY" in name for name in os.environ)
    result = installed(
        *("fairseq-generate", demo_bin, "--path", demo_model, "--gen-subset", "valid"),
        *("--user-dir", wmt17("plugin-dir").stdout.strip()),
        cwd=demo_bin,
    )
    expected = lines_of(demo_bin.parent / "valid.de")
    right = sum(
        found == [line] for found, line in zip(results_of(result.stdout), expected, strict=True)
    )
    assert right >= 0.8 * len(expected)


def test_a_checkpoint_that_would_run_code_is_still_refused(generate, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Trap()}, tmp_path / "trap.pt")
    assert "holds a pickled posix.mkdir" in generate(path=tmp_path / "trap.pt", check=False)
    assert not (tmp_path / "ran").exists()


def test_a_word_seen_only_in_lowercase_is_written_in_capitals(generate, demo_bin):
    seen = set((demo_bin.parent / "train.de").read_text().split())
    found = results_of(generate("--gen-subset", "test"))
    written = [
        subword in best.split()
        for (best,), line in zip(found, lines_of(demo_bin.parent / "test.de"), strict=True)
        for subword in line.split()
        if subword not in seen and subword.lower() in seen
    ]
    print(f"casings never seen: {sum(written)} of {len(written)} written")
    assert sum(written) > len(written) / 2 > 4


def test_an_ensemble_gives_an_nbest_list_with_alignments(generate, demo_model):
    path = f"{demo_model}:{demo_model.with_name('checkpoint4.pt')}"
    output = generate("--nbest", 5, "--print-alignment", path=path)
    assert all(len({line.lower() for line in beam}) == 5 for beam in results_of(output))
    for subwords, links in zip(results_of(output), results_of(output, "A"), strict=True):
        assert len(links[0].split()) == len(subwords[0].split())


def test_sampling_draws_different_lines(generate):
    output = generate("--sampling", "--nbest", 5, "--temperature", 3)
    assert any(len(set(lines)) > 1 for lines in results_of(output))


def test_references_get_finite_scores(generate):
    scores = [lines[0].split() for lines in results_of(generate("--score-reference"), "P")]
    assert len(scores) == 40
    assert all(-math.inf < float(x) <= 0 for row in scores for x in row)


def test_a_prefix_in_an_unlikely_casing_is_honoured(generate, demo_bin):
    found = results_of(generate("--gen-subset", "test", "--prefix-size", 3))
    references = lines_of(demo_bin.parent / "test.de")
    assert [best.split()[:3] for (best,) in found] == [line.split()[:3] for line in references]


def test_shards_together_give_the_whole_output(generate):
    shards = [generate("--num-shards", 2, "--shard-id", i, "--batch-size", 8) for i in (0, 1)]
    assert all(0 < len(results_of(shard)) < 40 for shard in shards)
    assert results_of("".join(shards)) == results_of(generate())


def test_soft_alignments_are_a_distribution_for_each_subword(generate):
    output = generate("--print-alignment", "soft")
    for (subwords,), (rows,) in zip(results_of(output), results_of(output, "A"), strict=True):
        sums = [sum(map(float, row.split(","))) for row in rows.split()]
        assert len(sums) >= len(subwords.split())
        assert all(0 < total < 1.001 for total in sums)  # less what is on the source's end


def test_validate_gives_the_loss_that_training_saw(demo_bin, demo_model):
    result = installed(
        *("fairseq-validate", demo_bin, "--path", demo_model, "--user-dir", "wmt17_plugin"),
        *("--task", "translation", "--batch-size", 32, "--log-format", "json"),
    )
    (row,) = (line for line in result.stdout.split("\n") if "valid_loss" in line)
    saved = torch.load(demo_model)["extra_state"]["val_loss"]
    assert float(json.loads(row[row.index("{") :])["valid_loss"]) == pytest.approx(saved, abs=2e-3)


def test_a_constraint_in_a_casing_never_seen_is_honoured(generate):
    output = generate(
        "--constraints", command="interactive", stdin="The man sees the table ￭.\ttisch\n"
    )
    assert "tisch" in results_of(output)[0][0].split()
    assert "inf" not in results_of(output, "P")[0][0]


@pytest.mark.parametrize(
    ("arch", "options"),
    [
        ("systran_lstm_small", ["--criterion", "label_smoothed_cross_entropy"]),
        ("systran_lstm_tiny", ["--no-case-factor", "--criterion", "factored_cross_entropy"]),
        ("systran_lstm", ["--hidden-size", 16, "--embed-dim", 8, "--update-freq", 2]),
        ("systran_lstm_tiny", ["--store-ema"]),
        ("lstm", ["--criterion", "factored_cross_entropy"]),
    ],
)
def test_an_ordinary_data_bin_trains_and_generates(train, small_bin, tmp_path, arch, options):
    train("--max-epoch", 1, *options, arch=arch)
    path = tmp_path / "run" / "checkpoint_last.pt"
    output = fairseq("generate", small_bin, "--path", path, "--max-len-b", 4).stdout
    assert len(results_of(output)) == 12


@pytest.mark.parametrize(("arch", "shape"), [("small", (2, 256, 256)), ("tiny", (1, 64, 64))])
def test_the_smaller_architectures_have_their_sizes(train, tmp_path, arch, shape):
    train("--max-update", 1, arch=f"systran_lstm_{arch}")
    saved = torch.load(tmp_path / "run" / "checkpoint_last.pt")["cfg"]["model"]
    assert (saved["decoder_layers"], saved["hidden_size"], saved["embed_dim"]) == shape


def test_fine_tuning_with_another_dictionary_is_refused_without_a_traceback(train, demo_model):
    result = train("--finetune-from-model", demo_model, "--max-epoch", 1, check=False)
    assert result.returncode == 1
    assert "other dictionaries" in result.stdout
    assert "Traceback" not in result.stdout


def test_a_kill_while_copying_leaves_the_last_checkpoint_whole(train, tmp_path):
    def die_in_the_copy():

        def copy_half(source, target):
            with open(source, "rb") as whole, open(target, "wb") as half:  # noqa: PTH123
                half.write(whole.read(100))
            os._exit(9)

        shutil.copyfile = copy_half

    options = ["--disable-validation", "--max-epoch"]
    train(*options, 1)
    assert train(*options, 2, before=die_in_the_copy, check=False).returncode == 9
    saved = torch.load(tmp_path / "run" / "checkpoint_last.pt")
    assert saved["optimizer_history"][-1]["num_updates"] == 3


def test_our_models_commands_start_without_warnings(small_bin, tmp_path):
    ours = (small_bin, "--user-dir=wmt17_plugin", "--batch-size=8")
    flags = ("--arch=systran_lstm_tiny", "--optimizer=sgd", "--max-update=1")
    trained = installed("fairseq-train", *ours, *flags, "--save-dir", tmp_path)
    generated = installed("fairseq-generate", *ours, "--path", tmp_path / "checkpoint_last.pt")
    assert "Warning" not in trained.stderr + generated.stderr


def test_torchscript_and_dynamic_quantisation_are_refused_by_name(demo_model, demo_bin):
    (model,), _ = checkpoint_utils.load_model_ensemble([str(demo_model)], {"data": str(demo_bin)})
    tokens = torch.tensor([[5, 6, 2]])
    for convert in (
        torch.jit.script,
        lambda model: torch.jit.trace(model, (tokens, torch.tensor([3]), tokens)),
        torch.quantization.quantize_dynamic,
    ):
        with pytest.raises(UserError, match="no TorchScript, and torch's dynamic quantisation"):
            convert(model)
