"""From raw lines to pieces and back. No torch, no fairseq."""
