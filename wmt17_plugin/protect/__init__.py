"""What happens to a line before the search and after it, so that none of its content is lost.

    line → typography → sentences → protected spans → source variants → search → check → line

A *protected span* is text that must come through, such as a number, an address or a glossary's
term. A *source variant* is a sentence as the model reads it. The first variant is the sentence as
it stands. If its translation fails the check, the model gets a second one, with a *placeholder* for
each span. What is still missing then is put in where the attention says. A *mark* is a span that
the model never reads, such as a tag. Marks are put back last, into the whole line.

`Pipeline` does all this, for every command that translates raw text.

The first rule is to do no harm. No list can tell us every right translation, so nothing here knows
a language's words. The evidence comes from the model: its dictionary, attention and confidence.
"""
