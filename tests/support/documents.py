"""Translating documents with made-up translators, and judging them by other programs' parsers."""

import re
import shutil
import subprocess
from urllib.parse import unquote

import lxml.html
import pytest
from markdown_it import MarkdownIt

from wmt17_plugin.documents.files import FORMATS, PARAGRAPHS, DocumentFile
from wmt17_plugin.io.lines import TextFile

needs_msgfmt = pytest.mark.skipif(not shutil.which("msgfmt"), reason="gettext is not installed")
_CODE = r"(</?x+\d+/?>|%[\w$()]+|\{\w*\}|\n)"


def opened(data, kind, encoding="utf-8"):
    data = data.encode() if isinstance(data, str) else data
    return DocumentFile(TextFile(None, encoding, content=data), FORMATS.get(kind, PARAGRAPHS), "de")


def through(data, kind, translate, encoding="utf-8"):
    """The document, with each line translated by `translate`. It is bytes if `data` is."""
    found = opened(data, kind, encoding).translated(lambda lines: map(translate, lines))
    return found.decode() if isinstance(data, str) else found


def on_text(change):
    """A translator that changes the text between tags and variables, as ours does."""
    return lambda line: "".join(
        part if n % 2 or not part.strip() else change(part)
        for n, part in enumerate(re.split(_CODE, line))
    )


shouting = on_text(str.upper)


def html_structure(text):
    """Each element with its attributes, and the text of code."""
    return [
        (str(x.tag), sorted(x.attrib.items()), x.text_content() if x.tag in ("code", "pre") else "")
        for x in lxml.html.document_fromstring(f"<p>start</p>{text}").iter()
        if isinstance(x.tag, str)
    ]


def as_html(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


def with_numbered_anchors(page):
    """The page, with the heading's number in each link that GitHub would lead to a heading."""
    tree, anchors = lxml.html.document_fromstring(page), []
    for heading in tree.iter("h1", "h2", "h3", "h4", "h5", "h6"):
        anchors.append(
            "#" + re.sub(r"[^\w -]", "", heading.text_content().lower()).replace(" ", "-")
        )
    anchors = [f"{x}-{k}" if (k := anchors[:n].count(x)) else x for n, x in enumerate(anchors)]
    for link in tree.iter("a"):
        if (target := unquote(link.get("href", ""))) in anchors:
            link.set("href", f"heading {anchors.index(target)}")
    return lxml.html.tostring(tree, encoding="unicode")


def seen_text(text):
    return " ".join(lxml.html.document_fromstring(text).text_content().split())


def msgfmt_errors(catalogue):
    """What gettext says of it, once a translator has accepted every entry."""
    accepted = re.sub(r"(?m)^#, fuzzy(, )?", "#, ", catalogue).encode()
    command = ["msgfmt", "-c", "-o", "/dev/null", "-"]
    result = subprocess.run(command, input=accepted, capture_output=True, check=False)
    return result.stderr.decode() if result.returncode else ""


def emptied(catalogue):
    """The catalogue without its translations, by gettext's own tool."""
    command = ["msgfilter", "--keep-header", "-i", str(catalogue), "sed", "d"]
    return subprocess.run(command, capture_output=True, check=True).stdout.decode()
