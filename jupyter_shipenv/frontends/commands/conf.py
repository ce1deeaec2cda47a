from __future__ import annotations

import shlex
from argparse import ArgumentParser, Namespace

from ..flags import add_environment_flags, add_job_flags, request_from
from ..parser import Call


def conf_flags(parser: ArgumentParser) -> None:
    add_environment_flags(parser)
    add_job_flags(parser)


def conf(flags: Namespace, call: Call) -> str:
    """--queue analytics"""
    shipment = call.workspace.pack(request_from(flags), call.report, for_this_process=False)
    settings = call.workspace.conf_for(shipment)
    words = ["spark-submit", "--master", "yarn", "--deploy-mode", "cluster"]
    return shlex.join(
        [*words, *(word for key, value in settings.items() for word in ("--conf", f"{key}={value}"))]
    )
