import random
import shutil

import pytest
from fairseq import options as fairseq_options
from fairseq import tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from support import fairseq, lines_of, results_of, wmt17, write_lines

TOPICS = {"pets": "cat Dog mat sat ran the", "money": "rate Bank fell rose tax the"}


def about(topic, count, seed):
    draws = random.Random(seed)
    return [" ".join(draws.choices(TOPICS[topic].split(), k=6)) for _ in range(count)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """In train, 10 pairs for each pairing of topics. In train1, 12 about pets and 8 about money."""
    folder = tmp_path_factory.mktemp("selection")
    sides = {
        "train.a": about("pets", 20, 1) + about("money", 20, 2),
        "train.b": [x for n in range(4) for x in about(["pets", "money"][n % 2], 10, n + 10)],
        "train1.a": about("money", 8, 3) + about("pets", 12, 4),
        "train1.b": about("money", 8, 5) + about("pets", 12, 6),
        "pets": about("pets", 50, 7),
    }
    for name, lines in sides.items():
        write_lines(folder / name, lines)
    common = ["preprocess", "-s", "a", "-t", "b", "--trainpref"]
    others = ["--validpref", folder / "train1", "--testpref", folder / "train1"]
    fairseq(*common, folder / "train", *others, "--destdir", folder / "bin")
    for path in (folder / "bin").glob("valid.*"):
        shutil.copy(path, path.with_name(path.name.replace("valid", "train1")))
    return folder


@pytest.fixture
def selected(folder, tmp_path):
    def load(*options):
        arguments = [folder / "bin", "--task", "moore_lewis", "--arch", "lstm", *options]
        parser = fairseq_options.get_training_parser()
        parsed = fairseq_options.parse_args_and_arch(
            parser, [*map(str, arguments), "--save-dir", str(tmp_path)]
        )
        task = tasks.setup_task(convert_namespace_to_omegaconf(parsed).task)
        task.load_dataset("train", combine=True)
        pairs = task.dataset("train")
        return [
            (task.src_dict.string(pairs[i]["source"]), task.tgt_dict.string(pairs[i]["target"]))
            for i in range(len(pairs))
        ]

    return load


def is_about_pets(line):
    return set(line.split()) <= set(TOPICS["pets"].split())


def test_each_part_gives_the_lines_that_wmt17_select_gives(selected, folder, tmp_path):
    expected = []
    for part in ("train", "train1"):
        files = [folder / f"{part}.{lang}" for lang in "ab"]
        wmt17("select", *files, "--in-domain", folder / "pets", "--top", 7, "--out", tmp_path)
        expected += zip(*(lines_of(tmp_path / path.name) for path in files), strict=True)
    assert len(expected) == 14
    assert selected("--select-top", 7, "--in-domain", folder / "pets") == expected


def test_the_target_ranks_alone_or_in_a_sum_with_the_source(selected, folder):
    by_target = selected("--select-top", 0.5, "--in-domain-target", folder / "pets")
    assert len(by_target) == 20 + 10
    assert all(is_about_pets(target) for _, target in by_target)
    assert not all(is_about_pets(source) for source, _ in by_target)
    both = ["--in-domain", folder / "pets", "--in-domain-target", folder / "pets"]
    assert all(is_about_pets(f"{s} {t}") for s, t in selected("--select-top", 10, *both))


def test_a_stock_transformer_trains_and_generates_after_the_text_is_gone(train, folder, tmp_path):
    text = shutil.copy(folder / "pets", tmp_path)
    task = ["--task", "moore_lewis", "--select-top", 4, "--in-domain", text]
    train(*task, "--max-epoch", 1, data=folder / "bin", arch="transformer_tiny")
    (tmp_path / "pets").unlink()
    for options in ([], task):
        path = tmp_path / "run" / "checkpoint_last.pt"
        result = fairseq("generate", folder / "bin", "--path", path, "--max-len-b", 3, *options)
        assert len(results_of(result.stdout)) == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--in-domain", "text"], "needs --select-top"),
        (["--select-top", 3], "needs --in-domain"),
        (["--select-top", 3, "--in-domain", "missing"], "missing does not exist"),
    ],
)
def test_missing_options_are_named(train, options, message):
    result = train("--task", "moore_lewis", *options, check=False)
    assert message in result.stdout
    assert "Traceback" not in result.stdout
