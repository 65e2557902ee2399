from documents import shouting, through

TEXT = """\
A title
-------

  This sentence is wrapped at a dash
- as here - and at a number, as in
12. It goes on.

The list:
- an item that goes
  on below
- another
"""


def test_paragraphs_and_items_are_translated_whole():
    given = []
    assert through(TEXT, "paragraphs", lambda line: given.append(line) or line) == TEXT
    assert given == [
        "A title",
        "This sentence is wrapped at a dash - as here - and at a number, as in 12. It goes on.",
        "The list:",
        "- an item that goes on below",
        "- another",
    ]


def test_a_translation_is_wrapped_as_the_source_was():
    found = through(TEXT, "paragraphs", lambda x: shouting(x) + " AND SO ON" * ("below" in x))
    assert found == TEXT.upper().replace("AS IN\n12.", "AS IN\n12.").replace(
        "GOES\n  ON BELOW", "GOES ON BELOW AND\n  SO ON"
    )


def test_a_list_needs_no_colon():
    assert (
        through("To buy\n- red tea\n- figs", "paragraphs", shouting) == "TO BUY\n- RED TEA\n- FIGS"
    )
