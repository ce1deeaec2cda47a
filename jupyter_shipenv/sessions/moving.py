"""Moves a session to another shipment, and says what in this kernel does not move with it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from typing import Any

from ..model import Manifest, Note, Reporter, Shipment
from ..shipping.changes import Changes, between
from .live import LiveSession
from .route import Route

_TOP_NAME = re.compile(r"env/.*?-packages/(\w+)(?:/|\.py$|\..*so$)")


def move_session(
    session: LiveSession,
    shipment: Shipment,
    route: Route,
    namespace: Mapping[str, Any],
    report: Reporter,
    *,
    force: bool,
) -> None:
    old = session.shipment
    changes = between(old.manifest, shipment.manifest, session.shelf, route.shelf) if old else Changes({}, {})
    if not force and (imported := imported_upgrades(changes)):
        text = (
            f"The executors stay on the old environment, to match this kernel: it has imported "
            f"{_some(imported)}, which has since been upgraded or removed. Until they move, no later change "
            "reaches them. Restart the kernel, or move them anyway: %shipenv sync"
        )
        report(Note(text, warning=True))
        return
    session.move_to(shipment, route)
    report(Note(f"The running session is now on shipment {shipment.id}."))
    for text in left_behind(changes, shipment.manifest, namespace):
        report(Note(text, warning=True))


def imported_upgrades(changes: Changes) -> list[str]:
    """Name the imported modules that an upgrade or a removal has replaced. The kernel keeps the old code."""
    if not any(old for old, _ in changes.packages.values()):
        return []
    found = (_TOP_NAME.match(path) for path, change in changes.files.items() if change != "added")
    modules = (sys.modules.get(name) for name in {match[1] for match in found if match})
    return sorted(module.__name__ for module in modules if getattr(module, "__file__", None) and module)


def left_behind(changes: Changes, manifest: Manifest, namespace: Mapping[str, Any]) -> list[str]:
    """Say what does not follow a move."""
    notes = []
    edited = {
        manifest.source_of(path)
        for path, change in changes.files.items()
        if change == "changed" and path.endswith(".py")
    }
    names = {os.path.basename(path) for path in edited}
    files = (
        (name, vars(module).get("__file__"))
        for name, module in list(sys.modules.items())
        if hasattr(module, "__dict__")
    )
    modules = [
        name
        for name, file in files
        if isinstance(file, str) and os.path.basename(file) in names and os.path.realpath(file) in edited
    ]
    if modules:
        notes.append(f"This kernel keeps the old {_some(modules)} until it is reloaded (importlib.reload).")
    rdds = [
        name
        for name, value in namespace.items()
        if type(value).__name__ == "PipelinedRDD" and value._jrdd_val and not name.startswith("_")
    ]
    if rdds:
        notes.append(
            f"RDDs that have already run stay on the old environment until redefined: {_some(rdds)}."
        )
    return notes


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
