"""A node's view of this machine: the system's folders, and nothing of the user's.

bubblewrap makes it from namespaces, so it is the same for root and for anyone else.
"""

import tempfile
from pathlib import Path

from .paths import CHECKOUT, PRIVATE, TOOLS, require

NODE_UID = 1000
_SYSTEM = [Path("/", name) for name in ("usr", "etc", "sys", "bin", "sbin", "lib", "lib32", "lib64")]

SYSTEM_PYTHON = [
    path
    for top in ("/usr", "/usr/local")
    for pattern in ("bin/python*", "lib*/python*", "lib*/libpython*", "lib/*/libpython*", "include/python*")
    for path in Path(top).glob(pattern)
]


def sandbox(read=(), write=(), hide=(), replace=None, cwd="/"):
    """The start of a command line that runs a program without privileges, seeing only what is named.

    Each folder in `write` is a mount of its own, so hard links between them are refused.
    `replace` maps a file's path inside to the file to show there.
    """
    command = [require(TOOLS / "bin/bwrap", "tools"), "--die-with-parent", "--unshare-pid", "--unshare-user"]
    command += ["--uid", NODE_UID, "--gid", NODE_UID, "--cap-drop", "ALL"]
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir", "/home"]
    for folder in _SYSTEM:
        command += ["--symlink", folder.readlink(), folder] if folder.is_symlink() else []
        command += ["--ro-bind", folder, folder] if folder.is_dir() and not folder.is_symlink() else []
    hidden = {Path(path).resolve() for path in (*hide, CHECKOUT, PRIVATE, Path.home(), tempfile.gettempdir())}
    for path in sorted(hidden, reverse=True):
        if path.exists() and any(map(path.is_relative_to, _SYSTEM)):
            command += ["--tmpfs", path] if path.is_dir() else ["--ro-bind", "/dev/null", path]
    for folder in read:
        command += ["--ro-bind-try", folder, folder]
    for folder in write:
        command += ["--bind", folder, folder]
    for inside, outside in (replace or {}).items():
        command += ["--ro-bind", outside, inside]
    return [*map(str, command), "--remount-ro", "/", "--chdir", str(cwd), "--"]
