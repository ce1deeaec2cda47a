"""A Jupyter server with the sidebar, and a real Chromium in front of it."""

import json
import os
import secrets
import shutil
from contextlib import contextmanager
from pathlib import Path

import nbformat

from .daemons import Daemon, free_port, http
from .environments import Environments
from .lifetime import on_exit
from .paths import CHECKOUT
from .workstation import Workstation

PATIENCE_MS = 300_000
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/apputils-extension/themes": {"adaptive-theme": True},  # It follows the browser's.
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},  # Every cell is in the page.
}


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    names = filter(None, [os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"])
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "Chromium is missing. Run: make chromium"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*_OFFLINE, "--disable-gpu"])


def write_notebook(path, cells):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, path)
    return path


class JupyterUser(Workstation):
    """One whose Jupyter is in `dev`, and whose ``python3`` kernel is in another environment."""

    def __init__(self, package_path, env=None, variables=None):
        super().__init__(package_path)
        env = env or Environments().small
        self.data = self.root / "jupyter"
        self.kernel_spec = self.data / "kernels/python3/kernel.json"
        argv = [str(Path(env, "bin/python")), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        _write_json(self.kernel_spec, {"argv": argv, "display_name": "Python 3", "language": "python"})
        self.variables = self.environ(env, {"JUPYTER_PATH": self.data, **(variables or {})})


class Lab(JupyterUser):
    """Serves both JupyterLab and Notebook 7."""

    def __init__(self, package_path, env=None, variables=None):
        super().__init__(package_path, env, variables)
        shutil.copytree(CHECKOUT / "labextension/prebuilt", self.data / "labextensions/jupyter-shipenv")
        for name, values in _SETTINGS.items():
            _write_json(self.home / f".jupyter/lab/user-settings/{name}.jupyterlab-settings", values)
        exposed = {"JupyterNotebookApp": {"expose_app_in_browser": True}}
        _write_json(self.home / ".jupyter/jupyter_server_config.json", exposed)
        port, self.token = free_port(), secrets.token_hex()
        self.url = f"http://127.0.0.1:{port}"
        command = [
            *(Environments().dev.python, "-m", "jupyterlab", "--no-browser", "--allow-root"),
            *("--ip=127.0.0.1", f"--port={port}", "--port-retries=0", f"--notebook-dir={self.cwd}"),
            *(f"--IdentityProvider.token={self.token}", "--expose-app-in-browser"),
            *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        ]
        server = Daemon(command, self.variables, self.root / "jupyter.log", port)
        on_exit(server.stop)
        server.start().wait(lambda: http.get(f"{self.url}/api", timeout=60).ok)

    def open(self, browser, name, cells=None, route="lab/tree", size=(1280, 900), **options):
        """Open a notebook, written first if `cells` are given, and wait for its kernel."""
        if cells is not None:
            write_notebook(self.cwd / name, cells)
        page = browser.new_page(viewport={"width": size[0], "height": size[1]}, **options)
        on_exit(page.close)
        page.set_default_timeout(PATIENCE_MS)
        page.goto(f"{self.url}/{route}/{name}?token={self.token}&reset")
        return Tab(page).wait_for_kernel()


class Tab:
    def __init__(self, page):
        self.page = page
        self.sidebar = page.locator("#shipenv-sidebar")

    def wait_for_kernel(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )
        return self

    def command(self, name, **arguments):
        self.page.evaluate("([name, args]) => { jupyterapp.commands.execute(name, args) }", [name, arguments])

    def cell(self, number):
        in_front = self.page.evaluate("jupyterapp.shell.currentWidget.id")
        return self.page.locator(f'[id="{in_front}"] .jp-CodeCell').nth(number)

    def output(self, number):
        return self.cell(number).locator(".jp-OutputArea")

    def start(self, number):
        self.page.evaluate("n => { jupyterapp.shell.currentWidget.content.activeCellIndex = n }", number)
        self.command("notebook:run-cell")
        return self.output(number)

    def run(self, number):
        output = self.start(number)
        self.wait(number)
        return output

    def wait(self, number):
        self.page.wait_for_function(
            "n => jupyterapp.shell.currentWidget.model.cells.get(n).executionCount !== null", arg=number
        )

    def save(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")

    def open_sidebar(self):
        self.page.get_by_role("tab", name="Shipenv").click()
        return self.sidebar


def _write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
