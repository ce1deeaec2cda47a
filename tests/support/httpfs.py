"""A real HttpFS gateway in front of the test cluster."""

from .daemons import Daemon, free_port, http
from .hadoop_conf import LIVY_USER, LOG4J, write_site_files
from .hadoop_daemons import hadoop_java
from .lifetime import on_exit, scratch_folder
from .paths import DEV, SYSTEM_BIN, require


def start_httpfs(cluster):
    """Return its webhdfs:// address."""
    root, port = scratch_folder("httpfs"), free_port()
    site = {
        "httpfs.http.hostname": "localhost",
        "httpfs.http.port": port,
        "httpfs.hadoop.config.dir": cluster.conf_dir,
    }
    write_site_files(root, {"httpfs-site": site})
    (root / "httpfs-log4j.properties").write_text(LOG4J)
    folders = [f"-Dhttpfs.{name}.dir={root}" for name in ("home", "config", "log", "temp")]
    classpath = f"{root}:{require(DEV / 'httpfs', 'httpfs')}/jars/*"
    command = hadoop_java("fs.http.server.HttpFSServerWebServer", classpath, folders)
    variables = {"PATH": str(SYSTEM_BIN), "HADOOP_USER_NAME": LIVY_USER}  # The user who may impersonate.
    daemon = Daemon(command, variables, root / "httpfs.log", port).start()
    on_exit(daemon.stop)
    daemon.wait(lambda: http.get(f"http://localhost:{port}/webhdfs/v1/?op=GETHOMEDIRECTORY&user.name=me").ok)
    return f"webhdfs://localhost:{port}"
