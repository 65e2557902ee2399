"""Figures that the commands need before they import torch, such as the defaults in their help."""

BEAM = 5
PIECES_AT_ONCE = 2500  # of the sources in a batch, with their padding
HYPOTHESES_AT_ONCE = 512  # more would raise the peak of memory, and gain a CPU little
GPU_BATCH_FACTOR = 4  # times as large, which is still below fairseq-generate's default
LINES_AT_ONCE = 2048  # so many are sorted by length together, and then cut into batches
# A translation ends after A × the source's pieces + B at the latest.
MAX_LEN_A, MAX_LEN_B = 2, 10
