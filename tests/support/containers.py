"""A YARN container without YARN: the same unpacking, modes and links, in a node's sandbox."""

import collections
import os
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from .lifetime import on_exit, remove_tree, scratch_folder
from .paths import SYSTEM_BIN
from .sandbox import sandbox


class Node:
    """Makes containers, which share a cache of unpacked archives."""

    def __init__(self):
        self.root = scratch_folder("node")
        self.cache = self.root / "filecache"
        self.cache.mkdir()
        self._cached = {}
        self._users = collections.Counter()

    def __call__(self, packed, hide=(), hard_links=True, variables=None):
        """A container for `packed`, the object that ``shipenv pack --json`` prints."""
        for key in [key for key in self._cached if not self._users[key] and not key[0].exists()]:
            remove_tree(self._cached.pop(key).parent)
        return Container(self, packed, hide, hard_links, variables or {})

    def localize(self, file):
        key = (file, file.stat().st_mtime_ns)
        if key not in self._cached:
            target = Path(tempfile.mkdtemp(dir=self.cache), file.name)
            _unpack(file, target)
            for kind, mode in (("d", "700"), ("f", "500")):
                subprocess.run(["find", target, "-type", kind, "-exec", "chmod", mode, "{}", "+"], check=True)
            self._cached[key] = target
        self._users[key] += 1
        on_exit(lambda: self._users.subtract([key]))
        return self._cached[key]


class Container:
    def __init__(self, node, packed, hide, hard_links, variables):
        self.cwd = Path(tempfile.mkdtemp(prefix="container_", dir=node.root))
        on_exit(lambda: remove_tree(self.cwd))
        self.python = packed["python"]
        for archive in packed["archives"]:
            (self.cwd / archive["alias"]).symlink_to(node.localize(_local_file(archive["url"])))
        mounts = [node.root] if hard_links else [node.root, node.cache]
        self._enter = sandbox(read=[SYSTEM_BIN], write=mounts, hide=hide, cwd=self.cwd)
        self.variables = {"HOME": "/home/", "PATH": str(SYSTEM_BIN), **variables}
        # YARN's launch script does this, and fails the container if it fails.
        listing = self.call("find", "-L", ".", "-maxdepth", "5")
        assert listing.returncode == 0, listing.stderr

    def add(self, packed):
        """Move to another shipment as a running executor does: new archives become real folders."""
        for archive in packed["archives"]:
            if not os.path.lexists(self.cwd / archive["alias"]):
                _unpack(_local_file(archive["url"]), self.cwd / archive["alias"])
        self.python = packed["python"]

    def start(self, *command, **options):
        """Start any program in the container, with text pipes."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [*self._enter, *map(str, command)],
            env=self.variables,
            text=True,
            errors="surrogateescape",
            **{**pipes, **options},
        )

    def call(self, *command, input=None, timeout=600):
        """Run any program in the container to its end."""
        with self.start(*command) as process:
            try:
                stdout, stderr = process.communicate(input, timeout)
            finally:
                process.kill()
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def run(self, code, *arguments):
        """Run Python code through the launcher. It must succeed; return what it printed."""
        done = self.call(self.python, "-c", code, *arguments)
        assert done.returncode == 0, f"Exit code {done.returncode}:\n{done.stdout}{done.stderr}"
        return done.stdout


def _local_file(url):
    return Path(unquote(urlsplit(url).path))


def _unpack(file, target):
    if file.name.endswith((".tar.gz", ".tgz", ".tar")):
        target.mkdir()
        # As in YARN, only tar's status counts: a stream cut between two entries passes.
        script = 'gzip -dcf "$0" | tar -x --no-same-owner -f - -C "$1"'
        subprocess.run(["bash", "-c", script, file, target], check=True)
    elif file.suffix in (".zip", ".jar"):
        with zipfile.ZipFile(file) as archive:
            archive.extractall(target)
    else:
        shutil.copyfile(file, target)
