"""The variables and spark-defaults.conf of a machine that has Spark."""

import os

from .lifetime import scratch_folder
from .paths import JAVA_HOME, QUICK_JAVA, require, spark_home

# Tests' JVMs are short-lived and share few cores: the optimizing compiler would never pay.
JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.net.preferIPv4Stack=true"


def spark_java_home():
    """Tests take the one of `dev/quick-java.sh`. The benchmarks and the demo take Java as it comes."""
    return require(QUICK_JAVA, "quick-java") if "PYTEST_VERSION" in os.environ else JAVA_HOME


def spark_env(spark="3", conf=None):
    """Variables for Spark alone. `conf` goes into spark-defaults.conf; None removes a key."""
    defaults = {
        "spark.driver.memory": "512m",
        "spark.driver.defaultJavaOptions": JVM_OPTIONS,
        "spark.sql.shuffle.partitions": 2,
        "spark.port.maxRetries": 100,
        **(conf or {}),
    }
    folder = scratch_folder("spark-conf")
    lines = (f"{key} {value}\n" for key, value in defaults.items() if value is not None)
    (folder / "spark-defaults.conf").write_text("".join(lines))
    return {
        "SPARK_HOME": str(spark_home(spark)),
        "SPARK_CONF_DIR": str(folder),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "JAVA_HOME": str(spark_java_home()),
    }
