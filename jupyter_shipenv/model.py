"""The values that pass between the steps."""

from __future__ import annotations

import os
import struct
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeVar

if TYPE_CHECKING:
    from .node.plan import Plan

FORMAT_VERSION = 1

# What to ship


@dataclass(frozen=True)
class Addition:
    """A folder, archive or file that travels beside the environment, as ``./<alias>``."""

    source: str  # An absolute path, or a URL that the cluster reads by itself.
    alias: str
    variables: tuple[str, ...] = ()
    lib: bool = False
    home: str | None = None  # Its place under HOME, if it should be there too.

    @property
    def is_remote(self) -> bool:
        return "://" in self.source and not self.source.startswith("/")


@dataclass(frozen=True)
class Selection:
    """Which environment to ship, and what with it. The default is that of this process."""

    prefix: str | None = None  # A folder, or an archive with an optional ``#alias``.
    name: str | None = None
    excludes: tuple[str, ...] = ()
    additions: tuple[Addition, ...] = ()
    folders: tuple[str, ...] = ()  # Put first on sys.path, as Python does with a script's folder.
    imports: frozenset[str] = frozenset()  # Top-level names that the job is about to import.
    python: str | None = None  # A Docker image's own. Then only projects and additions ship.


# What is installed

FILE, EXECUTABLE, LINK, FOLDER = "f", "x", "l", "d"
# A file's ctime, mtime, inode and size: any write changes one of them. Packed, they take a third of the
# memory, and sort by ctime.
Stamp = bytes
_STAMP = struct.Struct(">4Q")
_64_BITS = 2**64 - 1
NO_STAMP = bytes(_STAMP.size)


def stamp_of(status: os.stat_result) -> Stamp:
    try:
        return _STAMP.pack(status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size)
    except struct.error:  # A time before 1970, or centuries ahead.
        times = (status.st_ctime_ns, status.st_mtime_ns)
        return _STAMP.pack(*(time & _64_BITS for time in times), status.st_ino, status.st_size)


def stamp_at(time_ns: int) -> Stamp:
    """For content that is no file."""
    return _STAMP.pack(time_ns, time_ns, 0, 0)


def changed_ns(stamp: Stamp) -> int:
    return int.from_bytes(stamp[:8], "big", signed=True)


def modified_seconds(stamp: Stamp) -> int:
    return int.from_bytes(stamp[8:16], "big", signed=True) // 10**9


class Entry(NamedTuple):
    """A file, a symbolic link or an empty folder, as the scan saw it."""

    kind: str
    size: int
    source: str
    stamp: Stamp
    content: bytes | None = None  # A link's target, or what ships in place of the file's bytes.


@dataclass(frozen=True)
class Root:
    """A folder of this machine and its place in the shipped tree.

    Roots of one group are assembled together: ``env`` (the prefix, a base interpreter, user
    site-packages, system libraries), ``code`` (projects) and ``data`` (additions).
    """

    kind: Literal["prefix", "base", "user", "libs", "project", "data"]
    source: str
    place: str  # Such as ``env/prefix``, ``code/home/ada/model`` or ``data/tokenizers``.


@dataclass(frozen=True)
class Facts:
    """What an environment needs of a node."""

    prefix: str
    python: str  # The interpreter on this machine.
    python_version: str
    system: str
    machine: str
    glibc: Mapping[str, str] = field(default_factory=dict)  # Package -> the oldest glibc it runs on.


@dataclass(frozen=True)
class Snapshot:
    """Everything that is to ship. Paths are places in the shipped tree, such as ``env/prefix/bin/python``."""

    roots: tuple[Root, ...]
    entries: Mapping[str, Entry]
    owners: Mapping[str, str]  # Path -> package, for every entry. Unowned files go by their folder.
    from_conda: frozenset[str]  # The paths that conda installed.
    interpreter: frozenset[str]  # The paths that Python needs to start.
    packages: Mapping[str, str]  # Name -> version.
    held_back: Mapping[str, str]  # Source path -> why.
    facts: Facts
    plan: Plan


# What is stored


@dataclass(frozen=True)
class Layer:
    """One stored ``tar.gz``."""

    name: str  # ``<key>-<random>``
    group: str
    bytes: int  # As stored.
    stored_at: int  # The store's modification time, in milliseconds.
    unpacked_bytes: int
    files: int
    contents: str  # For people: ``scipy, pandas and 12 more``.
    additions: tuple[str, ...] = ()  # The aliases whose files it holds.
    store: str = ""  # A site store's URL, or empty for the manifest's own store.

    @property
    def key(self) -> str:
        return self.name.partition("-")[0]

    @property
    def alias(self) -> str:
        return f"shipenv-{self.key[:12]}"


@dataclass(frozen=True)
class Manifest:
    """A shipment as stored: small, and all that is needed to run on it again."""

    id: str
    created: float
    layers: tuple[Layer, ...]
    launcher: Layer  # Its key is the shipment's id.
    roots: tuple[Root, ...]
    additions: tuple[Addition, ...]
    packages: Mapping[str, str]
    package_bytes: Mapping[str, int]  # The largest owners, unpacked.
    held_back: Mapping[str, str]
    facts: Facts

    def source_of(self, place: str) -> str:
        """Return the path, on the machine that packed it, of a place in the shipped tree."""
        if place.startswith("code/"):
            return place.removeprefix("code")
        root = next((root for root in self.roots if f"{place}/".startswith(f"{root.place}/")), None)
        return root.source.rstrip("/") + place[len(root.place) :] if root and root.kind != "libs" else place


@dataclass(frozen=True)
class Archive:
    """Something that is put into each container under an alias."""

    url: str  # As the cluster reads it.
    alias: str
    bytes: int
    source: str
    state: Literal["uploaded", "reused", "remote"]
    unpack: bool = True  # False for a plain file or folder.

    @property
    def container_path(self) -> str:
        return f"./{self.alias}"


Builder = TypeVar("Builder")


@dataclass(frozen=True)
class Shipment:
    """A stored environment, ready for any route."""

    manifest: Manifest
    store: str
    archives: tuple[Archive, ...]

    @property
    def id(self) -> str:
        return self.manifest.id

    @property
    def python(self) -> str:
        """The launcher, relative to a container's working directory."""
        return f"./{self.manifest.launcher.alias}/python"

    @property
    def uploaded_bytes(self) -> int:
        return sum(archive.bytes for archive in self.archives if archive.state == "uploaded")

    @property
    def added(self) -> tuple[Archive, ...]:
        """The local additions, as rows beside `archives`. Their bytes are in the layers."""
        uploaded = {archive.alias for archive in self.archives if archive.state == "uploaded"}
        rows = []
        for addition in self.manifest.additions:
            if layers := [layer for layer in self.manifest.layers if addition.alias in layer.additions]:
                is_new = any(layer.alias in uploaded for layer in layers)
                size = sum(layer.bytes for layer in layers)
                rows.append(
                    Archive("", addition.alias, size, addition.source, "uploaded" if is_new else "reused")
                )
        return tuple(rows)

    def spark_conf(self) -> dict[str, str]:
        """Return all that a cluster-mode ``spark-submit`` or Livy needs to run on this shipment."""
        import jupyter_shipenv

        conf: dict[str, str] = jupyter_shipenv.spark_conf(self)
        return conf

    def configure(self, builder: Builder) -> Builder:
        """Prepare a ``SparkSession.builder``.

        >>> spark = jupyter_shipenv.ship().configure(SparkSession.builder).getOrCreate()
        """
        import jupyter_shipenv

        configured: Builder = jupyter_shipenv.configure(self, builder)
        return configured

    def __repr__(self) -> str:
        return f"<Shipment {self.id}: {len(self.archives)} archives, {self.uploaded_bytes:,} bytes uploaded>"


# What to run


@dataclass(frozen=True)
class Docker:
    driver_image: str | None = None
    executor_image: str | None = None
    mounts: tuple[str, ...] = ()  # As typed: each may be a list.
    python: str | None = None  # The image's own Python, in place of the shipped one.
    driver_mounts: tuple[str, ...] = ()
    executor_mounts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Job:
    """How to run Spark, as the user asked for it. Spark's flags are folded into ``conf``."""

    conf: Mapping[str, str] = field(default_factory=dict)
    properties_file: str | None = None
    proxy_user: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    livy: str | None = None  # A URL, or "" for the configured one.
    emr: str | None = None
    docker: Docker = Docker()

    @property
    def in_cluster_mode(self) -> bool:
        return self.conf.get("spark.submit.deployMode") == "cluster"


@dataclass(frozen=True)
class Request:
    """All that a command's flags can say about what to ship, where to keep it, and how to run on it."""

    selection: Selection = Selection()
    job: Job = Job()
    store: str | None = None
    shipment: str | None = None  # An id or a tag: run on that, and pack nothing.
    public: bool = False
    restart: bool = False


@dataclass(frozen=True)
class Program:
    """A cell or a script that runs in a process of its own."""

    source: bytes
    filename: str
    is_cell: bool
    arguments: tuple[str, ...] = ()
    inputs: Mapping[str, Any] = field(default_factory=dict)
    outputs: tuple[str, ...] = ()
    detach: bool = False


@dataclass(frozen=True)
class ApplicationStatus:
    """Also a progress event."""

    id: str | None  # YARN's, once there is one.
    state: str  # The route's own word, such as ACCEPTED.
    finished: bool = False
    failed: bool = False
    diagnostics: str = ""
    links: Mapping[str, str] = field(default_factory=dict)  # Label -> URL.
    executors: int | None = None


class Application(Protocol):
    """A submitted program, on any route."""

    def poll(self) -> ApplicationStatus: ...

    def kill(self) -> None: ...

    def detach(self) -> None:
        """Let go of whatever follows the application from this machine. It runs on."""

    def log(self) -> str:
        """Return what the route itself printed, for explaining a failure."""


# What happens meanwhile. Events may come from any thread.


@dataclass(frozen=True)
class Phase:
    name: str
    seconds: float | None = None  # None while it runs.
    failed: bool = False


@dataclass(frozen=True)
class Transfer:
    """How far one archive is. Each is announced, at zero, before the first one starts."""

    label: str  # Unique within a pack.
    done: int  # Of ``total``, in unpacked bytes: the stored size is known only at the end.
    total: int
    uploaded: int


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Output:
    """What a remote driver printed."""

    text: str
    stream: Literal["stdout", "stderr"] = "stdout"


Event = Phase | Transfer | Note | Output | ApplicationStatus | Shipment
Reporter = Callable[[Event], None]


def ignore(event: Event) -> None:
    """A reporter that shows nothing."""


@contextmanager
def phase(report: Reporter, name: str) -> Iterator[None]:
    report(Phase(name))
    started = time.monotonic()
    failed = True
    try:
        yield
        failed = False
    finally:
        report(Phase(name, time.monotonic() - started, failed))
