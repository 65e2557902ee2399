"""The tuned path: subclasses of the plain modules, with the same parameters and results.

Nearly all of its time is in matrix products, so it makes them few, large and pre-packed.
`nn/self_check.py` holds it to the plain modules whenever a model is built.
"""
