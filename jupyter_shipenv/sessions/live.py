"""A Spark context in this process, and the shipment that its executors are on."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ..backends.conf import DRIVER_PYTHON, PYTHON, encode_variables, own_python
from ..backends.flags import DEPLOY_MODE, LISTS, merge
from ..cache import Cache
from ..model import ApplicationStatus, Reporter, Request, Shipment, phase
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
        from .. import diagnosis

        route, tag, sent = self.route, new_tag(), shipment
        if self._node:
            with phase(report, "Unpack"):
                python = self._node.localize(shipment, route.shelf)
            ours = {
                f"spark.executorEnv.{name}": value
                for name, value in encode_variables(route.job.variables).items()
            }
        else:
            sent, python = reachable_from_driver(route, shipment, self._scratch, gateway.cwd)
            ours = route.cluster_conf(sent, tag, report)
            # spark-submit has resolved the user's own lists already.
            ours |= {
                key: ",".join(set_aside(ours[key], route.conf[key])) for key in LISTS if key in route.conf
            }
        python = own_python(route.job) or python
        user = route.job.proxy_user
        watch = (
            nullcontext()
            if self._node
            else diagnosis.watch_start(tag, route.conf, route.settings, report, user=user)
        )
        try:
            with phase(report, "Start Spark"), watch, environment({"PYSPARK_PYTHON": python}):
                if not gateway.attach():
                    raise _JvmDied
                given = {key: value for key, value in route.conf.items() if key not in LISTS}
                conf = merge(
                    given, {key: value for key, value in ours.items() if key not in given}, gateway.conf
                )
                conf |= {
                    PYTHON: python,
                    DEPLOY_MODE: "client",
                    "spark.sql.artifact.isolation.enabled": "false",
                }
                conf["spark.app.name"] = route.conf.get("spark.app.name") or application_name()
                conf.pop(DRIVER_PYTHON, None)
                conf = {**catalog_conf(), **conf} if with_hive else conf
                self.sc = create(self._node.take_over(conf, route.shelf) if self._node else conf)
        except BaseException as error:
            log = gateway.submit.log()
            Gateway.end_any()
            self.close()
            if isinstance(error, _JvmDied) or type(error).__module__.startswith(("py4j", "pyspark.errors")):
                text = log if isinstance(error, _JvmDied) else f"{_text_of(error)}\n{log}"
                symptom = "Spark did not start."
                raise diagnosis.explain(
                    text,
                    symptom=symptom,
                    application_id=None,
                    settings=route.settings,
                    shipment=shipment,
                    user=user,
                ) from None
            raise
        self.shipment = shipment
        self._sent = set(map(identity, sent.archives))
        if self._node:
            report(self.status())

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
