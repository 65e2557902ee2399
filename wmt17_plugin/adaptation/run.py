"""Adapting a model folder: from the texts, through a training, to the model that is kept."""

import logging
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

from wmt17_plugin.adaptation import guarded
from wmt17_plugin.adaptation.request import Outcome, Quality, Request, Text, Texts
from wmt17_plugin.adaptation.training import Learner, train_by_plain_sgd
from wmt17_plugin.adaptation.training_data import Pair, PairEncoder, TrainingData
from wmt17_plugin.corpus.checks import require_fit_to_adapt
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import new_folder, text_digest
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.scoring.scorer import Scorer
from wmt17_plugin.translation.export import export_model
from wmt17_plugin.translation.folder import ModelFolder
from wmt17_plugin.translation.manifest import SEARCH_FILE, Search
from wmt17_plugin.translation.translator import Translator
from wmt17_plugin.translation.user_plugin import import_user_dir

logger = logging.getLogger(__name__)

# The drift is measured on replay data of its own. No --seed is so high, so it is never trained on.
_DRIFT_SENTENCES, _DRIFT_SEED = 300, 2**32
_ALARMING_DRIFT = 2 * guarded.MOST_DRIFT
_FEWEST_FOR_SWAP, _MOST_FOR_SWAP = 3, 40  # pairs
_SWAPPED_LEAD = 1.0  # in the cross-entropy of a subword


class Adaptation:
    def __init__(
        self, request: Request, texts: Texts, say: Callable[[str], object], checks: bool = True
    ) -> None:
        """With `checks`, it refuses text in the wrong language, or with lines out of step."""
        self._request, self._texts, self._say = request, texts, say
        self._old = old = ModelFolder.open(request.model)
        import_user_dir(request.user_dir)
        self._learner = Learner(old, request)
        self._search = request.search or Search.of(request.model)
        encoder = PairEncoder(old, self._learner.model.max_source_length)
        if checks:
            greedy = Translator(old, beam=1, device=request.device, exact=True)
            for text in filter(None, (*texts.training, texts.valid)):
                self._require_direction(text, encoder)
                require_fit_to_adapt(*text, old.manifest.languages, greedy.translate)
        valid = texts.valid
        if valid and text_digest(valid.sides[1]) in old.manifest.seen_text:
            logger.warning("The model was trained on %s, so its BLEU means little.", valid.paths[1])
        self._data = TrainingData(texts, encoder, say)
        self._drift_data = guarded.replay_data(old, _DRIFT_SENTENCES, _DRIFT_SEED, request.device)
        self._drift = guarded.drift_from_now(self._learner.model, self._drift_data)

    def run(self, phase: str | None = None, seen: Sequence[str] | None = None) -> Outcome:
        """Write the new folder. The recipe names its `phase`, and what a changed model has seen."""
        request, old = self._request, self._old
        outcome = self._by_plain_sgd() if request.learning_rates else self._guarded()
        state = old.checkpoint.state
        manifest = replace(old.manifest, phase=phase or old.manifest.phase)
        if outcome.is_changed:
            digests = (text_digest(side) for text in self._texts.training for side in text.sides)
            seen = seen or sorted({*manifest.seen_text, *digests})
            state = state | {"model": self._learner.state_dict()}
            manifest = replace(manifest, phase=phase or "adapted", seen_text=[*seen])
        with new_folder(request.out) as temporary:
            export_model(state, old.text_model, old.path, manifest, temporary)
            if (old.path / SEARCH_FILE).exists() and not request.search:
                shutil.copyfile(old.path / SEARCH_FILE, temporary / SEARCH_FILE)
        return outcome

    def _require_direction(self, text: Text, encoder: PairEncoder) -> None:
        """Refuse pairs that the model finds far likelier with their sides swapped.

        This finds a swap where the language identifier cannot, as in a list of terms. A model that
        knows none of the words is as wrong either way, and may prefer the swap by chance. So the
        swapped pairs must also be likelier than a blind guess at each subword.
        """
        rows = [row for row in text.rows() if len(row) == 2 and all(row)]
        given = encoder.sample(rows, _MOST_FOR_SWAP)
        swapped = encoder.sample([row[::-1] for row in rows], _MOST_FOR_SWAP)
        if min(len(given), len(swapped)) < _FEWEST_FOR_SWAP:
            return
        loss, blind_guess = self._learner.mean_loss, math.log(len(self._old.target.symbols))
        if loss(swapped) + _SWAPPED_LEAD < min(loss(given), blind_guess):
            source, target = text.paths
            raise UserError(
                f"The model translates {target} into {source} better than the other way round. "
                f"Swap the two, or check that {target} holds the translations."
            )

    def _guarded(self) -> Outcome:
        """Train on the pairs with references, and then on the text that has only a source.

        Unlike in the paper, that text is translated by the updated model. The old model's
        translations would undo the first step.
        """
        learner, data, is_trained = self._learner, self._data, False
        held_out, first = data.hold_out(self._request.seed), None
        if data.pairs or not data.document:
            examples, pace = data.to_train_on(data.pairs), guarded.WITH_REFERENCES
            first = guarded.GuardedTraining(learner, examples, pace, self._drift)
            is_trained = first.run(held_out, self._say)
        own = self._self_translated(learner.as_folder() if is_trained else self._old)
        if own or not data.pairs:
            examples, pace = data.to_train_on(own), guarded.ON_OWN_OUTPUT
            drift = guarded.drift_from_now(learner.model, self._drift_data)  # it may drift further
            second = guarded.GuardedTraining(learner, examples, pace, drift)
            is_trained = second.run([], self._say)
        before = self._quality(self._old)
        after = self._quality(learner.as_folder()) if is_trained else None
        is_kept = not before or bool(after and after.beats(before))
        if is_kept and first and data.is_holding_out:  # only now, or the figures would flatter it
            self._say("Learning the held-out pairs too")
            first.learn_held_out(held_out)
        return Outcome(is_kept, self._drift(), before, after, data.measured_on)

    def _by_plain_sgd(self) -> Outcome:
        """One learning rate is obeyed. Of several the best is kept, if it beats the old model."""
        request, learner, data = self._request, self._learner, self._data
        if count := data.overlap():
            logger.warning("%d pairs are in --valid too, so its BLEU is too high.", count)
        examples = data.to_train_on([*data.pairs, *self._self_translated(self._old)])
        tried: dict[float, Quality | None] = dict.fromkeys(sorted(request.learning_rates))
        best = old = learner.weights()
        after = None
        for lr in tried:  # from the lowest, which wins a tie
            learner.set_weights(old)
            if divergence := train_by_plain_sgd(learner, examples, lr):
                if len(tried) > 1:
                    continue
                raise UserError(
                    f"Training diverged at --lr {lr:g}: {divergence}. No model is written. Leave "
                    "out --lr, or give a lower one."
                )
            found = tried[lr] = self._quality(learner.as_folder())
            if not after or (found and found.beats(after)):
                best, after = learner.weights(), found
        learner.set_weights(best)
        before = self._quality(self._old)
        outcome = Outcome(True, self._drift(), before, after, data.measured_on)
        if len(tried) > 1:
            is_better = bool(before and after and after.beats(before))
            outcome = replace(outcome, is_changed=is_better, tried=tried)
        elif before and after and before.beats(after):
            logger.warning("The model got worse. Keep %s, or leave out --lr.", request.model)
        if outcome.is_changed and outcome.drift > _ALARMING_DRIFT:
            logger.warning(
                "The model has moved so far that it has probably forgotten much. Without --lr, at "
                f"most {guarded.MOST_DRIFT:.0%} of its choices on other text change."
            )
        return outcome

    def _self_translated(self, model: ModelFolder) -> list[Pair]:
        lines = self._data.document
        return self._data.with_translation(lines and self._translate(model, lines, "translating"))

    def _quality(self, model: ModelFolder) -> Quality | None:
        if not self._data.valid_rows:
            return None
        sources, references = zip(*self._data.valid_rows, strict=True)
        scorer = Scorer(references, model.manifest.target_lang)
        return Quality(**scorer.bleu_and_chrf(self._translate(model, sources, "validating")))

    def _translate(self, model: ModelFolder, lines: Sequence[str], label: str) -> list[str]:
        """Just as `wmt17 translate --exact` would."""
        search, device = asdict(self._search), self._request.device
        translator = Translator(model, **search, device=device, exact=True)
        return translator.translate(with_progress(lines, label, len(lines)))
