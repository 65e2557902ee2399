"""`--optimizer muon` under fairseq's own training loop."""

import pytest
import torch
from torch.testing import assert_close

MUON = ["--optimizer", "muon", "--lr", 0.01]
NARROW = [f"--{s}coder-{size}=16" for s in ("en", "de") for size in ("embed-dim", "hidden-size")]


def last(folder):
    return torch.load(folder / "checkpoint_last.pt")


@pytest.mark.parametrize(
    ("arch", "options", "tables"),
    [
        ("systran_lstm_tiny", [], 6),  # words and cases: of each side, and of the output
        ("systran_lstm_tiny", ["--share-decoder-input-output-embed"], 5),
        ("systran_lstm_tiny", ["--share-decoder-input-output-embed", "--embed-dim=32"], 5),
        ("lstm", NARROW, 3),
        ("transformer_tiny", [], 3),
    ],
)
def test_of_the_matrices_only_embeddings_and_output_layers_get_adam(
    train, tmp_path, arch, options, tables
):
    train(*MUON, *options, "--max-epoch", 1, arch=arch)
    states = last(tmp_path / "run")["last_optimizer_state"]["state"].values()
    matrices = [state for state in states if state["exp_avg"].dim() == 2]
    assert sum("exp_avg_sq" in state for state in matrices) == tables < len(matrices)


def test_it_learns_and_a_restart_changes_no_weight(train, tmp_path):
    train(*MUON, "--max-update", 4)
    early = last(tmp_path / "run")["extra_state"]["val_loss"]
    for save in ("run", "whole"):
        train(*MUON, "--max-epoch", 4, save=save)
    resumed, whole = last(tmp_path / "run"), last(tmp_path / "whole")
    assert_close(resumed["model"], whole["model"], atol=0, rtol=0)
    assert whole["extra_state"]["val_loss"] < 0.9 * early


@pytest.mark.parametrize("flag", ["--adam-lr-factor=0", "--weight-decay=-1"])
def test_a_value_that_cannot_work_is_refused(train, flag):
    refused = train(*MUON, flag, "--max-epoch", 1, check=False)
    assert refused.returncode == 1
    assert f"Error: {flag.partition('=')[0]} must be" in refused.stdout
