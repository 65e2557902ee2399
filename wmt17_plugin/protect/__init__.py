"""What happens to a line before the search and after it, so that none of its content is lost.

    line → typography → sentences → spans → readings → (the search) → drafts → marks put back

A *span* is text that must come through, such as a number, an address or a glossary's term. A
*reading* is a sentence as the model gets it: as it stands at first, and with a *stand-in* for each
span if that translation fails the check. A *mark* is a span that the model never reads, such as a
tag. `Pipeline` is the way in, for every route that translates raw text.

The first rule is to do no harm. No list can tell us every right translation, so nothing here knows
a language's words. The evidence comes from the model: its dictionary, attention and confidence.
"""
