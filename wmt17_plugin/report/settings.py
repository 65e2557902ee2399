"""The section with all that is needed to repeat a run."""

from collections.abc import Iterator

from wmt17_plugin.recipe.config import as_toml
from wmt17_plugin.recipe.results import Results
from wmt17_plugin.report.page import Block, Heading, Listing, Table
from wmt17_plugin.scoring.significance import RESAMPLES, SEED
from wmt17_plugin.workflow.display import duration


def settings_of(results: Results) -> dict[str, str]:
    """Each config key that is set, such as `training.lr`, with its value as TOML."""
    found = {}
    for name, value in results["config"].items():
        section = value if isinstance(value, dict) else {"": value}
        for key, each in section.items():
            if each is not None:
                found[f"{name}.{key}".rstrip(".")] = as_toml(each)
    return found


def config_text(results: Results) -> str:
    """Keep this form: `report_folder` recognises the first release's config.toml by it."""
    return "".join(f"{key} = {value}\n" for key, value in settings_of(results).items())


def stage_time(results: Results) -> str:
    return duration(sum(results["stage_seconds"].values()))


def repeating_section(results: Results) -> Iterator[Block]:
    config = results["config"]
    seeds = range(config["seed"], config["seed"] + config["training"].get("seeds", 1))
    rows = [
        ["Seeds", ", ".join(map(str, seeds))],
        ["Versions", ", ".join(" ".join(pair) for pair in results["versions"].items())],
        ["Time", f"{stage_time(results)}, summed over the stages"],
    ]
    for signature in dict.fromkeys(score["signature"] for score in results["scores"]):
        rows.append(["BLEU", f"sacreBLEU {signature}; lc is lowercased"])
    if results["scores"]:
        rows += [
            ["chrF", "sacreBLEU's default: nc:6|nw:0|space:no"],
            ["multi-bleu", "After Moses tokenising; lc is lowercased, with punctuation normalised"],
            ["Bootstrap", f"bs:{RESAMPLES}|seed:{SEED}"],
        ]
    yield Heading("To repeat it")
    yield Table(("What", "In this run"), rows)
    yield Listing(
        "The whole config, which is also config.toml beside this page", config_text(results)
    )
    times = [(name, duration(seconds)) for name, seconds in results["stage_seconds"].items()]
    if times:
        yield Table(("Stage", "Time"), times, "Each stage's time")
