"""`wmt17 init`: from a corpus, a machine and a number of hours to a config.

`run.py` surveys the corpus and writes the config. `rule.py` chooses its settings, so that the
subwords to train on × the seconds for each, plus an overhead, fill the hours. `timing.py` measures
those seconds on this machine.
"""
