"""Moore-Lewis data selection. No torch, no fairseq."""
