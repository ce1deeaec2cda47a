"""Runs the four daemons of HDFS and YARN, each in a sandbox that its containers inherit."""

import subprocess

from .daemons import Daemon
from .hadoop_conf import DAEMON_USER, LOG4J, write_site_files
from .paths import DEV, JAVA_HOME, QUICK_JAVA, SYSTEM_BIN, TOOLS, require
from .sandbox import NODE_UID, sandbox
from .spark import JVM_OPTIONS, spark_java_home

# The main class of each, and the setting with the address at which it is ready.
_DAEMONS = {
    "namenode": ("hdfs.server.namenode.NameNode", "dfs.namenode.rpc-address"),
    "datanode": ("hdfs.server.datanode.DataNode", "dfs.datanode.ipc.address"),
    "resourcemanager": (
        "yarn.server.resourcemanager.ResourceManager",
        "yarn.resourcemanager.resource-tracker.address",
    ),
    "nodemanager": ("yarn.server.nodemanager.NodeManager", "yarn.nodemanager.webapp.address"),
}


def hadoop_java(main_class, conf_dir, options=()):
    """The command line that runs a class under org.apache.hadoop."""
    home = require(DEV / "hadoop", "hadoop")
    return [
        f"{JAVA_HOME}/bin/java",
        *JVM_OPTIONS.split(),
        *options,
        "-Xmx768m",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        "-cp",
        f"{conf_dir}:{home}/classes:{home}/jars/*",
        f"org.apache.hadoop.{main_class}",
    ]


def prepare_daemons(cluster, files, java_options):
    """Write the configuration, format HDFS, and return the daemons by name, not yet started."""
    root = cluster.root
    writable = [cluster.data, cluster.other_disk, cluster.node_folder]
    for folder in (*writable, root / "logs", root / "etc"):
        folder.mkdir(exist_ok=True)
    (root / "etc/passwd").write_text(f"{DAEMON_USER}:x:{NODE_UID}:{NODE_UID}::/home:/bin/bash\n")
    (root / "etc/group").write_text(f"{DAEMON_USER}:x:{NODE_UID}:\n")

    write_site_files(cluster.conf_dir, files)
    # Clients and containers have neither the class nor the folder.
    own = {"fs.AbstractFileSystem.file.impl": "NioLocalFs", "hadoop.tmp.dir": cluster.data / "tmp"}
    write_site_files(root / "daemon-conf", {**files, "core-site": {**files["core-site"], **own}})
    (root / "daemon-conf/log4j.properties").write_text(LOG4J)

    software = [TOOLS, SYSTEM_BIN, QUICK_JAVA, DEV / "hadoop", DEV / "spark3", DEV / "spark4"]
    enter = sandbox(
        read=[*software, cluster.conf_dir, root / "daemon-conf"],
        write=writable,
        replace={f"/etc/{file.name}": file for file in (root / "etc").iterdir()},
    )
    # No LANG: a NodeManager in the C locale cannot unpack names outside ASCII.
    variables = {
        "PATH": str(SYSTEM_BIN),
        "JAVA_HOME": str(spark_java_home()),
        "HADOOP_HOME": str(DEV / "hadoop"),
        "HADOOP_CONF_DIR": str(cluster.conf_dir),
    }
    daemons = {
        name: Daemon(
            enter + hadoop_java(main_class, root / "daemon-conf", java_options),
            variables,
            root / f"logs/{name}.log",
            cluster.ports[address],
        )
        for name, (main_class, address) in _DAEMONS.items()
    }
    command = [*daemons["namenode"].command, "-format", "-force"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"Formatting HDFS failed:\n{done.stderr[-4000:]}")
    return daemons
