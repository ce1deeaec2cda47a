"""From the command or the cell to the first task's result, on YARN, beside two ways of doing it by hand."""

import subprocess
import time
import zipfile

from tests.support.paths import spark_home

from .setting import TUNED, Timings, settle

CONTEXT = "from pyspark import SparkContext; sc = SparkContext()"
TASK = "sc.parallelize([0], 1).map(lambda _: __import__('pandas') and __import__({!r}).__name__).first()"
ROWS = {
    "first": "First use: nothing stored, cold nodes",
    "again": "New session, nothing changed",
    "install": "New session after one small install",
    "live": "Running session after one small install",
    "edit": "Running session after an edit to a project",
}


class ByHand:
    """conda-pack and ``spark-submit``, as a new user."""

    def __init__(self, setting, is_expert):
        self.setting, self.is_expert = setting, is_expert
        self.shell = setting.command()
        self.variables = setting.cluster.env(site_jars=False)
        self.flags = []
        if is_expert:
            jars = setting.folder / "jars.zip"
            with zipfile.ZipFile(jars, "w") as archive:
                for jar in spark_home("3").glob("jars/*.jar"):
                    archive.write(jar, jar.name)
            self.flags = ["--conf", f"spark.yarn.archive={self.put(jars)}"]
            self.spark_submit(f"{CONTEXT}; print('done')", "done")

    def put(self, file):
        user = self.variables["HADOOP_USER_NAME"]
        url = f"{self.setting.cluster.hdfs_url}/user/{user}/{file.name}"
        self.setting.cluster.hadoop("fs.FsShell", "-put", str(file), url, user=user)
        file.unlink()
        return url

    def pack(self):
        self.archive = (
            self.put(self.setting.conda_pack(*TUNED)) if self.is_expert else self.setting.conda_pack()
        )

    def run(self, module):
        """Return the time at which the result came."""
        code = f"{CONTEXT}\nprint({TASK.format(module)}, flush=True)\n"
        return self.spark_submit(code, module, "--archives", f"{self.archive}#environment")

    def spark_submit(self, code, expected, *flags):
        (self.shell.cwd / "job.py").write_text(code)
        pythons = {
            "PYSPARK_DRIVER_PYTHON": self.setting.ds.python,
            "PYSPARK_PYTHON": "./environment/bin/python",
        }
        environ = self.shell.environ(self.setting.ds, self.variables | pythons)
        command = [spark_home("3") / "bin/spark-submit", "--master", "yarn", *self.flags, *flags, "job.py"]
        with subprocess.Popen(
            command,
            env=environ,
            cwd=self.shell.cwd,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as job:
            came = next(time.perf_counter() for line in job.stdout if line.strip() == expected)
            job.communicate()
        return came


class Ours:
    """Each new session is in a new kernel, whose start does not count."""

    def __init__(self, setting):
        self.setting = setting
        self.variables = setting.cluster.env(site_jars=False) | {"HOME": setting.command().home}
        self.kernel = None

    def new_kernel(self):
        self.close()
        self.kernel = self.setting.kernel(self.setting.ds, self.variables)

    def run(self, module, magic="%%yarn_submit\n"):
        assert self.kernel.run(magic + TASK.format(module), check=True).result == repr(module)

    def close(self):
        if self.kernel:
            self.kernel.run("%shipenv stop", check=True)
            self.kernel.close()
            self.kernel = None


def measure(setting):
    times = Timings()
    for _ in range(setting.runs):
        by_hand = {"guide": ByHand(setting, is_expert=False), "expert": ByHand(setting, is_expert=True)}
        ours = Ours(setting)
        for row in ("first", "again", "install"):
            module = setting.install_small_package()[0] if row == "install" else "pandas"
            for name, way in by_hand.items():
                settle()
                started = time.perf_counter()
                if row != "again":
                    way.pack()
                times.add((row, name), way.run(module) - started)
            ours.new_kernel()
            with times.timing((row, "ours")):
                ours.run(module)
            if row != "install":
                ours.close()
        for number in range(2):
            module = setting.install_small_package()[0]
            with times.timing(("live", "ours")):
                ours.run(module, magic="")
            (ours.kernel.cwd / f"edited{number}.py").write_text("")
            with times.timing(("edit", "ours")):
                ours.run(f"edited{number}", magic="")
        ours.close()
        # Their only way to a new package is a new archive and a new session.
        for row in ("live", "edit"):
            times.update({(row, name): times["install", name] for name in by_hand})
    return [
        [
            "From cell to first result",
            "shipenv",
            "By the guide",
            "Expert",
            "Against the guide",
            "Against the expert",
        ],
        *(
            [
                label,
                *(times.text((row, name)) for name in ("ours", "guide", "expert")),
                *(times.ratio((row, name), (row, "ours")) for name in ("guide", "expert")),
            ]
            for row, label in ROWS.items()
        ),
    ]
