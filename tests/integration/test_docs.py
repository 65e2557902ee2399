"""The README's and the guides' commands run as printed, and the pages' links lead somewhere."""

import os
import re
import shutil
import subprocess
from itertools import product

import pytest
import sacrebleu
from installing import copy_of_the_checkout
from support import BIN, ROOT, fairseq, installed, lines_of, write_lines

PAGES = [
    *(ROOT / name for name in ("README.md", "CHANGELOG.md", "experiments/README.md")),
    *sorted(ROOT.glob("docs/*.md")),
]

# What would take long becomes a dry run, or one update of a narrow model.
SHORTENED = """
set -eo pipefail
wmt17() {
  if [[ $1 == run ]]; then set -- "$@" --dry-run; fi
  if [[ $1 == translate && $2 == work/* ]]; then set -- translate "$TRAINED" "${@:3}"; fi
  if [[ $1 == install-fairseq ]]; then set -- "$@" --help; fi
  if [[ $1 == init ]]; then
    local words=() word last=
    for word; do
      if [[ $last == --hours ]]; then words+=(0.001); else words+=("$word"); fi
      last=$word
    done
    set -- "${words[@]}"
  fi
  # An untrained model loops in any longer translation, which is then dropped.
  if [[ $1 == back-translate ]]; then set -- "$@" -- --max-len-a 0 --max-len-b 2; fi
  command wmt17 "$@"
}
scripts/test.sh() { bash -n "$ROOT/scripts/test.sh"; }
pip() { (cd checkout && python -m pip "$@" --dry-run --no-index --no-build-isolation); }
fairseq-train() {
  if [[ $* == *systran_lstm* ]]; then set -- "$@" --hidden-size 8 --embed-dim 8; fi
  if [[ $* == *transformer* ]]; then
    set -- "$@" --{en,de}coder-layers=1 --{en,de}coder-{,ffn-}embed-dim=16
  fi
  command fairseq-train "$@" --max-update 1
}
fairseq-hydra-train() {
  command fairseq-hydra-train "$@" model.hidden_size=8 model.embed_dim=8 optimization.max_update=1
}
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def home(tmp_path, demo_corpus):
    """The files that the pages name."""
    for name in ("train", "dev", "test", "news", "article", "in-domain"):
        for lang in ("de", "en"):
            write_lines(tmp_path / f"{name}.{lang}", lines_of(demo_corpus / f"train.{lang}")[:8])
    return tmp_path


def run_page(name, home, trained=""):
    """`trained` is the model that stands in for the one that a run would train."""
    page = ROOT / name
    scripts = [["bash", "-c", SHORTENED + "".join(blocks(page, "sh"))]]
    # test_onnx_runtime.py runs the program that reads the graphs.
    scripts += [["python", "-c", x] for x in blocks(page, "python") if "onnxruntime" not in x]
    variables = {"PATH": f"{BIN}:{os.defpath}", "ROOT": str(ROOT), "WMT17_QUICK_START": "1"}
    variables["TRAINED"] = str(trained)
    for script in scripts:
        result = subprocess.run(
            script,
            cwd=home,
            env=os.environ | variables,
            input="A dog.\n",
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout[-1000:] + result.stderr[-3000:]


def add_corpus(home, demo_corpus):
    """Enough to hold pairs out of."""
    for lang in ("de", "en"):
        write_lines(home / f"train.{lang}", lines_of(demo_corpus / f"train.{lang}")[:100])


def add_data_bin(home):
    splits = (f"--{split}pref={home / 'train'}" for split in ("train", "valid", "test"))
    fairseq("preprocess", "-s", "de", "-t", "en", *splits, "--destdir", home / "data-bin")


@pytest.mark.full
def test_the_readme(home, demo_corpus, model_folder):
    add_corpus(home, demo_corpus)
    copy_of_the_checkout(home / "checkout")
    add_data_bin(home)
    run_page("README.md", home, model_folder)
    assert (home / "checkpoints" / "checkpoint_last.pt").exists()


@pytest.mark.full
def test_the_guide_for_a_fairseq_setup(home):
    run_page("docs/your-setup.md", home)
    assert len(list(home.glob("*/checkpoint_last.pt"))) == 4
    assert set() < set(lines_of(home / "bt/synthetic.en")) <= set(lines_of(home / "news.sp.en"))
    assert len(list(home.glob("de-en/moore_lewis/train1.de.????????"))) == 1
    assert len(lines_of(home / "translated.en")) == 8


@pytest.mark.full
def test_the_guide_for_a_corpus(home, demo_corpus, model_folder):
    add_corpus(home, demo_corpus)
    for lang in ("de", "en"):
        write_lines(home / f"test.{lang}", lines_of(demo_corpus / f"valid.{lang}")[:8])
    (config,) = blocks(ROOT / "docs" / "your-corpus.md", "toml")
    (home / "by-hand.toml").write_text(config)
    installed("wmt17", "run", "by-hand.toml", "--dry-run", cwd=home)
    (home / "article.de").unlink()
    run_page("docs/your-corpus.md", home, model_folder)
    assert len(lines_of(home / "article.de")) == 8


@pytest.mark.full
def test_the_pages_for_a_model(home, model_folder):
    shutil.copytree(model_folder, home / "model")
    shutil.copytree(model_folder / "text-model", home / "text-model")
    (home / "checkpoints").mkdir()
    for name in ("checkpoint1.pt", "checkpoint2.pt", "checkpoint_best.pt"):
        shutil.copy(model_folder / "model.pt", home / "checkpoints" / name)
    pairs = zip(*(lines_of(home / f"train.{lang}") for lang in ("en", "de")), strict=True)
    write_lines(home / "de.po", [f'msgid "{en}"\nmsgstr "{de}"' for en, de in pairs])
    write_lines(home / "README.md", ["# The dog", "", "The *man* sleeps."])
    for page in ("translate", "translator", "models"):
        run_page(f"docs/{page}.md", home)
    assert lines_of(home / "README.de.md")[0].startswith("# ")
    assert (home / "both" / "2" / "model.pt").exists()


@pytest.mark.full
def test_the_paper_by_hand(tmp_path, demo_corpus):
    """At full length, with the smallest architecture, so that the scores show that it learns."""
    names = {
        "train": "train",
        "dev": "valid",
        "earlier": "earlier-test",
        "test": "final-test",
        "news": "mono",
    }
    for name, lang in product(names, ("en", "de")):
        shutil.copy(demo_corpus / f"{names[name]}.{lang}", tmp_path / f"{name}.{lang}")
    script = "".join(blocks(ROOT / "docs/paper-by-hand.md", "sh"))
    assert "wmt17 step" not in script
    script = script.replace("systran_lstm", "systran_lstm_tiny --dropout 0.1 --num-workers 0")
    variables = os.environ | {"PATH": f"{BIN}:{os.defpath}", "WMT17_QUICK_START": "1"}
    command = ["bash", "-euo", "pipefail", "-c", script]
    result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-1000:] + result.stderr[-3000:]
    print(result.stdout[-1500:])
    for model in ("synthetic", "specialised"):
        found = sacrebleu.corpus_bleu(
            lines_of(tmp_path / f"{model}.de"), [lines_of(tmp_path / "test.de")]
        )
        assert found.score > 80


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
