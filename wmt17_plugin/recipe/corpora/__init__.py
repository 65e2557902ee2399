"""From the files that a config names to clean copies under fixed names in WORK/corpus.

The scripts see only the copies, so no user's path or way of saving a file reaches fairseq. Stages
depend on the copies' content, so touching or recompressing an input repeats no work. Each corpus
has a *role*, such as `parallel`, `valid` or `mono-de`, and each role has one copy for a language.
"""
