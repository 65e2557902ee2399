import tracemalloc
from collections import Counter, defaultdict
from itertools import pairwise
from statistics import fmean

import pytest
from own_corpus import CLEAN_CORPORA, LANGUAGES, gathered, pairs_in, real_pairs, write_own
from support import DATA, lines_of, needs_real_text, slow, write_lines

from wmt17_plugin.corpus.cleaning import FILTERS, Cleaner, SeenRows
from wmt17_plugin.corpus.meaning import MOST_SHORTFALL, Lexicon
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise, read_lines

ALL = f"text.filters={list(FILTERS)}"
KEPT = [
    ("Windows 10", "Windows 10"),
    ("It costs 4,750.50 dollars.", "Es kostet 4.750,50 Dollar."),
    ("We meet at 5:30 p.m. today.", "Wir treffen uns heute um 17.30 Uhr."),
    ("She has twelve dogs.", "Sie hat 12 Hunde."),
    ("12/31/2018", "31.12.2018"),
    ("To the Palmer House Hilton in Chicago.", "Zum Palmer House Hilton in Chicago."),
    (
        "He sang Non, je ne regrette rien on the stage.",
        "Er sang Non, je ne regrette rien auf der Bühne.",
    ),
]
DROPPED = {
    "duplicate": [KEPT[1], KEPT[1]],
    "not_words": [("12.00 | 13.50 | 14.75 | EUR", "12,00 | 13,50 | 14,75 | EUR")],
    "untranslated": [
        ("Der Hund bellt.", "Der Hund bellt."),
        ("Please log in to see your orders.", "Please log in to see your orders!"),
    ],
    "other_numbers": [
        ("Page 3 of 17", "Seite 8 von 41"),
        ("The hotel is by the lake.", "Das Hotel hat 240 Zimmer."),
    ],
    "wrong_language": [
        ("Nous sommes très heureux de vous accueillir.", "Wir freuen uns sehr auf Ihren Besuch."),
        ("Wir freuen uns sehr auf Ihren Besuch.", "We are looking forward to your visit."),
    ],
}


def reasons(rows, languages=LANGUAGES, beside=()):
    """The filters also learn from the pairs `beside` them."""
    cleaner = Cleaner(languages, 120, 3.0, FILTERS)
    rows = [tuple(map(normalise, row)) for row in rows]
    cleaner.learn([*rows, *beside])
    return list(cleaner.judge(rows, 1.0))


@pytest.fixture
def home(tmp_path):
    write_own(tmp_path, KEPT + [pair for pairs in DROPPED.values() for pair in pairs])
    for lang in LANGUAGES:
        write_lines(tmp_path / f"dev.{lang}", [lang])
    with (tmp_path / "mine.toml").open("a") as config:
        config.write('data.valid = "dev.{lang}"\n')
    return tmp_path


def test_each_rule_drops_its_pairs_which_are_counted_and_can_be_read(home):
    (part,) = gathered(home, ALL)["parallel"]
    assert pairs_in(home / "work/corpus/parallel") == KEPT
    assert {k: n for k, n in part.dropped.items() if n} == {k: len(v) for k, v in DROPPED.items()}
    header, *rows = (line.split("\t") for line in lines_of(home / "work/dropped/parallel.tsv"))
    assert header == ["reason", "corpus", "line", "en", "de"]
    assert [(why, (a, b)) for why, _, _, a, b in rows] == [
        (why, pair) for why, pairs in DROPPED.items() for pair in pairs
    ]
    given = pairs_in(home / "train")
    assert all(given[int(number) - 1] == (a, b) for _, _, number, a, b in rows)
    assert part.examples["not_words"] == [{"line": 10, "text": [*DROPPED["not_words"][0]]}]


def test_a_config_without_filters_keeps_what_it_did_and_a_change_cleans_again(home):
    everything = pairs_in(home / "train")
    for overrides, lines in (([], 0), (["text.filters=duplicate"], 2), ([], 0)):
        assert gathered(home, *overrides)["parallel"][0].lines == len(everything) - lines
        assert len(lines_of(home / "work/dropped/parallel.tsv")) == 1 + lines


def test_duplicates_are_found_across_corpora(home):
    both = "data.parallel=['train.{lang}', {path='more.{lang}'}]"
    for side, lang in enumerate(LANGUAGES):
        write_lines(home / f"more.{lang}", [KEPT[0][side], ("Yes.", "Ja.")[side]])
    assert gathered(home, ALL, both)["parallel"][1].dropped["duplicate"] == 1


def test_a_corpus_that_is_all_duplicates_of_another_gets_a_warning(home, caplog):
    twice = "data.parallel=['train.{lang}', 'train.{lang}']"
    assert [part.lines for part in gathered(home, ALL, twice)["parallel"]] == [len(KEPT), 0]
    assert "Cleaning leaves nothing of" in caplog.text


def test_a_users_own_file_among_the_dropped_is_not_replaced(home):
    own = write_lines(home / "work/dropped/parallel.tsv", ["my notes"])
    with pytest.raises(UserError, match="we did not write it"):
        gathered(home)
    assert lines_of(own) == ["my notes"]


def test_monolingual_lines_meet_the_rules_that_need_no_pair():
    lines = ["Es kostet 40 Euro.", "Es kostet 40 Euro.", "We are looking forward to your visit."]
    assert reasons([(x,) for x in lines], ["de"]) == [None, "duplicate", "wrong_language"]


@pytest.mark.parametrize(
    ("lang", "source", "target"),
    [
        ("hi", "I am going to read my book tonight.", "मैं आज रात अपनी किताब पढ़ूँगी और फिर सोऊँगी।"),
        ("zh", "About 25,000 people came.", "大约有2.5万人来了。"),
        ("ar", "He was born in 1985 in Cairo.", "ولد في القاهرة عام ١٩٨٥."),
        ("fr", "She has twelve dogs.", "Elle a 12 chiens."),
        ("ru", "THE FILE COULD NOT BE OPENED.", "НЕ УДАЛОСЬ ОТКРЫТЬ ЭТОТ ФАЙЛ ДЛЯ ЗАПИСИ."),
        ("de", "My number is 123-456-7890.", "Meine Nummer ist 123-456-7890."),
        ("fr", "She has 12 dogs.", "Elle a douze chiens."),
        ("gsw", "We are glad that you came.", "Mir freued eus, dass du cho bisch."),
    ],
)
def test_good_pairs_of_other_languages_are_kept(lang, source, target):
    assert reasons([(source, target)], ["en", lang]) == [None]


def test_workers_give_the_same_reasons_as_one_process(monkeypatch):
    rows = [(f"{a} {n // 2}", f"{b} {n // 2}") for n in range(200) for a, b in KEPT]
    rows += [pair for pairs in DROPPED.values() for pair in pairs]
    found = []
    monkeypatch.setattr("wmt17_plugin.io.streaming.CHUNK_SIZE", 100)
    for cores in (1, 2):
        monkeypatch.setattr("wmt17_plugin.corpus.cleaning.available_cores", lambda n=cores: n)
        found.append(reasons(rows))
    assert found[0] == found[1]
    assert found[0].count("duplicate") == 100 * len(KEPT) + 1


def test_duplicates_cost_under_16_bytes_a_line():
    tracemalloc.start()
    rule, lines = SeenRows(), 60_000
    repeats = sum(rule.repeats((str(n % 50_000), "Zeile")) for n in range(lines))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert repeats == 10_000
    assert peak < 16 * 50_000


@needs_real_text
def test_crawled_pairs_are_dropped_as_their_judges_would():
    rows = [x.split("\t") for x in read_lines(DATA / "web-judged" / "paracrawl-v3.tsv.gz")]
    dropped = reasons(row[:2] for row in rows)
    for name, part in (("all", slice(None)), ("the even lines", slice(1, None, 2))):
        labels = Counter(row[2] for row in rows[part])
        found = Counter(row[2] for row, why in zip(rows[part], dropped[part], strict=True) if why)
        bad, valid = (
            (found["A"] + found["L"]) / (labels["A"] + labels["L"]),
            found["V"] / labels["V"],
        )
        print(f"Of {name}: {bad:.1%} of the bad, {valid:.1%} of the valid")
        assert bad >= 0.45
        assert valid <= 0.07


def test_a_sentence_with_anothers_translation_is_dropped_in_any_script(demo_corpus):
    """The second target has a Chinese character for each word, and no spaces."""
    pairs = list(dict.fromkeys(pairs_in(demo_corpus / "train")))[:3000]
    signs = defaultdict(lambda: chr(0x4E00 + len(signs)))
    chinese = [(a, "".join(signs[word] for word in b.lower().split())) for a, b in pairs]
    for right in (pairs, chinese):
        wrong = [(a, b) for (a, _), (_, b) in pairwise(right[:101])]
        lexicon = Lexicon([*wrong, *right[101:]])
        assert sum(lexicon.shortfall(pair) > MOST_SHORTFALL for pair in wrong) > 85
        assert sum(lexicon.shortfall(pair) > MOST_SHORTFALL for pair in right) < 30


def test_a_run_learns_the_meanings_from_all_its_corpora(home, demo_corpus):
    pairs = list(dict.fromkeys(pairs_in(demo_corpus / "train")))[:1500]
    write_own(home, [pairs[0], (pairs[1][0], pairs[2][1])])
    for side, lang in enumerate(LANGUAGES):
        write_lines(home / f"more.{lang}", (pair[side] for pair in pairs[3:]))
    keys = ("data.parallel=['train.{lang}', 'more.{lang}']", "data.valid=dev.{lang}")
    own, _ = gathered(home, "text.filters=other_meaning", *keys)["parallel"]
    assert (own.lines, own.dropped["other_meaning"]) == (1, 1)


@pytest.mark.full
@needs_real_text
def test_judged_pairs_among_clean_ones_are_dropped_by_their_meaning_too():
    captions = list(real_pairs("multi30k/train"))
    wrong = [(a, b) for (a, _), (_, b) in pairwise(captions[::29])]
    sets = {"wrong captions": wrong}
    beside = [*wrong, *(pair for name in CLEAN_CORPORA for pair in real_pairs(name))]
    for release in (3, 7):
        path = DATA / "web-judged" / f"paracrawl-v{release}.tsv.gz"
        rows = [line.split("\t") for line in read_lines(path)]
        beside += [row[:2] for row in rows]
        for name, labels in (("bad", ("A", "L")), ("valid", ("V",))):
            sets[f"{name} of {release}"] = [row[:2] for row in rows if row[2] in labels]
    found = iter(reasons([pair for each in sets.values() for pair in each], beside=beside))
    lost = {name: fmean(bool(next(found)) for _ in pairs) for name, pairs in sets.items()}
    print(*(f"{name}: {share:.1%}" for name, share in lost.items()), sep="\n")
    assert lost["wrong captions"] > 0.8
    assert lost["bad of 3"] > 0.6
    assert lost["bad of 7"] > 0.15
    assert max(lost["valid of 3"], lost["valid of 7"]) < 0.07


@needs_real_text
@pytest.mark.parametrize("name", slow(*CLEAN_CORPORA))
def test_clean_corpora_lose_little(name):
    found = Counter(reasons(real_pairs(name)))
    share = (found.total() - found[None] - found["duplicate"]) / found.total()
    print(f"{name}: {share:.2%}")
    assert share < 0.02
