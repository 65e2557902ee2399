"""Finding a translation with our model, for `wmt17 translate` and fairseq's commands alike.

`beam_search` has the one search, and `beams` its hypotheses and what it asks of a backend. It may
score only a `shortlist` of words, and may forbid the loops that `repetition` defines. The backends
are in `runtime` for a CPU, and in `fast` for a GPU. Nothing here needs torch.
"""
