"""The user's side: a home of its own, the package, and no more of the test's environment than that."""

import os
import shutil
import subprocess
from pathlib import Path

from .environments import Environment, Environments
from .lifetime import scratch_folder
from .paths import CHECKOUT, CONDA, PRIVATE, SYSTEM_BIN

# What pip and conda need to reach their registries.
_INHERITED = ("PIP_", "UV_", "SSL_CERT_", "REQUESTS_CA_", "CURL_CA_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


def copy_package():
    """A folder that holds the package alone, since all that is on a kernel's path gets shipped."""
    folder = scratch_folder("package")
    shutil.copytree(CHECKOUT / "jupyter_shipenv", folder / "jupyter_shipenv")
    return folder


class Workstation:
    def __init__(self, package_path):
        self.package_path = package_path
        self.root = scratch_folder("user")
        self.home, self.cwd = self.root / "home", self.root / "notebooks"
        for folder in (self.home, self.cwd, self.root / "tmp"):
            folder.mkdir()

    def environ(self, env, variables=None):
        """All variables of a process in `env`. In `variables`, None unsets and PYTHONPATH adds."""
        variables = dict(variables or {})
        home = Path(variables.get("HOME") or self.home)
        python_path = filter(None, [variables.pop("PYTHONPATH", None), self.package_path])
        merged = {
            **{name: value for name, value in os.environ.items() if name.upper().startswith(_INHERITED)},
            "PATH": f"{Path(env, 'bin')}:{SYSTEM_BIN}",
            "PYTHONPATH": ":".join(map(str, python_path)),
            "LANG": "C.UTF-8",
            "HOME": home,
            "XDG_CACHE_HOME": home / ".cache",
            "IPYTHONDIR": home / ".ipython",
            "TMPDIR": self.root / "tmp",
            "MAMBA_EXE" if "mamba" in Path(CONDA).name else "CONDA_EXE": CONDA,
            "CONDA_PKGS_DIRS": PRIVATE / "pkgs",
            "SHIPENV_JVM_CACHE_DIR": os.environ.get("SHIPENV_JVM_CACHE_DIR"),
            "AWS_EC2_METADATA_DISABLED": "true",
            **variables,
        }
        return {name: str(value) for name, value in merged.items() if value is not None}


class Command(Workstation):
    """Runs ``shipenv``. Calls share one home, and so one cache."""

    def start(self, *arguments, env=None, variables=None, cwd=None, **options):
        """Return the running process, with text pipes."""
        env = Environment(Path(env or Environments().dev))
        return subprocess.Popen(
            [env.python, "-m", "jupyter_shipenv", *map(str, arguments)],
            env=self.environ(env, variables),
            cwd=cwd or self.cwd,
            text=True,
            errors="surrogateescape",
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )

    def __call__(self, *arguments, check=False, timeout=600, **options):
        with self.start(*arguments, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        assert not (check and process.returncode), f"shipenv {arguments} failed:\n{stdout}{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
