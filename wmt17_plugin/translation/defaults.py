"""Figures that the commands need before they import torch, such as the defaults in their help."""

BEAM = 5
PIECES_AT_ONCE = 2500  # of the sources in a batch, with their padding
LINES_AT_ONCE = 2048  # so many are sorted by length together, and then cut into batches
# A translation ends after A × the source's pieces + B at the latest.
MAX_LEN_A, MAX_LEN_B = 2, 10
