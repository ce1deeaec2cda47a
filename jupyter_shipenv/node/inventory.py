"""What a driver holds that does not follow a move. Runs in the driver, wherever that is."""

from __future__ import annotations

import sys
from typing import Any, Mapping, NamedTuple


class Inventory(NamedTuple):
    modules: dict[str, str]  # Each imported module -> its file.
    rdds: list[str]  # The variables with an RDD that has run.


def take_inventory(namespace: Mapping[str, Any]) -> Inventory:
    # Through vars, as a lazy module imports on any attribute.
    files = {
        name: vars(module).get("__file__")
        for name, module in list(sys.modules.items())
        if hasattr(module, "__dict__")
    }
    rdds = [
        name
        for name, value in namespace.items()
        if type(value).__name__ == "PipelinedRDD" and value._jrdd_val and not name.startswith("_")
    ]
    return Inventory({name: file for name, file in files.items() if isinstance(file, str)}, rdds)
