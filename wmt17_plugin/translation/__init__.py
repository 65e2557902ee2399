"""Model folders: making them from checkpoints, and translating with them.

A model folder holds a checkpoint, its two dictionaries, a text model and a manifest, and translates
raw text wherever it is copied. `export` writes one and `folder` opens and checks one. `backends`
loads it as a `Model`: from its graphs, or else through `networks`, which needs torch. `translator`
takes lines through the text model and that model's search.
"""
