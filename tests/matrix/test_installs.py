"""The combinations that docs/install.md lists, each installed from the network."""

import shutil
import subprocess

import pytest
from installing import Environment, copy_of_the_checkout
from recipe_runs import results_in, settings
from support import installed, lines_of, results_of, write_lines

pytestmark = pytest.mark.matrix

OLD_PIP, CURRENT_PIP = "pip==23.2.1", "pip"
PIP = ("python", "-m", "pip")
# What pip 23 gives for `pip install fairseq`, less torchaudio, which would bring its own torch.
FAIRSEQS_OWN = ("hydra-core==1.0.7", "omegaconf==2.0.6", "sacrebleu", "bitarray", "cffi", "tqdm")


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    folder = copy_of_the_checkout(tmp_path_factory.mktemp("sources") / "checkout")
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        subprocess.run(["git", *command], cwd=folder, capture_output=True, check=True)
    installed("python", "-m", "build", cwd=folder)
    (wheel,), (sdist,) = folder.glob("dist/*.whl"), folder.glob("dist/*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{folder.as_uri()}"}


@pytest.fixture
def create(tmp_path):
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    assert conda, "the Pythons come from conda-forge: install micromamba"
    prefix = tmp_path / "environment"

    def with_packages(*packages):
        channel = ("--override-channels", "-c", "conda-forge")
        subprocess.run([conda, "create", "-qy", "-p", prefix, *channel, *packages], check=True)
        return Environment(prefix, tmp_path)

    yield with_packages
    shutil.rmtree(prefix, ignore_errors=True)  # gigabytes


def check_up(environment, *installer):
    report = environment.run("wmt17", "doctor")
    print(environment.run(*installer, "--version"), report)
    assert "No problem found" in report


@pytest.mark.parametrize(
    ("packages", "installer", "source"),
    [
        pytest.param(["python=3.10", "pytorch=*=cpu*", "pip"], OLD_PIP, "wheel", id="wheel"),
        pytest.param(["python=3.11", "pip"], CURRENT_PIP, "sdist", id="sdist"),
        pytest.param(["python=3.12", "pytorch=*=cpu*", "pip"], "uv", "git", id="git"),
    ],
)
def test_the_demo_runs_in_a_fresh_environment(create, sources, packages, installer, source):
    environment = create(*packages)
    environment.run(*PIP, "install", "--upgrade", installer)
    tool, where = PIP, ()
    if installer == "uv":
        environment.run(*PIP, "uninstall", "--yes", "pip")
        tool, where = ("uv", "pip"), ("--python", environment.prefix)
    environment.run(*tool, "install", *where, sources[source])

    environment.run("wmt17", "run", "demo")
    results = results_in(environment.folder / "work" / "demo")
    assert not results["unfinished"]
    assert min(score["bleu"] for score in results["scores"]) > 90
    check_up(environment, *(["uv"] if installer == "uv" else PIP))

    environment.run(*tool, "uninstall", *(where or ["--yes"]), "wmt17_plugin")
    assert not [path for path, *_ in environment.files() if "wmt17" in path.name]


def existing_setup(create, *packages):
    environment = create(*packages, "pip")
    environment.run(*PIP, "install", OLD_PIP)
    environment.run(*PIP, "install", *FAIRSEQS_OWN)
    environment.run(*PIP, "install", "--no-deps", "fairseq==0.12.2")
    return environment


def test_a_setup_with_fairseqs_own_pins_and_current_pip_runs_the_recipe(create, sources):
    environment = existing_setup(create, "python=3.11", "pytorch=2.6=cpu*")
    environment.run(*PIP, "install", "--upgrade", CURRENT_PIP)
    before = environment.files()
    environment.run(*PIP, "install", sources["wheel"])
    environment.run("wmt17", "run", "demo", *settings("directions=de-en"))
    scores = results_in(environment.folder / "work" / "demo")["scores"]
    assert min(score["bleu"] for score in scores) > 90
    check_up(environment, *PIP)
    assert not before - environment.files()


def test_a_setup_of_2022_gains_the_plugin_and_is_otherwise_unchanged(create, sources, demo_corpus):
    environment = existing_setup(create, "python=3.10", "pytorch=1.13.1=cpu*", "numpy=1.23")
    for lang in ("en", "de"):
        lines = lines_of(demo_corpus / f"train.{lang}")[:16]
        write_lines(environment.folder / f"text.{lang}", lines)
    splits = (f"--{split}pref=text" for split in ("train", "valid", "test"))
    environment.run("fairseq-preprocess", "-s", "en", "-t", "de", *splits)
    before, losses = environment.files(), environment.stock_losses("data-bin")

    environment.run(*PIP, "install", sources["wheel"])
    assert not before - environment.files()
    assert environment.stock_losses("data-bin") == losses
    plugin = ("data-bin", "--user-dir", "wmt17_plugin")
    assert environment.stock_losses(*plugin) == losses
    environment.run(
        *("fairseq-train", *plugin, "--arch", "systran_lstm_tiny", "--dropout", 0),
        *("--criterion", "factored_cross_entropy", "--optimizer", "adam", "--lr", 0.02),
        *("--task", "moore_lewis", "--select-top", 16, "--in-domain", "text.en"),
        *("--lr-scheduler", "plateau_decay", "--lr-patience", 9, "--batch-size", 8),
        *("--max-epoch", 60, "--no-epoch-checkpoints", "--num-workers", 0),
    )
    output = environment.run("fairseq-generate", *plugin, "--path=checkpoints/checkpoint_last.pt")
    assert sum(best == [line] for best, line in zip(results_of(output), lines, strict=True)) > 12
    config = environment.run("wmt17", "plugin-dir").strip() + "/config"
    environment.run(
        *("fairseq-hydra-train", "--config-dir", config, "--config-name", "systran_lstm"),
        *("task.data=data-bin", "model.hidden_size=16", "optimization.max_epoch=1"),
        "checkpoint.save_dir=by-yaml",
    )
    assert (environment.folder / "by-yaml" / "checkpoint1.pt").exists()
    check_up(environment, *PIP)

    environment.run(*PIP, "uninstall", "--yes", "wmt17_plugin")
    assert not [path for path, *_ in environment.files() if "wmt17" in path.name]
    assert environment.stock_losses("data-bin") == losses
