"""Training a model folder's network on a few pairs. Our own needs no fairseq for that."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.streaming import chunks, with_progress
from wmt17_plugin.nn.network import Parts
from wmt17_plugin.nn.packing import Packing
from wmt17_plugin.text.encoder import rejection_reason
from wmt17_plugin.text.faithful.pipeline import Rules
from wmt17_plugin.text.faithful.source import LONGEST_SENTENCE
from wmt17_plugin.translation.checkpoints import task_of
from wmt17_plugin.translation.defaults import CLIP_NORM, LINES_AT_ONCE
from wmt17_plugin.translation.dictionary import EOS, PAD
from wmt17_plugin.translation.folder import ModelFolder, choose_device, load_with_fairseq
from wmt17_plugin.translation.manifest import CHECKPOINT
from wmt17_plugin.translation.translator import Translator

Example = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Schedule:
    lr: float
    epochs: int
    batch_size: int
    seed: int


def longest_trainable(folder: ModelFolder) -> int:
    """The most pieces that a side of a pair may have."""
    if folder.is_ours:
        return LONGEST_SENTENCE
    stock = load_with_fairseq([folder])
    if not stock.is_trained_on_plain_pairs(
        (len(folder.source.symbols), len(folder.target.symbols))
    ):
        raise UserError(
            f"{folder.path} needs the training of its own task, {task_of(folder.checkpoint)}. "
            f"Use fairseq-train --finetune-from-model {folder.path / CHECKPOINT}."
        )
    return int(min(LONGEST_SENTENCE, stock.most_pieces))


def training_pairs(
    texts: Sequence[Sequence[Sequence[str]]], folder: ModelFolder, longest: int, device: str | None
) -> Iterator[tuple[str, ...]]:
    """Each text is a source and its translation, or only a source, which the model translates.

    It translates sentence by sentence, so that an over-long line is not left out of training.
    """
    for sides in texts:
        if len(sides) == 2:
            yield from zip(*sides, strict=True)
    translator, pipeline = (
        Translator(folder.path, device=device),
        folder.pipeline(Rules(longest=longest)),
    )
    lines = (line for sides in texts if len(sides) == 1 for line in sides[0])
    split = (pipeline.prepare(line).sentences for line in with_progress(lines, "translating"))
    for window in chunks((each.text for line in split for each in line), LINES_AT_ONCE):
        yield from zip(window, translator.translate(window), strict=True)


def encode_examples(
    pairs: Iterable[Sequence[str]], folder: ModelFolder, longest: int
) -> tuple[list[Example], Counter[str]]:
    """The pairs that are fit for training, and how many were left out for each reason."""
    encoders, examples = folder.encoders(), []
    left_out: Counter[str] = Counter()
    for pair in pairs:
        sides = [encoder.encode(line) for encoder, line in zip(encoders, pair, strict=True)]
        if reason := rejection_reason(sides, longest, encoders):
            left_out[reason] += 1
        else:
            source, target = folder.source.sentence(sides[0]), folder.target.sentence(sides[1])
            examples.append((torch.tensor(source), torch.tensor(target)))
    return examples, left_out


def fine_tune(
    folder: ModelFolder,
    examples: Sequence[Example],
    schedule: Schedule,
    precision: str,
    device_name: str | None,
) -> dict[str, Any]:
    """The paper's SGD, as `fairseq-train --sentence-avg --clip-norm 5`. Returns a checkpoint."""
    device = choose_device(device_name)
    network, loss = _trainable(folder, precision, device)
    parameters = list(network.train().parameters())
    for parameter in parameters:
        parameter.data = parameter.data.clone()  # the checkpoint's own tensors stay as they are
    torch.manual_seed(schedule.seed)
    batches = list(_batches(examples, schedule))
    for batch in with_progress(batches, "training", len(batches), unit="updates"):
        network.zero_grad()
        (loss(*zip(*batch, strict=True)) / len(batch)).backward()
        if not torch.nn.utils.clip_grad_norm_(parameters, CLIP_NORM).isfinite():
            raise UserError("Training diverged. Try a lower --lr.")
        with torch.no_grad():
            for parameter in parameters:
                if parameter.grad is not None:
                    parameter.sub_(parameter.grad, alpha=schedule.lr)
    weights = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
    versions = folder.checkpoint["model"] if folder.is_ours else {}  # which `Network` lacks
    return folder.checkpoint | {"model": versions | weights}


def _trainable(
    folder: ModelFolder, precision: str, device: torch.device
) -> tuple[nn.Module, Callable[[Sequence[Tensor], Sequence[Tensor]], Tensor]]:
    """The network, and its summed loss on some sources and their targets."""
    if folder.is_ours:
        network = folder.network(precision, device)
        return network, partial(_loss, network.parts, device)
    stock = load_with_fairseq([folder])
    autocast = torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")
    return stock.models[0].to(device), autocast(stock.loss)


def _batches(examples: Sequence[Example], schedule: Schedule) -> Iterator[list[Example]]:
    generator = random.Random(schedule.seed)
    for _ in range(schedule.epochs):
        shuffled = generator.sample(examples, len(examples))
        shuffled.sort(key=lambda example: (len(example[0]), len(example[1])))
        batches = list(chunks(shuffled, schedule.batch_size))
        yield from generator.sample(batches, len(batches))


def _loss(parts: Parts, device: torch.device, *sides: Sequence[Tensor]) -> Tensor:
    source, target = (pad_sequence(list(side), True, PAD).to(device) for side in sides)
    previous = torch.cat([torch.full_like(target[:, :1], EOS), target[:, :-1]], 1)
    packing = Packing.of(target != PAD)
    features, _ = parts.decoder(previous, packing, parts.encoder(source, source == PAD))
    return -parts.output.target_log_probs(features, packing.pack(target), False)[0].sum()
