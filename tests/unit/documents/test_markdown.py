"""Markdown is judged by the HTML that it gives."""

import re

import pytest
from documents import as_html, html_structure, on_text, seen_text, shouting, through
from hypothesis import given
from hypothesis import strategies as st

GUIDE = """\
---
title: Keep this
---

A guide
=======

## First steps ##

Run `make all` and read [the *short* notes](notes.md "Notes") or
the [manual], which has ![a logo](logo.png) and <https://example.org/a_b>.

> A quoted sentence that runs
> over two lines.\\
> And a third.

1. An item with **bold** text
   that goes on.
   - [x] A task that is done

| Name | Use |
|------|----:|
| `a\\|b` | Either one \\| or the other |
| Name | Press <kbd>the key</kbd> |

```sh
echo keep this
```

    and keep this

<p align="center">Some <b>centred</b> words</p>

[manual]: https://example.org/manual
"""
SHOUTED = """\
---
title: Keep this
---

A GUIDE
=======

## FIRST STEPS ##

RUN `make all` AND READ [THE *SHORT* NOTES](notes.md "Notes") OR THE [MANUAL][manual], \
WHICH HAS ![a logo](logo.png) AND <https://example.org/a_b>.

> A QUOTED SENTENCE THAT RUNS OVER TWO LINES.\\
> AND A THIRD.

1. AN ITEM WITH **BOLD** TEXT THAT GOES ON.
   - [x] A TASK THAT IS DONE

| NAME | USE |
|------|----:|
| `a\\|b` | EITHER ONE \\| OR THE OTHER |
| NAME | PRESS <kbd>the key</kbd> |

```sh
echo keep this
```

    and keep this

<p align="center">SOME <b>CENTRED</b> WORDS</p>

[manual]: https://example.org/manual
"""


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_only_the_text_changes(end):
    assert through(GUIDE.replace("\n", end), "markdown", shouting) == SHOUTED.replace("\n", end)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "A claim[^a].\n\n[^a]: One note\n[^b]: Two\n",
            "A CLAIM[^a].\n\n[^a]: ONE NOTE\n[^b]: TWO\n",
        ),
        ("> [!NOTE]\n> Mind this\n", "> [!NOTE]\n> MIND THIS\n"),
        (":::tip\nMind this\n:::\n", ":::tip\nMIND THIS\n:::\n"),
        ('!!! note "a"\n\n    Mind this\n', '!!! note "a"\n\n    MIND THIS\n'),
        ("So $a_i * b_j \\{$ holds :tada:", "SO $a_i * b_j \\{$ HOLDS :tada:"),
        ("$$\nx = a * b\n$$\n", "$$\nx = a * b\n$$\n"),
        ("# A title {#its-id}", "# A TITLE {#its-id}"),
        ("It costs \\$5 or \\$6&nbsp;more", "IT COSTS \\$5 OR \\$6&nbsp;MORE"),
        (
            '<div translate="no">\n\nKeep\n\n</div>\n\nSay',
            '<div translate="no">\n\nKeep\n\n</div>\n\nSAY',
        ),
        ('Say <span translate="no">*it*</span>', 'SAY <span translate="no">*it*</span>'),
        ('<a href="x">\nsome\ntext\n</a>', '<a href="x">\nSOME TEXT\n</a>'),
        ("<center><pre>a\n\nb</pre></center>\n\nsay", "<center><pre>a\n\nb</pre></center>\n\nSAY"),
        ("- <div>say</div>", "- <div>SAY</div>"),
        ('say <script>a("b")</script> it', 'SAY <script>a("b")</script> IT'),
        (
            "{% highlight c %}\na\n{% endhighlight %}\nb",
            "{% highlight c %}\na\n{% endhighlight %}\nB",
        ),
        ("$$\nx = y\n\n+ z\n$$\nsay", "$$\nx = y\n\n+ z\n$$\nSAY"),
        ("---\n\ntitle: a\n---\nsay", "---\n\ntitle: a\n---\nSAY"),
        ("term\n: its meaning", "TERM\n: ITS MEANING"),
        ("set $A and path/$B", "SET $A AND PATH/$B"),
        ("## 1. Scope", "## 1. SCOPE"),
        ("+++\na = 'b'\n+++\nsay", "+++\na = 'b'\n+++\nSAY"),
    ],
)
def test_extensions_and_verbatim_text_stay(source, expected):
    assert through(source, "markdown", shouting) == expected


SYNTAX = [
    *"*_`[]()<>&#|\\!~-+=:$ a1.",
    "**",
    "<b>",
    "&amp;",
    "](x)",
    "1. ",
    "- ",
    "---",
    "[manual]",
]


@given(st.lists(st.sampled_from(SYNTAX), max_size=6).map("".join), st.booleans())
def test_what_the_model_writes_stays_text(extra, is_before):
    change = on_text(lambda text: f"{extra} {text}" if is_before else f"{text} {extra} a")
    found = through(GUIDE, "markdown", change)
    assert html_structure(as_html(found)) == html_structure(as_html(GUIDE))
    title = through("A title\n", "markdown", change)
    assert seen_text(as_html(title)) == " ".join(change("A title").split())


def test_emphasis_that_would_not_close_is_translated_in_place():
    def translate(line):
        return "<x1>zwei,</x1>eins" if "<" in line else line.upper()

    assert through("one *two*", "markdown", translate) == "ONE *TWO*"


@pytest.mark.parametrize("answer", ["eins", "</x1>a<x1>", "<x1></x1>eins"])
def test_a_link_is_never_lost_crossed_or_emptied(answer):
    found = through("one [two](x)", "markdown", lambda x: answer if "<" in x else x.upper())
    assert found == "ONE [TWO](x)"


def test_a_segment_that_must_stay_is_counted(caplog):
    assert through("*one*", "markdown", lambda _: "") == "*one*"
    assert "1 segment(s) stay untranslated" in caplog.text


def test_text_that_looks_like_our_tags_is_text():
    assert through("a \\<x2> *b*", "markdown", shouting) == "A \\<x2> *B*"


HEADINGS = {"Getting started": "Erste Schritte!", "Help": "Über uns", "Support": "Über uns"}


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("[a](#getting-started)", "[a](#erste-schritte)"),
        ('[a](<#Getting%2Dstarted> "b")', '[a](<#erste-schritte> "b")'),
        (
            "[a](#help) [b](#support) [c](#help-1)",
            "[a](#über-uns) [b](#über-uns-1) [c](#über-uns-2)",
        ),
        ("[a][b]\n\n[b]: #help", "[a][b]\n\n[b]: #über-uns"),
        ('<p><a href="#help">a</a></p>', '<p><a href="#über-uns">a</a></p>'),
        ("| [a](#help) | b |\n|-|-|", "| [a](#über-uns) | b |\n|-|-|"),
        (
            "# :tada: *Help* `a.b`\n[a](#tada-help-ab)",
            "# :tada: *Über uns* `a.b`\n[a](#tada-über-uns-ab)",
        ),
        ("Support\n===\n[a](#support-1)", "Über uns\n===\n[a](#über-uns-3)"),
        ("# Help {#own}\n[a](#own)", "# Über uns {#own}\n[a](#own)"),
        ("[a](other.md#help) [b](#helpers) [c](#) `[d](#help)`", None),
        ("```\n[a](#help)\n```\n\n    [a](#help)", None),
    ],
)
def test_a_link_to_a_heading_follows_it(source, expected, end):
    def translated(text):
        return re.sub("|".join(HEADINGS), lambda found: HEADINGS[found[0]], text)

    start = "# Getting started\n## Help\n## Support\n## Help\n\n"
    found = through(f"{start}{source}\n".replace("\n", end), "markdown", translated)
    assert found == f"{translated(start)}{expected or source}\n".replace("\n", end)
