"""The Text job: NLTK tokenizes and tags a speech on HDFS, with its data in two more archives."""

import functools
import shutil
from pathlib import Path

from .environments import Environments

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
    """Submit `source` with `flags`, from `cwd` and with the environment `small`; then `check`."""

    flags = "--archives tokenizers.zip#tokenizers,taggers.zip#taggers --env NLTK_DATA=./"

    def __init__(self, cluster, user, cwd, name="text"):
        data = Environments().nltk_data
        self._cluster, self._folder = cluster, f"{cluster.hdfs_url}/user/{user}/{name}"
        self.source = _SOURCE.format(folder=self._folder)
        cluster.put(f"{self._folder}/speech.txt", (data / _SPEECH).read_bytes(), user)
        for archive, part in (("tokenizers", "punkt/PY3/english.pickle"), ("taggers", ".")):
            shutil.make_archive(Path(cwd, archive), "zip", data / archive, part)

    def check(self):
        tags = self._cluster.read_parts(f"{self._folder}/tags")
        assert " ".join(tags[:6]) == "Annual/JJ Message/NN to/TO the/DT Congress/NNP on/IN"
        assert len(tags) == 4987
        assert tags == _expected_tags()
        assert self._cluster.read_parts(f"{self._folder}/words") == [tag.rpartition("/")[0] for tag in tags]


@functools.cache
def _expected_tags():
    envs = Environments()
    return envs.small.run("-c", _WITHOUT_SPARK, envs.nltk_data, envs.nltk_data / _SPEECH).splitlines()
