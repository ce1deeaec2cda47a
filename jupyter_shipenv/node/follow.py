"""Moves a driver's own Python to another shipment, where the launcher started that Python."""

from __future__ import annotations

import importlib
import json
import os
import subprocess
import sys
from typing import Any, Mapping

from .assemblies import Assemblies
from .startup import STARTUP_FOLDER

_DESCRIBE = (
    "import json, os, sys; "
    "print(); print(json.dumps({'path': sys.path, 'variables': dict(os.environ), 'python': sys.executable}))"
)


class Follower:
    def __init__(self, container: str, launcher: str, variables: Mapping[str, str]) -> None:
        """`variables` are the container's own, from before any launcher ran."""
        self._container, self._launcher = container, launcher
        given = os.environ.get("PYTHONPATH", "").split(":")
        self._variables = {
            **variables,
            "PYTHONPATH": ":".join(entry for entry in given if os.path.basename(entry) != STARTUP_FOLDER),
            "SHIPENV_CONTAINER": container,
        }
        self._current: dict[str, Any] | None = None

    def move(self, launcher: str, added: str, move: int) -> None:
        """Spark has unpacked the archives that came after the start in `added`."""
        old = self._current or self._describe(os.path.join(self._container, self._launcher), 0)
        folder = self._container if os.path.exists(os.path.join(self._container, launcher)) else added
        launcher = os.path.join(folder, launcher)
        new = self._current = self._describe(launcher, move)
        self._redirect_old_assemblies(launcher)

        for name in old["variables"].keys() - new["variables"].keys():
            os.environ.pop(name, None)
        os.environ.update(new["variables"].items() - old["variables"].items())
        # What Spark or the user's code has put on the path stays, on its side of the shipped entries.
        shipped = {*old["path"], *new["path"]}
        end = max((index for index, entry in enumerate(sys.path) if entry in shipped), default=0)
        before, after = ([e for e in part if e not in shipped] for part in (sys.path[:end], sys.path[end:]))
        sys.path[:] = [*before, *new["path"], *after]
        sys.executable = new["python"]
        importlib.invalidate_caches()

    def _describe(self, launcher: str, move: int) -> dict[str, Any]:
        """Have the launcher assemble its shipment, and see what a new Python gets from it."""
        started = subprocess.run(
            [launcher, "-c", _DESCRIBE],
            env={**self._variables, "SHIPENV_MOVE": str(move)},
            cwd=self._container,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if started.returncode:
            raise OSError(started.stderr.decode(errors="replace"))
        described: dict[str, Any] = json.loads(started.stdout.splitlines()[-1])
        described["path"] = [entry for entry in described["path"] if entry]
        return described

    def _redirect_old_assemblies(self, launcher: str) -> None:
        """Imported packages remember their folders. With these links, they find the new files there."""
        with open(os.path.join(os.path.dirname(launcher), "shipment.json"), "rb") as file:
            assemblies = json.load(file)["assemblies"]
        for group, assembly in assemblies.items():
            trees = Assemblies(os.path.join(self._container, ".shipenv"), group)
            if current := trees.find(assembly):
                trees.keep_only([current])
