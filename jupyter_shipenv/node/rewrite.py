"""Replaces the notebook machine's paths in a file, and leaves all else as it is."""

from __future__ import annotations

import mmap
import os
import re
import shlex
from typing import BinaryIO, Iterator

from .plan import NodeError

CONDA_ROOM = 255  # Conda builds with a prefix of this length, and pads with NULs at install.
PROJECTS_VARIABLE = "SHIPENV_PROJECTS"
PROJECTS_LINK = "projects"  # To the newest, for a Python that was started without the variable.
_SHEBANG_LIMIT = 127  # Before Linux 5.1.
_CHUNK = 1 << 22

# /env must match in "-L/env/lib" and "file:///env", but not in "/usr/bin/env" or "/envs".
_STARTS_PATH = re.compile(rb"(?:^|[^\w./~+\-\x80-\xff])(?:-[A-Za-z]*|file://|\\[nt])?\Z")
_ENDS_NAME = re.compile(rb"(?![\w.+\-\x80-\xff])")
_NEXT_NAME = re.compile(rb"/[\w+\-\x80-\xff][\w.+\-\x80-\xff]*")
_USUAL_FOLDERS = (b"/bin", b"/etc", b"/include", b"/lib", b"/share")
_CODING = re.compile(rb"[ \t\f]*(#.*?coding[:=][ \t]*[-\w.]+)")


def rewrite(source: str, target: BinaryIO, how: str, moves: dict[bytes, bytes]) -> None:
    """Copy `source` to `target`, with each old path in `moves` replaced by its new one."""
    with open(source, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        position = 0
        edits = _binary_edits(data, moves) if how == "binary" else _text_edits(data, moves, how)
        if how != "binary" and data[:2] == b"#!":
            position, line = _new_shebang(data, moves)
            target.write(line)
        for start, end, replacement in [*edits, (len(data), len(data), b"")]:
            if start >= position:
                for offset in range(position, start, _CHUNK):
                    target.write(data[offset : min(offset + _CHUNK, start)])
                target.write(replacement)
                position = end


def redirect_hook(name: str, text: str, paths: list[str], otherwise: str = "") -> str:
    """Point an editable install's import hook at the shipped projects.

    Their folder is looked up at run time, so that an edit to a project leaves the prefix as it is.
    """

    def shipped(path: str) -> str:
        return f"(__import__('os').environ.get({PROJECTS_VARIABLE!a}, {otherwise!a}) + {path!a})"

    literals = {spelling: path for path in paths for spelling in (repr(path), ascii(path), f'"{path}"')}
    pattern = "r?(" + "|".join(map(re.escape, literals)) + ")"
    text = re.sub(pattern, lambda found: shipped(literals[found[1]]), text)
    if not name.endswith(".pth"):
        return text
    lines = [line.rstrip() for line in text.lstrip("\ufeff").splitlines()]
    appended = {path: f"import sys; sys.path.append({shipped(path)})" for path in paths}
    return "".join(f"{appended.get(line, line)}\n" for line in lines)


def _occurrences(data: mmap.mmap, moves: dict[bytes, bytes]) -> list[tuple[int, bytes]]:
    """In order of position, and the longer of two paths first."""
    found = []
    for old in moves:
        start = data.find(old, 0)
        while start >= 0:
            found.append((start, old))
            start = data.find(old, start + len(old))
    return sorted(found, key=lambda item: (item[0], -len(item[1])))


def _text_edits(data: mmap.mmap, moves: dict[bytes, bytes], how: str) -> Iterator[tuple[int, int, bytes]]:
    for start, old in _occurrences(data, moves):
        end = start + len(old)
        before = b"x" + data[start - 24 : start] if start > 24 else data[:start]
        after = data[end : end + 256]
        is_path = _STARTS_PATH.search(before) and _ENDS_NAME.match(after)
        if is_path and (how != "paths" or _is_surely_ours(old, moves[old], after)):
            yield start, end, moves[old]


def _is_surely_ours(old: bytes, new: bytes, after: bytes) -> bool:
    """A short prefix, such as /app, may as well be a URL, unless one of the prefix's folders follows."""
    name = _NEXT_NAME.match(after)
    return old.count(b"/") > 2 or bool(name and (name[0] in _USUAL_FOLDERS or os.path.isdir(new + name[0])))


def _binary_edits(data: mmap.mmap, moves: dict[bytes, bytes]) -> Iterator[tuple[int, int, bytes]]:
    for start, old in _occurrences(data, moves):
        end = data.find(b"\0", start)
        string = data[start:end]
        room = string.count(old) * (CONDA_ROOM - len(old))
        if end < 0 or room <= 0 or data[end : end + room + 1] != bytes(room + 1):
            continue
        if len(moves[old]) > CONDA_ROOM:
            raise NodeError(
                f"the path {os.fsdecode(moves[old])} is longer than the {CONDA_ROOM} bytes that conda's "
                "binaries have room for. Ask for shorter yarn.nodemanager.local-dirs."
            )
        yield start, end + room, string.replace(old, moves[old]).ljust(len(string) + room, b"\0")


def _new_shebang(data: mmap.mmap, moves: dict[bytes, bytes]) -> tuple[int, bytes]:
    """Return the length of the first line and its replacement, if it names a program that moved."""
    line, _, rest = data[:4096].partition(b"\n")
    command = line[2:].strip()
    old = max(
        (old for old in moves if (command + b" ").startswith((old + b"/", old + b" "))), key=len, default=None
    )
    if old is None:
        return 0, b""
    tail, _, argument = command[len(old) :].partition(b" ")
    program = moves[old] + tail
    direct = (b"#!" + program + b" " + argument).rstrip()
    if len(direct) <= _SHEBANG_LIMIT and not re.search(rb"\s", program):
        return len(line), direct
    name = os.path.basename(program)
    if name.startswith((b"python", b"pypy")):
        words = " ".join(shlex.quote(os.fsdecode(word)) for word in (program, argument.strip()) if word)
        # After the form feed, Python sees a comment, and sh a command that it does not find.
        second = b"\f# 2>/dev/null || exec " + os.fsencode(words) + b' "$0" "$@"'
        coding = _CODING.match(rest)  # It counts only on the first two lines.
        return len(line), b"#!/bin/sh\n" + second + (b" " + coding[1] if coding else b"")
    return len(line), b"#!/usr/bin/env " + (b"-S " + name + b" " + argument if argument else name)
