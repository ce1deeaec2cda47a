"""Gives a starting Python the kernel's ``sys.path``. PYTHONPATH alone would come before the standard library.

`view.py` copies this file to a ``sitecustomize.py``, and appends a call of `start`.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing typing would slow every start.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec


class LastResort:
    """Finds ``jupyter_shipenv.path`` in an environment that does not have the package."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return _find(name, [self.folder]) if name == "jupyter_shipenv" else None


def use_path(wanted: list[str], unwanted: list[str]) -> None:
    """Put Spark's own entries first, and then `wanted`."""
    given = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(":") if entry]
    sys.path[:] = [*(entry for entry in dict.fromkeys(given) if entry not in {*wanted, *unwanted}), *wanted]


def start(prefix: str, wanted: list[str], unwanted: list[str], launcher: str) -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    # Any other Python that the job runs inherits PYTHONPATH too, and must be left alone.
    ours = os.path.realpath(sys.prefix) == os.path.realpath(prefix)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    if ours:
        use_path(wanted, [here, *unwanted])
        sys.meta_path.append(LastResort(launcher))
    path = sys.path[:]
    hidden = _find("sitecustomize", path)
    if hidden and hidden.loader and hidden.origin != __file__:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(hidden)
        hidden.loader.exec_module(module)
        if ours:
            sys.path[:] = path  # The kernel's already shows what that module does to it.


def _find(name: str, path: list[str]) -> ModuleSpec | None:
    from _frozen_importlib_external import PathFinder  # Loaded already, unlike importlib.machinery.

    return PathFinder.find_spec(name, path)
