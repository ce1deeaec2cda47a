"""A real JupyterHub, whose users have accounts on the test cluster."""

import json
import queue
import secrets
from contextlib import closing
from types import SimpleNamespace

import websocket
from jupyter_client.jsonutil import json_default
from jupyter_client.session import Session

from .daemons import Daemon, free_port, http, wait_until
from .environments import Environments
from .kernels import Cell
from .lifetime import on_exit
from .paths import PRIVATE, require
from .workstation import Workstation

_CONFIGURATION = """\
import json, pathlib

def give_variables(spawner):
    spawner.environment = json.loads(pathlib.Path(spawner.user.name + ".json").read_text())

c.Spawner.pre_spawn_hook = give_variables
"""


class Hub:
    def __init__(self, env):
        """Every user's kernel runs in `env`, which must have the package installed."""
        dev, self._machine = Environments().dev, Workstation(None)
        self._root, self._token, port = self._machine.root, secrets.token_hex(16), free_port()
        self.url = f"http://127.0.0.1:{port}"
        spec = self._root / "jupyter/kernels/site/kernel.json"
        spec.parent.mkdir(parents=True)
        argv = [str(env.python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        spec.write_text(json.dumps({"argv": argv, "display_name": "Site", "language": "python"}))
        self._variables = {"JUPYTER_PATH": self._root / "jupyter", "XDG_CACHE_HOME": None, "IPYTHONDIR": None}
        self._env = env

        scopes = ["admin:users", "admin:servers", "access:servers"]
        settings = {
            "JupyterHub.bind_url": self.url,
            "JupyterHub.hub_bind_url": f"http://127.0.0.1:{free_port()}",
            "JupyterHub.authenticator_class": "null",
            "JupyterHub.spawner_class": "simple",
            "JupyterHub.services": [{"name": "test", "api_token": self._token}],
            "JupyterHub.load_roles": [{"name": "test", "services": ["test"], "scopes": scopes}],
            "ConfigurableHTTPProxy.api_url": f"http://127.0.0.1:{free_port()}",
            "SimpleLocalProcessSpawner.home_dir_template": f"{self._root}/homes/{{username}}",
            "Spawner.cmd": [f"{dev}/bin/jupyterhub-singleuser"],
            "Spawner.args": [
                "--allow-root",
                "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            ],
            "Spawner.ip": "127.0.0.1",
            "Spawner.http_timeout": 300,
        }
        lines = "".join(f"c.{key} = {value!r}\n" for key, value in settings.items())
        (self._root / "jupyterhub_config.py").write_text(_CONFIGURATION + lines)
        variables = {"PATH": str(require(PRIVATE / "envs/hub-proxy/bin", "hub")), "HOME": str(self._root)}
        self._daemon = Daemon(
            [dev.prefix / "bin/jupyterhub"], variables, self._root / "hub.log", port
        ).start()
        on_exit(self._daemon.stop)

    def _api(self, method, path, **options):
        headers = {"Authorization": f"token {self._token}"}
        response = http.request(method, self.url + path, headers=headers, timeout=300, **options)
        response.raise_for_status()
        return response.json() if response.content else None

    def home(self, user):
        return self._root / "homes" / user

    def open_notebook(self, user, variables, name):
        """Start the user's server, and a kernel for the notebook `name`."""
        self._daemon.wait(lambda: self._api("GET", "/hub/api/users") is not None)
        environ = self._machine.environ(self._env, {**self._variables, **variables, "HOME": self.home(user)})
        (self._root / f"{user}.json").write_text(json.dumps(environ))
        self._api("POST", f"/hub/api/users/{user}")
        self._api("POST", f"/hub/api/users/{user}/server")
        wait_until(lambda: self._api("GET", f"/hub/api/users/{user}")["server"], f"the server of {user}")
        body = {"path": name, "name": name, "type": "notebook", "kernel": {"name": "site"}}
        kernel = self._api("POST", f"/user/{user}/api/sessions", json=body)["kernel"]["id"]
        url = f"{self.url.replace('http', 'ws')}/user/{user}/api/kernels/{kernel}/channels"
        header = [f"Authorization: token {self._token}"]
        return Notebook(lambda: websocket.create_connection(url, 300, header=header, http_no_proxy=["*"]))


class Notebook:
    """A kernel as a browser reaches it, through the hub's proxy. It is its own client, for `Cell`."""

    def __init__(self, connect):
        self.client, self.manager = self, SimpleNamespace(is_alive=lambda: self._socket.connected)
        self._connect, self._session = connect, Session()
        self._received = {"shell": [], "iopub": []}

    def run(self, code, check=False):
        # The server drops a connection that nobody reads, so each cell has its own.
        with closing(self._connect()) as self._socket:
            cell = Cell(self, code).wait()
        assert not check or cell.ok, f"The cell failed: {cell}"
        return cell

    def execute(self, code, **options):
        message = self._session.msg("execute_request", {"code": code, "silent": False, **options})
        self._socket.send(json.dumps({**message, "channel": "shell"}, default=json_default))
        return message["header"]["msg_id"]

    def get_iopub_msg(self, timeout):
        return self._next("iopub", timeout)

    def get_shell_msg(self, timeout):
        return self._next("shell", timeout)

    def _next(self, channel, timeout):
        self._socket.settimeout(timeout)
        while not self._received[channel]:
            try:
                message = json.loads(self._socket.recv())
            except websocket.WebSocketTimeoutException:
                raise queue.Empty from None
            self._received[message["channel"]].append(message)
        return self._received[channel].pop(0)
