import pytest
import torch

from wmt17_plugin.optim.save_dir import prune, repair_checkpoints

NAMES = ["checkpoint2.pt", "checkpoint9.pt", "checkpoint10.pt", "checkpoint_11_70.pt"]


@pytest.fixture
def save_dir(tmp_path):
    for name in (*NAMES, "checkpoint_best.pt", "checkpoint_last.pt"):
        torch.save({"name": name, "weights": torch.arange(5000)}, tmp_path / name)
    return tmp_path


def cut(content):
    return content[: len(content) // 2]


def overwritten(content):
    return content[:9000] + bytes(100) + content[9100:]


DAMAGES = [cut, overwritten, lambda _: b"", lambda content: cut(content) + content]


def damage(path, how=cut):
    path.write_bytes(how(path.read_bytes()))


def last_name(save_dir):
    return torch.load(save_dir / "checkpoint_last.pt")["name"]


def test_a_whole_last_checkpoint_and_a_new_folder_are_left_alone(save_dir):
    assert [*repair_checkpoints(save_dir), *repair_checkpoints(save_dir / "new")] == []
    assert last_name(save_dir) == "checkpoint_last.pt"


@pytest.mark.parametrize("how", DAMAGES)
def test_the_newest_whole_checkpoint_replaces_a_damaged_last_one(save_dir, how):
    for expected in reversed(NAMES):
        damage(save_dir / "checkpoint_last.pt", how)
        assert list(repair_checkpoints(save_dir))[-1] == f"Going on from {expected}."
        assert last_name(save_dir) == expected
        damage(save_dir / expected, how)
    damage(save_dir / "checkpoint_last.pt", how)
    assert "starts again" in list(repair_checkpoints(save_dir))[-1]
    assert not (save_dir / "checkpoint_last.pt").exists()


@pytest.mark.parametrize(("keep", "kept"), [(0, []), (2, ["checkpoint10.pt", "checkpoint9.pt"])])
def test_pruning_leaves_the_last_epochs_and_other_files(save_dir, keep, kept):
    (save_dir / "epochs.json").touch()
    (save_dir / "checkpoint11.pt.tmp").touch()
    prune([save_dir], keep)
    left = sorted(path.name for path in save_dir.iterdir())
    assert left == [*kept, "checkpoint_last.pt", "epochs.json"]
