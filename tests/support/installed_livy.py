"""The Livy in LIVY_HOME, which has interactive sessions."""

import os
import socket
from pathlib import Path

from .daemons import Daemon, free_port, http
from .hadoop_conf import LIVY_USER, LOG4J
from .lifetime import on_exit, scratch_folder
from .paths import QUICK_JAVA, SYSTEM_BIN, TOOLS
from .sandbox import sandbox
from .spark import JVM_OPTIONS


def start_installed_livy(cluster, **conf):
    """Return its URL. `conf` goes into livy.conf."""
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "A session makes Livy listen on all interfaces. Run: make livy-sessions"
    home, root, port = Path(os.environ["LIVY_HOME"]).resolve(), scratch_folder("livy"), free_port()
    (root / "log4j.properties").write_text(LOG4J)
    (root / "spark-blacklist.conf").write_text((home / "conf/spark-blacklist.conf.template").read_text())
    (root / "livy.conf").write_text(
        f"livy.server.host 127.0.0.1\nlivy.server.port {port}\nlivy.rsc.rpc.server.address 127.0.0.1\n"
        "livy.spark.master yarn\nlivy.spark.deploy-mode cluster\nlivy.impersonation.enabled true\n"
        "livy.server.csrf-protection.enabled true\nlivy.server.yarn.poll-interval 1s\n"
        "livy.server.heartbeat-watchdog.interval 1s\n"
        + "".join(f"{key} {value}\n" for key, value in conf.items())
    )
    site = cluster.env(user=LIVY_USER)
    own = {"LIVY_CONF_DIR": root, "LIVY_LOG_DIR": root, "LIVY_SERVER_JAVA_OPTS": f"{JVM_OPTIONS} -Xmx384m"}
    visible = [
        TOOLS,
        QUICK_JAVA,
        SYSTEM_BIN,
        home,
        site["SPARK_HOME"],
        site["SPARK_CONF_DIR"],
        cluster.conf_dir,
    ]
    enter = sandbox(read=visible, write=[root], replace={"/etc/passwd": cluster.root / "etc/passwd"})
    variables = {name: str(value) for name, value in {**site, **own, "PATH": SYSTEM_BIN}.items()}
    server = Daemon([*enter, f"{home}/bin/livy-server"], variables, root / "livy.log", port).start()
    on_exit(server.stop)
    url = f"http://127.0.0.1:{port}"
    server.wait(lambda: http.get(f"{url}/sessions", timeout=60).ok)
    return url
