"""Moves a running Spark context to another shipment. Runs in the driver, wherever that is."""

from __future__ import annotations

import glob
import os
import shlex
from typing import Any, Iterable

# Overrides the Python that a UDF remembers from its first use. Spark 3.5 and later.
_UDF_PYTHON = "spark.sql.execution.pyspark.python"


def write_script(path: str, body: str) -> str:
    with open(path, "wb") as file:
        file.write(os.fsencode(f"#!/bin/bash\n{body}\n"))
    os.chmod(path, 0o755)
    return path


def move_executors(sc: Any, archives: Iterable[str], launcher: str, move: int, script: str) -> None:
    """Send `archives` (``URL#alias``) to the executors, and have new tasks run `launcher`.

    Spark keeps one daemon for each path to Python, with the modules that it has imported, so each
    move goes through a new file, `script`. It also tells the launcher which shipment is the newest.
    """
    for archive in archives:
        sc.addArchive(archive)
    pyspark = "".join(f"$PWD/{shlex.quote(name)}:" for name in _send_pyspark(sc))
    setup = f"export PYTHONPATH={pyspark}$PYTHONPATH\n" if pyspark else ""
    write_script(script, f'{setup}SHIPENV_MOVE={move} exec "${{0%/*}}"/{shlex.quote(launcher)} "$@"')
    sc.addFile(script)
    use_python(sc, f"./{os.path.basename(script)}")


def _send_pyspark(sc: Any) -> list[str]:
    """Spark sends its own Python libraries only if its JVM began with the master ``yarn``."""
    if sc.getConf().get("spark.yarn.isPython", "") == "true":
        return []
    folder = os.path.join(glob.escape(sc._jvm.System.getenv("SPARK_HOME") or ""), "python/lib")
    files = glob.glob(f"{folder}/pyspark.zip") + glob.glob(f"{folder}/py4j-*.zip")
    for file in files:
        if not any(added.endswith(f"/{os.path.basename(file)}") for added in sc.listFiles):
            sc.addFile(file)
    return [os.path.basename(file) for file in files]


def use_python(sc: Any, python: str) -> None:
    from pyspark.sql import SparkSession

    sc.pythonExec = python
    sc._jsc.sc().conf().set(_UDF_PYTHON, python)  # For SQL sessions that do not exist yet.
    for session in (SparkSession._instantiatedSession, SparkSession._activeSession):
        if session is not None:
            session.conf.set(_UDF_PYTHON, python)
