"""A real S3-compatible server: SeaweedFS."""

import contextlib
import json
import secrets

import boto3
import botocore.config
import botocore.exceptions

from .daemons import Daemon, free_port
from .lifetime import on_exit, scratch_folder
from .paths import TOOLS, require

_KEY, _SECRET, _REGION = "test-key", "test-secret", "us-east-1"


class S3:
    def __init__(self):
        root = scratch_folder("s3")
        identity = {
            "name": "test",
            "credentials": [{"accessKey": _KEY, "secretKey": _SECRET}],
            "actions": ["Admin", "Read", "Write", "List", "Tagging"],
        }
        (root / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ("master", "volume", "filer", "s3")
        ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
        flags = {
            **ports,
            "dir": root,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "master.raftHashicorp": "true",  # It elects a lone master sooner.
            "master.electionTimeout": "1s",
            "volume.max": 1000,
            "filer.localSocket": root / "filer.sock",
            "s3": "true",
            "s3.config": root / "s3.json",
            "s3.localSocket": root / "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [require(TOOLS / "bin/weed", "tools"), "server", *(f"-{k}={v}" for k, v in flags.items())]
        daemon = Daemon(command, {"HOME": str(root)}, root / "seaweedfs.log", ports["s3.port"]).start()
        on_exit(daemon.stop)

        self.url = f"http://127.0.0.1:{ports['s3.port']}"
        self.env = {
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_DEFAULT_REGION": _REGION,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.client = boto3.client(
            "s3",
            _REGION,
            endpoint_url=self.url,
            aws_access_key_id=_KEY,
            aws_secret_access_key=_SECRET,
            config=botocore.config.Config(proxies={}),
        )
        # Soon after its start it holds up the second bucket's first write, which must not be a timed one.
        daemon.wait(self._is_writable).wait(self._is_writable)

    def _is_writable(self):
        with contextlib.suppress(botocore.exceptions.ClientError):
            return self.client.put_object(Bucket=self.new_bucket(), Key="ready", Body=b"x" * 4096)

    def new_bucket(self):
        name = f"bucket-{secrets.token_hex(4)}"
        self.client.create_bucket(Bucket=name)
        return name
