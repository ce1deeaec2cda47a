"""A real ipykernel, driven as a notebook drives it."""

import json
import queue
import re
import signal
import time
from pathlib import Path

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

from .environments import Environments
from .lifetime import on_exit
from .workstation import Workstation

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class Cell:
    """What a cell has put out so far."""

    def __init__(self, kernel, code):
        self._kernel, self._id = kernel, kernel.client.execute(code, allow_stdin=False, stop_on_error=False)
        self.code = code
        self.stdout = self.stderr = ""
        self.result = None  # The last expression, as text.
        self.error = None  # The traceback as the user sees it, without colours.
        self.error_name = None
        self.messages = []  # All of them, widgets' too.
        self.is_done = False
        self.ok = None  # Whether Run All would go on.
        self._displays = {}

    @property
    def displays(self):
        """The MIME bundles that the cell shows, after their updates."""
        return list(self._displays.values())

    @property
    def text(self):
        """Everything that the user can read, widgets aside."""
        shown = [bundle.get("text/plain") for bundle in self.displays]
        return "\n".join(filter(None, [*shown, self.stdout, self.stderr, self.result, self.error]))

    def __repr__(self):
        return f"<Cell {self.code!r}:\n{self.text}>"

    def wait(self, until=None, timeout=600):
        """Wait for the cell's end, or until it shows a text, or until `until(cell)` is true."""
        has_come = (lambda cell: until in cell.text) if isinstance(until, str) else until
        deadline = time.monotonic() + timeout
        while not (has_come(self) if has_come else self.is_done):
            assert not self.is_done, f"The cell ended before {until!r}: {self}"
            assert time.monotonic() < deadline, f"Still running after {timeout} s: {self}"
            try:
                message = self._kernel.client.get_iopub_msg(timeout=0.2)
            except queue.Empty:
                assert self._kernel.manager.is_alive(), f"The kernel died: {self}\n{self._kernel.log}"
                continue
            if message["parent_header"].get("msg_id") == self._id:
                self._take(message)
        return self

    def _take(self, message):
        self.messages.append(message)
        kind, content = message["msg_type"], message["content"]
        display_id = content.get("transient", {}).get("display_id")
        if kind == "stream":
            setattr(self, content["name"], getattr(self, content["name"]) + content["text"])
        elif kind == "display_data" or (kind == "update_display_data" and display_id in self._displays):
            self._displays[display_id or len(self.messages)] = content["data"]
        elif kind == "execute_result":
            self.result = content["data"].get("text/plain")
        elif kind == "error":
            shown = _COLOURS.sub("", "\n".join(content["traceback"]))
            self.error = "\n".join(filter(None, [self.error, shown or content["evalue"]]))
            self.error_name = content["ename"]
        elif kind == "status":
            self.is_done = content["execution_state"] == "idle"
            if self.is_done:
                self._take_reply()

    def _take_reply(self):
        reply = {"parent_header": {}}
        while reply["parent_header"].get("msg_id") != self._id:
            reply = self._kernel.client.get_shell_msg(timeout=60)
        content = reply["content"]
        self.ok = content["status"] == "ok"
        if not self.ok and self.error is None:  # IPython prints a UsageError on stderr.
            self.error_name = content.get("ename")
            self.error = f"{self.error_name}: {content.get('evalue')}"


class Kernel(Workstation):
    def __init__(self, package_path, env=None, cwd=None, variables=None):
        super().__init__(package_path)
        self.env = env or Environments().small
        self.cwd = Path(cwd or self.cwd)
        argv = [str(Path(self.env, "bin/python")), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        spec = self.root / "kernels/test/kernel.json"
        spec.parent.mkdir(parents=True)
        spec.write_text(json.dumps({"argv": argv, "display_name": "Test", "language": "python"}))
        self.manager = KernelManager(
            kernel_name="test",
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[str(self.root / "kernels")]),
            connection_file=str(self.root / "connection.json"),
            transport="ipc",  # No port that another process could take first.
            ip=str(self.root / "socket"),
        )
        self._log = open(self.root / "kernel.log", "ab")  # noqa: SIM115
        self.manager.start_kernel(
            cwd=str(self.cwd), env=self.environ(self.env, variables), stdout=self._log, stderr=self._log
        )
        self.client = self.manager.client()
        on_exit(self.close)
        self.client.start_channels()
        self.client.wait_for_ready(timeout=300)

    @property
    def pid(self):
        return self.manager.provisioner.pid

    @property
    def log(self):
        """What the kernel's process and its children wrote to the server's terminal."""
        return Path(self._log.name).read_text(errors="replace")

    def start(self, code):
        return Cell(self, code)

    def run(self, code, check=False, timeout=600):
        """Run a cell to its end. With `check`, it must succeed."""
        cell = self.start(code).wait(timeout=timeout)
        assert not check or cell.ok, f"The cell failed: {cell}"
        return cell

    def value(self, expression):
        """The value of an expression, by way of JSON."""
        return json.loads(self.run(f"print(__import__('json').dumps({expression}))", check=True).stdout)

    def interrupt(self):
        self.manager.interrupt_kernel()

    def restart(self, now=False):
        self.manager.restart_kernel(now=now)
        self.client.wait_for_ready(timeout=300)

    def kill(self):
        """SIGKILL for the kernel alone, as when it runs out of memory: its children live on."""
        self.manager.provisioner.process.send_signal(signal.SIGKILL)
        self.manager.provisioner.process.wait()

    def close(self):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel(now=True)
        self._log.close()
