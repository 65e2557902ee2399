"""What the phase scripts do between their fairseq commands, through `wmt17 step`."""
