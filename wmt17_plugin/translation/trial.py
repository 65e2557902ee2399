"""Trying a new model folder of another architecture, which only fairseq can show to be whole."""

import logging
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.translation.folder import ModelFolder, choose_device
from wmt17_plugin.translation.manifest import member_folders
from wmt17_plugin.translation.search_file import Search
from wmt17_plugin.translation.searching import searcher_for
from wmt17_plugin.translation.user_plugin import import_fairseq, import_user_dir

logger = logging.getLogger(__name__)


def require_translating(folder: Path, name: Path, user_dir: Path | None) -> None:
    """`name` is what the folder will be called."""
    if user_dir:
        import_user_dir(user_dir)
    import_fairseq()
    from wmt17_plugin.extensions.stock_model import UnknownToFairseq

    members = list(map(ModelFolder.open, member_folders(folder)))
    try:
        searcher = searcher_for(members, Search(beam=1), "fp32", choose_device("cpu"), "tuned")
    except UnknownToFairseq:
        logger.warning("%s is from a plugin, so give that as --user-dir to each command.", name)
        return
    try:
        searcher.search([members[0].source.symbols[-1:]])
    except Exception as error:  # a model's own code may raise anything
        raise UserError(
            f"fairseq cannot translate with this ({type(error).__name__}: {error}), so {name} is "
            "not written. Give what works with fairseq-interactive."
        ) from error
