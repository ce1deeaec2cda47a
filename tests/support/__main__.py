"""`make cluster` and `make demo`."""

import argparse
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from .cluster import Cluster
from .environments import Environments
from .lifetime import on_exit, remove_tree, scratch_folder
from .spark import spark_env
from .workstation import Workstation, copy_package


def serve_cluster(options):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
    if root := options.folder and options.folder.resolve():
        root.mkdir()
        on_exit(lambda: remove_tree(root))
    cluster = Cluster.start(root or scratch_folder("cluster"))
    variables = {**cluster.env(options.spark, user="me"), "SHIPENV_TEST_CLUSTER": str(cluster.root)}
    print(f"# YARN is at {cluster.yarn_url}, and WebHDFS at {cluster.webhdfs_url}. Ctrl-C ends both.")
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}", flush=True)
    signal.pause()


def run_demo(options):
    env, user = Environments().small, Workstation(copy_package())
    # By -c, or the runner's own folder would be on the path, and ship.
    runner = Path(__file__).with_name("run_cells.py").read_text()
    command = [env.python, "-c", runner, options.script.resolve()]
    sys.exit(subprocess.call(command, env=user.environ(env, spark_env()), cwd=user.cwd))


parser = argparse.ArgumentParser(prog="python -m tests.support")
commands = parser.add_subparsers(required=True)
command = commands.add_parser("cluster", help="run HDFS and YARN until interrupted")
command.add_argument("--folder", type=Path, help="a new folder for its data and logs")
command.add_argument("--spark", choices=["3", "4"], default="3")
command.set_defaults(run=serve_cluster)
command = commands.add_parser("demo", help="run a script with IPython on local Spark")
command.add_argument("script", type=Path)
command.set_defaults(run=run_demo)
arguments = parser.parse_args()
arguments.run(arguments)
