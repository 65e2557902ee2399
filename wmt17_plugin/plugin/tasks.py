"""Two variants of fairseq's `translation` task, for any architecture.

`--task moore_lewis` trains on the pairs that are closest to a domain. `translation_by_sentence`
generates as `wmt17 translate` does.
"""

import logging
from argparse import Namespace
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields
from itertools import count, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, Optional

import numpy as np
from fairseq import utils
from fairseq.data import ConcatDataset, Dictionary, LanguagePairDataset, SubsampleDataset
from fairseq.sequence_generator import SequenceGenerator
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from numpy.typing import NDArray
from omegaconf import II

from wmt17_plugin.corpus.segments import Side, read_segments
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import file_digest, value_digest
from wmt17_plugin.plugin.command_line import flag
from wmt17_plugin.plugin.generator import limit_by_sentence, move_to_cpu, subwords
from wmt17_plugin.search.repetition import has_loop
from wmt17_plugin.selection import moore_lewis
from wmt17_plugin.text.case import lowercase

logger = logging.getLogger(__name__)

_LINES_SAMPLED, _MOST_UNKNOWN = 2000, 0.1


@dataclass
class MooreLewisConfig(TranslationConfig):
    select_top: Optional[float] = flag(
        None, "pairs to keep from each of train, train1 and so on: a count or fraction (required)"
    )
    in_domain: Optional[str] = flag(None, "in-domain source text, in the data-bin's subwords")
    in_domain_target: Optional[str] = flag(None, "in-domain target text, likewise")
    select_order: int = flag(moore_lewis.DEFAULT_ORDER, "order of the n-gram models")
    seed: int = II("common.seed")
    save_dir: str = II("checkpoint.save_dir")


class _Subset(SubsampleDataset):
    """The given rows of a dataset, where fairseq's class would draw random ones."""

    def __init__(self, dataset: Any, rows: NDArray[np.intp]) -> None:
        self.dataset, self.indices, self.actual_size = dataset, rows, len(rows)


def _check_in_domain_text(text: Path, dictionary: Dictionary) -> None:
    """Refuse in-domain text that is segmented otherwise than the data-bin, and warn of doubts."""
    if not text.is_file():
        raise UserError(f"The in-domain text {text} does not exist. Check the path.")
    known = set(map(lowercase, dictionary.symbols))
    lines = islice(read_segments(text, Side(None, column=0), "utf-8"), _LINES_SAMPLED)
    words = [word for line in lines for word in moore_lewis.plain_text(line).split()]
    unknown = sum(word not in known for word in words) / max(len(words), 1)
    if unknown <= _MOST_UNKNOWN:
        return
    problem = f"{unknown:.0%} of the tokens in {text} are not in the dictionary"
    if _subword_marks(words) != _subword_marks(known):
        raise UserError(
            f"{problem}, and its subword marks are not the dictionary's. Tokenise and segment it "
            "as the training text was."
        )
    logger.warning("%s. Check that it is tokenised as the training text was.", problem)


def _subword_marks(tokens: Collection[str]) -> set[str]:
    return {mark for mark in ("@@", "▁") if any(mark in token for token in tokens)}


@register_task("moore_lewis", dataclass=MooreLewisConfig)
class MooreLewisTask(TranslationTask):
    """The selection of the paper's section 3.2.2. Each of train, train1 and so on is ranked apart.

    In the recipe, train is the parallel data P and train1 the synthetic data M. The task selects
    as the training data loads, so generation needs none of its options or files.
    """

    def load_dataset(
        self, split: str, epoch: int = 1, combine: bool = False, **kwargs: Any
    ) -> None:
        # Only the trainer combines parts; fairseq-generate may ask for the training split too.
        if split != self.cfg.train_subset or not combine:
            super().load_dataset(split, epoch, combine, **kwargs)
            return
        cfg = self.cfg
        self._check()
        folders = utils.split_paths(cfg.data)
        parts = list(self._parts(Path(folders[(epoch - 1) % len(folders)])))
        ratios = [cfg.upsample_primary] + [1] * (len(parts) - 1)

        def chosen(side: str) -> ConcatDataset:
            return ConcatDataset([_Subset(getattr(p, side), rows) for p, rows in parts], ratios)

        source, target = chosen("src"), chosen("tgt")
        self.datasets[split] = LanguagePairDataset(
            source,
            source.sizes,
            self.src_dict,
            target,
            target.sizes,
            self.tgt_dict,
            left_pad_source=cfg.left_pad_source,
            left_pad_target=cfg.left_pad_target,
            align_dataset=chosen("align_dataset") if cfg.load_alignments else None,
            num_buckets=cfg.num_batch_buckets,
            pad_to_multiple=cfg.required_seq_len_multiple,
        )

    def _check(self) -> None:
        cfg = self.cfg
        if cfg.select_top is None:
            raise UserError("--task moore_lewis needs --select-top N, a count or a fraction.")
        moore_lewis.require_valid_top(cfg.select_top, "--select-top")
        if not (cfg.in_domain or cfg.in_domain_target):
            raise UserError("--task moore_lewis needs --in-domain FILE or --in-domain-target FILE.")
        for path, words in ((cfg.in_domain, self.src_dict), (cfg.in_domain_target, self.tgt_dict)):
            if path:
                _check_in_domain_text(Path(path), words)

    def _parts(self, folder: Path) -> Iterator[tuple[LanguagePairDataset, NDArray[np.intp]]]:
        """The parts train, train1 and so on as the stock task loads them, and their chosen rows."""
        cfg = self.cfg
        stock = {each.name: getattr(cfg, each.name) for each in fields(TranslationConfig)}
        stock |= {"data": str(folder), "num_batch_buckets": 0}
        loader = TranslationTask(Namespace(**stock), self.src_dict, self.tgt_dict)
        for number in count():
            name = f"{cfg.train_subset}{number or ''}"
            try:
                loader.load_dataset(name)
            except FileNotFoundError:
                if number == 0:
                    raise
                return
            part = loader.dataset(name)
            if cfg.load_alignments and part.align_dataset is None:
                raise UserError(f"{folder} has no alignments for {name}. Drop --load-alignments.")
            yield part, self._chosen_rows(folder, name, part)

    def _chosen_rows(self, folder: Path, name: str, part: LanguagePairDataset) -> NDArray[np.intp]:
        cfg = self.cfg
        sides = [
            (cfg.in_domain, cfg.source_lang, part.src, self.src_dict),
            (cfg.in_domain_target, cfg.target_lang, part.tgt, self.tgt_dict),
        ]
        scores = np.zeros(len(part), np.float32)
        for text, lang, dataset, dictionary in sides:
            if text:
                scores += self._scores(folder, name, lang, Path(text), dataset, dictionary)
        # A pair with an empty side, ranked or not, teaches nothing.
        scores[(part.src_sizes <= 1) | (part.tgt_sizes <= 1)] = np.inf
        rows = np.flatnonzero(moore_lewis.choose(scores, cfg.select_top))
        logger.info("selected %d of %d pairs of %s", len(rows), len(part), folder / name)
        return rows

    def _scores(
        self, folder: Path, name: str, lang: str, text: Path, dataset: Any, dictionary: Dictionary
    ) -> moore_lewis.Scores:
        """One side's scores, which are kept in the save folder for a resumed training."""

        def lines() -> Iterator[str]:
            symbols, end = dictionary.symbols, dictionary.eos()
            for row in range(len(dataset)):
                if getattr(dataset, "supports_prefetch", False):
                    dataset.prefetch([row])
                yield " ".join(symbols[i] for i in dataset[row].tolist() if i != end)

        domain = moore_lewis.Domain(text, order=self.cfg.select_order, seed=self.cfg.seed)
        files = [*sorted(folder.glob(f"{name}.*")), folder / f"dict.{lang}.txt"]
        digests = [file_digest(path) for path in files if path.is_file()]
        truncation = self.cfg.truncate_source and self.cfg.max_source_positions
        inputs = [domain.fingerprint(), digests, truncation]
        kept = Path(self.cfg.save_dir, "moore_lewis", f"{name}.{lang}.{value_digest(inputs)[:8]}")
        return moore_lewis.kept_scores(
            kept, inputs, lambda: moore_lewis.score_corpus(lines, domain)
        )


@register_task("translation_by_sentence", dataclass=TranslationConfig)
class TranslationBySentenceTask(TranslationTask):
    """With it, fairseq-generate's beam search finds what `wmt17 translate --exact` finds.

    fairseq's own task differs in three ways. It lets a translation loop. It cuts a runaway one off
    by the longest source of the batch, so the result depends on the batch. And it aligns a <s> that
    a poor model wrote although it does not print it, which shifts every later subword's alignment.
    """

    def build_generator(self, *args: Any, **kwargs: Any) -> Any:
        generator = super().build_generator(*args, **kwargs)
        limit_by_sentence(generator, self.source_dictionary)
        return generator

    def inference_step(self, generator: Any, models: Any, sample: Any, **forced: Any) -> Any:
        """Only a sentence whose translation loops is searched again, with loops stopped."""
        beams = super().inference_step(generator, models, sample, **forced)
        move_to_cpu(beams)
        read = sample["net_input"]["src_tokens"].cpu()
        sources = (subwords(each, self.src_dict) for each in read)
        written = (subwords(beam[0]["tokens"], self.tgt_dict) for beam in beams)
        rows = [n for n, both in enumerate(zip(written, sources, strict=True)) if has_loop(*both)]
        if rows and isinstance(generator, SequenceGenerator):
            again = {"net_input": utils.apply_to_sample(itemgetter(rows), sample["net_input"])}
            forced = utils.apply_to_sample(itemgetter(rows), forced)
            generator.stops_loops = range(len(rows))
            found = super().inference_step(generator, models, again, **forced)
            generator.stops_loops = ()
            for row, beam in zip(rows, found, strict=True):
                beams[row] = beam
        return beams
