"""Activates the assembled environment once, and records the effect as shell assignments."""

from __future__ import annotations

import glob
import json
import os
import re
import shlex
from typing import Callable

from .files import create, read_text
from .plan import EnvPlan, NodeError

_TIMEOUT_SECONDS = 300
_SHELLS_OWN = {"_", "SHLVL", "PWD", "OLDPWD", "PS1"}
# These lists hold what Spark and the node need, so activation may add to them but takes nothing away.
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
# The worker's stdin and stdout belong to Spark, so the scripts get neither.
_SOURCE_ALL = """
shipenv_scripts=("$@"); set --
for shipenv_script in "${shipenv_scripts[@]}"; do . "$shipenv_script" >&2; set +eu; done
for shipenv_name in $(compgen -e); do printf '%s=%s\\0' "$shipenv_name" "${!shipenv_name}"; done
"""


def export(name: str, value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        return f"shipenv_odd_names+=({shlex.quote(name + '=' + value)})\n"
    return f"export {name}={shlex.quote(value)}\n"


def prepend(name: str, folders: list[str]) -> str:
    return f'export {name}={shlex.quote(":".join(folders))}"${{{name}:+:${name}}}"\n' if folders else ""


def activation_script(plan: EnvPlan, locate: Callable[[str], str], log: str, home: str) -> str:
    """Return what ``conda activate`` and a venv's ``bin/activate`` do to this container's variables."""
    # With none, Python looks under HOME, which is the container's own.
    variables = {"PYTHONUSERBASE": locate(plan["user_base"])} if plan["user_base"] else {}
    scripts = []
    if plan["conda"]:
        prefix = locate(plan["conda"])
        variables.update(_conda_variables(prefix))
        for old, place in plan["old_paths"].items():
            if not old.isascii():  # JSON spells it with escapes, so the assembly has missed it.
                variables = {name: value.replace(old, locate(place)) for name, value in variables.items()}
        scripts += sorted(glob.glob(f"{glob.escape(prefix)}/etc/conda/activate.d/*.sh"))
    if plan["venv"]:
        variables["VIRTUAL_ENV"] = locate(plan["venv"])
        scripts += filter(_was_added_to, [f"{locate(plan['venv'])}/bin/activate"])
    lists = {name: variables.pop(name).split(":") for name in _SEARCH_PATHS if name in variables}
    lists["PATH"] = [*map(locate, plan["programs"]), *lists.get("PATH", ())]
    lines = ["unset PYTHONHOME PYTHONNOUSERSITE PYTHONUSERBASE\n"]
    lines += (prepend(name, [folder for folder in folders if folder]) for name, folders in lists.items())
    lines += (export(name, value) for name, value in variables.items())
    if scripts:
        before = {**os.environ, **variables, "HOME": home}
        for name, folders in lists.items():
            before[name] = ":".join(filter(None, [*folders, os.environ.get(name)]))
        after = _after_sourcing(scripts, before, log)
        after.update({name: variables[name] for name in variables.keys() & {"VIRTUAL_ENV"}})
        lines += _changes(before, after)
    return "".join(lines)


def _was_added_to(script: str) -> bool:
    """Whether a venv's ``bin/activate`` does more than it came to do. Users append their own exports."""
    stock = r"PATH|PYTHONHOME|PS1|VIRTUAL_ENV\w*|TCL_LIBRARY|TK_LIBRARY|PKG_CONFIG_PATH"
    added = rf"^\s*(export (?!({stock})\b)|export PATH=|source |\. )"
    return os.path.isfile(script) and bool(re.search(added, read_text(script), re.M))


def _conda_variables(prefix: str) -> dict[str, str]:
    """What ``conda activate`` sets by itself, from packages and from ``conda env config vars``."""
    variables = {"CONDA_PREFIX": prefix, "CONDA_DEFAULT_ENV": prefix}
    state = f"{prefix}/conda-meta/state"
    for path in [*sorted(glob.glob(f"{glob.escape(prefix)}/etc/conda/env_vars.d/*")), state]:
        if os.path.isfile(path) and os.path.getsize(path):
            with open(path, "rb") as file:
                try:
                    declared = json.load(file)
                except ValueError as error:
                    raise NodeError(f"{path[len(prefix) + 1 :]} is not JSON ({error}). Correct it.") from None
            variables.update(declared.get("env_vars", {}) if path == state else declared)
    return {name: str(value) for name, value in variables.items() if value != "***unset***"}


def _after_sourcing(scripts: list[str], environ: dict[str, str], log: str) -> dict[str, str]:
    import subprocess

    with create(log) as errors, create(f"{log}.variables") as output:
        os.unlink(output.name)  # It holds Spark's secret. A pipe would wait for whatever a script starts.
        try:
            command = ["/bin/bash", "--norc", "-c", _SOURCE_ALL, "bash", *scripts]
            subprocess.run(
                command, env=environ, stdin=subprocess.DEVNULL, stdout=output, stderr=errors,
                timeout=_TIMEOUT_SECONDS,
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            raise NodeError(f"the activation scripts still ran after {_TIMEOUT_SECONDS} s.") from None
        output.seek(0)
        pairs = output.read().split(b"\0")[:-1]
    if not pairs:
        raise NodeError(f"an activation script exited. The scripts printed:\n{read_text(log)[-1000:]}")
    return dict(os.fsdecode(pair).split("=", 1) for pair in pairs)


def _changes(before: dict[str, str], after: dict[str, str]) -> list[str]:
    gone = before.keys() - after.keys() - {*_SHELLS_OWN, *_SEARCH_PATHS}
    lines = [f"unset {name}\n" for name in sorted(gone) if name.isidentifier()]
    for name, value in after.items():
        if value != before.get(name) and name not in _SHELLS_OWN:
            is_a_list = name in _SEARCH_PATHS
            lines.append(_additions(name, before.get(name, ""), value) if is_a_list else export(name, value))
    return lines


def _additions(name: str, old: str, new: str) -> str:
    """A later call may come with another value, to which the same is to be added."""
    head, _, tail = f":{new}:".partition(f":{old}:") if old else (new, "", "")
    # An empty entry means the working directory. It comes of adding to a variable that was not set.
    first, last = ([folder for folder in part.split(":") if folder] for part in (head, tail))
    return prepend(name, first) + "".join(f"{name}+={shlex.quote(f':{folder}')}\n" for folder in last)
