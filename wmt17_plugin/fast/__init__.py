"""The tuned path: subclasses of the plain modules, with the same parameters and results.

Nearly all of its time is in matrix products, so it makes them few, large and pre-packed.
`fast/self_check.py` holds it to the plain modules whenever a model is built.

Left out on purpose: sparse embedding gradients, since fairseq's clipping needs dense ones; huge
pages, which fault in more slowly in a virtual machine; a compiled cell, which gains a few percent
and ties an install to one torch; and MKL's packed weights, which serve one count of rows. A table
of every word's embedding gates would take 480 MB at the paper's size, so each batch makes its own.
"""
