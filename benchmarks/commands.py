"""Every other command, through each interface, on `geo`: no code was tuned to it."""

import os
import re
import time

from tests.support.faults import HttpProxy
from tests.support.lifetime import remove_tree

from .setting import Timings

SMALL_FILES = 100_000
HUGE_BYTES = 2 * 10**9
DELAY_SECONDS = 0.05
KINDS = ("Magic", "Command", "API")
SLOW = "Magic, WebHDFS with 50 ms a request"
# The command's words -> the same through the API.
QUICK = {
    "pack": "ship()",
    "status": "status()",
    "diff": "diff()",
    "list": "shipments()",
    "gc": "collect_garbage()",
}


class SlowProxy(HttpProxy):
    def effect_on(self, method, url):
        time.sleep(DELAY_SECONDS)


class Interface:
    """A new user, with a store and a cache of their own."""

    def __init__(self, setting, env, kind, variables=None):
        self.kind, self.env, self.variables = kind, env, variables
        self.user = setting.command() if kind == "Command" else setting.kernel(env, variables)

    def run(self, words, call):
        if self.kind == "Command":
            return self.user(*words.split(), env=self.env, variables=self.variables, check=True).stdout
        code = f"print(__import__('jupyter_shipenv').{call})" if self.kind == "API" else f"%shipenv {words}"
        return self.user.run(code, check=True).text

    def close(self):
        if self.kind != "Command":
            self.user.close()
        remove_tree(self.user.home)


def make_data(folder):
    for number in range(SMALL_FILES):
        file = folder / f"small/{number // 1000}/{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"document {number}\n" * 50)
    with (folder / "huge").open("wb") as file:
        file.writelines(os.urandom(10**7) for _ in range(HUGE_BYTES // 10**7))
    return {f"{SMALL_FILES:,} small files": folder / "small", "one file of 2 GB": folder / "huge"}


def time_store_commands(interface, times):
    with times.timing(("First `pack`", interface.kind)):
        interface.run("pack", "ship()")
    for words, call in QUICK.items():
        for _ in range(3):
            with times.timing((f"`{words}`", interface.kind)):
                interface.run(words, call)
    module = interface.env.site_packages / "just_installed.py"
    module.write_text(f"# {interface.kind}\n")
    with times.timing(("`pack` of one more module", interface.kind)):
        interface.run("pack", "ship()")
    module.unlink()


def time_large_commands(interface, times, archive, data):
    with times.timing(("`export`", interface.kind)):
        interface.run(f"export {archive}", f"export_to('{archive}')")
    archive.unlink()
    for label, path in data.items():
        with times.timing((f"`add` and `pack`, {label}", interface.kind)):
            interface.run(f"add {path}", f"add('{path}')")
            interface.run("pack", "ship()")
        interface.run(f"remove {path.name}", f"remove('{path.name}')")


def measure(setting):
    env, cluster, times = setting.with_product("geo"), setting.cluster, Timings()
    data = make_data(setting.folder)
    for kind in KINDS:
        interface = Interface(setting, env, kind)
        time_store_commands(interface, times)
        time_large_commands(interface, times, setting.folder / "export.tar.gz", data)
        interface.close()

    user = cluster.new_user()
    slow = Interface(
        setting, env, SLOW, {"http_proxy": SlowProxy().url, "no_proxy": "", "HADOOP_USER_NAME": user}
    )
    slow.user.run(f"%config Shipenv.store = '{cluster.webhdfs_url}/user/{user}/slow'", check=True)
    time_store_commands(slow, times)
    slow.close()

    variables = cluster.env(user=user) | {"HOME": setting.command().home}
    Interface(setting, env, "Command", variables).run("doctor", "")  # Stores it, and warms the node.
    for kind in KINDS:
        interface = Interface(setting, env, kind, variables)
        with times.timing(("`doctor`, with its job on YARN", kind)):
            application = re.search(r"application_\d+_\d+", interface.run("doctor", "doctor()"))[0]
        with times.timing(("`logs`", kind)):
            interface.run(f"logs {application}", f"logs('{application}')")
        interface.close()

    def row(label):
        return [
            label,
            *(times.text((label, kind)) if (label, kind) in times else "" for kind in (*KINDS, SLOW)),
        ]

    return [["Command", *KINDS, SLOW], *map(row, dict.fromkeys(label for label, _ in times))]
