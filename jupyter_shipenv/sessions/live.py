"""A Spark context in this process, and the shipment that its executors are on."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ..backends.conf import DRIVER_PYTHON, PYTHON, encode_variables, own_python
from ..backends.flags import DEPLOY_MODE, LISTS, merge
from ..cache import Cache
from ..model import ApplicationStatus, Note, Reporter, Request, Shipment, phase
from ..node.driver import catalog_conf
from ..node.inventory import Inventory, take_inventory
from ..node.move import move_executors, use_python
from .contexts import active_context
from .driver_side import original_python, plans_in_python, reachable_from_driver
from .gateway import Gateway, environment
from .local_node import LocalNode
from .route import Route, application_name, new_tag
from .scratch import Scratch
from .session import Session, check_can_move, identity, set_aside
from .unmanaged import KEY as UNMANAGED
from .unmanaged import remember_start, unmanaged_conf
from .watchdog import watched


class LiveSession(Session):
    sc: Any

    def __init__(self, route: Route) -> None:
        super().__init__(route)
        self._scratch = Scratch(Cache(route.settings.cache_dir))
        self._node = LocalNode(self._scratch) if route.kind == "local" else None
        atexit.register(self._scratch.remove)

    @classmethod
    def adopt(cls, route: Route, sc: Any) -> LiveSession:
        session = cls(route)
        session.sc = sc
        return session

    def start(
        self,
        gateway: Gateway,
        shipment: Shipment,
        create: Callable[[Mapping[str, str]], Any],
        report: Reporter,
        with_hive: bool,
    ) -> None:
        """Create the context, by calling `create` with its settings. `with_hive`: where the shell would."""
        route, tag, sent = self.route, new_tag(), shipment
        with ExitStack() as watching:
            watching.push(lambda kind, error, trace: self.close() if error else None)
            if self._node:
                with phase(report, "Unpack"):
                    python = self._node.localize(shipment, route.shelf)
                variables = encode_variables(route.job.variables)
                ours = {f"spark.executorEnv.{name}": value for name, value in variables.items()}
            else:
                sent, python = reachable_from_driver(route, shipment, self._scratch, gateway.cwd)
                ours = unmanaged_conf(route) | route.cluster_conf(sent, tag, report)
                watching.enter_context(watched(route, tag, report))
            python = own_python(route.job) or python
            watching.enter_context(environment({"PYSPARK_PYTHON": python}))
            with phase(report, "Start Spark"), self._explained(gateway, shipment):
                if not gateway.attach():
                    raise _JvmDied
                hive = catalog_conf() if with_hive else {}
                self.sc = create(hive | self._context_conf(gateway, ours, python))
        self.shipment = shipment
        self._sent = set(map(identity, sent.archives))
        status = self.status()
        if self._node:
            report(status)
            return
        remember_start(route, bool(status.executors))
        if not status.executors and ours.get(UNMANAGED) == "true":
            text = "The session has no executors yet. The queue may be full. If that lasts: %shipenv doctor"
            report(Note(text, warning=True))

    def _context_conf(self, gateway: Gateway, ours: Mapping[str, str], python: str) -> dict[str, str]:
        """Add `ours` to the user's settings, whose lists spark-submit has resolved."""
        given = self.route.conf
        added = {key: ",".join(set_aside(ours[key], given.get(key, ""))) for key in LISTS if key in ours}
        plain = {key: value for key, value in {**ours, **given}.items() if key not in LISTS}
        conf = merge(plain, added, gateway.conf) | {
            PYTHON: python,
            DEPLOY_MODE: "client",
            "spark.sql.artifact.isolation.enabled": "false",
            "spark.app.name": given.get("spark.app.name") or application_name(),
        }
        conf.pop(DRIVER_PYTHON, None)
        return self._node.take_over(conf, self.route.shelf) if self._node else conf

    @contextmanager
    def _explained(self, gateway: Gateway, shipment: Shipment) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            from ..diagnosis import explain

            route, log = self.route, gateway.submit.log()
            is_sparks = type(error).__module__.startswith(("py4j", "pyspark.errors"))
            text = f"{_text_of(error)}\n{log}" if is_sparks else log
            Gateway.end_any()  # Or it could still submit the application.
            remember_start(route, False)
            if not (is_sparks or isinstance(error, _JvmDied)):
                raise
            raise explain(
                text,
                symptom="Spark did not start.",
                application_id=None,
                settings=route.settings,
                shipment=shipment,
                user=route.job.proxy_user,
            ) from None

    @property
    def is_alive(self) -> bool:
        return self.sc is active_context()

    def status(self) -> ApplicationStatus:
        if self.has_lost_its_application():
            return ApplicationStatus(None, "ENDED", finished=True)
        executors = self.sc._jsc.sc().getExecutorMemoryStatus().size() - (
            0 if self._node else 1
        )  # Less the driver.
        links = {"Spark": self.sc.uiWebUrl} if self.sc.uiWebUrl else {}
        return ApplicationStatus(self.sc.applicationId, "RUNNING", links=links, executors=executors)

    def has_lost_its_application(self) -> bool:
        """As after ``yarn application -kill``. pyspark does not notice."""
        from py4j.protocol import Py4JError

        try:
            return bool(self.sc._jsc.sc().isStopped())
        except (Py4JError, ConnectionError):
            return True

    def inventory(self, namespace: Mapping[str, Any]) -> Inventory:
        return take_inventory(namespace)

    def _running_conf(self) -> dict[str, str]:
        return dict(self.sc.getConf().getAll())

    def _is_modifiable(self, key: str) -> bool:
        return bool(self.spark.conf.isModifiable(key))

    @property
    def spark(self) -> Any:
        from pyspark.sql import SparkSession

        return SparkSession.Builder().getOrCreate()

    def apply(self, request: Request) -> None:
        for key, value in request.job.conf.items():
            if self._applies_live(key):
                self.spark.conf.set(key, value)
        self.sc.environment.update(encode_variables(request.job.variables))

    def move_to(self, shipment: Shipment, route: Route) -> None:
        check_can_move(self.sc.version)
        self._moves += 1
        if self._node:
            use_python(self.sc, self._node.localize(shipment, route.shelf, self._moves))
        else:
            self._move_cluster(shipment, route)
        self.shipment, self.shelf = shipment, route.shelf

    def _move_cluster(self, shipment: Shipment, route: Route) -> None:
        from py4j.protocol import Py4JJavaError

        new = self._unsent(shipment)
        script = self._scratch.path / f".shipenv-{os.urandom(4).hex()}-{self._moves}"
        if plans_in_python(route.installation):
            cwd = Path(self.sc._jvm.System.getProperty("user.dir"))
            if os.access(cwd, os.W_OK):
                self._scratch.link_from(
                    cwd / script.name, Path(original_python(route, self._scratch.path / "driver"))
                )
        try:
            for archive in new:
                if not archive.unpack:
                    self.sc.addFile(archive.url, recursive=True)
            archives = [f"{archive.url}#{archive.alias}" for archive in new if archive.unpack]
            move_executors(self.sc, archives, shipment.python, self._moves, str(script))
        except Py4JJavaError as error:
            raise self._break(str(error.java_exception)) from None
        self._sent.update(map(identity, new))

    def stop(self) -> None:
        from py4j.protocol import Py4JError
        from pyspark import SparkContext
        from pyspark.sql import SparkSession

        try:
            if self.is_alive:
                (SparkSession._instantiatedSession or self.sc).stop()
        except (Py4JError, ConnectionError):  # The JVM has died, and the application with it.
            SparkContext._active_spark_context = SparkSession._instantiatedSession = (
                SparkSession._activeSession
            ) = None
            Gateway.end_any()
        finally:
            self.close()

    def close(self) -> None:
        self._scratch.remove()
        atexit.unregister(self._scratch.remove)


class _JvmDied(Exception):
    pass


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # py4j asks the JVM for it.
        return repr(error)
