"""`wmt17 back-translate`: the recipe's back-translation, for a model and a data-bin of one's own.

As in the recipe, a model's `src` is the language that it writes, which is the new pairs' source,
and `tgt` is that of the real text. `wmt17 forward-translate` differs only in its last stage, which
turns the pairs round. `Plan.languages` are the pairs' own.
"""
