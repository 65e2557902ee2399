"""The pages that a run ends with."""

import json
import re
import shutil
import subprocess
from base64 import b64decode
from html.parser import HTMLParser
from importlib.metadata import version
from xml.etree import ElementTree

import pytest
from recipe_runs import results_in
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest
from support import DATA, ROOT, lines_of, wmt17, write_lines

from wmt17_plugin.recipe.config import find_config, load_config
from wmt17_plugin.report.tables import papers_epochs

MARKUP = '<script>alert("&")</script> $\\x$ ```'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.rows, self.text = set(), [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_data(self, data):
        self.text += data
        if self.lasttag in ("td", "th", "span"):
            self.rows[-1][-1] += data.strip()


@pytest.fixture
def copy(run, work):
    return shutil.copytree(run.work, work, symlinks=True)


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def mark_unfinished(work, stages):
    for record in work.glob("records/*.json"):
        if re.search(stages, record.name):
            edit(record, lambda content: content.update(finished=False))


def test_the_page_stands_alone_and_has_its_pictures(run):
    page = Page(run.work / "report/report.html")
    pictures = [address for address in page.addresses if not address.startswith("#")]
    assert len(pictures) == 5  # the curves, and each direction's selection and attention
    for address in pictures:
        ElementTree.fromstring(b64decode(address.removeprefix("data:image/svg+xml;base64,")))
    linked = re.findall(r"!\[.*\]\((.*)\)", (run.work / "report/report.md").read_text())
    assert [(run.work / "report" / name).exists() for name in linked] == [True] * 5


def test_users_text_stays_text(copy):
    edit(copy / "run.json", lambda run: run.update(name=MARKUP))
    edit(copy / "run.json", lambda run: run["config"]["data"].update(description=MARKUP))
    wmt17("report", copy)
    page, markdown = Page(copy / "report/report.html"), (copy / "report/report.md").read_text()
    assert not page.tags & {"script", "b"}
    assert page.text.count(MARKUP) == 3
    assert ["source", "a | <b>b</b>"] in page.rows
    assert r"| a \| \<b\>b\</b\> |" in markdown
    assert "<script>" not in re.sub(r"(?sm)^(`{4,})$.*^\1$", "", markdown).replace("\\<", "")


def test_the_closing_command_names_the_plugin_by_its_whole_path(copy):
    edit(copy / "run.json", lambda run: run["config"]["model"].update(user_dir="plugin"))
    edit(copy / "run.json", lambda run: run.update(user_dir="/my configs/plugin"))
    assert "--user-dir '/my configs/plugin' -i text.de" in wmt17("report", copy).stdout


def test_scores_on_what_training_saw_are_marked(run):
    rows = {row[0]: row[1:3] for row in reversed(Page(run.work / "report/report.html").rows[:5])}
    shapes = {
        name: [re.sub(r"[\d.]+", "N", cell) for cell in cells] for name, cells in rows.items()
    }
    assert shapes["parallel"] == ["N", "N"]
    assert shapes["synthetic"] == ["N†", "N†"]
    assert shapes["specialised"] == ["(N)", "N†"]


def test_the_marks_are_explained_only_where_there_are_some(run, copy, tmp_path):
    mark_unfinished(copy, "specialise|synthetic")
    for number, works in enumerate([[copy], [copy, copy], [run.work], [copy, run.work]]):
        printed = wmt17("report", *works, "--out", tmp_path / str(number)).output
        (page,) = (tmp_path / str(number)).glob("*.html")
        for text in (printed, Page(page).text):
            assert "earlier-test" in text
            assert ("† The set's source" in text) == (run.work in works)


def test_each_gain_is_sacrebleus_and_none_is_on_trained_references(run):
    gains = [row for row in results_in(run.work)["gains"] if row["direction"] == "de-en"]
    assert [(row["phase"], row["over"], row["test_set"]) for row in gains] == [
        ("synthetic", "parallel", "earlier-test"),
        ("synthetic", "parallel", "final-test"),
        ("specialised", "synthetic", "final-test"),
        ("specialised-without-final", "synthetic", "final-test"),
    ]
    folder = run.work / "translations/de-en"
    systems = [
        (name, lines_of(folder / name / "earlier-test.en")) for name in ("parallel", "synthetic")
    ]
    reference = lines_of(run.work / "corpus/earlier.en")
    before, after = PairedTest(systems, {"BLEU": BLEU()}, [reference], "bs")()[1]["BLEU"]
    assert (gains[0]["bleu"], gains[0]["p"]) == pytest.approx(
        (after.score - before.score, after.p_value)
    )


def test_the_selection_shows_the_ends_of_its_ranking(run):
    found = {(s["direction"], s["data"]): s for s in results_in(run.work)["selections"]}[
        "de-en", "P"
    ]
    (path,) = run.work.glob("checkpoints/de-en/synthetic/moore_lewis/train.de.????????")
    ranked = sorted(
        zip(map(float, lines_of(path)), lines_of(run.work / "corpus/parallel.de"), strict=True)
    )
    assert sum(found["counts"]) == len(ranked)
    assert found["threshold"] == pytest.approx(ranked[found["kept"] - 1][0])
    assert (found["best"][0]["text"], found["worst"][-1]["text"]) == (ranked[0][1], ranked[-1][1])


def test_the_reports_config_is_the_runs(run, cut):
    overrides = [word for word in cut if "=" in str(word)]
    assert load_config(run.work / "report/config.toml") == load_config(
        find_config("demo"), overrides
    )


def test_a_run_in_progress_shows_the_epochs_that_have_ended(run, copy):
    mark_unfinished(copy, "specialise|score.*synthetic|^synthetic")
    log = copy / "logs/synthetic.de-en.log"
    log.write_text(log.read_text() + "… | INFO | fairseq.trainer | begin training epoch 1\n")
    assert wmt17("report", copy).exit_code == 0
    found, expected = (
        [
            (r["epoch"], r["lr"], r["ppl"])
            for r in rows
            if (r["direction"], r["phase"]) == ("de-en", "synthetic")
        ]
        for rows in (results_in(copy)["epochs_under_way"], results_in(run.work)["epochs"])
    )
    assert found == expected[:2]
    assert "Not finished: 12 of 28 stages" in Page(copy / "report/report.html").text


def test_any_number_of_runs_are_compared_with_the_first(run, copy, tmp_path):
    other = copy.rename(copy.with_name("$\\x$ <b>"))
    third = shutil.copytree(other, tmp_path / "third", symlinks=True)
    edit(other / "run.json", lambda content: content["config"].update(seed=2))
    write_lines(
        other / "translations/de-en/parallel/earlier-test.en", lines_of(other / "corpus/earlier.en")
    )
    write_lines(other / "corpus/final.de", ["another test"] * 20)
    assert wmt17("report", run.work, other, third, "--out", tmp_path / "out").exit_code == 0
    page = Page(tmp_path / "out/comparison.html")
    verdicts = {tuple(row[:4]): row[-1] for row in page.rows}
    assert verdicts["de-en", "earlier-test", "parallel", other.name] == "better"
    assert verdicts["de-en", "earlier-test", "parallel", "third"] == "within the noise"
    assert verdicts["de-en", "final-test", "parallel", other.name] == "within the noise"
    assert verdicts["en-de", "final-test", "parallel", other.name] == ""
    assert page.rows[-2:] == [["Setting", run.work.name, other.name, "third"], ["seed", *"121"]]
    assert "b" not in page.tags


def test_a_report_has_the_version_and_the_commit(run):
    versions = results_in(run.work)["versions"]
    head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True, text=True)
    assert versions.get("commit", "").removesuffix("-dirty") == head.stdout.strip()
    assert f"wmt17_plugin {version('wmt17_plugin')}" in Page(run.work / "report/report.html").text


def test_the_papers_figures_stand_only_beside_its_data(run, copy):
    def as_wmt17(content):
        content["config"]["data"]["source"] = "wmt17"
        names = [each["name"] for each in load_config(find_config("wmt17")).data.parallel]
        content["corpora"]["parallel"] = [
            content["corpora"]["parallel"][0] | {"name": n} for n in names
        ]

    assert "Paper's" not in Page(run.work / "report/report.html").text
    edit(copy / "run.json", as_wmt17)
    wmt17("report", copy)
    rows = Page(copy / "report/report.html").rows
    assert ["the paper's", "de", "34,700,000", "620,800,000", "3,360,000", "17.8"] in rows
    assert [row[-4:] for row in rows if row[1] in ("P+M2", "P'+M'")][2:] == [
        ["1", "13.23", "27.37", ""],
        ["0.7", "12.25", "27.91", "32.35"],
    ]


@pytest.mark.skipif(not (DATA.parent / "paper.txt").exists(), reason="no text of the paper")
def test_the_papers_figures_are_those_of_its_tables():
    text = (DATA.parent / "paper.txt").read_text().replace("$1347$", "$13.47$")
    for label, column in (("PPL (2008)", 1), ("BLEU (2009-16)", 2)):
        lines = [line for line in text.splitlines() if line.startswith(label)]
        assert [list(map(float, re.findall(r"\$(.*?)\$", line))) for line in lines] == [
            [epoch[column] for data in kinds for epoch in papers_epochs(direction, data)]
            for kinds in (["P"], ["P+M", "P'+M'"])
            for direction in ("de-en", "en-de")
        ]
