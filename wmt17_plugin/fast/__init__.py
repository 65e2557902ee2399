"""The tuned twin of `wmt17_plugin.model`: subclasses with the same parameters and results.

Nearly all of a model's time goes into matrix products, so these make them few, large and packed
beforehand (`precision`). The LSTM's loops have their backward passes written out, so that each
weight's gradient is one product after the loop (`cell`, `encoder`, `teacher_forcing`). On a GPU a
step of the decoder is replayed from a CUDA graph (`graphs`). `network` builds a model from these
modules, after checking them against the plain ones.

Left out on purpose: sparse embedding gradients, since fairseq's clipping needs dense ones; huge
pages, which fault in more slowly in a virtual machine; a compiled cell, which gains a few percent
and ties an install to one torch; and MKL's packed weights, which serve one count of rows. A table
of every word's embedding gates would take 480 MB at the paper's size, so each batch makes its own.
"""
