import pytest
from documents import html_structure, on_text, seen_text, shouting, through

from wmt17_plugin import UserError

PAGE = """\
<!DOCTYPE html>
<HTML lang=en><head><title>Tom &amp; Mary</title><style>p > a { color: red }</style>
<script>if (a < b) say("keep this")</script></head>
<body>
  <p class='x' title="keep">
    A sentence that runs over
    <a href="?a=1&b=2">two <b>lines</b></a>, with <code>some <i>code</i></code>.<br>
    It has 10&nbsp;km<!-- keep -->.
  <p translate=no>Keep this <b translate=yes>too</b>
  <p>Say <span class="big notranslate">keep</span> this
  <div translate="no">Keep <p translate="yes">say</p> keep</div>
  <pre>keep
   this</pre><ul><li>One<li>Two</ul>
  <p>An icon <svg><title>keep</title><path d="M0"/></svg> inside
</body></HTML>
"""


def test_only_the_text_changes():
    expected = PAGE.replace("over\n    <a", "over <a")
    for text in (
        *("Tom ", " Mary", "A sentence that runs over", "two ", "lines", ", with ", "It has", "km"),
        *("Say ", "say<", " this\n  <div", "One", "Two", "An icon", "inside"),
    ):
        expected = expected.replace(text, text.upper().replace("DIV", "div"))
    assert through(PAGE, "html", shouting) == expected


def lines_given(page):
    given = []
    through(page, "html", lambda line: given.append(line) or line)
    return given


def test_a_sentence_is_translated_whole_and_a_menu_link_by_link():
    assert lines_given("<p>Read\n  <a>this</a> or <a>that</a>.</p>") == [
        "Read <x2>this</x2> or <x8>that</x8>."
    ]
    assert lines_given("<a>Home</a> | <a>News</a>") == ["<x0>Home</x0>", "| <x2>News</x2>"]


@pytest.mark.parametrize("extra", ["<b>", "&amp;", "<!--", "</p>", "<script>", "&lt", "<x9>"])
def test_what_the_model_writes_stays_text(extra):
    change = on_text(lambda text: f"{text}{extra}")
    assert html_structure(through(PAGE, "html", change)) == html_structure(PAGE)
    assert seen_text(through("<p>One</p>", "html", change)) == f"One{extra}"


def test_php_and_a_button_stay_inside_their_sentence():
    page = "Press <button>it</button><?php echo $a->b; ?> now"
    assert len(lines_given(page)) == 1
    assert through(page, "html", shouting) == "PRESS <button>IT</button><?php echo $a->b; ?> NOW"


def test_tags_that_cross_keep_their_order():
    page = "<font>a <b>b <i>c</b> d</i><p>e</font>"
    assert through(page, "html", shouting) == "<font>A <b>B <i>C</b> D</i><p>E</font>"


@pytest.mark.parametrize("end", ['<a href="x', "<!-- a\nb", "<script>a\nb", "<a href", "<![ b</p>"])
def test_a_page_that_is_cut_short_is_refused_with_its_line(end):
    with pytest.raises(UserError, match=r"standard input, line 3: .* never ends"):
        through(f"<p>One\n<p>Two\n{end}", "html", shouting)
