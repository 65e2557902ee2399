"""The cost of a training step with factored_cross_entropy, against the stock criterion.

Usage: python benchmarks/factored_loss.py DATA_BIN --arch ARCH [other flags of fairseq-train]
"""

import time
from itertools import islice
from statistics import median

import torch
from fairseq import options, tasks
from fairseq.criterions import CRITERION_REGISTRY
from fairseq.dataclass.utils import convert_namespace_to_omegaconf

import wmt17_plugin

BATCHES, BATCH_SIZE, REPEATS = 8, 64, 5
CRITERIA = ("label_smoothed_cross_entropy", "factored_cross_entropy")


def main() -> None:
    wmt17_plugin.register()
    torch.set_num_threads(1)
    cfg = convert_namespace_to_omegaconf(options.parse_args_and_arch(options.get_training_parser()))
    task = tasks.setup_task(cfg.task)
    model = task.build_model(cfg.model)
    task.load_dataset("train")
    epoch = task.get_batch_iterator(task.dataset("train"), max_sentences=BATCH_SIZE)
    batches = list(islice(epoch.next_epoch_itr(), BATCHES))

    def seconds(name: str, smoothing: float) -> float:
        criterion = CRITERION_REGISTRY[name](task, True, smoothing)
        start = time.perf_counter()
        for batch in batches:
            model.zero_grad()
            criterion(model, batch)[0].backward()
        return time.perf_counter() - start

    for smoothing in (0.0, 0.1):
        rounds = [[seconds(name, smoothing) for name in CRITERIA] for _ in range(REPEATS + 1)]
        ratios = [stock / ours for stock, ours in rounds[1:]]  # the first round warms up
        print(
            f"label smoothing {smoothing}: {median(ratios):.2f} times as fast "
            f"({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
