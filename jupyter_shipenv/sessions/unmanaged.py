"""Runs a session's application master inside the driver, where that is known to work.

It spares a container, a JVM, and one download of every layer. But this machine must then reach the
scheduler and the nodes, a secured cluster leaves the application waiting, and a full queue no longer
shows at the start. So it is used only after an ordinary session here has had its executors.
"""

from __future__ import annotations

import re
import time

from .. import yarn
from ..cache import Cache
from ..errors import ShipenvError
from ..model import Docker
from ..yarn.access import accepts
from .route import Route

KEY = "spark.yarn.unmanagedAM.enabled"
_TRUSTED_SECONDS = 7 * 86400
_PROBE_SECONDS = 0.3
_SCHEDULER_PORT = 8030
# Such a master passes all of its SPARK variables on to the executors. These do no harm there.
_HARMLESS = re.compile(r"SPARK_(HOME|CONF_DIR|DIST_CLASSPATH|ENV_LOADED|SCALA_VERSION)$|SPARKMAGIC_CONF_")


def unmanaged_conf(route: Route) -> dict[str, str]:
    """Return the settings for it, or none."""
    last_success = Cache(route.settings.cache_dir).get(_cache_key(route)) or 0
    if _is_possible(route) and time.time() - last_success < _TRUSTED_SECONDS and _is_in_reach(route):
        return {KEY: "true", "spark.executorEnv.SPARK_HOME": "."}  # A node may have another Spark there.
    return {}


def remember_start(route: Route, got_executors: bool) -> None:
    Cache(route.settings.cache_dir).put(_cache_key(route), time.time() if got_executors else 0)


def _cache_key(route: Route) -> object:
    settings = ("spark.yarn.queue", "spark.driver.host", "spark.driver.port", "spark.driver.bindAddress")
    folders = list(map(str, route.installation.hadoop_conf_dirs))
    return "executors came", folders, [route.conf.get(key) for key in settings]


def _is_possible(route: Route) -> bool:
    installation, job = route.installation, route.job
    passed_on = [name for name in installation.environ if name.startswith("SPARK")]
    return (
        KEY not in route.conf
        and installation.spark_version >= (3, 5)
        and not (installation.is_kerberized or job.proxy_user or job.docker != Docker())
        and all(_HARMLESS.match(name) or f"spark.executorEnv.{name}" in route.conf for name in passed_on)
    )


def _is_in_reach(route: Route) -> bool:
    cluster = yarn.connect(route.installation, route.settings, conf=route.conf)
    conf = cluster.access.conf
    schedulers = [
        value for key, value in conf.items() if key.startswith("yarn.resourcemanager.scheduler.address")
    ]
    schedulers = schedulers or [
        f"{item.address.rpartition(':')[0]}:{_SCHEDULER_PORT}" for item in cluster.managers
    ]
    try:
        nodes = [node.address for node in cluster.nodes()][:2]
    except ShipenvError:  # Then the ordinary way, whose errors are the clearer.
        return False
    return all(any(accepts(address, _PROBE_SECONDS) for address in group) for group in (schedulers, nodes))
