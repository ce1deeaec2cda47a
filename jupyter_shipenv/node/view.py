"""The small part that is particular to one shipment: ``sys.path``, aliases, libraries and HOME."""

from __future__ import annotations

import json
import os
import shlex
import zlib
from typing import Callable

from .activate import export, prepend
from .plan import Launch, NodeError

STARTUP_FOLDER = "shipenv-startup"


def write_startup(folder: str, prefix: str, wanted: list[str], unwanted: list[str]) -> str:
    """Write the ``sitecustomize`` module under `folder`. Return the entry for PYTHONPATH."""
    node = os.path.dirname(os.path.abspath(__file__))
    with open(f"{node}/startup.py", encoding="utf-8") as file:
        source = file.read()
    launcher = os.path.dirname(os.path.dirname(node))
    folder = f"{folder}/{STARTUP_FOLDER}"
    os.makedirs(folder, exist_ok=True)
    write_atomically(
        f"{folder}/sitecustomize.py", f"{source}\nstart(*{(prefix, wanted, unwanted, launcher)!a})\n"
    )
    return folder


def write_atomically(path: str, text: str) -> None:
    with open(f"{path}.partial", "wb") as file:
        file.write(os.fsencode(text))
    os.replace(file.name, path)


def point(link: str, target: str) -> None:
    """Create or replace a symbolic link, with no moment at which it is missing."""
    os.makedirs(os.path.dirname(link), exist_ok=True)
    partial = f"{link}.{os.urandom(4).hex()}"
    os.symlink(target, partial)
    os.replace(partial, link)


class View:
    def __init__(self, launch: Launch, work: str, search: list[str], locate: Callable[[str], str]) -> None:
        self.plan = launch["plan"]
        self.work = work
        self.container = os.path.dirname(work)
        self.folder = inside(work, launch["id"])
        self.locate = locate
        self.paths = {
            item["alias"]: locate(item["place"]) if item["place"] else _fetched(item["names"], search)
            for item in self.plan["aliases"]
        }
        self.at_home = {
            item["home"]: self.paths[item["alias"]] for item in self.plan["aliases"] if item["home"]
        }
        # Caches in HOME outlive a move to the next shipment, unless its links there differ.
        self.home = f"{work}/home-{zlib.crc32(ascii(self.at_home).encode()):08x}"

    def link_home(self) -> None:
        os.makedirs(self.home, exist_ok=True)
        for place, path in sorted(self.at_home.items()):
            if not any(place.startswith(f"{other}/") for other in self.at_home):
                point(inside(self.home, place), path)

    def link_aliases(self) -> None:
        """Make each addition ``./<alias>``, as if YARN had unpacked it there."""
        for entry in list(os.scandir(self.container)):
            ours = entry.is_symlink() and os.readlink(entry.path).startswith(f"{self.work}/")
            if ours and entry.name not in self.paths:
                os.unlink(entry.path)
        for alias, path in self.paths.items():
            link = inside(self.container, alias)
            if path != link:
                point(link, path)

    def script(self, activation: str) -> str:
        """Return the shell code that prepares each process."""
        plan, aliases = self.plan, self.plan["aliases"]
        libraries = [self.paths[item["alias"]] for item in aliases if item["lib"]]
        wanted = [entry[1:] if entry[0] == "=" else self.locate(entry) for entry in plan["sys_path"]]
        wanted += [folder for folder in libraries if folder not in wanted]
        python = self.locate(plan["env"]["python"])
        startup = write_startup(
            self.folder, os.path.dirname(os.path.dirname(python)), wanted, plan["kernel_path"]
        )
        for name, place in plan["libraries"].items():
            point(inside(f"{self.folder}/lib", name), self.locate(place))
        if plan["libraries"]:
            libraries.append(f"{self.folder}/lib")
        lines = [
            export("HOME", self.home),
            '[[ -w $HOME ]] || { HOME=$PWD/.shipenv-home; mkdir -p "$HOME"; }\n',
            f". {shlex.quote(activation)}\n",
            prepend("LD_LIBRARY_PATH", libraries),
            prepend("PYTHONPATH", [startup]),
            export("SHIPENV_PROJECTS", self.locate("code/").rstrip("/")),
            export("SHIPENV_ALIASES", json.dumps({**self.paths, "": self.container})),
            *(export(name, self.paths[item["alias"]]) for item in aliases for name in item["variables"]),
            f"shipenv_python={shlex.quote(python)}\n",
        ]
        return "".join(lines)


def _fetched(names: list[str], search: list[str]) -> str:
    """Find what YARN or Spark fetched by itself."""
    candidates = [f"{folder}/{name}" for name in names for folder in search]
    found = next((path for path in candidates if os.path.exists(path)), None)
    if found is None:
        raise NodeError(f"the addition {names[-1]} is not in {search[0]}. Pass every archive and file.")
    return found


def inside(folder: str, path: str) -> str:
    if {"", ".", ".."} & set(path.split("/")):
        raise NodeError(f"the shipment names {path}, which is outside its folder.")
    return f"{folder}/{path}"
