"""The test cluster's Hadoop configuration."""

from xml.etree import ElementTree

from .paths import SYSTEM_BIN

DAEMON_USER = "hadoop"
LIVY_USER = "livy"

# Every address that a daemon binds, by file. Each gets a free port on loopback.
ADDRESSES = {
    "hdfs-site": [
        "dfs.namenode.rpc-address",
        "dfs.namenode.http-address",
        "dfs.datanode.address",
        "dfs.datanode.http.address",
        "dfs.datanode.ipc.address",
    ],
    "yarn-site": [
        "yarn.resourcemanager.address",
        "yarn.resourcemanager.scheduler.address",
        "yarn.resourcemanager.resource-tracker.address",
        "yarn.resourcemanager.admin.address",
        "yarn.resourcemanager.webapp.address",
        "yarn.nodemanager.address",
        "yarn.nodemanager.localizer.address",
        "yarn.nodemanager.webapp.address",
    ],
}

LOG4J = """\
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d %p %c{1}: %m%n
"""


def site_files(data, ports):
    """The settings of each file, for daemons that keep their data under `data`."""
    queues = "yarn.scheduler.capacity.root"
    files = {
        "core-site": {
            "fs.defaultFS": f"hdfs://localhost:{ports['dfs.namenode.rpc-address']}",
            f"hadoop.proxyuser.{LIVY_USER}.hosts": "*",
            f"hadoop.proxyuser.{LIVY_USER}.groups": "*",
        },
        "hdfs-site": {
            "dfs.replication": 1,
            "dfs.namenode.name.dir": f"file://{data}/name",
            "dfs.datanode.data.dir": f"file://{data}/blocks",
            "dfs.namenode.safemode.extension": 0,
            "dfs.namenode.safemode.threshold-pct": 1,
            "dfs.namenode.acls.enabled": "true",
            "dfs.datanode.hostname": "localhost",
        },
        "yarn-site": {
            "yarn.resourcemanager.hostname": "localhost",
            "yarn.nodemanager.hostname": "localhost",
            "yarn.nodemanager.bind-host": "127.0.0.1",
            "yarn.nodemanager.local-dirs": data / "local",
            "yarn.nodemanager.log-dirs": data / "container-logs",
            "yarn.nodemanager.resource.memory-mb": 14336,
            "yarn.nodemanager.resource.cpu-vcores": 32,
            "yarn.scheduler.minimum-allocation-mb": 128,
            "yarn.scheduler.maximum-allocation-mb": 4096,
            "yarn.nodemanager.pmem-check-enabled": "true",
            "yarn.nodemanager.vmem-check-enabled": "false",
            "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 99,
            "yarn.nodemanager.localizer.cache.target-size-mb": 6144,
            "yarn.nodemanager.localizer.cache.cleanup.interval-ms": 60000,
            "yarn.nodemanager.admin-env": f"MALLOC_ARENA_MAX=4,PATH={SYSTEM_BIN}",
            "yarn.log-aggregation-enable": "true",
        },
        "capacity-scheduler": {
            "yarn.scheduler.capacity.maximum-am-resource-percent": 1.0,
            f"{queues}.queues": "default,tiny",
            f"{queues}.default.capacity": 99,
            f"{queues}.default.user-limit-factor": 100,
            # Too small for an application master, so an application here stays ACCEPTED.
            f"{queues}.tiny.capacity": 1,
            f"{queues}.tiny.maximum-capacity": 1,
        },
    }
    for name, keys in ADDRESSES.items():
        files[name].update({key: f"localhost:{ports[key]}" for key in keys})
    return files


def write_site_files(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, settings in files.items():
        root = ElementTree.Element("configuration")
        for key, value in settings.items():
            item = ElementTree.SubElement(root, "property")
            ElementTree.SubElement(item, "name").text = key
            ElementTree.SubElement(item, "value").text = str(value)
        ElementTree.indent(root)
        ElementTree.ElementTree(root).write(folder / f"{name}.xml")
