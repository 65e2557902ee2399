"""What fairseq 0.12.2 needs to run today, whatever the model. Each repair has its reason.

`wmt17_startup` lets fairseq be imported at all, `patches` repairs it once it is loaded, and
`safe_loading` lets torch open its checkpoints. The hooks for our own features are not here, but in
`plugin/patches.py`.
"""
