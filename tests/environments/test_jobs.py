"""Real libraries that need their prefix, a home, or files in it."""

import json
import os

import pytest

from ..support import nine_checks
from ..support.environments import Environment
from .comparing import AS_IT_WAS, User, both_ways, run, uv_install, write

pytestmark = pytest.mark.slow

TOKEN = "hf_" + "Qz7" * 12
MODEL = "Xenova/all-MiniLM-L6-v2"
MODEL_FILES = ["tokenizer.json", "onnx/model_quantized.onnx"]
EMBED = f"""
    import numpy, onnxruntime
    from huggingface_hub import hf_hub_download

    words, weights = (hf_hub_download({MODEL!r}, name, local_files_only=True) for name in {MODEL_FILES})
    vocabulary = json.loads(pathlib.Path(words).read_bytes())["model"]["vocab"]
    ids = [vocabulary[word] for word in "[CLS] it runs on every node [SEP]".split()]
    given = dict(input_ids=ids, attention_mask=[1] * len(ids), token_type_ids=[0] * len(ids))
    arrays = {{name: numpy.array([values]) for name, values in given.items()}}
    onnxruntime.InferenceSession(weights).run(None, arrays)[0][0, 0].round(4).tolist()
"""


@pytest.fixture(scope="module")
def geo(envs, package_path):
    return User(package_path).pack(env=envs.geo)


@both_ways
def test_geo_passes_the_nine_checks_and_matplotlib_gets_a_home(geo, container, hard_links):
    box = container(geo, hard_links=hard_links)
    results = box.run(f"{nine_checks.SOURCE}\nimport json; print(json.dumps(nine_checks()))")
    assert json.loads(results) == nine_checks.ALL_OK
    done = box.call(box.python, "-c", "import matplotlib; print(matplotlib.get_cachedir())")
    assert done.stdout.startswith(str(box.cwd)) and done.stderr == ""


def test_a_model_loads_offline_and_the_token_stays_behind(envs, user, container):
    env = Environment(user.home / "venv")
    run(envs.tiny.python, "-B", "-m", "venv", "--without-pip", env)
    uv_install(env.python, "onnxruntime", "huggingface_hub", "numba")
    hub = {name: value for name, value in os.environ.items() if name.startswith("HF_HUB_")}
    download = f"import huggingface_hub as h; [h.hf_hub_download({MODEL!r}, name) for name in {MODEL_FILES}]"
    user.run(env.python, "-c", download, env=env, variables=hub)
    cache = write(user.home / ".cache/huggingface", {"token": TOKEN, "stored_tokens": f"hf_token = {TOKEN}"})
    write(
        env.site_packages, {"jitted.py": "import numba\n@numba.njit(cache=True)\ndef twice(x): return 2 * x"}
    )
    user("add", cache, "--home", check=True)

    cases = {"the model": (EMBED, AS_IT_WAS), "numba's cache": ("import jitted; jitted.twice(21)", 42)}
    packed = user.compare(container, env, cases)

    assert {f"{cache}/token", f"{cache}/stored_tokens"} <= packed["held_back"].keys()
    box = container(packed, variables={"HF_HUB_OFFLINE": "1"})
    assert box.run("import huggingface_hub; print(huggingface_hub.get_token())") == "None\n"
    assert box.call("grep", "-rqF", TOKEN, *box.cwd.glob(".shipenv/data-*")).returncode == 1
