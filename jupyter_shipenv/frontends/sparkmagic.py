"""Lets sparkmagic's magics and wrapper kernels use this kernel's Livy session.

None of what this uses is a promised interface of sparkmagic's. It is as of 0.23.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from ..model import Job, Request

if TYPE_CHECKING:
    from ..sessions.livy import LivySession
    from ..sessions.workspace import Workspace
    from ..web import WebClient

NAME = "shipenv"  # As in ``%%spark -s shipenv``.


def share_session(shell: Any, workspace: Workspace) -> None:
    """Bring sparkmagic's list of sessions in step with the workspace. Cheap enough for every cell."""
    session: Any = workspace.session
    session = session if session and session.route.kind == "livy" else None
    registry = shell.magics_manager.registry
    if magics := registry.get("RemoteSparkMagics"):
        _register(magics, NAME, session)
    if wrapper := registry.get("KernelMagics"):
        _register(wrapper, wrapper.session_name, session)
        wrapper.session_started = wrapper.session_name in wrapper.spark_controller.get_client_keys()
        if workspace.route and workspace.route.kind == "livy":
            _take_over_starts(wrapper, workspace)


def _register(magics: Any, name: str, session: LivySession | None) -> None:
    sessions = magics.spark_controller.session_manager.sessions
    present = sessions.get(name)
    owner = getattr(present, "shipenv_session", None)
    if owner is session:
        return
    if owner:
        del sessions[name]
    elif present:  # A wrapper kernel has one session, and the user has just asked for ours.
        magics.spark_controller.delete_session_by_name(name)
        magics.ipython_display.writeln("This kernel's earlier session, without the environment, has stopped.")
    if session:
        sessions[name] = _as_theirs(session, magics.ipython_display)


def _take_over_starts(wrapper: Any, workspace: Workspace) -> None:
    """The kernel starts a session at its first cell, and again for ``%%configure -f``."""

    def add_session(name: str, *_: object) -> None:
        assert workspace.route
        workspace.stop()
        with workspace.display() as report:
            session: Any = workspace.start(Request(job=Job(livy=workspace.route.job.livy)), report)
        _register(wrapper, name, session)

    wrapper.spark_controller.add_session = add_session


def _as_theirs(session: LivySession, display: Any) -> Any:
    from sparkmagic.livyclientlib.endpoint import Endpoint
    from sparkmagic.livyclientlib.livyreliablehttpclient import LivyReliableHttpClient
    from sparkmagic.livyclientlib.livysession import LivySession as Theirs

    web, number = session.application.web, int(session.application.path.rpartition("/")[2])
    client = LivyReliableHttpClient(_Transport(web), Endpoint(web.url, None))
    theirs = Theirs(client, {"kind": "pyspark"}, display, number)
    theirs.sql_context_variable_name = "spark"
    theirs.shipenv_session = session
    return theirs


class _Transport:
    """In place of sparkmagic's HTTP client, so that its requests have our login, headers and certificates."""

    def __init__(self, web: WebClient) -> None:
        self._web = web

    def get(self, path: str, accepted: Collection[int]) -> Any:
        return self._web.request("GET", path, accept=accepted)

    def post(self, path: str, accepted: Collection[int], data: object) -> Any:
        return self._web.request("POST", path, accept=accepted, json=data)

    def delete(self, path: str, accepted: Collection[int]) -> Any:
        return self._web.request("DELETE", path, accept=accepted)
