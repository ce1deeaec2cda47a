"""Decides the roots of a shipment, lists their files, and maps ``sys.path`` onto them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..cache import Cache
from ..errors import BadInput, CannotShip
from ..model import Addition, Root, Selection
from ..node.plan import AliasPlan, EnvPlan, Plan
from . import archives
from .locate import split_alias
from .packages import recorded_paths
from .probe import Description
from .projects import Projects, editable_hooks, place_of_project
from .walk import Walker, within

# What Spark puts on sys.path. The executors get the cluster's own.
_SPARKS_OWN = re.compile(
    r"/(pyspark|py4j-[\d.]+-src)\.zip$|/spark-[0-9a-f-]{36}/userFiles-|/shipenv-startup$"
)
_NAMED_FOR_PYTHON = re.compile(r"(python|pypy|/\d\.\d+)[^/]*(/[^/]+){0,2}$", re.I)


class Layout:
    def __init__(self, description: Description, selection: Selection, walker: Walker, cache: Cache) -> None:
        self.description = description
        self.walker = walker
        self.roots: list[Root] = []
        self.sites: dict[str, str] = {}  # Each site-packages that is on sys.path -> its place.
        self.entries_of_path = [*selection.folders, *description["sys_path"]]
        self.sys_path = [os.path.realpath(entry) for entry in self.entries_of_path]
        self.env: EnvPlan = {
            "python": "", "interpreter": "", "old_paths": {}, "hooks": {},
            "conda": "", "venv": "", "user_base": "", "programs": [],
        }  # fmt: skip
        self._add_environment()
        self.stdlib = [place for folder in description["stdlib"] if (place := self._place(folder))]
        aliases = [self._add_addition(addition, cache) for addition in selection.additions]
        if alias := split_alias(selection.prefix or "")[1]:
            aliases.append(_alias_plan(Addition(description["prefix"], alias), "env/prefix"))
        self.projects = Projects(walker, self.sys_path, selection.imports)
        sys_path = self._add_projects()
        python_path = [
            os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(":") if entry
        ]
        self.plan: Plan = {
            "env": self.env,
            "sys_path": sys_path,
            "kernel_path": [entry for entry in python_path if not _is_sparks(entry)],
            "libraries": {},
            "start_libraries": [],
            "aliases": aliases,
        }

    def _place(self, path: str) -> str | None:
        return self.walker.place_of(os.path.realpath(path))

    def _add_environment(self) -> None:
        description, walker, env = self.description, self.walker, self.env
        prefix = Root("prefix", os.path.realpath(description["prefix"]), "env/prefix")
        base = Root("base", os.path.realpath(description["base_prefix"]), "env/base")
        if base.source == prefix.source:
            base = prefix
        else:
            env["venv"] = prefix.place
        is_conda = os.path.isdir(f"{base.source}/conda-meta")
        env["conda"] = base.place if is_conda else ""
        self.roots = list(dict.fromkeys((prefix, base)))
        interpreter = self._find_interpreter(base)
        sites = dict.fromkeys(map(os.path.realpath, description["sites"]))
        base_is_on_path = f"{base.source}/bin" in map(os.path.realpath, os.get_exec_path())
        self._skip_what_stays(base, sites, keep_sites=is_conda and base_is_on_path)

        parts = {prefix.source: prefix} if base is not prefix else {}
        if is_conda or _NAMED_FOR_PYTHON.search(base.source):
            parts[base.source] = base
        else:  # Such as /usr, which is far more than a Python.
            folders = [*description["stdlib"], *(site for site in sites if site in self.sys_path)]
            for source in (interpreter, *map(os.path.realpath, folders)):
                if within(source, base.source) and not any(within(source, part) for part in parts):
                    parts[source] = base
        user_site = os.path.realpath(description["user_site"] or "/dev/null")
        if user_site in self.sys_path and os.path.isdir(user_site):
            user = Root("user", os.path.realpath(description["user_base"]), "env/user")
            self.roots.append(user)
            env["user_base"] = user.place
            sites[user_site] = None
            # By its name, as a part of it may be a link to another disk.
            walker.known[user_site] = (
                f"{user.place}/{os.path.relpath(description['user_site'], description['user_base'])}"
            )
            parts[user_site] = user
        for source, root in parts.items():
            walker.known.setdefault(source, root.place + source[len(root.source.rstrip("/")) :])
        for source, root in parts.items():
            walker.add(source, walker.known[source], root)
        self._map_linked_sites(sites)
        self.sites = {
            site: place for site in sites if site in self.sys_path and (place := walker.place_of(site))
        }
        for site in self.sites:
            root = next((root for part, root in parts.items() if within(site, part)), prefix)
            if root.source not in parts:
                self._add_scripts(site, root)

        env["interpreter"] = walker.place_of(interpreter) or ""
        if env["interpreter"] not in walker.entries:
            raise CannotShip(
                f"The interpreter {interpreter} would not ship.",
                cause=f"It is {walker.held_back.get(interpreter, f'not inside {base.source}')}.",
                fix="Narrow --exclude, or use a conda environment or a venv.",
            )
        if base.source not in parts:
            for name in ("python", "python3"):
                if f"{base.place}/bin/{name}" not in walker.entries:
                    walker.add_link(f"{base.place}/bin/{name}", os.path.basename(interpreter))
        python = f"{prefix.place}/bin/{os.path.basename(description['executable'])}"
        env["python"] = python if python in walker.entries else env["interpreter"]
        bins = [f"{root.place}/{name}" for root in self.roots for name in ("bin", "local/bin")]
        folders_with_files = {place.rpartition("/")[0] for place in walker.entries if "/bin/" in place}
        env["programs"] = [folder for folder in bins if folder in folders_with_files]
        self._name_old_paths(prefix, base, whole_base=base.source in parts)

    def _find_interpreter(self, base: Root) -> str:
        """A venv's own ``python`` may be a copy, which cannot run without the base beside it."""
        real = os.path.realpath(self.description["executable"])
        if within(real, f"{base.source.rstrip('/')}/bin"):
            return real
        short_version = self.description["version"].rpartition(".")[0]
        return os.path.realpath(f"{base.source}/bin/python{short_version}")

    def _skip_what_stays(self, base: Root, sites: Sequence[str] | dict[str, None], keep_sites: bool) -> None:
        skipped = self.walker.skipped
        if self.env["conda"]:
            skipped[f"{base.source}/pkgs"] = "conda's package cache"
            skipped[f"{base.source}/envs"] = "other environments"
            skipped[f"{base.source}/conda-bld"] = "conda's build folder"
        for site in (*sites, *self.sys_path):
            skipped[f"{site}/pyspark/jars"] = "Spark's jars travel on their own"
        if self.env["venv"] and not keep_sites:
            for site in sites:
                if site not in self.sys_path:
                    skipped[site] = "packages that this venv does not see"
        # An environment may itself lie in such a folder, as one under envs/ or unpacked in the cache does.
        for folder in list(skipped):
            if not os.path.isdir(folder) or any(within(root.source, folder) for root in self.roots):
                del skipped[folder]
                if within(folder, base.source) and os.path.isdir(folder):
                    for child in os.scandir(folder):
                        skipped[child.path] = "other environments"
                        if any(within(root.source, child.path) for root in self.roots):
                            del skipped[child.path]

    def _map_linked_sites(self, sites: dict[str, None]) -> None:
        """A site-packages that is a link to another disk has shipped under the link's name."""
        prefix = self.description["prefix"]
        for spelling in self.description["sites"]:
            real = os.path.realpath(spelling)
            if real in sites and within(spelling, prefix) and os.path.isdir(real) and not self._place(real):
                self.walker.known[real] = f"env/prefix{spelling[len(prefix) :]}"

    def _add_scripts(self, site: str, root: Root) -> None:
        """Of a root that does not ship whole, add what pip installed beside site-packages."""
        for record in Path(site).glob("*.dist-info/RECORD"):
            for path in recorded_paths(str(record)):
                source = os.path.normpath(f"{site}/{path}")
                if path.startswith("../") and within(source, root.source) and os.path.isfile(source):
                    self.walker.add(source, root.place + source[len(root.source.rstrip("/")) :], root)

    def _name_old_paths(self, prefix: Root, base: Root, whole_base: bool) -> None:
        description, old_paths = self.description, self.env["old_paths"]
        if whole_base:
            spellings = [base.source, description["base_prefix"]]
            if self.env["conda"]:
                spellings.append(description["built_prefix"])
            old_paths.update(dict.fromkeys(spellings, base.place))
        elif base is prefix:
            for name in ("python3", os.path.basename(self.env["interpreter"])):
                old_paths[f"{base.source}/bin/{name}"] = f"{base.place}/bin/{name}"
        if base is not prefix:
            old_paths.update(dict.fromkeys((prefix.source, description["prefix"]), prefix.place))
        for old in ("", "/"):
            old_paths.pop(old, None)

    def _add_addition(self, addition: Addition, cache: Cache) -> AliasPlan:
        place = ""
        if not addition.is_remote:
            place = f"data/{addition.alias}"
            root = Root("data", os.path.realpath(local_copy(addition, cache)), place)
            self.roots.append(root)
            self.walker.add(root.source, place, root)
            if root.source in self.walker.held_back:
                raise BadInput(f"Cannot ship {root.source}.", f"It is {self.walker.held_back[root.source]}.")
        return _alias_plan(addition, place)

    def _add_projects(self) -> list[str]:
        """Add the code outside the environment. Return the places of ``sys.path``."""
        projects = self.projects
        configured = {
            os.path.realpath(entry) for entry in os.environ.get("PYTHONPATH", "").split(":") if entry
        }
        hooks = [(site, *hook) for site in self.sites for hook in editable_hooks(site)]
        configured.update(os.path.realpath(path) for _, _, paths, is_pth in hooks if is_pth for path in paths)
        places = []
        for entry, real in zip(self.entries_of_path, self.sys_path, strict=True):
            data = next(
                (root for root in self.roots if root.kind == "data" and within(real, root.source)), None
            )
            if _is_sparks(real):
                continue
            if place := self.walker.place_of(real):
                places.append(place)
            elif data and real != os.getcwd():
                places.append(data.place + real[len(data.source) :])
            elif os.path.exists(real):
                projects.add_path_entry(real, real in configured)
                places.append(place_of_project(real))
            elif entry.endswith("__path_hook__"):
                places.append(f"={entry}")  # An editable install's token for its own importer.
        for site, file, paths, is_pth in hooks:
            place = self.sites[site] + file[len(site) :]
            outside = [path for path in paths if not self._place(path)]
            if is_pth:
                shipped = [path for path in outside if os.path.realpath(path) in projects.roots]
            else:
                is_setuptools = os.path.basename(file).startswith("__editable__")
                shipped = [
                    path for path in outside if projects.add_hook_target(_real_parent(path), is_setuptools)
                ]
            for path in shipped:
                self._link_spelling(path)
            if shipped and place in self.walker.entries:
                self.env["hooks"][place] = sorted(set(shipped))
        projects.finish()
        self.roots += projects.roots.values()
        used = {root.place for root in projects.roots.values()}
        return [place for place in dict.fromkeys(places) if not within(place, "code") or place in used]

    def _link_spelling(self, path: str) -> None:
        """A hook may reach a project through a link. The same link then has to ship."""
        parts = Path(path).parts
        for depth in range(2, len(parts) + 1):
            step = _real_parent(str(Path(*parts[:depth])))
            place = place_of_project(step)
            if os.path.islink(step) and not any(within(known, place) for known in self.walker.entries):
                self.walker.add_link(
                    place, os.path.relpath(os.path.realpath(step), os.path.dirname(step)), step
                )


def local_copy(addition: Addition, cache: Cache) -> str:
    """Return where an addition's files are on this machine."""
    source = Path(addition.source)
    if not source.exists():
        raise BadInput(
            f"{source} does not exist.",
            cause=f"It is to ship as {addition.alias!r}.",
            fix=f"Correct the path. If it was added before: %shipenv remove {addition.alias}",
        )
    return str(
        archives.unpacked(source, cache) if source.is_file() and archives.is_archive(source.name) else source
    )


def _alias_plan(addition: Addition, place: str) -> AliasPlan:
    return {
        "alias": addition.alias,
        "place": place,
        # A file that joins a running session keeps its own name.
        "names": [] if place else [addition.alias, addition.source.rstrip("/").rpartition("/")[2]],
        "variables": list(addition.variables),
        "lib": addition.lib,
        "home": addition.home or "",
    }


def _real_parent(path: str) -> str:
    parent, name = os.path.split(path.rstrip("/"))
    return os.path.join(os.path.realpath(parent), name)


def _is_sparks(path: str) -> bool:
    return bool(_SPARKS_OWN.search(path)) or os.path.isfile(f"{path}/lib/pyspark.zip")
