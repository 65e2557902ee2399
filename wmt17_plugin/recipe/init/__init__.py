"""`wmt17 init`: from a corpus, a machine and a time to a config."""
