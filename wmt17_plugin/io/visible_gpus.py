"""The variable that tells a process which GPUs it may use."""

VISIBLE = "CUDA_VISIBLE_DEVICES"
NO_GPU = ("", "-1", "NoDevFiles")  # its values that hide them all; the last is Slurm's
