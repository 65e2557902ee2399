"""What is around us: the installed packages, and the machine.

`installer` checks the packages and commands that we need, and adds fairseq where it is missing.
`machine` finds the memory and the GPUs that really work, by running `gpu_trial` in another process.
Only that one imports torch.
"""
