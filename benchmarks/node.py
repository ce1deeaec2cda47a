"""What happens in a container, once YARN has unpacked the layers."""

import json
import subprocess

from tests.support.containers import Node
from tests.support.lifetime import remove_tree

from .setting import TUNED, Timings

CALLS = 20
# Timed inside, so that entering the sandbox does not count.
LOOP = 'started=$EPOCHREALTIME; for ((i = 0; i < $0; i++)); do "$@"; done; echo $started $EPOCHREALTIME'


def seconds_each(call, count, *command):
    done = call("/bin/bash", "-c", LOOP, str(count), *map(str, command))
    assert done.returncode == 0, done.stderr
    started, ended = map(float, done.stdout.split())
    return (ended - started) / count


def here(*command):
    return subprocess.run(command, capture_output=True, text=True, env={}, cwd="/")


def measure(setting):
    env, times, node = setting.ds, Timings(), Node()
    packed = json.loads(setting.command()("pack", "--json", env=env, check=True).stdout)
    archive = setting.conda_pack(*TUNED)
    for run in range(setting.runs):
        (folder := setting.folder / f"untar-{run}").mkdir()
        with times.timing("tar"):
            subprocess.run(["tar", "-xzf", archive, "-C", folder], check=True)
        for name, hard_links in (("copied", False), ("linked", True)):
            box = node(packed, hard_links=hard_links)
            subprocess.run(["sync"], check=True)
            times.add(name, seconds_each(box.call, 1, box.python, "-c", "pass"))
        for code, count in (("pass", CALLS), ("import pandas", 3)):
            times.add(f"original: {code}", seconds_each(here, count, env.python, "-c", code))
            times.add(f"shipped: {code}", seconds_each(box.call, count, box.python, "-c", code))
    for run in range(setting.runs):  # Not sooner: ext4 is slow to reuse the inodes of files just removed.
        remove_tree(setting.folder / f"untar-{run}")

    def share(name):
        return f"1/{times.median('tar') / times.median(name):.1f}"

    extra = times.median("shipped: pass") - times.median("original: pass")
    slower = times.median("shipped: import pandas") / times.median("original: import pandas") - 1
    return [
        ["Step", "Time", "Baseline", "Its time", "Result"],
        [
            "Assembly, by hard links",
            times.text("linked"),
            "`tar -xzf` of conda-pack's archive",
            times.text("tar"),
            share("linked"),
        ],
        ["Assembly, hard links refused", times.text("copied"), "The same", "", share("copied")],
        [
            "Launcher, once assembled",
            times.text("shipped: pass"),
            "Plain `python`",
            times.text("original: pass"),
            f"{extra * 1000:+.1f} ms",
        ],
        [
            "`import pandas`",
            times.text("shipped: import pandas"),
            "The original",
            times.text("original: import pandas"),
            f"{slower:+.0%}",
        ],
    ]
