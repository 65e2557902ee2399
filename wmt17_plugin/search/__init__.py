"""Finding a translation with our model, for `wmt17 translate` and fairseq's commands alike.

`beam_search` has the search and its `Searcher`. It runs the models through `ensemble`, may score
only a `shortlist` of words, and may forbid the loops that `repetition` defines.
"""
