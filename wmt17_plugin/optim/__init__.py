"""What steers a training, in code that needs no fairseq.

`schedule` has the learning rate's formulas and `muon` an optimizer. `divergence` decides when a
training has diverged and how far it is rolled back, and `save_dir` does that to its checkpoints.
"""
