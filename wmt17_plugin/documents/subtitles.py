"""SubRip and WebVTT. A segment is a cue's sentence, and its translation gets as many lines."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from wmt17_plugin.documents import html, segment
from wmt17_plugin.documents.segment import Broken, Document, Edit, Piece, Role, Segment

_TIME = r"(?:\d+:)?\d\d?:\d\d?(?:[,.:]\d{1,3})?"
_TIMES = re.compile(rf"{_TIME}\s*-->\s*{_TIME}(?!\S)")
_LINE = re.compile(r"[^\s\x1a](?:[^\r\n]*[^\s\x1a])?")  # DOS ended its files in \x1a
_NEXT_LINE = re.compile(r"[^\S\r\n]*(?:\r*\n|\r)[^\S\r\n]*")
_NO_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?!\S)")
_TAG = re.compile(r"(<(?:/?[A-Za-z]|\d\d:)[^<>]*>|\{\\[^{}]*\})")  # the last is as in {\an8}
_NEW_SPEAKER = re.compile(rf"(?:{_TAG.pattern})*?(?:[-–—♪\[(]|<v[ .]|&gt;&gt;|>>|[A-Z]{{2,}}:)")
_SENTENCE_END = re.compile(r"(?<!\b[A-Z][a-z])(?<!\bMrs)[.!?…。！？♪\])][\"'”’»]?$")  # but no Mr.
_LIKE_MARKUP = re.compile(r"<(?=[/\w])|\{(?=\\)|--(?=>)")  # SubRip cannot escape, so gets a space


def read(text: str, target_lang: str = "", is_webvtt: bool = False) -> Document:
    if is_webvtt and not text.lstrip().startswith("WEBVTT"):
        raise Broken(text, 0, "WebVTT must begin with the line WEBVTT. Add it.")
    blocks: list[list[re.Match[str]]] = []
    for line in _LINE.finditer(text):
        if not (blocks and _NEXT_LINE.fullmatch(text, blocks[-1][-1].end(), line.start())):
            blocks.append([])
        blocks[-1].append(line)
    edits, done = list[Edit](), 0
    for lines in blocks:
        times = [n for n, line in enumerate(lines) if _TIMES.match(line[0])]
        gap, done = text[done : lines[0].start()].splitlines(), lines[-1].end()
        if is_webvtt and _NO_CUE.match(lines[0][0]) and not times:
            continue
        # In WebVTT a line of spaces does not end a cue, and YouTube begins its cues with one.
        goes_on = is_webvtt and not times and all(gap[1:])
        if not goes_on and times not in ([0], [1]):
            example = f"00:00:01{',.'[is_webvtt]}000 --> 00:00:02{',.'[is_webvtt]}500"
            problem = f"a cue must begin after a blank line, with its times, as in {example}."
            raise Broken(text, lines[times[-1] if times else 0].start(), f"{problem} Correct it.")
        sentences = _sentences(lines[max(times, default=-1) + 1 :])
        edits += (_edit(text, each, is_webvtt) for each in sentences)
    return Document(segment.spliced(text, edits))


read_webvtt = partial(read, is_webvtt=True)


def _sentences(lines: Sequence[re.Match[str]]) -> Iterator[Sequence[re.Match[str]]]:
    start = 0
    for n, line in enumerate(lines, 1):
        has_ended = n == len(lines) or _SENTENCE_END.search(_TAG.sub("", line[0]))
        if has_ended or _NEW_SPEAKER.match(lines[n][0]):
            yield lines[start:n]
            start = n


def _edit(text: str, lines: Sequence[re.Match[str]], is_webvtt: bool) -> Edit:
    start, end, pieces = lines[0].start(), lines[-1].end(), list[Piece]()
    for n, part in enumerate(_TAG.split(" ".join(line[0] for line in lines))):
        if n % 2:
            name = re.split(r"[ .>]", part.lstrip("</"))[0].lower()
            pieces.append(Piece(Role.CLOSE if part[1] == "/" else Role.OPEN, part, name=name))
        elif part:
            pieces += html.text_pieces(part) if is_webvtt else [segment.text_piece(part)]
    write = partial(_written, len(lines), segment.line_end_of(text[start:end]), is_webvtt)
    return start, end, Segment(segment.paired(pieces), write, text[start:end])


def _written(count: int, line_end: str, is_webvtt: bool, pieces: Sequence[Piece]) -> str:
    """The text in `count` lines of about one length, or in fewer if it has too few words."""
    escape = html.escape if is_webvtt else partial(_LIKE_MARKUP.sub, r"\g<0> ")
    marked = segment.rendered(pieces, lambda text: re.sub(r"\s+", "\0", escape(text)))
    words, lines, done = re.findall("[^\0]+", marked), [list[str]() for _ in range(count)], 0
    sizes = [len(_TAG.sub("", word)) + 1 for word in words]
    total = sum(sizes)
    for word, size in zip(words, sizes, strict=True):
        lines[int((done + size / 2) * count / total)].append(word)  # by where its middle falls
        done += size
    return line_end.join(" ".join(line) for line in lines if line)
