"""Activates the assembled environment once, and records the effect as shell assignments."""

from __future__ import annotations

import glob
import json
import os
import re
import shlex
from typing import Callable

from .plan import EnvPlan, NodeError

_TIMEOUT_SECONDS = 300
_SHELLS_OWN = {"_", "SHLVL", "PWD", "OLDPWD"}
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
    programs = [locate(place) for place in plan["programs"]]
    variables = {"PYTHONNOUSERSITE": "1"}
    if plan["user_base"]:
        variables = {"PYTHONUSERBASE": locate(plan["user_base"])}
    if plan["venv"]:
        variables["VIRTUAL_ENV"] = locate(plan["venv"])
    scripts = []
    if plan["conda"]:
        prefix = locate(plan["conda"])
        variables.update(_conda_variables(prefix))
        scripts = sorted(glob.glob(f"{glob.escape(prefix)}/etc/conda/activate.d/*.sh"))
    script = "unset PYTHONHOME PYTHONNOUSERSITE PYTHONUSERBASE\n" + prepend("PATH", programs)
    script += "".join(export(name, value) for name, value in variables.items())
    if scripts:
        path = ":".join([*programs, os.environ.get("PATH", os.defpath)])
        before = {**os.environ, **variables, "PATH": path, "HOME": home}
        script += _changes(before, _after_sourcing(scripts, before, log))
    return script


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

    with open(log, "wb") as errors, open(f"{log}.variables", "w+b") as output:
        os.unlink(output.name)  # It holds Spark's secret. A pipe would wait for whatever a script starts.
        try:
            command = ["/bin/bash", "-c", _SOURCE_ALL, "bash", *scripts]
            subprocess.run(
                command, env=environ, stdin=subprocess.DEVNULL, stdout=output, stderr=errors,
                timeout=_TIMEOUT_SECONDS,
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            raise NodeError(f"the activate.d scripts still ran after {_TIMEOUT_SECONDS} s.") from None
        output.seek(0)
        pairs = output.read().split(b"\0")[:-1]
    if not pairs:
        with open(log, errors="replace") as file:
            raise NodeError(f"a script in etc/conda/activate.d exited. They printed:\n{file.read()[-1000:]}")
    return dict(os.fsdecode(pair).split("=", 1) for pair in pairs)


def _changes(before: dict[str, str], after: dict[str, str]) -> str:
    lines = [f"unset {name}\n" for name in before.keys() - after.keys() - _SHELLS_OWN if name.isidentifier()]
    for name, value in after.items():
        old = before.get(name)
        if value == old or name in _SHELLS_OWN:
            continue
        if old and name.endswith("PATH") and old in value:
            # A later call may come with another value, to which the same is to be added.
            head, _, tail = value.partition(old)
            lines.append(f'export {name}={shlex.quote(head)}"${name}"{shlex.quote(tail)}\n')
        else:
            lines.append(export(name, value))
    return "".join(lines)
