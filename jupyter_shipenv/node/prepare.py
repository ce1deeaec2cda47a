"""What the launcher does once for a shipment: assemble, activate, and write the script for later calls."""

from __future__ import annotations

import fcntl
import json
import os
import shlex
import sys
from contextlib import suppress

from .activate import activation_script
from .assemble import Assembler, Unpacked
from .files import point, write_atomically
from .plan import Launch, NodeError, inside
from .view import View

KEPT_ASSEMBLIES = 3  # Of each group.


def main() -> None:
    launcher, work, ready, move, library_path, *search = sys.argv[1:]
    # The launcher changed it, so that this interpreter would start.
    os.environ["LD_LIBRARY_PATH"] = library_path
    if not library_path:
        del os.environ["LD_LIBRARY_PATH"]
    try:
        with open(f"{launcher}/shipment.json", "rb") as file:
            launch = json.load(file)
        os.makedirs(work, exist_ok=True)
        work = os.path.realpath(work)
        with open(f"{work}/lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            prepare(launch, work, [os.path.realpath(folder) for folder in search], ready, int(move))
    except (NodeError, OSError) as error:
        sys.exit(f"shipenv: {error}")


def prepare(launch: Launch, work: str, search: list[str], ready: str, move: int) -> None:
    """`move` counts the session's changes of shipment: the highest is the one that it is on now."""
    folders = {group: inside(work, assembly["name"]) for group, assembly in launch["assemblies"].items()}

    def locate(place: str) -> str:
        group, _, rest = place.partition("/")
        return f"{folders.get(group, f'{work}/{group}')}/{rest}".rstrip("/")

    view = View(launch, work, search, locate)
    is_current = all(move >= _rank(folder)[0] for folder in _assemblies(work, "env"))
    view.link_home(replace=is_current)
    for group, folder in folders.items():
        if not os.path.isfile(_marker(folder)):
            keys = launch["assemblies"][group]["layers"]
            layers = [Unpacked(alias, key, search) for alias, key in keys.items()]
            _remove(folder)  # What a killed launcher left.
            plan = launch["plan"]["env"] if group == "env" else None
            Assembler(folder, plan).assemble(layers)
            if plan:
                script = activation_script(plan, locate, f"{folder}/activate.log", view.home)
                write_atomically(f"{folder}/activate.sh", script)
        write_atomically(_marker(folder), str(max(move, _rank(folder)[0])))
        _retire(work, group, folder)
    if is_current:
        view.link_aliases()
    checks = "".join(f"[[ -f {shlex.quote(_marker(folder))} ]] || return 1\n" for folder in folders.values())
    write_atomically(ready, checks + view.script(f"{folders['env']}/activate.sh"))


def _marker(folder: str) -> str:
    """Written last. It has the folder's name, so that it is not found through a retired one's link."""
    return f"{folder}/.whole-{os.path.basename(folder)}"


def _rank(folder: str) -> tuple[int, int]:
    with suppress(FileNotFoundError), open(_marker(folder)) as file:
        return int(file.read()), os.fstat(file.fileno()).st_mtime_ns
    return -1, 0


def _assemblies(work: str, group: str) -> list[str]:
    """The newest first."""
    folders = [f"{work}/{name}" for name in os.listdir(work) if name.startswith(f"{group}-")]
    return sorted(folders, key=_rank, reverse=True)


def _retire(work: str, group: str, in_use: str) -> None:
    """Free the disk of old assemblies.

    Spark never stops a Python daemon. One that still runs on a retired assembly gets later imports
    from the newest, as a kernel does after an install.
    """
    newest, *older = _assemblies(work, group)
    for folder in older[KEPT_ASSEMBLIES - 1 :]:
        if folder != in_use:
            _remove(folder)
            point(folder, os.path.basename(newest))


def _remove(folder: str) -> None:
    if os.path.islink(folder):
        os.unlink(folder)
    elif os.path.exists(folder):
        import shutil

        with suppress(FileNotFoundError):
            os.unlink(_marker(folder))
        shutil.rmtree(folder)
