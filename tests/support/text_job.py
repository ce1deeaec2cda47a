"""The Text job: NLTK tokenizes and tags a speech on HDFS, with its data in two more archives."""

import functools
import secrets
import shutil

from .lifetime import scratch_folder

_SPEECH = "corpora/state_union/1970-Nixon.txt"

_SOURCE = """\
from pyspark import SparkContext

def tokenize(line):
    import nltk
    return nltk.word_tokenize(line)

def tag(word):
    import nltk
    return "/".join(nltk.pos_tag([word])[0])

sc = SparkContext(appName="text")
words = sc.textFile("{folder}/speech.txt", 1).flatMap(tokenize)
words.saveAsTextFile("{folder}/words")
words.map(tag).saveAsTextFile("{folder}/tags")
"""

_WITHOUT_SPARK = """\
import sys, nltk
nltk.data.path.insert(0, sys.argv[1])
tagger = nltk.PerceptronTagger()
for line in open(sys.argv[2], encoding="utf-8", errors="replace"):
    for word in nltk.word_tokenize(line):
        print("/".join(tagger.tag([word])[0]))
"""


class TextJob:
    """Submit `source` or `script` with `flags`, in the environment `small`; then `check`."""

    def __init__(self, envs, cluster, user):
        self._envs, self._cluster = envs, cluster
        self._folder = f"{cluster.hdfs_url}/user/{user}/text-{secrets.token_hex(4)}"
        cluster.put(f"{self._folder}/speech.txt", (envs.nltk_data / _SPEECH).read_bytes(), user)
        self.source = _SOURCE.format(folder=self._folder)
        self.script = scratch_folder("script") / "text.py"
        self.script.write_text(self.source)
        folder = scratch_folder("archives")
        self.archives = ",".join(
            f"{shutil.make_archive(folder / alias, 'zip', envs.nltk_data / alias, part)}#{alias}"
            for alias, part in (("tokenizers", "punkt/PY3/english.pickle"), ("taggers", "."))
        )
        self.flags = f"--archives {self.archives} --env NLTK_DATA=./"

    def check(self):
        tags = self._cluster.read_parts(f"{self._folder}/tags")
        assert " ".join(tags[:6]) == "Annual/JJ Message/NN to/TO the/DT Congress/NNP on/IN"
        assert len(tags) == 4987
        assert tags == _expected_tags(self._envs)
        assert self._cluster.read_parts(f"{self._folder}/words") == [tag.rpartition("/")[0] for tag in tags]


@functools.cache
def _expected_tags(envs):
    return envs.small.run("-c", _WITHOUT_SPARK, envs.nltk_data, envs.nltk_data / _SPEECH).splitlines()
