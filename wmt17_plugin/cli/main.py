"""`wmt17`, and the one place where users' errors become a message and an exit code."""

import errno
import logging
import signal
import sys
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

import click

from wmt17_plugin.errors import UserError

# Each command's module in this package, and its name there.
COMMANDS = {
    "translate": "translate:command",
    "serve": "serve:command",
    "back-translate": "back_translate:command",
    "forward-translate": "back_translate:forward",
    "adapt": "adapt:command",
    "tune": "models:tune",
    "ensemble": "models:ensemble",
    "average": "models:average",
    "export": "models:export",
    "graphs": "models:graphs",
    "init": "recipe:init",
    "run": "recipe:run",
    "report": "recipe:report",
    "text": "text:command",
    "select": "select:command",
    "score": "score:command",
    "doctor": "setup:doctor",
    "install-fairseq": "setup:install",
    "plugin-dir": "setup:plugin_dir",
    "step": "step:command",
}


def _refuse_repeated_options(command: click.Command | None, args: list[str]) -> None:
    """click would take the last value without a word."""
    if not command or command.hidden:
        return
    context = click.Context(command, resilient_parsing=True)  # its own parsing reports the rest
    _, rest, given = command.make_parser(context).parse_args(list(args))
    for option in (each for each in given if isinstance(each, click.Option)):
        if given.count(option) > 1 and not (option.multiple or option.is_flag):
            raise click.UsageError(f"{option.opts[-1]} is given twice, and takes one value.")
    if rest and isinstance(command, click.Group):
        _refuse_repeated_options(command.get_command(context, rest[0]), rest[1:])


class _LazyGroup(click.Group):
    """Imports only the command that is called, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """The small install lacks the libraries of most."""
        usable = []
        for name in COMMANDS:
            with suppress(ModuleNotFoundError):
                self.get_command(ctx, name)
                usable.append(name)
        return usable

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        place = COMMANDS.get(cmd_name)
        return resolve_name(f"wmt17_plugin.cli.{place}") if place else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        _refuse_repeated_options(command, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from None
        except ModuleNotFoundError as error:  # as in the small install
            raise click.ClickException(
                f"This needs {error.name}, which is not installed. Install the whole of "
                "wmt17_plugin, as docs/install.md says."
            ) from None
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
