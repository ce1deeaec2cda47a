"""Notices change: a quick look before each cell, and installers that are still at work."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import CannotShip
from ..model import Note, Reporter, Stamp, stamp_of

_INSTALL_SECONDS = 600
_INSTALLER = re.compile(r"(pip[\d.]*|conda|conda-env|mamba|micromamba|uv|pixi|poetry|pdm)$")
_CODE_NAME = re.compile(r"\w+$|.*\.(pyc?|so|libs|(egg|dist)-info)$")
_CHANGES = {"install", "uninstall", "remove", "update", "upgrade", "sync", "add"}


def look(paths: Iterable[str]) -> dict[str, Stamp | None]:
    stamps: dict[str, Stamp | None] = {}
    for path in paths:
        try:
            stamps[path] = stamp_of(os.stat(path))
        except OSError:
            stamps[path] = None
    return stamps


def names_in(folder: str, code_only: bool) -> frozenset[str] | None:
    try:
        names = frozenset(name for name in os.listdir(folder) if name[0] != "." and name != "__pycache__")
    except OSError:
        return None
    return frozenset(filter(_CODE_NAME.match, names)) if code_only else names


class Watch:
    """The few files and folders of which an install or an edit is sure to change one."""

    def __init__(self, stamps: Mapping[str, Stamp | None]) -> None:
        self._stamps = dict(stamps)
        self._listings: dict[str, tuple[bool, frozenset[str] | None]] = {}
        self.unshipped_names: set[str] = set()  # Folders that are to ship once they are imported.

    def add_folders(self, folders: Iterable[str], code_only: bool, since_ns: int) -> None:
        """Watch the names in `folders`. Their times alone change at each save of a notebook."""
        for folder, stamp in look(folders).items():
            if folder not in self._stamps:
                # One that has changed since the scan began may hold a file that the scan missed.
                is_late = stamp and stamp[1] >= since_ns
                self._stamps[folder] = None if is_late else stamp
                self._listings[folder] = code_only, None if is_late else names_in(folder, code_only)

    def changed(self) -> bool:
        for path, stamp in look(self._stamps).items():
            if stamp != self._stamps[path]:
                code_only, names = self._listings.get(path, (False, None))
                if names is None or names != names_in(path, code_only):
                    return True
                self._stamps[path] = stamp
        return False


def wait_for_installers(prefixes: Sequence[str], report: Reporter) -> None:
    deadline = None
    while installer := _find_installer(prefixes):
        if deadline is None:
            report(Note(f"Waiting for {installer} to finish."))
            deadline = time.monotonic() + _INSTALL_SECONDS
        if time.monotonic() > deadline:
            raise CannotShip(
                f"{installer} is still changing {prefixes[0]}.",
                cause="A half-installed environment would fail on the executors.",
                fix="Let it finish (it may be waiting for an answer), or end it, and run this again.",
            )
        time.sleep(0.2)


def _find_installer(prefixes: Sequence[str]) -> str | None:
    ancestors = {os.getpid(), os.getppid()}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended, or is another user's.
            words = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
            tool = next((word for word in words[:4] if _INSTALLER.match(os.path.basename(word))), None)
            if tool and _CHANGES.intersection(words) and int(process.name) not in ancestors:
                target = _target(process, words, os.path.basename(tool))
                if any(target in (prefix, os.path.basename(prefix)) for prefix in prefixes):
                    return f"{os.path.basename(tool)} (process {process.name})"
    return None


def _target(process: Path, words: list[str], tool: str) -> str:
    """The prefix, or the name, of the environment that an installer is changing."""
    pairs = (process / "environ").read_bytes().split(b"\0")
    environ = dict(os.fsdecode(pair).partition("=")[::2] for pair in pairs)
    words = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    options = dict(zip(words, words[1:], strict=False))
    if name := options.get("-n") or options.get("--name"):
        return name
    path = next(
        (options[flag] for flag in ("--prefix", "-p", "--python", "--target") if flag in options), None
    )
    if path is None and tool.startswith("pip"):
        import shutil

        path = shutil.which(words[0], path=environ.get("PATH")) or words[0]
    path = os.path.join(
        os.readlink(process / "cwd"),
        path or environ.get("VIRTUAL_ENV") or environ.get("CONDA_PREFIX", ".venv"),
    )
    return os.path.realpath(re.sub(r"/bin/python[\d.]*$", "", path))
