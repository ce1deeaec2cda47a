"""Small things that users ship: a wheel, and a compiled library with its module."""

import subprocess
import zipfile

from .lifetime import scratch_folder
from .paths import CC


def wheel(name, version="1.0", source=None):
    """A wheel with one package, whose VERSION is its version."""
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": source or f"VERSION = {version!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    path = scratch_folder("wheel") / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return path


def factorial_zip(folder):
    """Write factorial.zip, whose module loads its library by name alone."""
    build = scratch_folder("factorial")
    (build / "factorial.c").write_text("long factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }\n")
    subprocess.run([CC, "-shared", "-fPIC", "-o", "libfactorial.so", "factorial.c"], cwd=build, check=True)
    with zipfile.ZipFile(folder / "factorial.zip", "w") as archive:
        archive.write(build / "libfactorial.so", "libfactorial.so")
        archive.writestr(
            "factorial.py", "import ctypes\nfactorial = ctypes.CDLL('libfactorial.so').factorial\n"
        )
    return folder / "factorial.zip"
