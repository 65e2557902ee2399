"""What `wmt17 back-translate` or `forward-translate` was asked to do."""

from dataclasses import dataclass
from pathlib import Path

from wmt17_plugin.errors import UserError


@dataclass(frozen=True)
class Request:
    """The command's options, by their names. Those that may be None were not given."""

    files: tuple[Path | None, ...]  # None for stdin
    out: Path
    model: Path | None
    checkpoints: tuple[Path, ...]
    data_bin: Path | None
    source_lang: str | None  # of the files, as for fairseq-generate
    target_lang: str | None
    user_dir: Path | None
    flags: tuple[str, ...]  # for fairseq-generate
    encoding: str
    beam: int | None
    sampling: bool
    sampling_topk: int | None
    exact: bool
    batch_size: int | None
    precision: str
    seed: int
    noise: bool
    tag: bool
    tag_text: str | None
    max_length: int
    known_only: bool
    keep_all: bool
    chunk_size: int
    shards: int | None
    shard_size: int | None
    jobs: int | None
    engine: str
    slurm_cores: int
    slurm_options: tuple[str, ...]
    slurm_decoding_options: tuple[str, ...]
    detach: bool
    is_forward: bool = False  # whether the real text becomes the pairs' source

    def __post_init__(self) -> None:
        has_slurm_options = self.slurm_options or self.slurm_decoding_options or self.detach
        problems = {
            "Give either --model, for raw text, or --path, for text in a data-bin's subwords.": (
                bool(self.model) == bool(self.checkpoints)
            ),
            "--path needs --data-bin, -s for the language of the text, and -t for the other.": (
                self.checkpoints and not (self.data_bin and self.source_lang and self.target_lang)
            ),
            "--keep-all and --known-only exclude each other.": self.keep_all and self.known_only,
            "--sampling-topk needs --sampling.": self.sampling_topk and not self.sampling,
            "--sampling takes the place of a beam search. Drop --beam.": (
                self.sampling and self.beam not in (None, 1)
            ),
            "--tag-text needs --tag or --noise.": self.tag_text and not (self.tag or self.noise),
            "Shards are data-bins, so --shard-size needs --data-bin. To only take a sample, give "
            "both --shards and --shard-size.": (
                not self.data_bin and bool(self.shards) != bool(self.shard_size)
            ),
            "--detach and the --slurm options need --engine slurm.": (
                self.engine != "slurm" and (has_slurm_options or self.slurm_cores > 1)
            ),
        }
        for problem, is_met in problems.items():
            if is_met:
                raise UserError(problem)
