import errno
import fcntl

import pytest

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe.engines.lock import locked


def test_a_second_run_is_refused_on_a_file_system_without_locks(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", flock)
    with locked(tmp_path), pytest.raises(UserError, match="Another run"), locked(tmp_path):
        pass
