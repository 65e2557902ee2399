import pytest
from documents import shouting, through

from wmt17_plugin import UserError
from wmt17_plugin.corpus.segments import Side, read_segments

SRT = """\
1
00:00:01,000 --> 00:00:02,000 X1:10 X2:20
{\\an8}<i>This sentence goes
on in a second line.</i>

2
00:00:03,000 --> 00:00:04,000
- Who is it
- It is me.

3
00:00:05,000 --> 00:00:06,000

4
00:00:07,000 --> 00:00:08,000
1984
"""
VTT = """\
WEBVTT - a title
Kind: captions

NOTE keep
this

STYLE
::cue { color: red }

an id
00:01.000 --> 00:02.000 align:start
<v Tom>Fish &amp; chips <00:01.500>for <c.loud>two</c>
<v Mary>Not for me
"""


def lines_given(text, kind):
    given = []
    through(text, kind, lambda line: given.append(line) or line)
    return given


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_sentence_of_two_lines_is_translated_whole_into_two_lines(end):
    expected = SRT.upper().replace("AN8}<I", "an8}<i").replace("</I", "</i")
    assert through(SRT.replace("\n", end), "srt", shouting) == expected.replace("\n", end)
    first, *others = lines_given(SRT, "srt")
    assert "This sentence goes on in a second line." in first
    assert others == ["- Who is it", "- It is me."]


def test_webvtt_keeps_its_notes_voices_and_times():
    cue = "<v Tom>FISH &amp; CHIPS <00:01.500>FOR <c.loud>TWO</c>\n<v Mary>NOT FOR ME\n"
    assert through(VTT, "vtt", shouting) == VTT[: VTT.index("<v Tom")] + cue


@pytest.mark.parametrize(
    ("kind", "expected"), [("srt", "a -- > b\n< i> { \\b}"), ("vtt", "a --&gt; b\n&lt;i&gt; {\\b}")]
)
def test_what_the_model_writes_is_no_cue_and_no_tag(kind, expected):
    start = "WEBVTT\n\n" * (kind == "vtt") + "1\n00:00:01.000 --> 00:00:02.000\n"
    assert (
        through(f"{start}one\ntwo\n", kind, lambda _: "a --> b\n\n<i> {\\b}")
        == f"{start}{expected}\n"
    )


def test_a_translation_of_one_word_leaves_no_blank_line():
    cue = "1\n00:00:01,000 --> 00:00:02,000\n"
    assert through(f"{cue}of\ncourse\n", "srt", lambda _: "klar") == f"{cue}klar\n"


@pytest.mark.parametrize(
    ("kind", "text", "line"),
    [
        ("srt", SRT.replace("00:00:03,000 -->", "00:00:03,000 ->"), 6),
        ("srt", SRT.replace("</i>\n\n", "</i>\n"), 6),
        ("srt", "Just some text.\n", 1),
        ("vtt", SRT, 1),
        ("vtt", VTT.replace("00:02.000", "soon"), 10),
    ],
)
def test_a_broken_cue_is_refused_with_its_line(kind, text, line):
    with pytest.raises(UserError, match=f"line {line}: "):
        through(text, kind, shouting)


def test_neither_a_line_of_spaces_nor_a_title_ends_a_cues_sentence():
    text = "WEBVTT\n\n00:00.000 --> 00:01.000\n \nAsk Mr.\nSmith\n"
    assert lines_given(text, "vtt") == ["Ask Mr. Smith"]


def srt(*cues):
    times = "{0}\n00:00:0{0},000 --> 00:00:0{0},900\n{1}\n"
    return "\n".join(times.format(n, cue) for n, cue in enumerate(cues, 1))


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (["Stop.\nHe has", "seen the dog.\nGo."], ["Stop.", "He has seen the dog.", "Go."]),
        (["If it rains,", "I stay", "at home."], ["If it rains, I stay at home."]),
        (["Part one", "It rains."], None),
        (["Wait,", "- No."], None),
        (["I think...", "that it rains."], None),
        (["so we went", "and then we"], None),
        (["one", "two", "three", "four", "five."], None),
    ],
)
def test_cues_are_joined_only_within_a_sentence(cues, expected):
    assert lines_given(srt(*cues), "srt") == (expected or cues)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_sentence_is_divided_among_its_cues_by_length(end):
    source = srt("Yesterday he\nfinally saw", "the dog.").replace("\n", end)
    found = through(source, "srt", lambda _: "Gestern hat er endlich den Hund gesehen.")
    assert found == srt("Gestern hat er\nendlich den Hund", "gesehen.").replace("\n", end)


def test_each_cue_of_a_sentence_keeps_its_tags():
    def lengthen(line):
        assert "dog" in line
        return line.replace("has", "has at long, long last")

    found = through(srt("<i>He has</i>", "<i>seen the dog.</i>"), "srt", lengthen)
    assert found == srt("<i>He has at long, long last</i>", "<i>seen the dog.</i>")


def test_a_translation_that_cannot_be_divided_goes_cue_by_cue():
    said = {"But of course.": "Klar.", "But of": "Aber", "course.": "klar."}
    assert through(srt("But of", "course."), "srt", said.get) == srt("Aber", "klar.")


def test_as_training_text_a_sentence_still_has_a_line_for_each_cue(tmp_path):
    (tmp_path / "a.srt").write_text(srt("He has", "seen the dog."))
    assert list(read_segments(tmp_path / "a.srt", Side("en"))) == ["He has", "seen the dog."]
