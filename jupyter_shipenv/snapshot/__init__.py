"""What is installed. A `Scan` costs one ``stat`` a file; its `snapshot` is needed only if it shows a change."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any

from ..cache import Cache, FileMemo, digest, is_settled
from ..errors import FileChanged
from ..model import FOLDER, LINK, Entry, Facts, Reporter, Root, Selection, Snapshot
from . import libraries
from .credentials import hold_back
from .layout import Layout
from .locate import describe
from .packages import find_owners, folder_owner
from .walk import RawEntry, Walker
from .watch import Watch, look, wait_for_installers

_MOST_WATCHED_DATA = 1_000


class Scan:
    def __init__(
        self, selection: Selection, cache: Cache, report: Reporter, skipped: Mapping[str, str]
    ) -> None:
        """`skipped` names folders that stay behind, and why."""
        self._cache = cache
        self.description = describe(selection, cache)
        self.prefix = os.path.realpath(self.description["prefix"])
        base = os.path.realpath(self.description["base_prefix"])
        wait_for_installers([self.prefix, base], report)
        self.started_ns = time.time_ns()
        # Installers add and remove folders in these, so each one's own times tell.
        folders = [f"{base}/conda-meta", *self.description["sites"], self.description["user_site"]]
        self._install_stamps = look([*folders, f"{base}/conda-meta/history", f"{base}/conda-meta/state"])
        self._walker = Walker(selection.excludes)
        self._walker.skipped.update(skipped)
        self._layout = Layout(self.description, selection, self._walker, cache)
        self.additions = selection.additions

    def signature(self) -> str | None:
        """Equal for two scans only if their snapshots are. None while a file is too new to be sure."""
        entries = self._walker.entries
        if not is_settled(max(entry[3][1] for entry in entries.values()), self.started_ns):
            return None
        sources = [addition.source for addition in self.additions]
        extras = (self._layout.plan, self._walker.held_back, sources, os.environ.get("LD_LIBRARY_PATH"))
        return digest((entries, extras))

    def watch(self) -> Watch:
        """What to look at before each cell: all project code, and as much of the additions as is quick."""
        groups: dict[str, list[RawEntry]] = {"code": [], "data": []}
        for place, entry in self._walker.entries.items():
            if place[:4] in groups and entry[0] != LINK:
                groups[place[:4]].append(entry)
        entries = groups["code"] + groups["data"][:_MOST_WATCHED_DATA]
        projects = self._layout.projects
        might_appear = [f"{folder}/__init__.py" for folder in (*projects.unshipped, *projects.shadowed)]
        might_appear += (entry for entry in self._layout.sys_path if not os.path.exists(entry))
        watch = Watch(
            {
                **dict.fromkeys(might_appear),
                **look(addition.source for addition in self.additions if os.path.isfile(addition.source)),
                **{entry[2]: entry[3] for entry in entries if entry[0] != FOLDER},
                **self._install_stamps,
            }
        )
        watch.add_folders(projects.folders, True, self.started_ns)
        watch.add_folders(self._walker.folders["code"], False, self.started_ns)
        watch.add_folders(self._walker.folders["data"][:_MOST_WATCHED_DATA], False, self.started_ns)
        watch.unshipped_names = set(map(os.path.basename, projects.unshipped))
        return watch

    def install_began(self) -> bool:
        """Whether packages have come or gone since the scan began."""
        return look(self._install_stamps) != self._install_stamps

    def snapshot(self) -> Snapshot:
        try:
            return self._snapshot()
        except FileNotFoundError as error:
            raise FileChanged.at(error.filename) from error

    def _snapshot(self) -> Snapshot:
        layout = self._layout
        env = layout.env
        entries = {place: Entry._make(entry) for place, entry in self._walker.entries.items()}
        memos: list[FileMemo[Any]] = [
            FileMemo(self._cache, (kind, self.prefix), self.started_ns)
            for kind in ("records", "secrets", "binaries")
        ]
        ownership = find_owners(entries, env["conda"], memos[0])
        stdlib_folders = tuple(f"{place}/" for place in layout.stdlib)
        stdlib = {place for place in entries if place.startswith(stdlib_folders) and "-packages" not in place}
        # The standard library's tests have keys of their own.
        owned = ownership.owners.keys() | {place for place in stdlib if "/test/" in place}
        held_back = {**self._walker.held_back, **hold_back(entries, owned, memos[1])}
        stdlib &= entries.keys()

        needs = libraries.Libraries(entries, self._walker.place_of, memos[2])
        needs.resolve(ownership.from_conda, stdlib | {env["interpreter"]})
        to_start = needs.needed_to_start(env["interpreter"])
        for memo in memos:
            memo.save()
        interpreter = {place for place in stdlib if entries[place].kind != FOLDER} | to_start

        tops = [root.place for root in layout.roots if root.kind == "project"]
        known = {**dict.fromkeys(stdlib, "python"), **ownership.owners}
        owners = {place: known.get(place) or folder_owner(place, tops) for place in entries}
        glibc: dict[str, tuple[int, ...]] = {}
        for place, version in needs.glibc.items():
            glibc[owners[place]] = max(version, glibc.get(owners[place], ()))
        has_libs = any(place.startswith(libraries.FOLDER) for place in needs.on_path.values())
        start_folders = {os.path.dirname(place) for place in to_start & set(needs.on_path.values())}
        description = self.description
        return Snapshot(
            roots=(*layout.roots, *([Root("libs", "/", libraries.FOLDER)] if has_libs else [])),
            entries=entries,
            owners=owners,
            from_conda=frozenset(ownership.from_conda),
            interpreter=frozenset(interpreter),
            packages=dict(sorted({"python": description["version"], **ownership.versions}.items())),
            held_back=held_back,
            facts=Facts(
                prefix=self.prefix,
                python=description["executable"],
                python_version=description["version"],
                system=description["system"],
                machine=description["machine"],
                glibc={owner: ".".join(map(str, version)) for owner, version in glibc.items() if version},
            ),
            plan={
                **layout.plan,
                "libraries": dict(sorted(needs.on_path.items())),
                "start_libraries": sorted(start_folders),
            },
        )
