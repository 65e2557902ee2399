"""The command behind scripts/dev/bench.sh."""

import platform
from pathlib import Path

import click
import torch

from experiments.benchmarks.back_translation import back_translation_report
from experiments.benchmarks.decoders import decoder_reports
from experiments.benchmarks.entrants import Starter
from experiments.benchmarks.hook import hook_report
from experiments.benchmarks.models import ModelBenchmark
from experiments.benchmarks.releases import Releases
from experiments.benchmarks.scale import scale_report
from experiments.benchmarks.serving import serving_report
from experiments.benchmarks.sizes import SIZES
from experiments.benchmarks.text import text_report
from experiments.benchmarks.whole_command import whole_command_report
from experiments.benchmarks.workload import Workload
from wmt17_plugin.errors import UserError
from wmt17_plugin.fast.hardware import cpu_features
from wmt17_plugin.io.streaming import available_cores

DECODERS = tuple(f"{size}-decoders" for size in SIZES)
DEFAULT_PARTS = (*SIZES, *DECODERS, "text")
AGAINST_A_COMMIT = ("translate", "one-sentence", "transformer")
PARTS = (
    *DEFAULT_PARTS,
    *AGAINST_A_COMMIT,
    "scale",
    "back-translate",
    "whole-command",
    "hook",
    "serve",
)
ROOT = Path(__file__).parents[2]
_FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.option("--quick", is_flag=True, help="Shorter batches, no text: under five minutes.")
@click.option("--offline", is_flag=True, help="No peer to install, and synthetic text.")
@click.option("--only", type=click.Choice(PARTS), multiple=True, help="Run just these parts.")
@click.option("--repeats", type=click.IntRange(1), help="[default: 3, or 2 with --quick]")
@click.option("--threads", type=click.IntRange(1), default=1, help="For every system.")
@click.option(
    "--lines",
    type=click.IntRange(1000),
    default=3_000_000,
    help="For --only scale or back-translate.",
)
@click.option(
    "--against", default="1e99d36", help=f"The commit for --only {', '.join(AGAINST_A_COMMIT)}."
)
@click.option(
    "--model", "models", type=_FOLDER, multiple=True, help="Trained, for translate and serve."
)
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu")
@click.option(
    "--data",
    type=_FOLDER,
    envvar="WMT17_TEST_DATA",
    default=ROOT.parent / "shared" / "data",
    show_default="the tests' real text",
    help="Europarl and newstest, laid out as experiments/README.md says.",
)
@click.option(
    "--work",
    type=_FOLDER,
    default=ROOT / "work" / "bench",
    show_default="work/bench",
    help="For the peers' environments, the batches and the logs.",
)
def main(
    quick: bool,
    offline: bool,
    only: tuple[str, ...],
    repeats: int | None,
    threads: int,
    lines: int,
    against: str,
    models: tuple[Path, ...],
    device: str,
    data: Path,
    work: Path,
) -> None:
    """Measure our speed against other toolkits, decoders and tokenisers."""
    if device == "cuda" and not torch.cuda.is_available():
        raise click.ClickException("torch sees no GPU. See WMT17_TORCH in docs/install.md.")
    parts = only or (tuple(SIZES) if quick else DEFAULT_PARTS)
    if offline or device == "cuda":  # their environment needs a network, and they run on the CPU
        if set(only) & set(DECODERS):
            raise click.ClickException("Marian and CTranslate2 need a network and --device cpu.")
        parts = tuple(part for part in parts if part not in DECODERS)
    if {"translate", "serve"} & set(parts) and not models:
        raise click.ClickException("--only translate and serve need a trained --model.")
    repeats = repeats or (2 if quick else 3)
    work.mkdir(parents=True, exist_ok=True)
    click.echo(f"# {_machine(device)}; torch {torch.__version__}; threads: {threads}\n")
    try:
        if sizes := [size for size in SIZES if {size, f"{size}-decoders"} & set(parts)]:
            if offline:
                click.echo(
                    "The text is synthetic: words by Zipf's law, in sentences of news length.\n"
                )
                workload = Workload.synthetic(work / "synthetic")
            else:
                workload = Workload.prepare(data, work / "workload")
            starter = Starter(workload, work, device, threads)
            for size in sizes:
                if size in parts:
                    for comparison in ModelBenchmark(starter, offline, repeats, quick).run(size):
                        click.echo(comparison)
                if f"{size}-decoders" in parts:
                    for report in decoder_reports(starter, size, repeats):
                        click.echo(report)
        if set(parts) & set(AGAINST_A_COMMIT):
            releases = Releases(against, data, work / "releases", repeats)
            if "translate" in parts:
                click.echo(releases.translating(models))
            if "one-sentence" in parts:
                click.echo(releases.single_sentences())
            if "transformer" in parts:
                click.echo(releases.back_translating())
        if "text" in parts:
            click.echo(text_report(data, work / "text", repeats))
        if "hook" in parts:
            click.echo(hook_report())
        if "serve" in parts:
            click.echo(serving_report(models[0], data, repeats))
        if "scale" in parts:
            click.echo(scale_report(data, work / "scale", lines))
        if "back-translate" in parts:
            click.echo(back_translation_report(data, work / "back-translate", lines))
        if "whole-command" in parts:
            click.echo(whole_command_report(data, work / "whole-command", repeats))
    except UserError as error:
        raise click.ClickException(str(error)) from None


def _machine(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().split("\n") if listing.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    name = names[0] if names else platform.processor()
    return f"{name}, {available_cores()} cores ({', '.join(cpu_features()) or platform.machine()})"


if __name__ == "__main__":
    main(prog_name="scripts/dev/bench.sh")
