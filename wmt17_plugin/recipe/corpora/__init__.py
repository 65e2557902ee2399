"""From the corpora and models that a config names to the copies in a work folder."""
