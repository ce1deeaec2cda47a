"""The main script of a cell or script that runs in a process of its own, usually on another machine.

It talks to the notebook through a folder in the store, which every route can reach:

    program      what to run, and the values of -i
    heartbeat    rewritten by the notebook while it waits
    output-N     what was printed, as JSON
    result       written last: a line of JSON, then the values of -o
"""

from __future__ import annotations

import codecs
import json
import linecache
import os
import pickle
import platform
import select
import sys
import threading
import time
import traceback
import types
from typing import Any

PROGRAM, HEARTBEAT, OUTPUT, RESULT = "program", "heartbeat", "output-", "result"
HEARTBEAT_SECONDS = 15
_SILENCE_SECONDS = 12 * HEARTBEAT_SECONDS
_FLUSH_SECONDS = 0.5
_MOST_OUTPUT = 20_000_000  # Characters. The rest is in the container's log alone.


class Mailbox:
    """The folder, through the driver's own Hadoop client and its credentials."""

    def __init__(self, url: str) -> None:
        from pyspark import SparkContext

        SparkContext._ensure_initialized()
        self.jvm: Any = SparkContext._jvm
        self.hadoop = self.jvm.org.apache.hadoop
        self.folder = self.hadoop.fs.Path(self.jvm.java.net.URI(url))
        self.files = self.folder.getFileSystem(self.jvm.org.apache.spark.deploy.SparkHadoopUtil.get().conf())
        if url.startswith("file:"):
            self.files = self.files.getRawFileSystem()  # No .crc files.

    def _path(self, name: str) -> Any:
        return self.hadoop.fs.Path(self.folder, name)

    def read(self, name: str) -> bytes:
        buffer = self.jvm.java.io.ByteArrayOutputStream()
        self.hadoop.io.IOUtils.copyBytes(self.files.open(self._path(name)), buffer, 65536, True)
        return bytes(buffer.toByteArray())

    def write(self, name: str, data: bytes) -> None:
        partial = self._path(f"partial-{name}")
        stream = self.files.create(partial)
        for start in range(0, len(data), 1 << 22):
            stream.write(data[start : start + (1 << 22)])
        stream.close()
        if not self.files.rename(partial, self._path(name)):
            raise OSError(f"shipenv: cannot write {self._path(name)}")

    def modified(self, name: str) -> int | None:
        from py4j.protocol import Py4JJavaError

        try:
            return int(self.files.getFileStatus(self._path(name)).getModificationTime())
        except Py4JJavaError:  # Being replaced, or out of reach. If that lasts, it counts as silence.
            return None


class Relay(threading.Thread):
    """Copies all that is printed to the mailbox. Ends the job if the notebook has gone."""

    def __init__(self, mailbox: Mailbox) -> None:
        super().__init__(daemon=True)
        self.mailbox = mailbox
        self.finishing = threading.Event()
        self.sent = self.characters = 0
        self.pipes: dict[int, tuple[str, int, codecs.IncrementalDecoder]] = {}
        for name, descriptor in (("stdout", 1), ("stderr", 2)):
            reader, writer = os.pipe()
            self.pipes[reader] = (name, os.dup(descriptor), codecs.getincrementaldecoder("utf-8")("replace"))
            os.dup2(writer, descriptor)
            os.close(writer)

    def run(self) -> None:
        beat, heard, looked = None, time.monotonic(), time.monotonic()
        try:
            while not self.finishing.is_set():
                self._send(self._collect(_FLUSH_SECONDS))
                if "SHIPENV_PARENT" in os.environ:  # The notebook is on this machine.
                    os.kill(int(os.environ["SHIPENV_PARENT"]), 0)
                if time.monotonic() - looked > HEARTBEAT_SECONDS:
                    latest, looked = self.mailbox.modified(HEARTBEAT), time.monotonic()
                    if latest != beat:
                        beat, heard = latest, looked
                    elif looked - heard > _SILENCE_SECONDS:
                        raise RuntimeError("shipenv: the notebook has gone. Use --detach to outlive it.")
            self._send(self._collect(0.02))
        except Exception:
            # With nobody to read the pipes, the job would block on its next print.
            self._restore()
            traceback.print_exc()
            os._exit(1)

    def finish(self) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        self.finishing.set()
        self.join()
        self._restore()

    def _restore(self) -> None:
        for descriptor, (_, original, _) in enumerate(self.pipes.values(), 1):
            os.dup2(original, descriptor)

    def _collect(self, seconds: float) -> list[tuple[str, str]]:
        pieces = []
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for reader in select.select(list(self.pipes), [], [], min(seconds, 0.05))[0]:
                name, original, decoder = self.pipes[reader]
                data = os.read(reader, 1 << 20)
                os.write(original, data)
                text = decoder.decode(data)
                if self.characters < _MOST_OUTPUT:
                    self.characters += len(text)
                    pieces.append((name, text))
                    if self.characters >= _MOST_OUTPUT:
                        pieces.append(("stderr", "\nThe rest of the output is in the log: %shipenv logs\n"))
            if self.finishing.is_set():
                deadline = min(deadline, time.monotonic() + 0.02)
        return pieces

    def _send(self, pieces: list[tuple[str, str]]) -> None:
        if pieces:
            self.mailbox.write(f"{OUTPUT}{self.sent}", json.dumps(pieces).encode())
            self.sent += 1


def run(program: dict[str, Any]) -> bytes:
    """Run the user's code as ``__main__``, and return the pickled values of -o."""
    from pyspark import cloudpickle

    main = sys.modules["__main__"] = types.ModuleType("__main__")
    namespace = vars(main)
    filename, source = program["filename"], program["source"]
    sys.argv = [filename, *program["arguments"]]
    # Tracebacks show the source, though no such file is here.
    linecache.cache[filename] = (
        len(source),
        None,
        source.decode(errors="replace").splitlines(True),
        filename,
    )
    if not program["is_cell"]:
        namespace["__file__"] = filename
    if program["binds_session"]:
        namespace["spark"] = _start_session()
        namespace["sc"] = namespace["spark"].sparkContext
    namespace.update(pickle.loads(program["inputs"]))
    try:
        _execute(source, filename, namespace, show_last=program["is_cell"])
    except SystemExit as exit:
        if exit.code not in (None, 0):
            raise
    for name in program["outputs"]:
        if name not in namespace:
            raise NameError(f"-o {name}: the code set no variable of that name")
    return bytes(cloudpickle.dumps({name: namespace[name] for name in program["outputs"]}, protocol=4))


def catalog_conf() -> dict[str, str]:
    """Turn Hive support on where the ``pyspark`` shell would: wherever Spark has its classes."""
    from pyspark import SparkContext

    loader = SparkContext._jvm.org.apache.spark.util.Utils.getContextOrSparkClassLoader()
    hive = ("org/apache/hadoop/hive/conf/HiveConf", "org/apache/spark/sql/hive/HiveSessionStateBuilder")
    has_hive = all(loader.getResource(f"{name}.class") is not None for name in hive)
    return {"spark.sql.catalogImplementation": "hive"} if has_hive else {}


def _start_session() -> Any:
    from pyspark import SparkConf
    from pyspark.sql import SparkSession

    conf = SparkConf()
    for key, value in catalog_conf().items():
        conf.setIfMissing(key, value)
    return SparkSession.Builder().config(conf=conf).getOrCreate()


def _execute(source: bytes, filename: str, namespace: dict[str, Any], show_last: bool) -> None:
    import ast

    tree = ast.parse(source, filename)
    last = tree.body.pop() if show_last and tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, filename, "exec", dont_inherit=True), namespace)
    if last:
        exec(compile(ast.Interactive([last]), filename, "single", dont_inherit=True), namespace)


def _users_traceback(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def main() -> int:
    from pyspark import SparkContext, SparkFiles

    ours = sys.modules["__main__"]  # noqa: F841  Keeps these globals alive while the user's code is __main__.
    mailbox = Mailbox(sys.argv[1])
    program = pickle.loads(mailbox.read(PROGRAM))
    relay = Relay(mailbox) if program["followed"] else None
    if relay:
        relay.start()
    failure, values, code = "", b"", 0
    try:
        values = run(program)
        if program["needs_context"] and not SparkFiles._sc:  # Each context sets it, and none clears it.
            SparkContext.getOrCreate()  # YARN fails an application that never had one.
    except BaseException as error:
        failure = _users_traceback(error)
        code = error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else 1
    if relay:
        relay.finish()
        node = {"system": platform.system(), "machine": platform.machine(), "glibc": platform.libc_ver()[1]}
        result = {"failure": failure, "code": code, "outputs": relay.sent, "node": node}
        mailbox.write(RESULT, json.dumps(result).encode() + b"\n" + values)
    sys.stderr.write(failure)
    return code


if __name__ == "__main__":
    sys.exit(main())
