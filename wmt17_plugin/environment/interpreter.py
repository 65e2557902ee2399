"""Starting this Python again, with the packages that it has now.

The current folder is left off its path, or a select.py there would shadow a module. `python -I`
would also hide `pip install --user` and PYTHONPATH, and Python 3.10 has no `-P`.
"""

import sys

_WITHOUT_CURRENT_FOLDER = "import sys; sys.path[:] = filter(None, sys.path)"


def code_command(code: str) -> list[str]:
    """Like `python -c CODE`."""
    return [sys.executable, "-c", f"{_WITHOUT_CURRENT_FOLDER}; {code}"]


def module_command(module: str) -> list[str]:
    """Like `python -m MODULE`."""
    return code_command(f'import runpy; runpy.run_module("{module}", None, "__main__", True)')
