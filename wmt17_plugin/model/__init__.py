"""The paper's network, in torch alone.

Shapes: B sentences, S source and T target positions, N real (unpadded) positions, L layers,
H hidden units, W lowercased words, V cased dictionary entries, C cases.
"""
