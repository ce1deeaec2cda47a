from __future__ import annotations

from argparse import ArgumentParser, Namespace

from ...sessions import queries, resident
from ..flags import add_environment_flags, request_from
from ..parser import Call


def status_flags(parser: ArgumentParser) -> None:
    add_environment_flags(parser, stored=False)


def status(flags: Namespace, call: Call) -> str:
    state = queries.status(call.workspace, request_from(flags))
    lines = [f"Environment: {state.prefix}", f"Route: {state.route}", f"Store: {state.store}"]
    lines += (f"Added: {item.source} as ./{item.alias}" for item in state.additions)
    if state.shipment:
        call.report(state.shipment)
    if state.application:
        call.report(state.application)
    elif not call.in_kernel and resident.is_running():
        lines.append(resident.ask("status"))
    return "\n".join(lines)
