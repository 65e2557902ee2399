"""Loading fairseq, and a user's plugin for it. Only another architecture than ours needs them."""

import logging
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from pathlib import Path

from wmt17_plugin.errors import UserError


def import_fairseq() -> None:
    with _leaving_stdout_alone():
        try:
            import_module("wmt17_plugin").register()
        except ModuleNotFoundError as error:
            if error.name != "fairseq":
                raise
            raise UserError(
                "Another architecture than ours needs fairseq. Run `wmt17 install-fairseq`."
            ) from None


def import_user_dir(path: Path) -> None:
    """As fairseq's own --user-dir does."""
    if str(path) == "wmt17_plugin":
        return
    if not path.exists():
        raise UserError(f"There is no plugin {path}. Give the --user-dir of the model's training.")
    import_fairseq()
    with _leaving_stdout_alone():
        try:
            import_module("fairseq.utils").import_user_module(Namespace(user_dir=str(path)))
        except Exception as error:  # it is the user's own code
            raise UserError(
                f"The plugin {path} cannot be imported: {type(error).__name__}: {error}"
            ) from error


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
