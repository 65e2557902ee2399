"""Adapting a model folder: from the texts, through a training, to the model that is kept."""

import logging
import random
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from wmt17_plugin.adaptation import training as guarded
from wmt17_plugin.adaptation import training as plain_sgd
from wmt17_plugin.adaptation.learner import Example, example_of, learner_for
from wmt17_plugin.adaptation.pairing import require_paired
from wmt17_plugin.adaptation.replay import Drift, Replay, made_up
from wmt17_plugin.adaptation.request import Outcome, Quality, Request, Texts
from wmt17_plugin.adaptation.training_data import Material, Pair, PairEncoder
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import remove, staged, temporary_name, text_digest
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.scoring.scorer import Scorer
from wmt17_plugin.text.model import TEXT_MODEL
from wmt17_plugin.translation.export import export_model
from wmt17_plugin.translation.folder import ModelFolder, choose_device
from wmt17_plugin.translation.manifest import SEARCH_FILE, Manifest, Search
from wmt17_plugin.translation.translator import Translator
from wmt17_plugin.translation.user_plugin import import_user_dir

logger = logging.getLogger(__name__)

_FEWEST_REPLAYED, _MOST_REPLAYED = 500, 20_000  # sentences of other text
_REPLAY_BATCH = 8  # at least
_MEASURED, _MEASURED_SEED = 300, 2**32  # no --seed is that high, so none of them is replayed
_ALARMING_DRIFT = 2 * guarded.MOST_DRIFT


class Adaptation:
    def __init__(self, request: Request, texts: Texts, on_step: Callable[[str], object]) -> None:
        self._request, self._texts, self._on_step = request, texts, on_step
        self._folder, self._device = ModelFolder.open(request.model), choose_device(request.device)
        if request.user_dir:
            import_user_dir(request.user_dir)
        self._learner = learner_for(self._folder, request.precision, self._device)
        self._learner.own_its_weights()
        self._search = request.search or Search.of(request.model)

    def require_paired_lines(self) -> None:
        for text in self._texts.all:
            if text.has_references:
                require_paired(text, self._folder, self._learner)

    def run(self, phase: str | None = None, seen: Sequence[str] | None = None) -> Outcome:
        """Write the new folder. The recipe names its `phase`, and what a changed model has seen."""
        request, old, valid = self._request, self._folder.manifest, self._texts.valid
        if valid and text_digest(valid.sides[1]) in old.seen_text:
            logger.warning("The model was trained on %s, so its BLEU means little.", valid.paths[1])
        encoder = PairEncoder(self._folder, self._learner.most_pieces)
        material = Material(self._texts, encoder, self._on_step)
        outcome = self._at_given_rates(material) if request.rates else self._guarded(material)
        state, manifest = self._folder.checkpoint, replace(old, phase=phase or old.phase)
        if outcome.is_changed:
            seen = seen or sorted({*old.seen_text, *self._texts.digests})
            state = self._learner.checkpoint()
            manifest = replace(old, phase=phase or "adapted", seen_text=[*seen])
        with staged(request.out) as temporary:
            self._write(state, manifest, temporary)
        return outcome

    def _guarded(self, material: Material) -> Outcome:
        """The document comes last: translated before the pairs are learnt, it would undo them."""
        request, drift, is_trained = self._request, self._drift(), False
        held_out = self._examples(material.hold_out(request.seed))
        if material.real or not material.document:
            material.announce(material.real)
            training = self._training(material.real, guarded.WITH_REFERENCES, drift)
            if held_out:
                is_trained = training.by_loss_on(held_out, request.epochs, self._on_step)
            else:
                training.blind(request.epochs)
                is_trained = True
            del training  # with its copies of the model
        if material.document:
            with self._learner_as_folder() if is_trained else nullcontext(request.model) as model:
                own = material.own(self._translate(model, material.document, "translating"))
            if own or not material.real:
                material.announce(own)
                further = self._drift() if is_trained else drift
                self._training(own, guarded.ON_OWN_OUTPUT, further).blind(request.epochs)
                is_trained = True
        if not material.valid_rows:
            return Outcome(True, drift())
        before = self._quality(request.model, material)
        after = self._quality_of_learner(material) if is_trained else None
        is_better = after is not None and after.beats(before)
        return Outcome(is_better, drift(), before, after, material.measured_on)

    def _training(
        self, pairs: Sequence[Pair], pace: guarded.Pace, drift: Drift
    ) -> guarded.GuardedTraining:
        seed, examples = self._request.seed, self._examples(pairs)
        size = self._request.batch_size or guarded.batch_size_for(len(pairs))
        rng = random.Random(seed)
        count = min(max(len(pairs), _FEWEST_REPLAYED), _MOST_REPLAYED)
        other = made_up(self._folder, count, seed, self._device)
        teacher = learner_for(self._folder, self._request.precision, self._device)
        replay = Replay(teacher, other, max(size // 2, _REPLAY_BATCH), rng)
        torch.manual_seed(seed)
        return guarded.GuardedTraining(self._learner, examples, size, pace, replay, drift, rng)

    def _at_given_rates(self, material: Material) -> Outcome:
        """One rate is obeyed. Several are a choice, and so is the model as it is."""
        request, learner = self._request, self._learner
        if count := material.overlap():
            logger.warning("%d pairs are in --valid too, so its BLEU is too high.", count)
        pairs = [*material.real]
        if material.document:
            pairs += material.own(self._translate(request.model, material.document, "translating"))
        material.announce(pairs)
        examples, old, drift = self._examples(pairs), learner.weights(), self._drift()
        by_rate: dict[float, Quality | None] = dict.fromkeys(sorted(request.rates))
        best, after, causes = old, None, {}
        for lr in by_rate:  # from the lowest, which wins a tie
            learner.set_weights(old)
            try:
                schedule = lr, request.epochs, request.batch_size, request.seed
                plain_sgd.train(learner, examples, *schedule)
            except plain_sgd.Diverged as cause:
                causes[lr] = cause
                continue
            found = by_rate[lr] = (
                self._quality_of_learner(material) if material.valid_rows else None
            )
            if not after or (found and found.beats(after)):
                best, after = learner.weights(), found
        if best is old:
            raise UserError(
                f"Training diverged at --lr {min(causes):g}: {causes[min(causes)]}. No model is "
                "written. Leave out --lr, or give a lower one."
            )
        learner.set_weights(best)
        outcome = Outcome(True, drift())
        if after:
            before = self._quality(request.model, material)
            outcome = replace(outcome, before=before, after=after, measured_on=material.measured_on)
            if len(by_rate) > 1:
                outcome = replace(outcome, is_changed=after.beats(before), by_rate=by_rate)
            elif before.beats(after):
                logger.warning("The model got worse. Keep %s, or leave out --lr.", request.model)
        if outcome.is_changed and outcome.drift > _ALARMING_DRIFT:
            logger.warning(
                "The model has moved so far that it has probably forgotten much. Without --lr, at "
                "most %.0f%% of its choices on other text change.",
                100 * guarded.MOST_DRIFT,
            )
        return outcome

    def _drift(self) -> Drift:
        """From the learner as it is now."""
        return Drift(self._learner, self._measured_text)

    @cached_property
    def _measured_text(self) -> list[Example]:
        return made_up(self._folder, _MEASURED, _MEASURED_SEED, self._device)

    def _examples(self, pairs: Sequence[Pair]) -> list[Example]:
        return [example_of(self._folder, pair.pieces) for pair in pairs]

    def _translate(self, model: Path, lines: Sequence[str], label: str) -> list[str]:
        translator = Translator(
            model, **asdict(self._search), device=self._request.device, exact=True
        )
        return translator.translate(with_progress(lines, label, len(lines)))

    def _quality(self, model: Path, material: Material) -> Quality:
        sources, references = zip(*material.valid_rows, strict=True)
        scorer = Scorer(references, self._folder.manifest.target_lang)
        return Quality(**scorer.bleu_and_chrf(self._translate(model, sources, "validating")))

    def _quality_of_learner(self, material: Material) -> Quality:
        with self._learner_as_folder() as model:
            return self._quality(model, material)

    @contextmanager
    def _learner_as_folder(self) -> Iterator[Path]:
        """So that it translates just as `wmt17 translate --exact` will."""
        scratch = temporary_name(self._request.out.resolve())  # a small /tmp may not hold a model
        try:
            self._write(self._learner.checkpoint(), self._folder.manifest, scratch)
            yield scratch
        finally:
            remove(scratch)

    def _write(self, state: dict[str, Any], manifest: Manifest, folder: Path) -> None:
        old = self._folder.path
        export_model(state, old / TEXT_MODEL, old, manifest, folder)
        if (old / SEARCH_FILE).exists() and not self._request.search:
            shutil.copyfile(old / SEARCH_FILE, folder / SEARCH_FILE)
