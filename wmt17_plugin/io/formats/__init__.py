"""Readers of corpora that are not plain text. Each yields one side, a segment at a time."""
