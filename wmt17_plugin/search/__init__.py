"""Beam search, ensembles, repetition and the shortlist."""
