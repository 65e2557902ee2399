"""Adapting a model folder: from the texts, through a training, to the model that is kept."""

import logging
import random
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from wmt17_plugin.adaptation import guarded, plain_sgd
from wmt17_plugin.adaptation.learner import Example, example_of, learner_for
from wmt17_plugin.adaptation.other_text import Drift, Replay, made_up
from wmt17_plugin.adaptation.outcome import Outcome
from wmt17_plugin.adaptation.pairing import require_paired
from wmt17_plugin.adaptation.request import Request, Texts
from wmt17_plugin.adaptation.sentence_pairs import MOST_HELD_OUT, Pair, PairEncoder, held_out
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import staged, text_digest
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.text.model import TEXT_MODEL
from wmt17_plugin.translation.choosing import UNCHANGED, best_rate, validation_bleu
from wmt17_plugin.translation.export import export_model
from wmt17_plugin.translation.folder import ModelFolder, choose_device
from wmt17_plugin.translation.manifest import Manifest
from wmt17_plugin.translation.search_file import SEARCH_FILE, Search
from wmt17_plugin.translation.translator import Translator
from wmt17_plugin.translation.user_plugin import import_user_dir

logger = logging.getLogger(__name__)

_FEWEST_REPLAYED, _MOST_REPLAYED = 500, 20_000  # sentences of other text
_REPLAY_BATCH = 8  # at least
_MEASURED, _MEASURED_SEED = 300, 2**32  # no --seed is that high, so none of them is replayed


class Adaptation:
    def __init__(self, request: Request, texts: Texts, on_step: Callable[[str], object]) -> None:
        self._request, self._texts, self._on_step = request, texts, on_step
        self._folder, self._device = ModelFolder.open(request.model), choose_device(request.device)
        if request.user_dir:
            import_user_dir(request.user_dir)
        self._learner = learner_for(self._folder, request.precision, self._device)
        self._learner.own_its_weights()
        self._encoder = PairEncoder(self._folder, self._learner.most_pieces)
        self._valid = texts.valid.sides if texts.valid else None
        self._search = request.search or Search.of(request.model)

    def require_paired_lines(self) -> None:
        for text in self._texts.all:
            if text.has_references:
                require_paired(text, self._folder, self._learner)

    def run(self, manifest: Manifest | None = None) -> Outcome:
        """Write the new folder. Its `manifest` is by default the old one, with the new text."""
        request, old = self._request, self._folder.manifest
        seen = sorted({*old.seen_text, *self._texts.digests})
        if self._valid and text_digest(self._valid[1]) in seen:
            logger.warning("The model is trained on these references, so its BLEU means nothing.")
        outcome = self._at_given_rates() if request.rates else self._guarded()
        if not manifest:
            manifest = replace(old, phase="adapted", seen_text=seen) if outcome.is_changed else old
        state = self._learner.checkpoint() if outcome.is_changed else self._folder.checkpoint
        with staged(request.out) as temporary:
            self._write(state, manifest, temporary)
        return outcome

    def _guarded(self) -> Outcome:
        request, learner = self._request, self._learner
        real, own, left_out = self._pairs()
        if self._texts.valid:
            lines = list(zip(*self._texts.valid.sides, strict=True))
            aside = self._fit(lines[:: 1 + len(lines) // MOST_HELD_OUT], Counter())
        elif aside := held_out(real, request.seed):
            self._valid = list(zip(*(pair.texts for pair in aside), strict=True))
            sources = set(self._valid[0])
            real = [pair for pair in real if pair.texts[0] not in sources]
            self._on_step(f"Holding out {len(aside)} pairs")
        elif real:
            self._on_step("Too few pairs to hold any out. Give --valid to measure the gain.")
        examples = self._examples([*real, *own], left_out)

        rng = random.Random(request.seed)
        size = request.batch_size or guarded.batch_size_for(len(examples))
        # What a model gains from its own output is mostly confidence, which a replay would undo.
        replay = self._replay(len(examples), size, rng) if real else None
        drift = self._drift()
        training = guarded.GuardedTraining(learner, examples, size, replay, drift, rng)
        torch.manual_seed(request.seed)
        if real and aside:
            measured = [example_of(self._folder, pair.pieces) for pair in aside]
            result = training.by_loss_on(measured, request.epochs, self._on_step)
        else:
            result = training.blind(request.epochs)
        learner.set_weights(result.weights)
        if not self._valid:
            return Outcome(True, drift())
        bleu = {UNCHANGED: self._bleu(request.model), result.rate: self._bleu_of_learner()}
        is_better = best_rate(bleu) != UNCHANGED
        return Outcome(is_better, drift(), bleu[UNCHANGED], bleu[result.rate], self._measured_on())

    def _at_given_rates(self) -> Outcome:
        """One rate is obeyed. Several are a choice, and so is the model as it is."""
        request, learner = self._request, self._learner
        real, own, left_out = self._pairs()
        examples, old = self._examples([*real, *own], left_out), learner.weights()
        drift = self._drift()
        bleu: dict[float, float] = {}
        best, causes = old, {}
        for lr in request.rates:
            learner.set_weights(old)
            try:
                schedule = lr, request.epochs, request.batch_size, request.seed
                plain_sgd.train(learner, examples, *schedule)
            except plain_sgd.Diverged as cause:
                causes[lr] = cause
                continue
            bleu[lr] = self._bleu_of_learner() if self._valid else 0.0
            best = learner.weights() if best_rate(bleu) == lr else best
        if not bleu:
            raise UserError(
                f"Training diverged at --lr {min(causes):g}: {causes[min(causes)]}. No model is "
                "written. Leave out --lr, or give a lower one."
            )
        learner.set_weights(best)
        if not self._valid:
            return Outcome(True, drift())
        before, after = self._bleu(request.model), max(bleu.values())
        outcome = Outcome(True, drift(), before, after, self._measured_on())
        if len(request.rates) > 1:
            is_better = best_rate(bleu | {UNCHANGED: before}) != UNCHANGED
            by_rate = {lr: bleu.get(lr) for lr in request.rates}
            return replace(outcome, is_changed=is_better, by_rate=by_rate)
        if round(after, 2) < round(before, 2):
            logger.warning("The model got worse. Keep %s, or leave out --lr.", request.model)
        return outcome

    def _drift(self) -> Drift:
        return Drift(self._learner, made_up(self._folder, _MEASURED, _MEASURED_SEED, self._device))

    def _replay(self, pairs: int, batch_size: int, rng: random.Random) -> Replay:
        count = min(max(pairs, _FEWEST_REPLAYED), _MOST_REPLAYED)
        other = made_up(self._folder, count, self._request.seed, self._device)
        teacher = learner_for(self._folder, self._request.precision, self._device)
        return Replay(teacher, other, max(batch_size // 2, _REPLAY_BATCH), rng)

    def _pairs(self) -> tuple[list[Pair], list[Pair], Counter[str]]:
        """Those with references, those with the model's own translation, and what is left out."""
        texts, left_out = self._texts.training, Counter[str]()
        rows = (row for t in texts if t.has_references for row in zip(*t.sides, strict=True))
        real = self._fit(with_progress(rows, "reading"), left_out)
        lines = [line for text in texts if not text.has_references for line in text.sides[0]]
        return real, self._fit(self._translated(lines), left_out), left_out

    def _translated(self, lines: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Sentence by sentence, so that each is paired with its own translation."""
        if sentences := [text for line in lines for text in self._encoder.sentences(line)]:
            search, device = asdict(self._search), self._request.device
            translator = Translator(self._folder.path, **search, device=device)
            found = translator.translate(with_progress(sentences, "translating", len(sentences)))
            yield from zip(sentences, found, strict=True)

    def _fit(self, rows: Iterable[Sequence[str]], left_out: Counter[str]) -> list[Pair]:
        pairs = []
        for pair in (pair for row in rows if any(row) for pair in self._encoder.pairs(*row)):
            if reason := self._encoder.rejection_reason(pair):
                left_out[reason] += 1
            else:
                pairs.append(pair)
        return pairs

    def _examples(self, pairs: Sequence[Pair], left_out: Counter[str]) -> list[Example]:
        reasons = ", ".join(f"{count} {reason}" for reason, count in left_out.items()) or "none"
        if not pairs:
            raise UserError(
                f"No pair is fit for training (left out: {reasons}). Give sentences in the "
                "model's languages."
            )
        self._on_step(f"Training on {len(pairs)} pairs; left out: {reasons}")
        return [example_of(self._folder, pair.pieces) for pair in pairs]

    def _measured_on(self) -> str:
        assert self._valid
        valid = self._texts.valid
        return str(valid.paths[1]) if valid else f"{len(self._valid[0])} held-out pairs"

    def _bleu(self, model: Path) -> float:
        assert self._valid
        return validation_bleu(
            model, self._valid[0], self._valid[1], self._search, self._request.device
        )

    def _bleu_of_learner(self) -> float:
        """Through a folder, so that it is the BLEU of what `wmt17 translate` will write."""
        parent = self._request.out.resolve().parent  # a small /tmp may not hold a model
        parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=parent) as scratch:
            self._write(self._learner.checkpoint(), self._folder.manifest, Path(scratch, "model"))
            return self._bleu(Path(scratch, "model"))

    def _write(self, state: dict[str, Any], manifest: Manifest, folder: Path) -> None:
        old = self._folder.path
        export_model(state, old / TEXT_MODEL, old, manifest, folder)
        if (old / SEARCH_FILE).exists() and not self._request.search:
            shutil.copyfile(old / SEARCH_FILE, folder / SEARCH_FILE)
