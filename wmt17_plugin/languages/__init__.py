"""What we need to know of languages.

`codes.py` tells which language a code or a name means, `identifier.py` which one a text is in, and
`conventions.py` how each writes numbers and units.
"""
