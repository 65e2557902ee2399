"""Moore-Lewis data selection: choosing the lines of a corpus that are closest to a domain.

One n-gram language model learns from in-domain text, and another from a sample of the corpus. A
line is close to the domain if the first finds it likelier than the second does. Needs no torch.

`files` is `wmt17 select`. The recipe selects through `plugin/tasks.py` instead, as fairseq loads
the data, and there from the parallel and the synthetic text separately.
"""
