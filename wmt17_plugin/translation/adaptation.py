"""Hyper-specialisation (section 3.2.3): a little more training, on the text to be translated."""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import remove, staged, text_digest
from wmt17_plugin.text.model import TEXT_MODEL
from wmt17_plugin.translation.choosing import best_rate, validation_bleu
from wmt17_plugin.translation.defaults import ADAPTATION_RATE, STOCK_ADAPTATION_RATE
from wmt17_plugin.translation.manifest import Manifest, require_outside
from wmt17_plugin.translation.model_text import read_sides
from wmt17_plugin.translation.search_file import SEARCH_FILE
from wmt17_plugin.translation.user_plugin import import_user_dir

logger = logging.getLogger(__name__)

Listener = Callable[[str], object]


@dataclass(frozen=True)
class Adaptation:
    """The options of `wmt17 adapt`. Every file is checked before torch is imported."""

    model: Path
    sources: Sequence[Path]
    targets: Sequence[Path]  # with three sources and one target, the model translates the last two
    out: Path
    valid: Sequence[Path] | None
    rates: Sequence[float]  # none, for the one that suits the architecture
    epochs: int
    batch_size: int
    seed: int
    precision: str
    device: str | None
    encoding: str
    user_dir: Path | None

    def run(self, on_step: Listener, on_score: Listener) -> None:
        """Write the adapted model. The listeners get a line for each step, and for each BLEU."""
        manifest = Manifest.of_one_model(self.model)
        require_outside(self.out, [self.model])
        if len(self.targets) > len(self.sources):
            raise UserError("Each --target needs its --source. Give them in the same order.")
        if len(self.rates) > 1 and not self.valid:
            raise UserError("Choosing among several --lr needs --valid SOURCE REFERENCE.")
        files = (filter(None, pair) for pair in zip_longest(self.sources, self.targets))
        texts = [read_sides(list(paths), manifest, self.encoding) for paths in files]
        validation = read_sides(self.valid, manifest, self.encoding) if self.valid else None
        seen = sorted({*manifest.seen_text, *map(text_digest, chain(*texts))})

        from wmt17_plugin.translation import fine_tuning
        from wmt17_plugin.translation.export import export_model
        from wmt17_plugin.translation.folder import ModelFolder

        folder = ModelFolder.open(self.model)
        if self.user_dir:
            import_user_dir(self.user_dir)
        rates = self.rates or [ADAPTATION_RATE if folder.is_ours else STOCK_ADAPTATION_RATE]
        longest = fine_tuning.longest_trainable(folder)
        pairs = fine_tuning.training_pairs(texts, folder, longest, self.device)
        examples, left_out = fine_tuning.encode_examples(pairs, folder, longest)
        reasons = ", ".join(f"{n} {why.replace('_', ' ')}" for why, n in left_out.items())
        if not examples:
            raise UserError(f"No pair is fit for training ({reasons}). Check the files' languages.")
        on_step(f"Training on {len(examples)} pairs; left out: {reasons or 'none'}")
        adapted = replace(manifest, phase="adapted", seen_text=seen)

        def train(lr: float, into: Path) -> None:
            schedule = fine_tuning.Schedule(lr, self.epochs, self.batch_size, self.seed)
            state = fine_tuning.fine_tune(folder, examples, schedule, self.precision, self.device)
            export_model(state, self.model / TEXT_MODEL, self.model, adapted, into)
            if (self.model / SEARCH_FILE).exists():
                shutil.copyfile(self.model / SEARCH_FILE, into / SEARCH_FILE)

        if not validation:
            with staged(self.out) as temporary:
                train(rates[0], temporary)
            on_step(f"Wrote {self.out}")
            return
        bleu_of = partial(
            validation_bleu, source=validation[0], reference=validation[1], device=self.device
        )
        before = bleu_of(self.model)
        lr, after = self._keep_best_rate(rates, train, bleu_of, on_score)
        on_step(f"Wrote {self.out}, at --lr {lr:g}" if len(self.rates) > 1 else f"Wrote {self.out}")
        on_score(f"BLEU before: {before:.2f}\nBLEU after:  {after:.2f}")
        if text_digest(validation[1]) in seen:
            logger.warning("The model was trained on these references, so that BLEU means nothing.")
        if round(after, 2) < round(before, 2):
            lower = min(rates) / 5
            logger.warning("The model got worse. Keep %s, or try --lr %.2g.", self.model, lower)

    def _keep_best_rate(
        self,
        rates: Sequence[float],
        train: Callable[[float, Path], None],
        bleu_of: Callable[[Path], float],
        on_score: Listener,
    ) -> tuple[float, float]:
        """Train at each rate, and make the best model `out`. Returns its rate and its BLEU."""
        bleu: dict[float, float] = {}
        with staged(self.out) as best:
            for lr in rates:
                with TemporaryDirectory(prefix=".", dir=best.parent) as scratch:
                    trial = Path(scratch, "model")
                    train(lr, trial)
                    bleu[lr] = bleu_of(trial)
                    if len(self.rates) > 1:
                        on_score(f"BLEU at --lr {lr:g}: {bleu[lr]:.2f}")
                    if best_rate(bleu) == lr:
                        remove(best)
                        trial.rename(best)
        return best_rate(bleu), max(bleu.values())
