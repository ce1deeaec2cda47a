"""Every other command, through each interface, on `geo`: no code was tuned to it."""

import os
import re
import time

from tests.support.faults import HttpProxy

from .setting import Timings

SMALL_FILES = 100_000
HUGE_BYTES = 2 * 10**9
DELAY_SECONDS = 0.05

# The command's words -> the same through the API.
CALLS = {
    "pack": "ship()",
    "status": "status()",
    "diff": "diff()",
    "list": "shipments()",
    "gc": "collect_garbage()",
}


class SlowProxy(HttpProxy):
    def effect_on(self, method, url):
        time.sleep(DELAY_SECONDS)


def make_data(folder):
    for number in range(SMALL_FILES):
        file = folder / f"small/{number // 1000}/{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"document {number}\n" * 50)
    with (folder / "huge").open("wb") as file:
        for _ in range(HUGE_BYTES // 10**7):
            file.write(os.urandom(10**7))
    return {f"{SMALL_FILES:,} small files": folder / "small", "one file of 2 GB": folder / "huge"}


class Interface:
    """Has a store of its own, which holds the environment already."""

    def __init__(self, setting, env, kind, variables=None):
        self.kind, self.env, self.variables = kind, env, variables
        self.flags = []
        if kind in ("Magic", "API"):
            self.kernel = setting.kernel(env, variables)
            self.kernel.run("import jupyter_shipenv", check=True)
        else:
            self.shipenv = setting.command()

    def run(self, words, call=None):
        if self.kind == "API":
            return self.kernel.run(f"result = jupyter_shipenv.{call}", check=True).text
        if self.kind == "Magic":
            return self.kernel.run(f"%shipenv {words}", check=True).text
        flags = [] if words.startswith(("add", "remove")) else self.flags
        return self.shipenv(*words.split(), *flags, env=self.env, variables=self.variables, check=True).stdout


def measure(setting):
    env, cluster, times = setting.with_product("geo"), setting.cluster, Timings()
    data = make_data(setting.folder)
    user = cluster.new_user()
    kinds = ["Magic", "Command", "API", "Command, WebHDFS with 50 ms a request"]
    for number, kind in enumerate(kinds):
        is_slow = kind == kinds[-1]
        variables = (
            {"http_proxy": SlowProxy().url, "no_proxy": "", "HADOOP_USER_NAME": user} if is_slow else None
        )
        interface = Interface(setting, env, kind, variables)
        interface.flags = ["--store", f"{cluster.webhdfs_url}/user/{user}/.shipenv"] if is_slow else []
        interface.run("pack", "ship()")
        for words, call in CALLS.items():
            with times.timing((f"`{words}`", kind)):
                interface.run(words, call)
        if is_slow:
            continue
        archive = setting.folder / f"export-{number}.tar.gz"
        with times.timing(("`export`", kind)):
            interface.run(f"export {archive}", f"export_to('{archive}')")
        archive.unlink()
        for label, path in data.items():
            with times.timing((f"`add` and `pack`, {label}", kind)):
                interface.run(f"add {path}", f"add('{path}')")
                interface.run("pack", "ship()")
            interface.run(f"remove {path.name}", f"remove('{path.name}')")
    for kind in kinds[:2]:
        interface = Interface(setting, env, kind, cluster.env(user=user))
        with times.timing(("`doctor`, with its job on YARN", kind)):
            application = re.search(r"application_\d+_\d+", interface.run("doctor"))[0]
        with times.timing(("`logs`", kind)):
            interface.run(f"logs {application}")
    labels = dict.fromkeys(label for label, _ in times)
    rows = [
        [label, *(times.text((label, kind)) if (label, kind) in times else "" for kind in kinds)]
        for label in labels
    ]
    return [["Command", *kinds], *rows]
