"""Sees to it that each binary finds, on a node, the libraries that it finds here.

Most find theirs relative to ``$ORIGIN``, and need nothing. One that was compiled here has absolute
paths, and no room to rewrite them. Its libraries, and theirs, are put on LD_LIBRARY_PATH one by one:
a whole ``lib`` folder there would break the node's own programs.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Container, Iterator
from functools import cached_property

from ..cache import FileMemo
from ..model import EXECUTABLE, FILE, LINK, Entry, stamp_of
from .elf import Needs, read_needs

FOLDER = "env/libs"
# These must match the node: glibc, and the drivers of its graphics card.
_THE_NODES = re.compile(
    r"(ld-linux.*|ld64|lib(c|m|dl|rt|pthread|util|resolv|anl|mvec|nss_\w+|BrokenLocale|thread_db|cuda|nvidia-.*|jvm))\.so"
)
# Wheels count on every Linux having these.
_MANYLINUX = re.compile(
    r"lib(gcc_s|stdc\+\+|atomic|z|expat|nsl|X11|Xext|Xrender|ICE|SM|GL|g(object|thread|lib)-2\.0)\.so"
)
_ORIGIN = re.compile(r"\$\{?ORIGIN\}?")


class Libraries:
    def __init__(
        self, entries: dict[str, Entry], place_of: Callable[[str], str | None], memo: FileMemo[Needs]
    ) -> None:
        self.entries = entries
        self.on_path: dict[str, str] = {}  # Name -> place.
        self.glibc: dict[str, tuple[int, ...]] = {}  # Place -> what it needs.
        self._place_of = place_of
        self._memo = memo
        self._library_path = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
        self._binaries = [
            place
            for place, entry in entries.items()
            if (entry.kind == EXECUTABLE and not place.endswith(".py"))
            or (".so" in place and _is_library(place))
        ]
        self._names = {place.rpartition("/")[2] for place in self._binaries}
        self._by_source = {entries[place].source: place for place in self._binaries}

    def resolve(self, from_conda: Container[str], stdlib: Container[str]) -> None:
        """Fill `on_path`, and add the system's libraries that are needed to the entries."""
        for place in self._binaries:
            if self.entries[place].kind in (FILE, EXECUTABLE) and not place.startswith("data/"):
                # What conda's packages want of the system, such as X11, is optional or the node's own.
                system = "none" if place in from_conda else "all" if place in stdlib else "rare"
                self._satisfy(place, system, moved=False)

    def needed_to_start(self, place: str) -> set[str]:
        """Return the places, links too, that the loader opens to run `place`."""
        found, queue = set(), [place]
        while queue:
            current = queue.pop()
            if current in found or current not in self.entries:
                continue
            found.add(current)
            entry = self.entries[current]
            if entry.kind == LINK:
                queue.append(self._link_target(current))
            else:
                needed, rpath, runpath, _ = self._memo.get(entry, read_needs)
                queue += (
                    self._beside(current, runpath or rpath, name) or self.on_path.get(name, "")
                    for name in needed
                )
        return found

    def _satisfy(self, place: str, system: str, moved: bool) -> None:
        """`moved`: it is loaded through a link in another folder, where ``$ORIGIN`` leads nowhere."""
        entry = self.entries[place]
        needed, rpath, runpath, self.glibc[place] = self._memo.get(entry, read_needs)
        for name in needed:
            if name in self.on_path or "/" in name or _THE_NODES.match(name):
                continue
            found = self._beside(place, runpath or rpath, name)
            if found and not moved:
                continue
            folders = [*self._library_path, *runpath] if runpath else [*rpath, *self._library_path]
            origin = os.path.dirname(entry.source)
            found = found or self._search(
                [_ORIGIN.sub(lambda _: origin, folder) for folder in folders], name, system
            )  # noqa: B023
            if found:
                self.on_path[name] = found
                for _ in range(40):
                    if found in self.entries and self.entries[found].kind == LINK:
                        found = self._link_target(found)
                if found in self.entries and self.entries[found].content is None:
                    self._satisfy(found, system, moved=True)

    def _link_target(self, place: str) -> str:
        return os.path.normpath(
            os.path.join(os.path.dirname(place), os.fsdecode(self.entries[place].content or b""))
        )

    def _beside(self, place: str, folders: list[str], name: str) -> str | None:
        origin = place.rpartition("/")[0]
        for folder in folders:
            if found := _ORIGIN.match(folder):
                candidate = os.path.normpath(f"{origin}{folder[found.end() :]}/{name}")
                if candidate in self.entries:
                    return candidate
        return None

    def _search(self, folders: list[str], name: str, system: str) -> str | None:
        for path in self._candidates(folders, name, system):
            if not os.path.isfile(path):
                continue
            folder = self._place_of(os.path.realpath(os.path.dirname(path)))
            if f"{folder}/{name}" in self.entries:
                return f"{folder}/{name}"
            real = os.path.realpath(path)
            if real in self._by_source:
                return self._by_source[real]
            if system == "none" or (
                system == "rare" and _MANYLINUX.match(name) and real.startswith(("/usr/lib", "/lib"))
            ):
                return None
            status = os.stat(real)
            self.entries[f"{FOLDER}/{name}"] = Entry(EXECUTABLE, status.st_size, real, stamp_of(status))
            return f"{FOLDER}/{name}"
        return None

    def _candidates(self, folders: list[str], name: str, system: str) -> Iterator[str]:
        yield from (f"{folder}/{name}" for folder in folders if folder.startswith("/"))
        # A package that brings a library of this name loads that one first, by its own means.
        if system == "all" or (system == "rare" and name not in self._names):
            yield from self._system.get(name, ())

    @cached_property
    def _system(self) -> dict[str, list[str]]:
        ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin")
        listing = subprocess.run([ldconfig, "-p"], capture_output=True).stdout if ldconfig else b""
        found: dict[str, list[str]] = {}
        for name, path in re.findall(r"(\S+) \([^)]*64[^)]*\) => (.+)", os.fsdecode(listing)):
            found.setdefault(name, []).append(path)
        return found


def _is_library(place: str) -> bool:
    return bool(re.search(r"\.so(\.\d[^/]*)?$", place))
