"""Carries out a Dockerfile's steps in a sandbox, since no Docker engine runs where the tests do."""

import re
import shutil
import subprocess

from .lifetime import scratch_folder
from .paths import JAVA_HOME, SYSTEM_BIN, TOOLS
from .sandbox import sandbox


class Image:
    """The base image is a node's system, with Java on PATH. `folder` is the one other place that it has."""

    def __init__(self, dockerfile, folder, has_java=True):
        self.folder = folder
        self.stages = {}
        self._base = {"PATH": f"{SYSTEM_BIN}:{JAVA_HOME}/bin" if has_java else str(SYSTEM_BIN), "HOME": "/"}
        self._context = dockerfile.parent
        self._stage = None
        for line in dockerfile.read_text().replace("\\\n", "").splitlines():
            if line and not line.startswith("#"):
                instruction, _, rest = line.partition(" ")
                getattr(self, f"_{instruction.lower()}")(rest)

    def _from(self, rest):
        if self._stage:
            self.stages[self._stage] = self.folder.rename(self.folder.with_name(f"{self.folder.name}-stage"))
        self.base, _, self._stage = rest.partition(" AS ")
        self.variables, self._tmp = dict(self._base), scratch_folder("image")

    def _user(self, name):
        assert name == "root"

    def _copy(self, rest):
        *flag, source, target = rest.split()
        if flag:
            assert source == target == str(self.folder)
            self.stages[flag[0].removeprefix("--from=")].rename(target)
        else:
            shutil.copytree(self._context / source, self._tmp / target.removeprefix("/tmp/"))

    def _run(self, command):
        enter = sandbox(read=[TOOLS, SYSTEM_BIN], write=[self.folder.parent])
        at = enter.index("--tmpfs")
        enter[at : at + 2] = ["--bind", str(self._tmp), "/tmp"]
        done = subprocess.run([*enter, "/bin/sh", "-c", command], env=self.variables, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()

    def _env(self, rest):
        """Within double quotes, Docker's escapes and ${NAME:-default} are the shell's."""
        name, value = re.fullmatch(r'(\w+)=(".*")', rest).groups()
        self.variables[name] = subprocess.check_output(
            ["/bin/sh", "-c", f"printf %s {value}"], env=self.variables, text=True
        )

    def run(self, command):
        """Run a shell command in a container of the image, which is read-only. Return what it printed."""
        enter = sandbox(read=[TOOLS, SYSTEM_BIN, self.folder], cwd="/tmp")
        done = subprocess.run(
            [*enter, "bash", "-c", command], env=self.variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
