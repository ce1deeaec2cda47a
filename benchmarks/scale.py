"""Whether time and memory keep to the size of the job."""

import json
import os
import shutil
import subprocess
import time

from tests.support.environments import Environment
from tests.support.lifetime import remove_tree

from .setting import Timings, megabytes, peak_memory

COPIES = 10
SHIPMENTS = 1000


def grown(setting, copies):
    """A venv that holds `ds` so many times over, by hard links, which pack as files of their own."""
    env = Environment(setting.folder / f"times-{copies}")
    setting.envs.tiny.run("-m", "venv", "--without-pip", env)
    for copy in range(copies):
        subprocess.run(["cp", "-al", setting.ds, env.site_packages / f"copy{copy}"], check=True)
    time.sleep(2)  # Until then, the files are too new for the cache to trust.
    return env


def measure(setting):
    times = Timings()
    rows = [["Environment", "Files", "Size", "First pack", "Repeat", "Memory"]]
    for copies in (1, COPIES):
        env, shipenv = grown(setting, copies), setting.command()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with times.timing(f"first {copies}"):
            memory = peak_memory(shipenv.start("pack", "--prefix", env, env=setting.ds, **quiet))
        with times.timing(f"repeat {copies}"):
            shipenv("pack", "--prefix", env, env=setting.ds, check=True)
        layers = json.loads(next(shipenv.home.rglob("shipments/*.json")).read_text())["layers"]
        files, size = (sum(layer[field] for layer in layers) for field in ("files", "unpacked_bytes"))
        timed = (times.text(f"{step} {copies}") for step in ("first", "repeat"))
        rows.append([f"`ds` x {copies}, in a venv", f"{files:,}", megabytes(size), *timed, megabytes(memory)])
        remove_tree(shipenv.home), remove_tree(env.prefix)

    shipenv, store = setting.command(), setting.folder / "crowded"
    packed = json.loads(shipenv("pack", "--json", "--store", store, env=setting.ds, check=True).stdout)
    for count in (1, SHIPMENTS):
        crowd(store, packed["id"], count - 1)
        setting.install_small_package()
        time.sleep(2)
        for step in ("install", "repeat"):
            with times.timing(f"{step} among {count}"):
                shipenv("pack", "--store", store, env=setting.ds, check=True)
        after_install = f"After an install: {times.text(f'install among {count}')}"
        rows.append(
            [
                f"`ds`, with {count:,} in the store",
                "",
                "",
                after_install,
                times.text(f"repeat among {count}"),
                "",
            ]
        )
    return rows


def crowd(store, model, count):
    """Add older shipments of the same environment."""
    uses = next(store.glob(f"uses/*/{model}")).parent
    yesterday = (time.time() - 86400,) * 2
    for number in range(count):
        shutil.copy(store / f"shipments/{model}.json", store / f"shipments/{number:012x}.json")
        (uses / f"{number:012x}").touch()
        os.utime(uses / f"{number:012x}", yesterday)
