"""Describes the Python that runs it. Also run as a script, by other environments, down to Python 3.8."""

from __future__ import annotations

import json
import os
import site
import sys
import sysconfig
from typing import TypedDict


class Description(TypedDict):
    prefix: str
    base_prefix: str
    built_prefix: str  # Differs from base_prefix if the environment was moved or copied.
    executable: str
    version: str
    system: str
    machine: str
    sys_path: list[str]
    stdlib: list[str]
    sites: list[str]
    user_base: str
    user_site: str


def describe() -> Description:
    user_site = site.ENABLE_USER_SITE and site.USER_SITE
    paths = sysconfig.get_paths(vars={"platbase": sys.base_exec_prefix})
    return {
        "prefix": sys.prefix,
        "base_prefix": sys.base_prefix,
        "built_prefix": os.path.dirname(sysconfig.get_config_var("BINDIR") or ""),
        "executable": sys.executable,
        "version": ".".join(map(str, sys.version_info[:3])),
        "system": os.uname().sysname,
        "machine": os.uname().machine,
        "sys_path": [entry for entry in sys.path if isinstance(entry, str)],
        "stdlib": sorted({paths["stdlib"], paths["platstdlib"]}),
        "sites": site.getsitepackages([sys.prefix, sys.base_prefix]),
        "user_base": site.USER_BASE or "",
        "user_site": user_site or "",
    }


if __name__ == "__main__":
    del sys.path[0]
    print("\n" + json.dumps(describe()))
