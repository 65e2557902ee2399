"""Faults for a training to meet. As a script: faults.py 'CALL' ARGUMENT... is fairseq-train."""

import os
import sys

import torch
from fairseq.tasks import FairseqTask


def _before_each_update(action):
    stock = FairseqTask.train_step

    def train_step(task, sample, model, criterion, optimizer, update_num, **options):
        action(model, optimizer, update_num + 1)
        return stock(task, sample, model, criterion, optimizer, update_num, **options)

    FairseqTask.train_step = train_step


def spoil(update, at_rate, factor=torch.nan):
    """Multiply the weights at that update, unless the learning rate is below `at_rate`."""

    def action(model, optimizer, number):
        if number == update and optimizer.get_lr() >= at_rate:
            for weights in model.parameters():
                weights.data.mul_(factor)

    _before_each_update(action)


def lack_memory(*batches, rank=0):
    """In these of the batches that this process meets, which count from 1."""
    met = []

    def action(*_):
        met.append(None)
        if len(met) in batches and int(os.environ.get("RANK", 0)) == rank:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")

    _before_each_update(action)


if __name__ == "__main__":
    from fairseq_cli.train import cli_main

    eval(sys.argv.pop(1))
    cli_main()
