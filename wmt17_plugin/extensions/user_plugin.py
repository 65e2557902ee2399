"""A second plugin beside ours, since fairseq's commands take only one `--user-dir`.

The recipe names its `model.user_dir` in WMT17_USER_DIR, which reaches every process of a stage.
"""

import os
from argparse import Namespace

from fairseq import utils

VARIABLE = "WMT17_USER_DIR"


def import_from_environment() -> None:
    if folder := os.environ.get(VARIABLE):
        utils.import_user_module(Namespace(user_dir=folder))
