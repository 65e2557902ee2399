"""Back-translation's guards and its training line, without running a model."""

import shutil

import pytest
from support import write_lines

from wmt17_plugin.back_translation.out_folder import DataBin, OutFolder
from wmt17_plugin.back_translation.run import _training_flags
from wmt17_plugin.errors import UserError

LINEAR = {"arch": "lstm", "lr_scheduler": "linear_to_zero", "total_num_update": 90, "max_epoch": 2}
BEST = {"arch": "lstm", "maximize_best_checkpoint_metric": True}


def test_the_updates_are_counted_anew_and_every_shard_gets_an_epoch(capsys):
    flags = _training_flags(LINEAR, 0)
    assert "--max-epoch=2" in flags
    assert "--total-num-update=90" not in flags
    assert "--total-num-update=90" in _training_flags(LINEAR | {"max_epoch": 0}, 0)
    assert {"--max-epoch=5", "--total-num-update=90"} <= {*_training_flags(LINEAR, 5)}
    assert "Set --total-num-update" in capsys.readouterr().err


def test_the_line_leaves_out_the_length_that_an_earlier_run_fitted_to_its_hours():
    fitted = {"fit_seconds": 60.0, "fit_other_epochs": 2.0, "decay_from": 9, "max_update": 40}
    assert _training_flags(LINEAR | fitted, 0) == _training_flags(LINEAR, 0)


def test_the_line_validates_and_stops_as_the_checkpoint_did():
    saved = {"best_checkpoint_metric": "bleu", "eval_bleu": True, "patience": 5}
    flags = _training_flags(BEST | saved | {"skip_invalid_size_inputs_valid_test": True}, 0)
    assert {*flags} >= {
        *("--best-checkpoint-metric=bleu", "--maximize-best-checkpoint-metric", "--eval-bleu"),
        *("--patience=5", "--skip-invalid-size-inputs-valid-test"),
    }


def test_an_unknown_criterion_is_named_and_takes_its_metric_along(capsys):
    saved = BEST | {"criterion": "my_loss", "best_checkpoint_metric": "accuracy"}
    assert _training_flags(saved, 0) == ["--arch=lstm"]
    assert "leaves out --criterion my_loss" in capsys.readouterr().err


def publish(out, user_bin, line):
    pairs = out.parent / "pairs"
    (pairs / "subwords.data-bin").mkdir(parents=True)
    write_lines(pairs / "counts.json", ['{"format_version": 1}'])
    write_lines(pairs / "dropped.tsv", [])
    for lang in ("en", "de"):
        write_lines(pairs / f"synthetic.{lang}", [line])
        write_lines(pairs / "subwords.data-bin" / f"train.en-de.{lang}", [line])
    out.mkdir(exist_ok=True)
    OutFolder(out, ("en", "de")).publish(pairs, user_bin, line)
    shutil.rmtree(pairs)


def test_a_folder_keeps_its_direction_without_its_work_folder(tmp_path):
    publish(tmp_path / "bt", None, "a")
    OutFolder(tmp_path / "bt", ("en", "de")).require_free([], None)
    with pytest.raises(UserError, match="has the pairs for en-de"):
        OutFolder(tmp_path / "bt", ("de", "en")).require_free([], None)


def test_a_rerun_leaves_a_data_bin_that_was_built_on_it_alone(tmp_path):
    (real := tmp_path / "real").mkdir()
    for lang in ("en", "de"):
        write_lines(real / f"train.en-de.{lang}", ["real"])
    publish(tmp_path / "bt", real, "first")
    publish(tmp_path / "bt2", tmp_path / "bt/data-bin", "second")
    publish(tmp_path / "bt", real, "rerun")
    parts = [*DataBin(tmp_path / "bt2/data-bin", "en", "de").parts.values()]
    assert [part.read_text() for part in parts] == ["real\n", "first\n", "second\n"]
    assert parts[0].is_symlink()
