"""The local cache. It only saves time: whatever is missing or damaged is worked out again."""

from __future__ import annotations

import errno
import marshal
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from blake3 import blake3

T = TypeVar("T")

_CHECKSUM_BYTES = 16
_KEEP_SECONDS = 14 * 86400


def digest(value: object) -> str:
    """Hash plain data: strings, bytes, numbers, tuples, lists and dicts."""
    # Version 2 is the last that gives equal values equal bytes, whatever objects they share.
    return blake3(marshal.dumps(value, 2)).hexdigest(16)  # type: ignore[arg-type]


class Cache:
    """Plain data by key, and folders for larger things. Writes are renames, so NFS will do."""

    def __init__(self, folder: str) -> None:
        self.path = Path(folder).expanduser().absolute()

    def folder(self, name: str) -> Path:
        """Return a private folder, whose children `prune` removes once they go untouched."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.path / name).mkdir(mode=0o700, exist_ok=True)
        return self.path / name

    def get(self, key: object) -> Any:
        """Return the value, or None."""
        file = self.path / "values" / digest(key)
        try:
            stored = memoryview(file.read_bytes())
            os.utime(file)
        except OSError:
            return None
        body = stored[_CHECKSUM_BYTES:]
        return marshal.loads(body) if blake3(body).digest(_CHECKSUM_BYTES) == stored[:_CHECKSUM_BYTES] else None

    def put(self, key: object, value: Any) -> None:
        body = marshal.dumps(value, 4)
        partial = self.path / "values" / f".{os.urandom(8).hex()}"
        try:
            self.folder("values")
            partial.write_bytes(blake3(body).digest(_CHECKSUM_BYTES) + body)
            partial.replace(partial.with_name(digest(key)))
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            # A full home folder makes the next pack slower, but must not stop this one.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise

    def remember(self, key: object, version: object, compute: Callable[[], T]) -> T:
        """Return `compute()`, from the cache while `version` stays the same."""
        version = digest(version)
        known = self.get(key)
        if known and known[0] == version:
            value: T = known[1]
        else:
            value = compute()
            self.put(key, (version, value))
        return value

    def prune(self) -> None:
        """Remove what has not been touched for two weeks. Looks at most once a day."""
        now = time.time()
        if now - (self.get("pruned") or 0) < 86400:
            return
        self.put("pruned", now)
        for child in self.path.glob("*/*"):
            with suppress(FileNotFoundError):  # Another kernel may be pruning too.
                if now - child.lstat().st_mtime > _KEEP_SECONDS:
                    remove(child)


def remove(path: Path) -> None:
    """Remove a file or a whole folder."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
