import lxml.etree
import pytest
from documents import on_text, opened, shouting, through

from wmt17_plugin import UserError
from wmt17_plugin.languages.codes import Side

REVIEW = 'state="needs-review-translation" state-qualifier="mt-suggestion"'


def version_1(units):
    return (
        '<?xml version="1.0"?>\n<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">\n'
        f"<file original='ä' source-language='en-US' target-language='de'><body>\n{units}</body></file></xliff>"
    )


def version_2(segment, target_lang=' trgLang="de"'):
    return (
        f'<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en"{target_lang}>'
        f'<x:file id="f"><x:unit id="u">{segment}</x:unit></x:file></x:xliff>'
    )


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        ("One &amp;\n two", "", "ONE &amp; TWO"),
        ("<![CDATA[a < b]]>", "<target/>", "A &lt; B"),
        ("One", '<target state="new">One</target>', "ONE"),
        (
            'Say <g id="1">it</g> <bpt id="2">&lt;b></bpt>to<ept id="2">&lt;/b></ept> <x id="3"/>.',
            "<target> </target>",
            'SAY <g id="1">IT</g> <bpt id="2">&lt;b></bpt>TO<ept id="2">&lt;/b></ept> <x id="3"/>.',
        ),
        ('Use <mrk mtype="protected">it</mrk>', "", 'USE <mrk mtype="protected">it</mrk>'),
        ("123", "", "123"),
        ('Hi <x id="1"/>', '<target><x id="1"/></target>', 'HI <x id="1"/>'),
    ],
)
def test_a_missing_target_is_filled_in_and_marked(source, old, new):
    unit = f'<trans-unit id="1"><source>{source}</source>{{}}<note>keep</note></trans-unit>'
    found = through(version_1(unit.format(old)), "xliff", shouting)
    assert found == version_1(unit.format(f"<target {REVIEW}>{new}</target>"))


KEPT = version_1(
    """<trans-unit id="1"><source>One <g id="1">cat</g></source><target>Eine Katze</target></trans-unit>
    <trans-unit id="2"><source>Two</source><target state="needs-review-translation">Zwo</target></trans-unit>
    <trans-unit id="3"><source>OK</source><target state="final">OK</target>
      <alt-trans><source>Other</source><target/></alt-trans></trans-unit>
    <group translate="no"><trans-unit id="4"><source>Keep</source></trans-unit></group>"""
)


def test_what_is_translated_or_marked_not_to_be_stays():
    assert through(KEPT, "xliff", shouting) == KEPT


def test_its_pairs_are_those_that_need_no_review():
    assert list(opened(KEPT, "xliff").lines(Side("en"))) == ["One cat", "Two", "OK"]
    assert list(opened(KEPT, "xliff").lines(Side("de"))) == ["Eine Katze", "", "OK"]


@pytest.mark.parametrize("first", ["", "Eins."])
def test_each_sentence_that_a_cat_tool_has_marked_is_a_segment(first):
    marked = '<g id="1"><mrk mtype="seg" mid="1">{}</mrk></g> <mrk mtype="seg" mid="2">{}</mrk>'
    unit = f"<trans-unit><source>One. Two.</source><seg-source>{marked.format('One.', 'Two.')}</seg-source>{{}}</trans-unit>"
    text = version_1(unit.format(f"<target>{marked.format(first, '')}</target>" if first else ""))
    target = f"<target {REVIEW}>{marked.format(first or 'ONE.', 'TWO.')}</target>"
    assert through(text, "xliff", shouting) == version_1(unit.format(target))
    assert list(opened(text, "xliff").lines(Side("de"))) == [first, ""]


def test_version_2_gets_its_state_its_language_and_its_codes():
    codes = '<x:pc id="1">{}</x:pc>\n<x:sc id="2"/>{}<x:ec startRef="2"/> <x:ph id="3"/>'
    source = f'<x:source xml:space="preserve">{codes.format("one", "two")}</x:source>'
    target = f'<x:target xml:space="preserve">{codes.format("ONE", "TWO")}</x:target>'
    marked = '<x:segment state="initial" subState="wmt17:needs-review">'
    found = through(version_2(f"<x:segment>{source}</x:segment>", ""), "xliff", shouting)
    assert found == version_2(f"{marked}{source}{target}</x:segment>")


def test_a_placeholder_is_a_word_only_where_it_stands_alone():
    given, source = [], 'Hello <x id="1"/>, <x id="2"/>come<x id="3"/>'
    text = version_1(f"<trans-unit><source>{source}</source></trans-unit>")
    through(text, "xliff", lambda line: given.append(line) or line)
    assert given == ["Hello <x1>, <x3/>come<x5/>"]


def test_what_the_model_writes_stays_text():
    text = version_1("<trans-unit><source>One</source></trans-unit>")
    found = through(text, "xliff", on_text(lambda _: "<g>&amp;]]>"))
    assert lxml.etree.fromstring(found.encode()).findtext(".//{*}target") == "<g>&amp;]]>"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (version_1("<trans-unit><source>A & B</source></trans-unit>"), "line 4: not valid XML"),
        (version_1("")[:-5], "line 4: not valid XML"),
        (version_1("<group>" * 200), "line 4: elements are nested"),
        ('<!DOCTYPE a [\n<!ENTITY b "c">]><xliff/>', "line 2: the entity b"),
        ("\n<tmx/>", "line 2: XLIFF begins with"),
        ("", "line 1: not valid XML"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(text, message):
    with pytest.raises(UserError, match=message):
        through(text, "xliff", shouting)
