"""The marks in encoded text, and decoding, which needs nothing but them.

The tokeniser always cuts @, & and < off as tokens of their own. So no piece of a user's text can
end in @@, or spell our escape or one of fairseq's reserved tokens such as <unk>.
"""

from collections.abc import Iterable, Sequence

JOINER = "￭"  # the line had no space here
CONTINUATION = "@@"  # BPE: the word goes on in the next piece
ESCAPED_JOINER = "&#65517;"  # the text's own ￭
SPACE = "▁"  # SentencePiece's mark


def split_joiners(token: str) -> tuple[str, str, str]:
    """A token's left joiner, its text and its right joiner; a missing part is empty."""
    left = JOINER if token.startswith(JOINER) else ""
    text = token.strip(JOINER)
    return left, text, token[len(left) + len(text) :]


def join_pieces(pieces: Iterable[str]) -> str:
    """Undo encoding. Marks that join nothing, as a model may write, are dropped."""
    text = " ".join(pieces) + " "
    for mark in (f"{CONTINUATION} ", f" {JOINER}", f"{JOINER} "):
        text = text.replace(mark, JOINER)
    return text.replace(JOINER, "\0").replace(ESCAPED_JOINER, JOINER).replace("\0", "").strip()


def holds_marks(line: str) -> bool:
    """Whether a line looks like pieces that were never decoded: ours, or another tool's."""
    return JOINER in line or f"{CONTINUATION} " in f"{line} " or SPACE in line


def text_in(pieces: Sequence[str]) -> str:
    """What pieces spell in any of those marks, as far as that shows without their text model."""
    if pieces and pieces[0].startswith(SPACE):
        return "".join(pieces).replace(SPACE, " ").strip()
    return join_pieces(pieces).replace(" @-@ ", "-")


def words_of(pieces: Sequence[str]) -> list[list[str]]:
    """Group pieces by the word that they spell, in our marks, subword-nmt's or SentencePiece's."""
    marks_spaces = bool(pieces) and pieces[0].startswith(SPACE)
    words: list[list[str]] = []
    for piece in pieces:
        if marks_spaces:
            goes_on = not piece.startswith(SPACE)
        else:
            goes_on = bool(words) and (
                piece.startswith(JOINER) or words[-1][-1].endswith((JOINER, CONTINUATION))
            )
        if not goes_on:
            words.append([])
        words[-1].append(piece)
    return words
