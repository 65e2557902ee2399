"""`wmt17 back-translate`: the recipe's back-translation, for a model and a data-bin of one's own.

As in the recipe, `src` is the language that the model writes, which is the new pairs' source, and
`tgt` is that of the real text.
"""
