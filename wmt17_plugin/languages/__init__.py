"""Languages: which one a code names, which one a text is in, and how each writes numbers."""
