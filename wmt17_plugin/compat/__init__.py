"""Every patch that fairseq 0.12.2 needs from us, each with its reason."""
