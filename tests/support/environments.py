"""The reference environments, and disposable ones made from them."""

import functools
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .lifetime import scratch_folder
from .paths import CONDA, PRIVATE, require


@dataclass(frozen=True)
class Environment:
    prefix: Path

    def __fspath__(self):
        return str(self.prefix)

    __str__ = __fspath__

    @property
    def python(self):
        return self.prefix / "bin/python"

    @property
    def site_packages(self):
        return max(self.prefix.glob("lib/python3.*/site-packages"), key=lambda path: len(str(path)))

    def run(self, *arguments):
        """Run this Python with nothing of the test's own on its path, and return its output."""
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return _output([self.python, *arguments], env=variables, cwd="/")

    def pip(self, *arguments):
        return self.run("-m", "pip", *arguments)

    def conda(self, verb, *packages):
        """Create, install or remove. Files are copied, so that edits cannot reach the package cache."""
        if verb != "remove":
            packages = ["--copy", "--override-channels", "--channel", "conda-forge", *packages]
        variables = {**os.environ, "CONDA_PKGS_DIRS": str(PRIVATE / "pkgs")}
        _output([CONDA, verb, "--yes", "--quiet", "--prefix", self.prefix, *packages], env=variables)
        return self


def _reference(name):
    return property(lambda _: Environment(require(PRIVATE / "envs" / name, f"env-{name}")))


class Environments:
    """Nothing may write into the named ones: clone them."""

    dev, tiny, py38, small, geo, ds = map(_reference, ["dev", "tiny", "py38", "small", "geo", "ds"])

    @property
    def nltk_data(self):
        return require(PRIVATE / "nltk_data", "nltk-data")

    def create(self, prefix, *packages):
        return Environment(Path(prefix)).conda("create", *packages)

    def clone(self, name, prefix=None):
        """A real copy, as if installed at `prefix`. By default it goes when the test or fixture ends."""
        source = getattr(self, name).prefix
        prefix = Path(prefix or scratch_folder("env") / name)
        _output(["cp", "-a", "--reflink=auto", source, prefix])
        for file in _files_naming(source):
            copy = prefix / file.relative_to(source)
            before = copy.stat()
            moved = _move_prefix(file.read_bytes(), bytes(source), bytes(prefix))
            copy.unlink()
            copy.write_bytes(moved)
            copy.chmod(before.st_mode)
            os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
        return Environment(prefix)


@functools.cache
def _files_naming(prefix):
    names = _output(["grep", "-rlF", "--null", "--exclude=*.pyc", prefix, prefix])
    return [Path(name) for name in names.split("\0") if name]


def _move_prefix(content, old, new):
    def within_padding(found):
        moved = found[0].rstrip(b"\0").replace(old, new)
        assert len(moved) < len(found[0]), f"conda left no room for {new}"
        return moved.ljust(len(found[0]), b"\0")

    if b"\0" not in content:
        return content.replace(old, new)
    return re.sub(re.escape(old) + rb"[^\0]*\0+", within_padding, content)


def _output(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, errors="surrogateescape", **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout
