"""Keeps the bytecode of Spark's zipped Python libraries, which Python compiles twice in each process.

`view.py` copies this file to the start-up folder.
"""

from __future__ import annotations

import _imp
import marshal
import os
import sys
from types import CodeType
from zipimport import zipimporter


class _Importer(zipimporter):
    folder: str

    def __init__(self, path: str) -> None:
        if not _is_sparks(path):
            raise ImportError(path)
        super().__init__(path)

    def get_filename(self, fullname: str) -> str:
        stem = f"{self.archive}/{self.prefix}{fullname.rpartition('.')[2]}"
        return f"{stem}/__init__.py" if self.is_package(fullname) else f"{stem}.py"

    def get_code(self, fullname: str) -> CodeType:
        file = self.get_filename(fullname)
        try:
            source = self.get_data(file)
        except OSError:  # It is there as bytecode alone.
            return super().get_code(fullname)
        identity = ascii((file, sys.version, sys.flags.optimize)).encode() + source
        kept = f"{self.folder}/{_imp.source_hash(0, identity).hex()}"
        try:
            with open(kept, "rb") as stream:
                code: CodeType = marshal.loads(stream.read())
        except OSError:
            code = compile(source, file, "exec", dont_inherit=True)
            _keep(kept, marshal.dumps(code))
        return code


def _is_sparks(path: str) -> bool:
    return "/pyspark.zip" in path or ("/py4j-" in path and "-src.zip" in path)


def _keep(path: str, data: bytes) -> None:
    partial = f"{path}.{os.getpid()}"
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(partial, "wb") as file:
            file.write(data)
        os.replace(partial, path)
    except OSError:  # As with any bytecode, the next process compiles it again.
        return


def keep_in(folder: bytes) -> None:
    _Importer.folder = os.fsdecode(folder)
    sys.path_hooks.insert(0, _Importer)
    for path in list(filter(_is_sparks, sys.path_importer_cache)):
        del sys.path_importer_cache[path]
