"""Builds one group's tree from its unpacked layers, which are shared and never written to."""

from __future__ import annotations

import errno
import json
import os
import re
import sys
from typing import Callable, Sequence

from .files import create, read_text
from .plan import INDEX, PAYLOAD, EnvPlan, Index, NodeError, inside
from .rewrite import PROJECTS_LINK, redirect_hook, rewrite

_LINK_REFUSED = (errno.EXDEV, errno.EPERM, errno.EACCES, errno.EMLINK, errno.EOPNOTSUPP, errno.ENOSYS)
_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_MOST_PROCESSES = 4
_FILES_PER_PROCESS = 2000
_NAMES_A_FOLDER = re.compile(r"(home|executable|command|base-[\w-]+) *=")  # In pyvenv.cfg.
_MEND = "Pack again, which mends the store. If this stays, the node has cached a bad copy."


class Unpacked:
    """A layer that is known to be whole."""

    def __init__(self, alias: str, key: str, search: Sequence[str]) -> None:
        self.alias = alias
        found = next(filter(os.path.isdir, (f"{folder}/{alias}" for folder in search)), None)
        if found is None:
            raise NodeError(f"layer {alias} is not in {search[0]}. Pass every archive, each with its #alias.")
        try:
            with open(f"{found}/{INDEX}", "rb") as file:
                self.index: Index = json.load(file)
            whole = self.index["key"] == key
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            whole = False
        if not whole:
            raise NodeError(f"layer {alias} is damaged: its end marker is missing or wrong. {_MEND}")
        self.payload = f"{os.path.realpath(found)}/{PAYLOAD}"
        self._check_paths()

    def _check_paths(self) -> None:
        index = self.index
        paths = [*index["folders"], *index["escaped"], *index["escaped"].values(), *index["rewrite"]]
        paths += index["links"]
        names = "\0".join(name for lists in index["folders"].values() for names in lists for name in names)
        if "/" in names or re.search(r"\0/|[\0/]\.\.[\0/]", "\0".join(["", *paths, ""])):
            raise NodeError(f"layer {self.alias} names a path outside its folder. {_MEND}")

    def source(self, path: str) -> str:
        return f"{self.payload}/{self.index['escaped'].get(path, path)}"


class Assembler:
    def __init__(self, folder: str, plan: EnvPlan | None) -> None:
        """`plan` is given for the ``env`` group, the only one whose files are rewritten."""
        self.folder = folder
        self.plan = plan
        old_paths = plan["old_paths"] if plan else {}
        self.moves = {os.fsencode(old): os.fsencode(self.locate(place)) for old, place in old_paths.items()}
        self.can_link = True

    def locate(self, place: str) -> str:
        return f"{self.folder}/{place.partition('/')[2]}"

    def assemble(self, layers: Sequence[Unpacked]) -> None:
        os.mkdir(self.folder)
        self._add(layers, is_new=True)

    def extend(self, layers: Sequence[Unpacked]) -> None:
        """Add to an assembled tree. Raises `FileExistsError` if something is in their way."""
        self._add(layers, is_new=False)

    def _add(self, layers: Sequence[Unpacked], is_new: bool) -> None:
        folders = {folder for layer in layers for folder in layer.index["folders"]}
        for folder in sorted(folders):
            path = self.locate(folder)
            if "/" in folder and (is_new or os.path.islink(path) or not os.path.isdir(path)):
                os.mkdir(path)
        files = sum(
            len(names) for layer in layers for pair in layer.index["folders"].values() for names in pair
        )
        processes = (
            min(_MOST_PROCESSES, os.cpu_count() or 1, 1 + files // _FILES_PER_PROCESS) if is_new else 1
        )
        _in_processes(processes, lambda share: self._fill(layers, share, processes))
        if self.plan and is_new:
            self._redirect(self.plan)
        # Links come last, so that nothing can be written through one.
        links = {path: target for layer in layers for path, target in layer.index["links"].items()}
        for path, target in links.items():
            if os.path.dirname(path) not in folders:
                raise NodeError(f"the link {path} is in no folder of its shipment. {_MEND}")
            os.symlink(target, self.locate(path))

    def _fill(self, layers: Sequence[Unpacked], share: int, shares: int) -> None:
        for layer in layers:
            self.can_link = True  # Each layer may be on another disk.
            index = layer.index
            try:
                for folder, (real, rest) in list(index["folders"].items())[share::shares]:
                    if real or rest:
                        self._fill_folder(f"{layer.payload}/{folder}", self.locate(folder), real, rest)
                for path in list(index["escaped"])[share::shares]:
                    if path not in index["rewrite"] and not self._link(layer.source(path), self.locate(path)):
                        _copy(layer.source(path), self.locate(path))
                for path, how in list(index["rewrite"].items())[share::shares]:
                    with open(self.locate(path), "xb") as target:
                        rewrite(layer.source(path), target, how, self.moves)
                        os.chmod(target.fileno(), os.stat(layer.source(path)).st_mode & 0o755 | 0o200)
            except FileNotFoundError as error:
                raise NodeError(
                    f"layer {layer.alias} is damaged: it lacks {error.filename}. {_MEND}"
                ) from None

    def _fill_folder(self, source: str, target: str, real: list[str], rest: list[str]) -> None:
        source_fd, target_fd = os.open(source, _FOLDER), os.open(target, _FOLDER)
        for name in real:
            if not self._link(name, name, source_fd, target_fd):
                _copy(name, name, source_fd, target_fd)
        for name in rest:
            if not self._link(name, name, source_fd, target_fd):
                os.stat(name, dir_fd=source_fd)  # A missing file must not become a dangling link.
                os.symlink(f"{source}/{name}", name, dir_fd=target_fd)
        os.close(source_fd)
        os.close(target_fd)

    def _link(
        self, source: str, target: str, source_fd: int | None = None, target_fd: int | None = None
    ) -> bool:
        if self.can_link:
            try:
                os.link(source, target, src_dir_fd=source_fd, dst_dir_fd=target_fd)
            except OSError as error:
                if error.errno not in _LINK_REFUSED:
                    raise
                self.can_link = False
        return self.can_link

    def _redirect(self, plan: EnvPlan) -> None:
        projects = f"{os.path.dirname(self.folder)}/{PROJECTS_LINK}"
        for place, paths in plan["hooks"].items():
            self._replace(place, redirect_hook(place, read_text(self.locate(place)), paths, projects))
        if plan["venv"]:
            place = f"{plan['venv']}/pyvenv.cfg"
            lines = [
                line for line in read_text(self.locate(place)).splitlines() if not _NAMES_A_FOLDER.match(line)
            ]
            home = os.path.dirname(self.locate(plan["interpreter"]))
            self._replace(place, "\n".join([f"home = {home}", *lines, ""]))

    def _replace(self, place: str, text: str) -> None:
        with create(inside(self.folder, place.partition("/")[2])) as target:
            target.write(os.fsencode(text))


def _copy(source: str, target: str, source_fd: int | None = None, target_fd: int | None = None) -> None:
    reader = os.open(source, os.O_RDONLY, dir_fd=source_fd)
    status = os.fstat(reader)
    writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode & 0o755, dir_fd=target_fd)
    left = status.st_size
    while left:
        sent = os.sendfile(writer, reader, None, left)
        if not sent:
            raise NodeError(f"{source} shrank while it was copied.")
        left -= sent
    # Python trusts a .pyc file only while its source keeps its time.
    os.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
    os.close(reader)
    os.close(writer)


def _in_processes(count: int, work: Callable[[int], None]) -> None:
    """Run `work(0)` to `work(count - 1)` at once. Threads would spend the gain on the interpreter's lock."""
    children = []
    for share in range(1, count):
        child = os.fork()
        if not child:
            try:
                work(share)
            except BaseException as error:
                print(f"shipenv: {error}", file=sys.stderr, flush=True)
                os._exit(1)
            os._exit(0)
        children.append(child)
    try:
        work(0)
    finally:
        statuses = [os.waitpid(child, 0)[1] for child in children]
    if any(statuses):
        raise NodeError("the environment could not be assembled.")
