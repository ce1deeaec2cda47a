"""Livy 0.7.1 in front of the test cluster. It runs batches; Maven Central lacks its interpreter."""

from .daemons import Daemon, free_port, http
from .hadoop_conf import LIVY_USER, LOG4J
from .lifetime import on_exit, scratch_folder
from .paths import DEV, JAVA_HOME, QUICK_JAVA, SYSTEM_BIN, TOOLS, require
from .sandbox import sandbox
from .spark import JVM_OPTIONS

_SITE_ONLY = ["spark.master", "spark.submit.deployMode", "spark.yarn.jars", "spark.yarn.archive"]


class Livy:
    def __init__(self, cluster, impersonation=True, conf=None):
        """`conf` goes into livy.conf. Like a node, the server cannot see the user's files."""
        root, port = scratch_folder("livy"), free_port()
        self.url, self.log = f"http://127.0.0.1:{port}", root / "livy.log"
        settings = {
            "livy.server.host": "127.0.0.1",
            "livy.server.port": port,
            "livy.spark.master": "yarn",
            "livy.spark.deploy-mode": "cluster",
            "livy.impersonation.enabled": str(impersonation).lower(),
            "livy.server.csrf-protection.enabled": "true",
            "livy.server.yarn.poll-interval": "1s",
            **(conf or {}),
        }
        (root / "livy.conf").write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))
        (root / "spark-blacklist.conf").write_text("\n".join(_SITE_ONLY))
        (root / "log4j.properties").write_text(LOG4J)

        variables = cluster.env(user=LIVY_USER)
        variables |= {"PATH": str(SYSTEM_BIN), "LIVY_CONF_DIR": str(root), "LIVY_LOG_DIR": str(root)}
        jars = require(DEV / "livy/jars", "livy")
        site = [variables[name] for name in ("SPARK_HOME", "SPARK_CONF_DIR", "HADOOP_CONF_DIR")]
        command = sandbox(
            read=[TOOLS, QUICK_JAVA, SYSTEM_BIN, jars, *site],
            write=[root],
            replace={"/etc/passwd": cluster.root / "etc/passwd"},
        )
        command += [f"{JAVA_HOME}/bin/java", *JVM_OPTIONS.split(), "-Xmx256m"]
        command += ["-cp", f"{root}:{cluster.conf_dir}:{jars}/*", "org.apache.livy.server.LivyServer"]
        daemon = Daemon(command, variables, self.log, port).start()
        on_exit(daemon.stop)
        daemon.wait(lambda: http.get(f"{self.url}/batches", timeout=60).ok)
