"""What has to be in place before fairseq reads `--user-dir`.

A copy of this file is installed beside `wmt17_startup.pth`, which runs it at every start of Python.
So it imports next to nothing, and does nothing until fairseq is imported, unless WMT17_QUICK_START
asks it to. Set WMT17_NO_HOOK=1 to switch it off.
"""

import os
import sys

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

PACKAGE = "wmt17_plugin"


def install() -> None:
    # In a virtual environment, Python runs each .pth file twice.
    is_installed = any(isinstance(finder, _FairseqFinder) for finder in sys.meta_path)
    if is_installed or os.environ.get("WMT17_NO_HOOK"):
        return
    watch_fairseq_import(then=_accept_package_name_as_user_dir)
    # Any other program might never import fairseq, and so never get its collector back.
    if os.environ.get("WMT17_QUICK_START") and _program_name().startswith("fairseq-"):
        _keep_imports_from_the_garbage_collector()


def watch_fairseq_import(then: "Callable[[], None]") -> None:
    """Make the coming `import fairseq` succeed, and call `then` right after it."""
    sys.meta_path.insert(0, _FairseqFinder(then))


class _FairseqFinder:
    def __init__(self, then: "Callable[[], None]") -> None:
        self._then = then
        self._searching = False

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        is_hydra_first = name == "hydra" and "fairseq_cli" in sys.modules  # fairseq-hydra-train
        if self._searching or not (name == "fairseq" or is_hydra_first):
            return None
        from importlib.util import find_spec

        self._searching = True
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def exec_module(module: "ModuleType") -> None:
            _with_hashable_configs(lambda: execute(module))
            if name == "fairseq" and self in sys.meta_path:
                sys.meta_path.remove(self)
                self._then()

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def _program_name() -> str:
    return os.path.basename(sys.argv[0])  # noqa: PTH119 - importing pathlib would slow every start


def _keep_imports_from_the_garbage_collector() -> None:
    """Searching torch's and fairseq's objects, at the start and the exit, frees next to nothing."""
    import gc

    def resume() -> None:
        gc.freeze()
        gc.enable()

    gc.disable()
    watch_fairseq_import(then=resume)


def _with_hashable_configs(run_import: "Callable[[], None]") -> None:
    """fairseq and hydra 1.0 use configs as field defaults, which Python 3.11 wants hashable."""
    if sys.version_info < (3, 11):
        run_import()
        return
    module: Any = __import__("dataclasses")
    process_class = module._process_class

    def process_and_hash(cls: "Any", *args: object, **kwargs: object) -> object:
        cls = process_class(cls, *args, **kwargs)
        if cls.__hash__ is None and cls.__module__.partition(".")[0] in ("fairseq", "hydra"):
            cls.__hash__ = object.__hash__
        return cls

    module._process_class = process_and_hash
    try:
        run_import()
    finally:
        module._process_class = process_class


def _accept_package_name_as_user_dir() -> None:
    """fairseq finds a bare name only in the current folder or beside itself, not on sys.path."""
    utils: Any = sys.modules["fairseq.utils"]
    stock = utils.import_user_module

    def import_user_module(args: object) -> None:
        if str(getattr(args, "user_dir", None)).rstrip("/") == PACKAGE:
            __import__(PACKAGE)
        else:
            stock(args)

    utils.import_user_module = import_user_module
