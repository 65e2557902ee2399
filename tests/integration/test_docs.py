"""The README's and the guides' commands run as printed, and the pages' links lead somewhere."""

import os
import re
import shutil
import subprocess
import tarfile

import pytest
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
scripts/run.sh() { "$ROOT/scripts/run.sh" "$@" --dry-run; }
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
    """The files that the pages name. The German ones are the source."""
    for name in ("train", "dev", "test", "news", "article", "in-domain"):
        for lang in ("de", "en"):
            write_lines(tmp_path / f"{name}.{lang}", lines_of(demo_corpus / f"train.{lang}")[:8])
    return tmp_path


def run_page(name, home):
    page = ROOT / name
    scripts = [["bash", "-c", SHORTENED + "".join(blocks(page, "sh"))]]
    scripts += [["python", "-c", "".join(code)]] if (code := blocks(page, "python")) else []
    variables = {"PATH": f"{BIN}:{os.defpath}", "ROOT": str(ROOT), "WMT17_QUICK_START": "1"}
    for script in scripts:
        result = subprocess.run(
            script,
            cwd=home,
            env=os.environ | variables,
            input="Ein Hund.\n",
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


def add_stored_run(home, name):
    """A run from German to English."""
    with tarfile.open(max(ROOT.glob("tests/promises/stored/*.tar.xz"))) as archive:
        archive.extractall(home / "stored", filter="data")
    return shutil.copytree(home / "stored" / "work", home / "work" / name)


@pytest.mark.full
def test_the_readme(home, demo_corpus):
    add_corpus(home, demo_corpus)
    copy_of_the_checkout(home / "checkout")
    add_data_bin(home)
    model = ("--user-dir", "wmt17_plugin", "--arch", "systran_lstm_tiny", "-s", "en", "-t", "de")
    options = ("--optimizer", "sgd", "--batch-size", 8, "--max-update", 1, "--num-workers", 0)
    fairseq("train", home / "data-bin", *model, *options, "--save-dir", home / "theirs")
    (home / "theirs" / "checkpoint_last.pt").rename(home / "en-de.pt")
    (home / "news.en").rename(home / "news.bpe.en")
    add_stored_run(home, "multi30k")
    run_page("README.md", home)
    assert (home / "checkpoints" / "checkpoint_last.pt").exists()


@pytest.mark.full
def test_the_guide_for_a_fairseq_setup(home):
    run_page("docs/your-setup.md", home)
    assert len(list(home.glob("*/checkpoint_last.pt"))) == 4
    assert set() < set(lines_of(home / "bt/synthetic.en")) <= set(lines_of(home / "news.sp.en"))
    assert len(list(home.glob("de-en/moore_lewis/train1.de.????????"))) == 1
    assert len(lines_of(home / "translated.en")) == 8


@pytest.mark.full
def test_the_guide_for_a_corpus(home, demo_corpus):
    add_corpus(home, demo_corpus)
    for lang in ("de", "en"):
        write_lines(home / f"test.{lang}", lines_of(demo_corpus / f"valid.{lang}")[:8])
    (config,) = blocks(ROOT / "docs" / "your-corpus.md", "toml")
    (home / "by-hand.toml").write_text(config)
    installed("wmt17", "run", "by-hand.toml", "--dry-run", cwd=home)
    models = add_stored_run(home, "mine") / "models" / "de-en"
    shutil.copytree(models / "parallel", models / "polished-ensemble")
    (home / "article.en").unlink()
    # A dry run in a folder with records cleans the text, and these lines are no validation set's.
    write_lines(home / "news.en", lines_of(demo_corpus / "mono.en")[:8])
    run_page("docs/your-corpus.md", home)
    assert len(lines_of(home / "article.en")) == 8


@pytest.mark.full
def test_the_guide_for_a_model(home):
    work = add_stored_run(home, "multi30k")
    shutil.copytree(work / "models" / "de-en" / "parallel", home / "MODEL")
    shutil.copytree(work / "text-model", home / "TEXT_MODEL")
    (home / "checkpoints").mkdir()
    for name in ("checkpoint1.pt", "checkpoint2.pt", "checkpoint_best.pt"):
        shutil.copy(home / "MODEL" / "model.pt", home / "checkpoints" / name)
    pairs = zip(*(lines_of(home / "stored" / f"valid.{x}") for x in ("de", "en")), strict=True)
    units = (
        f'<tu><tuv xml:lang="de"><seg>{de}</seg></tuv><tuv xml:lang="en"><seg>{en}</seg></tuv></tu>'
        for de, en in pairs
    )
    write_lines(home / "memory.tmx", ["<tmx><body>", *units, "</body></tmx>"])
    write_lines(home / "terms.tsv", ["de\ten", "Tisch\tdesk"])
    run_page("docs/translate.md", home)
    assert (home / "MODEL2" / "model.pt").exists()
    assert (home / "EXPORTED" / "model.pt").exists()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
