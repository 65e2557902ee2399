"""Reading and writing files.

`lines`, `tables` and `xml_corpora` read users' text, for `corpus.segments`, which tells its format.
`storage` writes a file whole or not at all, and `outputs` says whether one may be replaced.
"""
