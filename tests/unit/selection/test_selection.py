import gzip
import math
import random

import numpy as np
import pytest
from support import DATA, lines_of, needs_real_text, overriding, wmt17, write_lines

from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.selection.language_model import cross_entropy_difference, estimate, train
from wmt17_plugin.selection.moore_lewis import (
    Domain,
    choose,
    plain_text,
    sample_sentences,
    score_corpus,
)


def plain_words(line):
    return plain_text(line).split()


def cross_entropy(model, text):
    return cross_entropy_difference(model, lambda _: 0.0, text)


PETS = ["The cat sat on the mat", "the dog sat on the cat", "The cat saw the dog"]
POOL = [
    "rates rose again",
    "THE DOG SAT ON THE MAT",
    "",
    "shares fell again",
    "the cat saw the mat",
]


@pytest.fixture
def select(tmp_path):
    def run(*options, pool=POOL, in_domain=PETS):
        files = [write_lines(tmp_path / "pool", pool)]
        if in_domain is not None:
            files += ["--in-domain", write_lines(tmp_path / "domain", in_domain)]
        result = wmt17("select", *overriding([*files, "--out", tmp_path / "out"], *options))
        result.lines = lines_of(tmp_path / "out" / "pool") if result.exit_code == 0 else None
        return result

    return run


def test_paired_files_keep_corpus_order_their_names_and_their_compression(select, tmp_path):
    (tmp_path / "pair.gz").write_bytes(gzip.compress(b"1\n2\n3\n4\n5\n"))
    assert select(tmp_path / "pair.gz", "--top", 0.4).lines == [POOL[1], POOL[4]]
    assert gzip.decompress((tmp_path / "out" / "pair.gz").read_bytes()) == b"2\n5\n"


def test_ranking_by_another_language_than_the_domains_is_refused(select):
    pool = ["Die Katze sitzt schon seit Stunden auf der Matte und schläft dort sehr tief."]
    domain = ["The cat has been sitting on the mat for hours, and it is sleeping there."]
    assert "would be ranked in de" in select("--top", 1, pool=pool, in_domain=domain).stderr
    assert select("--top", 1, "--lang", "de", pool=pool, in_domain=domain).lines == pool


def test_one_sentence_three_times_is_enough(select):
    assert select("--top", 1, in_domain=["the cat saw the mat"] * 3).lines == [POOL[4]]


@pytest.mark.parametrize("in_domain", [[], ["", " "]])
def test_empty_in_domain_text_is_refused(select, in_domain):
    assert "is empty" in select("--top", 1, in_domain=in_domain).stderr


@pytest.mark.parametrize("top", [0, -1, 2.5, "nan", "inf"])
def test_a_senseless_top_is_refused(select, top):
    assert "--top takes" in select("--top", top).stderr


def test_a_top_above_the_size_keeps_everything_with_a_warning(select, caplog):
    assert select("--top", 99).lines == POOL
    assert "keeping all" in caplog.text


def test_a_top_of_one_says_that_it_is_a_count(select, caplog):
    assert len(select("--top", "1.0").lines) == 1
    assert "1 is a count" in caplog.text


def test_an_empty_line_is_chosen_last(select):
    assert select("--top", 4).lines == list(filter(None, POOL))


@pytest.mark.parametrize("word", ["<s>", "</s>", "<unk>", "RARE"])
def test_reserved_words_score_like_any_other(tmp_path, word):
    def scores(spelling):
        domain = write_lines(tmp_path / "domain", [x.replace("cat", spelling) for x in PETS])
        return score_corpus(lambda: [x.replace("cat", spelling) for x in POOL], Domain(domain))

    assert scores(word) == pytest.approx(scores("cat"))


def test_the_seed_decides_the_lines_and_the_workers_do_not(select, demo_corpus):
    text = {
        "pool": lines_of(demo_corpus / "mono.en"),
        "in_domain": lines_of(demo_corpus / "valid.en"),
    }
    chosen = select("--top", 500, "--workers", 1, **text).lines
    assert select("--top", 500, "--workers", 3, **text).lines == chosen
    assert select("--top", 500, "--seed", 2, **text).lines != chosen


def test_the_sample_just_covers_the_tokens_and_comes_from_everywhere():
    sample = sample_sentences((f"{number} x" for number in range(10_000)), tokens=999, seed=1)
    assert len(sample) == 500
    assert np.mean([int(words[0]) for words in sample]) == pytest.approx(5000, rel=0.1)


def test_kept_scores_serve_another_cut_but_not_other_text(select, tmp_path):
    kept = tmp_path / "scores"
    select("--top", 1, "--scores", kept)
    written = kept.stat().st_ino
    assert float(lines_of(kept)[2]) == math.inf
    assert select("--top", 2, "--scores", kept).lines == [POOL[1], POOL[4]]
    assert kept.stat().st_ino == written
    assert select("--top", 1, "--scores", kept, in_domain=[POOL[0]] * 2).lines == [POOL[0]]


def test_a_users_own_models_are_used(select, tmp_path):
    for name, lines in {"money": [POOL[0]] * 3, "pets": PETS}.items():
        with (tmp_path / name).open("w") as stream:
            estimate(map(plain_words, lines), 3).write_arpa(stream)
    models = ["--in-domain-lm", tmp_path / "money", "--general-lm", tmp_path / "pets"]
    assert select("--top", 1, *models, in_domain=None).lines == [POOL[0]]
    assert "kenlm cannot read" in select("--top", 1, "--general-lm", tmp_path / "pool").stderr


def test_a_text_model_ranks_by_subwords_and_writes_raw_lines(select, text_model_folder):
    pool = ["die Katze malt", "(Hund),(Hund)."]
    options = ["--top", 1, "--text-model", text_model_folder, "--lang", "de"]
    assert select(*options, pool=pool, in_domain=["(Hund).", "(Hund),"] * 2).lines == [pool[1]]


def test_unequal_files_and_overwriting_an_input_are_refused(select, tmp_path):
    short = write_lines(tmp_path / "short", POOL[:-1])
    assert "short has 4 lines" in select(short, "--top", 1).stderr
    assert "overwrite an input" in select("--top", 1, "--out", tmp_path).stderr
    assert lines_of(tmp_path / "pool") == POOL


def share_found(hidden, others, score):
    """The share of the top len(hidden) lines that are hidden ones."""
    pool = [(line, True) for line in hidden] + [(line, False) for line in others]
    random.Random(0).shuffle(pool)
    lines, is_hidden = zip(*pool, strict=True)
    return np.array(is_hidden)[choose(score(lines), len(hidden))].mean()


@needs_real_text
def test_captions_are_found_among_europarl_and_news():
    captions = random.Random(0).sample(list(read_lines(DATA / "multi30k/train.en.gz")), 2000)
    others = [
        *read_lines(DATA / "europarl/train.en.gz"),
        *read_lines(DATA / "mono-news/news.en.gz"),
    ]
    domain = Domain(DATA / "multi30k/val.en.gz")
    found = share_found(captions, others, lambda lines: score_corpus(lambda: lines, domain))
    print(f"captions found: {found:.1%}")
    assert found >= 0.9


@needs_real_text
def test_news_is_found_better_than_by_the_in_domain_model_alone():
    news = random.Random(0).sample(list(read_lines(DATA / "mono-news/news.en.gz")), 2000)
    europarl = list(read_lines(DATA / "europarl/train.en.gz"))
    domain = Domain(DATA / "newstest/newstest2008.en.gz")
    alone = train(map(plain_words, read_lines(domain.text)), 3, None)
    found = share_found(news, europarl, lambda lines: score_corpus(lambda: lines, domain))
    baseline = share_found(
        news, europarl, lambda lines: np.array([cross_entropy(alone, plain_text(x)) for x in lines])
    )
    print(f"news found: {found:.1%}, against {baseline:.1%}")
    assert found > baseline + 0.1


@pytest.mark.parametrize("line", ["a new b c", "new new", "b new a a", "c new"])
def test_a_word_outside_the_vocabulary_scores_as_a_placeholder_with_its_own_ngrams(line):
    text, vocabulary = ["a x b c", "a y b c", "c z", "b a a", "z b y a"], {"a", "b", "c"}

    def closed(words):
        return [word if word in vocabulary else "<unk>" for word in words.split()]

    def probability(ngram):
        found = table.probabilities[len(ngram) - 1].get(ngram)
        return found or table.backoffs.get(ngram[:-1], 1) * probability(ngram[1:])

    table, words = estimate(map(closed, text), 3), ("<s>", *closed(line), "</s>")
    bits = [-math.log2(probability(words[:end][-3:])) for end in range(2, len(words) + 1)]
    model = train(map(str.split, text), 3, vocabulary)
    assert cross_entropy(model, line) == pytest.approx(np.mean(bits), abs=1e-5)
