"""The recipe: its config, corpora, stages and report. No torch, no fairseq."""
