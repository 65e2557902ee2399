"""Learning a text model. The corpora are read once; all else is worked out from token counts."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise
from wmt17_plugin.io.streaming import map_in_order, with_progress
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.text.bpe import BytePairEncoder, learn_merges
from wmt17_plugin.text.case import lowercase, plain_casings
from wmt17_plugin.text.compounds import CompoundSplitter
from wmt17_plugin.text.encoder import CONTINUATION, ESCAPED_JOINER, JOINER, split_joiners
from wmt17_plugin.text.joint_bpe import JointBpe, JointBpeEncoder, word_parts
from wmt17_plugin.text.model import TextModel, require_language_code
from wmt17_plugin.text.tokeniser import tokenise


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
    tokens = {lang: _count_tokens(lines, lang, workers) for lang, lines in corpora.items()}
    no_splitting = CompoundSplitter({})
    compounds = {
        lang: CompoundSplitter(_count_words(counts, no_splitting))
        for lang, counts in tokens.items()
        if lang in split_compounds
    }
    words: Counter[str] = Counter()
    for lang, counts in tokens.items():
        words += _count_words(counts, compounds.get(lang, no_splitting))
    bpe = BytePairEncoder(learn_merges(words, merges))

    pieces: dict[str, Counter[str]] = {lang: Counter() for lang in tokens}
    for lang, counts in tokens.items():
        encoder = JointBpeEncoder(lang, compounds.get(lang, no_splitting), bpe, known=())
        for token, count in counts.items():
            for piece in encoder.token_pieces(token):
                pieces[lang][piece] += count
    if joined_dictionary:
        pieces = dict.fromkeys(pieces, sum(pieces.values(), Counter()))
    dictionaries = {lang: _dictionary(each) for lang, each in pieces.items()}
    segmenter = JointBpe(bpe, compounds, {lang: language_of(lang) for lang in corpora})
    return TextModel(segmenter, dictionaries)


def _count_tokens(lines: Iterable[str], lang: str, workers: int) -> Counter[str]:
    counts: Counter[str] = Counter()
    lines = with_progress(lines, f"counting {lang} words")
    language = language_of(lang)
    for tokens in map_in_order(lambda line: tokenise(normalise(line), language), lines, workers):
        counts.update(tokens)
    if not counts:
        raise UserError(f"The {lang} corpus holds no text. Give a file with a sentence a line.")
    return counts


def _count_words(tokens: Mapping[str, int], compounds: CompoundSplitter) -> Counter[str]:
    words: Counter[str] = Counter()
    for token, count in tokens.items():
        _, text, _ = split_joiners(token)
        if text not in ("", ESCAPED_JOINER):
            for part in word_parts(text, compounds):
                words[lowercase(part)] += count
    return words


def _dictionary(pieces: Counter[str]) -> dict[str, int]:
    """Every casing of every piece, most frequent word first.

    Bare pieces and single characters are listed too: unknown pieces are split back into them.
    """
    words = Counter({JOINER: 0})
    for piece, count in pieces.items():
        lower = lowercase(piece)
        words[lower] += count
        _, text, _ = split_joiners(lower)
        characters = "" if text == ESCAPED_JOINER else text.removesuffix(CONTINUATION)
        words.update({fallback: 0 for fallback in (text, *characters) if fallback})
    ranked = sorted(words, key=lambda word: (-words[word], word))
    return {casing: pieces[casing] for word in ranked for casing in plain_casings(word)}
