"""Making a text model of a user's own segmenter and their data-bin's dictionaries."""

import logging
from collections.abc import Sequence
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.text.matching import makes_the_entries
from wmt17_plugin.text.model import TextModel
from wmt17_plugin.text.sentence_piece import SentencePiece
from wmt17_plugin.text.subword_codes import SubwordCodes
from wmt17_plugin.text.tables import dictionary_entries

logger = logging.getLogger(__name__)

_MARKS_OF_MOSES = frozenset(["@-@", "&quot;", "&apos;", "&apos;s"])
_LEAST_USED = 0.6  # of a segmenter's pieces. BPE has some that only lead to longer ones
_NEARLY_NONE = 0.01


def import_text_model(
    languages: Sequence[str],
    data_bin: Path,
    sentencepiece: Sequence[Path],
    bpe_codes: Sequence[Path],
    has_moses: bool,
) -> TextModel:
    """Either kind of file is given once for both languages, or once for each."""
    given = sentencepiece or bpe_codes
    files = dict(zip(languages, (given[0], given[-1]), strict=True))
    segmenter: SentencePiece | SubwordCodes = (
        SentencePiece.of_files(files) if sentencepiece else SubwordCodes.of_files(files, has_moses)
    )
    paths = {lang: data_bin / f"dict.{lang}.txt" for lang in languages}
    dictionaries = {lang: dict(dictionary_entries(path)) for lang, path in paths.items()}
    for lang, entries in dictionaries.items():
        if not makes_the_entries(segmenter, lang, entries):
            raise UserError(
                f"{files[lang]} does not give the pieces of {paths[lang]}. Give the file that "
                "segmented the training text: twice, if each language had its own."
            )
    known = {piece for entries in dictionaries.values() for piece in entries}
    used = segmenter.share_among(languages[0], known)
    # A small segmenter's digits are more than a hundredth of it, and look like ids.
    has_ids = 2 * sum(piece.isdigit() for piece in known) > len(known)
    if used < (_LEAST_USED if has_ids else _NEARLY_NONE):
        raise UserError(
            f"The dictionaries of {data_bin} have almost none of the pieces of {given[0]}. Give "
            "the file that segmented the training text. If spm_encode wrote that with "
            "--output_format=id, replace each id in a copy of the dictionaries by its piece."
        )
    if used < _LEAST_USED:
        logger.warning(
            "The dictionaries have only %.0f%% of the pieces of %s. Check that it is the one that "
            "segmented the training text, and not a larger one.",
            *(100 * used, given[0]),
        )
    if bpe_codes and not has_moses and known & _MARKS_OF_MOSES:
        logger.warning(
            "The training text was tokenised by Moses. Without --moses, this model will need its "
            "input tokenised so, and will write such text."
        )
    return TextModel(segmenter, dictionaries)
