"""What is done to a corpus before training: checking, cleaning, encoding and sampling it.

Everything here streams its text, and needs no torch.
"""
