"""`wmt17`, and the one place where users' errors become a message and an exit code."""

import errno
import importlib
import logging
import signal
import sys

import click

from wmt17_plugin.errors import UserError

COMMANDS = (
    "translate",
    "back-translate",
    "adapt",
    "tune",
    "ensemble",
    "average",
    "export",
    "init",
    "run",
    "report",
    "text",
    "select",
    "score",
    "doctor",
    "install-fairseq",
    "plugin-dir",
    "step",
)


class _LazyGroup(click.Group):
    """Imports only the command that is called, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"wmt17_plugin.cli.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise  # click ends quietly, as `wmt17 … | head` expects
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            cure = " Make room, and run it again." if is_full else ""
            raise click.ClickException(f"{place}{error.strerror or error}.{cure}") from None


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="wmt17_plugin")
def wmt17() -> None:
    """SYSTRAN's WMT17 system: translating, the recipe, and tools for text and scores."""


def main() -> None:
    warnings = logging.StreamHandler()
    warnings.setFormatter(logging.Formatter("Warning: %(message)s"))
    logging.getLogger("wmt17_plugin").addHandler(warnings)
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    # Unwind as on Ctrl-C, which removes temporary files and stops running stages.
    for each in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(each) != signal.SIG_IGN:  # as under nohup
            signal.signal(each, lambda number, _: sys.exit(128 + number))
    wmt17(prog_name="wmt17")
