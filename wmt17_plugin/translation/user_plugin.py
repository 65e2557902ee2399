"""Loading fairseq, and a user's plugin for it. Only another architecture than ours needs them."""

import logging
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from pathlib import Path

from wmt17_plugin.errors import UserError


class MissingPlugin(UserError):
    pass


def import_fairseq() -> None:
    with _leaving_stdout_alone():
        try:
            import_module("fairseq")
            import_module("wmt17_plugin.plugin")
        except ModuleNotFoundError as error:
            if error.name != "fairseq":
                raise
            raise UserError(
                "Another architecture than ours needs fairseq. Run `wmt17 install-fairseq`."
            ) from None


def import_user_dir(path: str | os.PathLike[str] | None) -> None:
    """Import a user's plugin, if there is one, as fairseq's own --user-dir does."""
    if not path or str(Path(path)) == "wmt17_plugin":
        return
    if not Path(path).exists():
        raise UserError(f"There is no plugin {path}. Give the --user-dir of the model's training.")
    import_fairseq()
    with _leaving_stdout_alone():
        try:
            import_module("fairseq.utils").import_user_module(Namespace(user_dir=os.fspath(path)))
        except Exception as error:  # it is the user's own code
            raise UserError(
                f"The plugin {path} cannot be imported: {type(error).__name__}: {error}"
            ) from error


def require_registered(checkpoint: Path, architecture: str, task: str = "translation") -> None:
    """Refuse a model that needs a plugin which has not been imported."""
    import_fairseq()
    from wmt17_plugin.plugin.stock_model import unknown_part

    if part := unknown_part(architecture, task):
        raise MissingPlugin(
            f"{checkpoint} has the {part}, which fairseq does not know. A model runs no code of "
            "its own, so name the plugin that has it with --user-dir."
        )


@contextmanager
def _leaving_stdout_alone() -> Iterator[None]:
    """Translations go there, and importing fairseq would send the whole program's log there too."""
    root = logging.getLogger()
    handlers, level = list(root.handlers), root.level
    root.addHandler(logging.NullHandler())  # with a handler, basicConfig does nothing
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        root.handlers, root.level = handlers, level
