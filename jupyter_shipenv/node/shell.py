"""Our end of a Livy session, in its Python. The notebook sends this whole package there.

Each statement is one `call`. `output` and `interrupt` come on another thread, while a cell runs.
"""

from __future__ import annotations

import base64
import json
import linecache
import os
import pickle
import platform
import re
import signal
import sys
import tempfile
import threading
import traceback
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, Iterator

from .driver import Mailbox, _execute
from .follow import Follower
from .inventory import Inventory, take_inventory
from .move import move_executors

REPLY = "shipenv-reply:"
INPUTS, OUTPUTS = "inputs", "outputs"
MOST_OUTPUT = 5_000_000  # Bytes of each stream. Livy keeps its last 100 replies in the driver's memory.
_FILENAME = "<cell {}>"


class Shell:
    def __init__(self, namespace: dict[str, Any]) -> None:
        namespace.setdefault("__name__", "__main__")
        self._namespace = namespace
        self._sc, self._spark = namespace["sc"], namespace["spark"]
        self._folder = tempfile.mkdtemp()
        self._follower = Follower(os.getcwd(), self._sc.pythonExec, dict(self._sc._jvm.System.getenv()))
        # They outlive a cell, as a logger or a child process may keep them.
        self._streams = [
            open(f"{self._folder}/{name}", "a+", 1, "utf-8", "backslashreplace")  # noqa: SIM115
            for name in ("stdout", "stderr")
        ]
        self._cells = 0
        self._token = ""
        self._is_running = self._asked_to_stop = False
        # Not SIGINT, which ends Livy's shell if it comes a moment after the cell.
        signal.signal(signal.SIGUSR1, self._on_interrupt)

    def call(self, method: str, arguments: str) -> None:
        print(f"\n{REPLY}{json.dumps(getattr(self, method)(**json.loads(arguments)))}")

    def describe(self) -> dict[str, Any]:
        node = {"system": platform.system(), "machine": platform.machine(), "glibc": platform.libc_ver()[1]}
        return {"spark": self._sc.version, "node": node}

    def conf(self) -> dict[str, str]:
        return dict(self._sc.getConf().getAll())

    def is_modifiable(self, key: str) -> bool:
        return bool(self._spark.conf.isModifiable(key))

    def apply(self, conf: dict[str, str], variables: dict[str, str], encoded: dict[str, str]) -> None:
        for key, value in conf.items():
            self._spark.conf.set(key, value)
        os.environ.update(variables)
        self._sc.environment.update(encoded)

    def inventory(self) -> Inventory:
        """Files are given by their places in the shipped tree."""
        modules, rdds = take_inventory(self._namespace)
        places = {name: re.sub(r".*/\.shipenv/(\w+)-[^/]+/", r"\1/", file) for name, file in modules.items()}
        return Inventory(places, rdds)

    def move(self, archives: list[str], files: list[str], launcher: str, move: int) -> None:
        from pyspark import SparkFiles

        for url in files:
            self._sc.addFile(url, recursive=True)
        script = f"{self._folder}/.shipenv-{os.urandom(4).hex()}-{move}"
        move_executors(self._sc, archives, launcher, move, script)
        self._follower.move(launcher, SparkFiles.getRootDirectory(), move)

    def run(self, source: str, token: str, mailbox: str | None, outputs: list[str]) -> dict[str, Any]:
        """Run a cell. The values of -i and -o go through `mailbox`, a folder in the store."""
        self._cells += 1
        filename, failure = _FILENAME.format(self._cells), ""
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        with self._capturing(token), self._lending_context():
            try:
                try:
                    self._is_running = True
                    self._run(source, filename, Mailbox(mailbox) if mailbox else None, outputs)
                finally:
                    self._is_running = False
            except BaseException as error:
                frames = error.__traceback__
                while frames and frames.tb_frame.f_code.co_filename != filename:
                    frames = frames.tb_next
                failure = "".join(traceback.format_exception(type(error), error, frames))
        return {"failure": failure, "stops": self._asked_to_stop, "output": self.output(token, [0, 0])}

    def _run(self, source: str, filename: str, mailbox: Mailbox | None, outputs: list[str]) -> None:
        from pyspark import cloudpickle

        if mailbox:
            self._namespace.update(pickle.loads(mailbox.read(INPUTS)))
        try:
            _execute(source.encode(), filename, self._namespace, show_last=True)
        except SystemExit as exit:
            if exit.code not in (None, 0):
                raise
        for name in outputs:
            if name not in self._namespace:
                raise NameError(f"-o {name}: the session has no variable of that name")
        if mailbox and outputs:
            values = {name: self._namespace[name] for name in outputs}
            mailbox.write(OUTPUTS, cloudpickle.dumps(values, protocol=4))

    def output(self, token: str, offsets: list[int]) -> list[str]:
        """Return what that cell has written to each stream from these offsets on, in Base64."""
        sizes = [MOST_OUTPUT - offset if token == self._token else 0 for offset in offsets]
        return [
            base64.b64encode(os.pread(stream.fileno(), size, offset)).decode()
            for stream, size, offset in zip(self._streams, sizes, offsets)
        ]

    def interrupt(self) -> None:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)

    def _on_interrupt(self, *_: object) -> None:
        if self._is_running:
            self._sc.cancelAllJobs()
            raise KeyboardInterrupt

    @contextmanager
    def _capturing(self, token: str) -> Iterator[None]:
        """Descriptors too: Livy reads its replies from 1, where a child's output would derail it."""
        originals = [os.dup(1), os.dup(2)]
        for descriptor, stream in enumerate(self._streams, 1):
            stream.truncate(0)
            os.dup2(stream.fileno(), descriptor)
        self._token = token
        try:
            with redirect_stdout(self._streams[0]), redirect_stderr(self._streams[1]):
                yield
        finally:
            for descriptor, (stream, original) in enumerate(zip(self._streams, originals), 1):
                os.dup2(original, descriptor)
                os.close(original)
                stream.flush()

    @contextmanager
    def _lending_context(self) -> Iterator[None]:
        """A cell that builds its own context gets Livy's. One that stops it ends the session, afterwards."""
        from pyspark import SparkContext

        def init(context: Any, *arguments: Any, **keywords: Any) -> None:
            context.__dict__ = self._sc.__dict__
            self._asked_to_stop = False
            running = self.conf()
            for conf in (item for item in (*arguments, *keywords.values()) if hasattr(item, "getAll")):
                for key, value in conf.getAll():
                    if running.get(key) != value and key not in ("spark.app.name", "spark.master"):
                        print(f"{key} is not applied: the session runs already. Use --conf.", file=sys.stderr)

        def stop(context: Any) -> None:
            self._asked_to_stop = True

        originals = SparkContext.__init__, SparkContext.stop
        SparkContext.__init__, SparkContext.stop = init, stop
        try:
            yield
        finally:
            SparkContext.__init__, SparkContext.stop = originals
