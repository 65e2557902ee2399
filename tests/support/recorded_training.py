"""recorded_training.py FILE ARGUMENT...: fairseq-train, which saves what each rank did."""

import os
import sys

import torch
from fairseq.trainer import Trainer
from fairseq_cli.train import cli_main

path = f"{sys.argv.pop(1)}.{os.environ.get('RANK', 0)}"
updates = []


def clip_grad_norm(trainer, norm, stock=Trainer.clip_grad_norm):
    """By now the gradients are summed over the ranks."""
    pairs = trainer.task.dataset("train")
    update = {
        "rate": trainer.optimizer.get_lr(),
        "gradients": {name: p.grad.clone() for name, p in trainer.model.named_parameters()},
        "selection": [pairs[row]["source"].tolist() for row in range(len(pairs))],
    }
    updates.append(update)
    return stock(trainer, norm)


Trainer.clip_grad_norm = clip_grad_norm
cli_main()
torch.save(updates, path)
