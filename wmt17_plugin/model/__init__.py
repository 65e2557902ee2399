"""The paper's network in plain torch, written to be read beside Deng et al. (2017).

`embedding` turns a subword into the vectors of its lowercased form and of its case. `encoder` reads
the source with two LSTM stacks, one in each direction. `decoder` is an LSTM stack with input
feeding, which looks at the source through `attention`. `output` predicts the next lowercased word
and then its case. `network` puts them together, with the sizes in `options`.

This is the reference implementation. `wmt17_plugin.fast` computes the same, faster.

A dictionary *entry* is a cased subword, and a *word* is the lowercased form that its casings share.
Shapes: B sentences, S source and T target positions, N real (unpadded) positions, R hypotheses,
L layers, H hidden units, W words, V entries, C cases.
"""
