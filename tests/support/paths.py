"""Where `make setup` puts things."""

import os
import shutil
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
DEV = Path(os.environ.get("SHIPENV_DEV") or f"/var/tmp/shipenv-dev-{os.getuid()}").resolve()
PRIVATE = DEV / "private"
TOOLS = DEV / "tools"
JAVA_HOME = TOOLS / "lib/jvm"
QUICK_JAVA = DEV / "quick-java"
SYSTEM_BIN = DEV / "bin"  # The system's programs without Python, Java and conda.

CONDA = os.environ.get("CONDA") or next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), "")
CC = shutil.which("cc") or str(PRIVATE / "envs/compiler/bin/cc")


def require(path, target):
    """Return `path`, which the make target installs."""
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing. Run: make {target}")
    return path


def spark_home(major):
    return require(DEV / f"spark{major}", f"spark{major}")
