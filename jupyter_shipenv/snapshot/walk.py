"""Lists the files under a folder, with one ``stat`` each."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ..errors import BadInput, FileChanged
from ..model import EXECUTABLE, FILE, FOLDER, LINK, Root, Stamp, stamp_of
from .limits import MOST_FILES, check_depth, check_totals

RawEntry = tuple[str, int, str, Stamp, bytes | None]  # An `Entry`. Plain tuples are made and hashed faster.

_NO_STAMP = (0, 0, 0, 0)
_KERNEL_FOLDERS = ("/dev/", "/proc/", "/sys/", "/run/")
_SYSTEM_FOLDERS = re.compile(r"(/usr)?/(s?bin|lib|lib64|share|etc)(/|$)")
_PRIVATE_FOLDERS = {".git", ".hg", ".svn", ".ssh", ".aws", ".gnupg", ".kube", ".azure", ".docker"}


class _Tree(NamedTuple):
    """A real folder that is being walked: a root, a part of one, or a link's target."""

    source: str
    place: str
    root: Root
    is_excluded: Callable[[str], bool] | None
    followed: tuple[str, ...]  # The folders whose links led here.
    plain: bool  # Leave out hidden folders and nested environments.


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class Walker:
    def __init__(self, excludes: Sequence[str]) -> None:
        self.entries: dict[str, RawEntry] = {}
        self.held_back: dict[str, str] = {}
        self.skipped: dict[str, str] = {}  # Folder -> why it stays behind, wherever it is met.
        self.known: dict[str, str] = {}  # Real path -> place, of what links in the environment may point to.
        self.folders: dict[str, list[str]] = {"env": [], "code": [], "data": []}  # All that were listed.
        self.bytes = 0
        self._listed: set[str] = set()  # Projects may overlap.
        self._excludes = excludes
        self._matchers: dict[str, Callable[[str], bool] | None] = {}

    def add(self, source: str, place: str, root: Root, *, plain: bool = False) -> None:
        """Add a file or folder of `root`, following `source` if it is a link."""
        if root.place not in self._matchers:
            self._matchers[root.place] = _matcher(self._excludes, root)
        self._follow(source, place, _Tree(source, place, root, self._matchers[root.place], (), plain))
        check_totals(len(self.entries), self.bytes, root.source)

    def add_link(self, place: str, target: str, source: str = "") -> None:
        self.entries[place] = (LINK, 0, source, _NO_STAMP, os.fsencode(target))

    def place_of(self, real: str) -> str | None:
        if not any(within(real, folder) for folder in self.skipped):
            for source in sorted(self.known, key=len, reverse=True):
                if within(real, source):
                    return self.known[source] + real[len(source) :]
        return None

    def _follow(self, source: str, place: str, tree: _Tree) -> None:
        real = os.path.realpath(source)
        try:
            status = os.stat(real)
        except OSError as error:
            self.held_back[source] = f"cannot be read: {error.strerror}"
            return
        if _PRIVATE_FOLDERS.intersection(real.split("/")) - _PRIVATE_FOLDERS.intersection(
            tree.root.source.split("/")
        ):
            self.held_back[source] = "a link into a private folder"
        elif stat.S_ISDIR(status.st_mode):
            self._folder(real, place, tree._replace(source=real, place=place))
        elif not (tree.is_excluded and self._leaves_out(source, place, tree)):
            self._file(real, place, status)

    def _leaves_out(self, source: str, place: str, tree: _Tree) -> bool:
        if tree.is_excluded and tree.is_excluded(place):
            self.held_back[source] = "excluded"
            return True
        return False

    def _folder(self, source: str, place: str, tree: _Tree) -> None:
        check_depth(source, place.count("/") - tree.root.place.count("/"))
        name = place.rpartition("/")[2]
        if source in self.skipped:
            self.held_back[source] = self.skipped[source]
        elif name in _PRIVATE_FOLDERS and place != tree.root.place:
            self.held_back[source] = "a private folder"
        elif tree.plain and (name.startswith(".") or is_environment(source)):
            self.held_back[source] = "a hidden folder" if name.startswith(".") else "another environment"
        elif not (tree.is_excluded and self._leaves_out(source, f"{place}/", tree)):
            count, is_new = len(self.entries), place not in self._listed
            self._listed.add(place)
            try:
                folders, links = self._list(source, place, tree)
            except PermissionError:
                self.held_back[source] = "cannot be read"
                return
            except (FileNotFoundError, NotADirectoryError) as error:
                raise FileChanged.at(os.path.join(source, str(error.filename or ""))) from error
            self.folders[place.partition("/")[0]].append(source)
            check_totals(len(self.entries), self.bytes, source)
            for name in links:
                self._link(f"{source}/{name}", f"{place}/{name}", tree)
            for name in folders:
                self._folder(f"{source}/{name}", f"{place}/{name}", tree)
            if len(self.entries) == count and is_new:
                self.entries[place] = (FOLDER, 0, source, _NO_STAMP, None)

    def _list(self, source: str, place: str, tree: _Tree) -> tuple[list[str], list[str]]:
        folders, links = [], []
        descriptor = os.open(source, os.O_RDONLY | os.O_DIRECTORY)  # Spares each stat the walk down the path.
        try:
            with os.scandir(descriptor) as children:
                for count, child in enumerate(children):
                    name = child.name
                    if count > MOST_FILES:
                        check_totals(count, 0, source)
                    if child.is_dir(follow_symlinks=False):
                        if name != "__pycache__":  # It ships, but is listed only when its sources are packed.
                            folders.append(name)
                    elif tree.is_excluded and self._leaves_out(f"{source}/{name}", f"{place}/{name}", tree):
                        pass
                    elif child.is_symlink():
                        links.append(name)
                    else:
                        self._file(f"{source}/{name}", f"{place}/{name}", child.stat(follow_symlinks=False))
        finally:
            os.close(descriptor)
        return folders, links

    def _file(self, source: str, place: str, status: os.stat_result) -> None:
        mode = status.st_mode
        if not stat.S_ISREG(mode):
            self.held_back[source] = "a socket, pipe or device"
        elif mode & 0o444 != 0o444 and not os.access(source, os.R_OK):
            self.held_back[source] = "cannot be read"
        else:
            self.entries[place] = (
                EXECUTABLE if mode & 0o111 else FILE,
                status.st_size,
                source,
                stamp_of(status),
                None,
            )
            self.bytes += status.st_size

    def _link(self, source: str, place: str, tree: _Tree) -> None:
        """Keep a link whose target ships too or belongs to the node. Replace any other by its target."""
        try:
            target = os.readlink(source)
        except OSError as error:
            raise FileChanged.at(source) from error
        if "/" not in target and target != "..":
            return self.add_link(place, target, source)
        real = os.path.realpath(source)
        if within(real, tree.source) and not any(
            within(real, folder) for folder in self.skipped if within(folder, tree.source)
        ):
            shipped: str | None = tree.place + real[len(tree.source) :]
            steps = os.path.normpath(os.path.join(os.path.dirname(source)[len(tree.source) + 1 :], target))
            if not steps.startswith(("/", "..")):
                return self.add_link(place, target, source)
        else:
            shipped = self.place_of(real) if place.startswith("env/") else None
        if shipped:
            return self.add_link(place, os.path.relpath(f"/{shipped}", os.path.dirname(f"/{place}")), source)
        followed = (*tree.followed, os.path.dirname(source))
        is_cycle = any(within(folder, real) for folder in followed)
        is_imported = "/lib/python" in place or "/lib64/python" in place or not place.startswith("env/")
        is_the_nodes = f"{real}/".startswith(_KERNEL_FOLDERS) or (
            _SYSTEM_FOLDERS.match(real) and not is_imported
        )
        if is_cycle or is_the_nodes or not os.path.exists(real):
            return self.add_link(place, target, source)
        self._follow(source, place, tree._replace(followed=followed))


def is_environment(folder: str) -> bool:
    return os.path.exists(f"{folder}/pyvenv.cfg") or os.path.isdir(f"{folder}/conda-meta")


def _matcher(patterns: Iterable[str], root: Root) -> Callable[[str], bool] | None:
    """Patterns are as in .gitignore, but match at any depth of a root unless they start with a slash."""
    lines = []
    for pattern in patterns:
        negation, text = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
        text = os.path.expanduser(text).removeprefix("./")
        if text.startswith("/"):
            real = os.path.realpath(text)
            text = real[len(root.source.rstrip("/")) :] if within(real, root.source) else text
        lines.append(negation + (text if text.startswith(("/", "**/")) else f"**/{text}"))
    if not lines:
        return None
    from pathspec import GitIgnoreSpec

    try:
        spec = GitIgnoreSpec.from_lines(lines)
    except ValueError as error:
        raise BadInput("An --exclude pattern is wrong.", str(error), "Write it as in .gitignore.") from error
    return lambda place: place.rstrip("/") != root.place and spec.match_file(place[len(root.place) + 1 :])
