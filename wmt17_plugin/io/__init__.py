"""Reading and writing files.

`segments` reads a user's corpus in any format, on top of `lines`, `tables` and `xml_corpora`.
`storage` writes a file whole or not at all, and `outputs` says whether one may be replaced.
"""
