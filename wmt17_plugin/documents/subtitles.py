"""SubRip and WebVTT. A segment is a sentence, and its translation gets as many lines in each cue.

A sentence that runs over several cues is translated whole, and divided among them by length, so
that each takes about as long to read as it did. Dividing it by attention would follow a German verb
to the sentence's end, and leave the last cue a word or none.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise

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
_COMMAS = tuple(",，、،")
_NEXT_CUE = Piece(Role.CUE, "", " ")
_MOST_CUES = 4  # of a sentence. Lyrics and automatic captions have next to no full stops

Lines = Sequence[re.Match[str]]  # those that a sentence has in one cue


def read(text: str, target_lang: str = "", is_webvtt: bool = False) -> Document:
    if is_webvtt and not text.lstrip().startswith("WEBVTT"):
        raise Broken(text, 0, "WebVTT must begin with the line WEBVTT. Add it.")
    blocks: list[list[re.Match[str]]] = []
    for line in _LINE.finditer(text):
        if not (blocks and _NEXT_LINE.fullmatch(text, blocks[-1][-1].end(), line.start())):
            blocks.append([])
        blocks[-1].append(line)
    parts, done = list[Lines](), 0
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
        parts += _split_at_sentence_ends(lines[max(times, default=-1) + 1 :])
    edits = (_edit(text, sentence, is_webvtt) for sentence in _sentences(parts))
    return Document(segment.spliced(text, edits))


read_webvtt = partial(read, is_webvtt=True)


def _has_ended(line: re.Match[str]) -> bool:
    return bool(_SENTENCE_END.search(_TAG.sub("", line[0])))


def _split_at_sentence_ends(cue: Lines) -> Iterator[Lines]:
    ends = (
        n for n, (a, b) in enumerate(pairwise(cue), 1) if _has_ended(a) or _NEW_SPEAKER.match(b[0])
    )
    return (cue[start:end] for start, end in pairwise(sorted({0, *ends, len(cue)})))


def _sentences(parts: Sequence[Lines]) -> Iterator[Sequence[Lines]]:
    """A title has no full stop either, so the next cue must also look like a sentence's middle."""
    start = 0
    for n, part in enumerate(parts, 1):
        last, following = part[-1], parts[n][0][0] if n < len(parts) else ""
        is_lowercase = _TAG.sub("", following)[:1].islower()
        goes_on = is_lowercase or _TAG.sub("", last[0]).endswith(_COMMAS)
        if _has_ended(last) or _NEW_SPEAKER.match(following) or not (following and goes_on):
            is_whole = _has_ended(last) and n - start <= _MOST_CUES
            yield from [parts[start:n]] if is_whole else ([each] for each in parts[start:n])
            start = n


def _edit(text: str, sentence: Sequence[Lines], is_webvtt: bool) -> Edit:
    start, end = sentence[0][0].start(), sentence[-1][-1].end()
    times = [text[a[-1].end() : b[0].start()] for a, b in pairwise(sentence)]
    cues = [_pieces(lines, is_webvtt) for lines in sentence]
    wrap = partial(_wrapped, segment.line_end_of(text[start:end]), is_webvtt)

    def write(pieces: Sequence[Piece]) -> str | None:
        new = segment.by_cue(pieces if _NEXT_CUE in pieces else _divided(pieces, cues))
        texts = [wrap(len(lines), cue) for lines, cue in zip(sentence, new, strict=False)]
        if list(map(_tags, new)) != list(map(_tags, cues)) or (times and not all(texts)):
            return None
        return "".join(a + b for a, b in zip(["", *times], texts, strict=True))

    pieces = [piece for cue in cues for piece in (_NEXT_CUE, *cue)][1:]
    return start, end, Segment(pieces, write, text[start:end])


def _divided(pieces: Sequence[Piece], cues: Sequence[Sequence[Piece]]) -> list[Piece]:
    """Turn spaces into `_NEXT_CUE`: of those that leave a cue its tags, the nearest to its end."""
    words = list[Piece]()
    for x in pieces:
        words += map(segment.text_piece, re.split(r"(\s+)", x.text)) if x.role is Role.TEXT else [x]
    places = list(accumulate(len(x.text) for x in words))
    tags = list(accumulate(x.role is not Role.TEXT for x in words))
    ends = list(accumulate(len(segment.plain_text(cue)) for cue in cues))
    for end, count in zip(ends[:-1], accumulate(len(_tags(cue)) for cue in cues), strict=False):
        spaces = (n for n, x in enumerate(words) if x.written.isspace() and tags[n] == count)
        if misses := {n: abs(places[n] * ends[-1] - end * places[-1]) for n in spaces}:
            words[min(misses, key=misses.__getitem__)] = _NEXT_CUE
    return words


def _pieces(lines: Lines, is_webvtt: bool) -> list[Piece]:
    pieces = []
    for n, part in enumerate(_TAG.split(" ".join(line[0] for line in lines))):
        if n % 2:
            name = re.split(r"[ .>]", part.lstrip("</"))[0].lower()
            pieces.append(Piece(Role.CLOSE if part[1] == "/" else Role.OPEN, part, name=name))
        elif part:
            pieces += html.text_pieces(part) if is_webvtt else [segment.text_piece(part)]
    return segment.paired(pieces)


def _tags(pieces: Sequence[Piece]) -> list[str]:
    return sorted(piece.written for piece in pieces if piece.role is not Role.TEXT)


def _wrapped(line_end: str, is_webvtt: bool, count: int, pieces: Sequence[Piece]) -> str:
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
