"""A kernel with no Java and no Hadoop configuration, set up for Livy as a JupyterHub pod is."""

import json

from .lifetime import scratch_folder

WRAPPER_KERNEL = "sparkmagic.kernels.pysparkkernel.pysparkkernel.PySparkKernel"


def start_pod(kernel, cluster, *, user=None, sparkmagic=None, kernel_class=None, **options):
    """`sparkmagic` is its config.json. The kernel has the magics loaded, and `user` as an attribute."""
    user, site = user or cluster.new_user(), scratch_folder("pod")
    (site / "config.json").write_text(json.dumps(sparkmagic or {}))
    settings = {"Shipenv": {"store": f"{cluster.webhdfs_url}/user/{{user}}/.shipenv", "progress": "text"}}
    settings |= {"IPKernelApp": {"kernel_class": kernel_class}} if kernel_class else {}
    (site / "profile_default").mkdir()
    (site / "profile_default/ipython_kernel_config.json").write_text(json.dumps(settings))
    variables = {"HADOOP_USER_NAME": user, "SPARKMAGIC_CONF_DIR": site, "IPYTHONDIR": site}
    pod = kernel(variables=variables, **options)
    pod.user = user
    pod.run("%load_ext jupyter_shipenv", check=True)
    return pod


def pointing_at(url, **more):
    """sparkmagic's configuration for a server."""
    return {"kernel_python_credentials": {"url": url, "auth": "None"}, **more}
