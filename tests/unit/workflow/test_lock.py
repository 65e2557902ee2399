import errno
import fcntl
import os
import threading

import pytest

from wmt17_plugin.errors import UserError
from wmt17_plugin.workflow.lock import LOCK_FILE, locked


def test_a_second_run_is_refused_on_a_file_system_without_locks(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", flock)
    with locked(tmp_path), pytest.raises(UserError, match="Another run"), locked(tmp_path):
        pass


def test_a_killed_runs_last_stage_gets_time_to_let_go(tmp_path):
    (tmp_path / LOCK_FILE).write_text(f"{os.uname().nodename} {os.getpid()} 0.00\n")
    dying = (tmp_path / LOCK_FILE).open()
    fcntl.flock(dying, fcntl.LOCK_EX)
    threading.Timer(0.5, dying.close).start()
    with locked(tmp_path):
        assert dying.closed
