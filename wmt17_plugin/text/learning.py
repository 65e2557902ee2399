"""Learning a text model, and counting a corpus' words.

Each corpus is read once, to count its tokens. The compounds, the merges and the dictionaries are
then worked out from those counts.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise
from wmt17_plugin.io.streaming import map_in_order, with_progress
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.text import bpe, encoder
from wmt17_plugin.text.case import lowercase, plain_casings
from wmt17_plugin.text.compounds import CompoundSplitter
from wmt17_plugin.text.encoder import CONTINUATION, ESCAPED_JOINER, JOINER, split_joiners
from wmt17_plugin.text.joint_bpe import CODES, COMPOUNDS, NO_SPLITTING, JointBpe, word_parts
from wmt17_plugin.text.model import TextModel, require_language_code
from wmt17_plugin.text.tokeniser import moses_tokens, tokenise


def splits_compounds(lang: str) -> bool:
    """Whether the language's compounds are split by default."""
    return language_of(lang) == "de"


def learn_text_model(
    corpora: Mapping[str, Iterable[str]],
    merges: int,
    split_compounds: Collection[str] | None = None,
    joined_dictionary: bool = False,
    workers: int = 1,
) -> TextModel:
    """Learn from each language's raw training lines."""
    for lang in corpora:
        require_language_code(lang)
    if split_compounds is None:
        split_compounds = list(filter(splits_compounds, corpora))
    tokens, words, compounds = dict[str, Counter[str]](), Counter[str](), {}
    for lang, lines in corpora.items():
        tokens[lang] = Counter(chain.from_iterable(_tokenised(lines, lang, tokenise, workers)))
        if not tokens[lang]:
            raise UserError(f"The {lang} corpus holds no text. Give a file with a sentence a line.")
        if lang in split_compounds:
            compounds[lang] = CompoundSplitter(_count_words(tokens[lang], NO_SPLITTING))
        words += _count_words(tokens[lang], compounds.get(lang, NO_SPLITTING))

    parts = {CODES: bpe.learn_codes(words, merges)}
    for lang, splitter in compounds.items():
        parts[COMPOUNDS.format(lang)] = encoder.counts_as_content(splitter.counts)
    languages = {lang: language_of(lang) for lang in corpora}
    segmenter = JointBpe(parts, {"split_compounds": list(compounds), "tokenised_as": languages})

    subwords = {lang: Counter[str]() for lang in tokens}
    for lang, counts in tokens.items():
        split = segmenter.encoder(lang, known=()).split
        for token, count in counts.items():
            for subword in split(token):
                subwords[lang][subword] += count
    if joined_dictionary:
        subwords = dict.fromkeys(subwords, sum(subwords.values(), Counter()))
    return TextModel(segmenter, {lang: _dictionary(each) for lang, each in subwords.items()})


def drop_unseen_subwords(text_model: Path, /) -> None:
    """Fit a stored text model's dictionaries to an architecture without our case factor.

    Two thirds of the entries are casings that the text lacks. Such a model could not learn them,
    and would still have to score them. Without them, a rare casing is spelt in shorter subwords.
    """
    model, dictionaries = TextModel.load(text_model), {}
    for lang, counts in model.dictionaries.items():
        # BPE looks a subword up without its joiners, so that form stays too.
        bare = {split_joiners(subword)[1] for subword, count in counts.items() if count}
        dictionaries[lang] = {s: n for s, n in counts.items() if n or s in bare or len(s) == 1}
    TextModel(model.segmenter, dictionaries).save(text_model)


def corpus_statistics(lines: Iterable[str], lang: str, workers: int = 1) -> dict[str, float]:
    """The figures of the paper's Table 1. Words are cased Moses tokens, before any splitting."""
    sentences, words = 0, Counter[str]()
    for tokens in _tokenised(lines, lang, moses_tokens, workers):
        sentences += bool(tokens)
        words.update(tokens)
    sizes = {"sentences": sentences, "words": words.total(), "vocabulary": len(words)}
    return {**sizes, "mean_length": words.total() / max(sentences, 1)}


def _tokenised(
    lines: Iterable[str], lang: str, tokeniser: Callable[[str, str], list[str]], workers: int
) -> Iterator[list[str]]:
    lines, language = with_progress(lines, f"counting {lang} words"), language_of(lang)
    return map_in_order(lambda line: tokeniser(normalise(line), language), lines, workers)


def _count_words(tokens: Mapping[str, int], compounds: CompoundSplitter) -> Counter[str]:
    """The counts of the lowercased words that BPE sees."""
    words: Counter[str] = Counter()
    for token, count in tokens.items():
        _, text, _ = split_joiners(token)
        if text not in ("", ESCAPED_JOINER):
            for part in word_parts(text, compounds):
                words[lowercase(part)] += count
    return words


def _dictionary(subwords: Counter[str]) -> dict[str, int]:
    """Every casing of every subword, with the most frequent word first.

    Subwords without their joiners and single characters are listed too, since an unknown subword
    is split back into those.
    """
    words = Counter({JOINER: 0})
    for subword, count in subwords.items():
        lower = lowercase(subword)
        words[lower] += count
        _, text, _ = split_joiners(lower)
        characters = "" if text == ESCAPED_JOINER else text.removesuffix(CONTINUATION)
        words.update({fallback: 0 for fallback in (text, *characters) if fallback})
    ranked = sorted(words, key=lambda word: (-words[word], word))
    return {casing: subwords[casing] for word in ranked for casing in plain_casings(word)}
