"""The repairs that fairseq 0.12.2 needs to run today, each with its reason."""
