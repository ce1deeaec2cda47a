"""Progress and results as plain text."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..model import ApplicationStatus, Event, Note, Output, Reporter, Shipment


@contextmanager
def text_progress(*, to_stderr: bool) -> Iterator[Reporter]:
    def report(event: Event) -> None:
        stream = sys.stderr if to_stderr else sys.stdout
        if isinstance(event, Output):
            print(event.text, end="", file=getattr(sys, event.stream), flush=True)
        elif isinstance(event, Note):
            print(event.text, file=stream, flush=True)
        elif isinstance(event, ApplicationStatus):
            print(f"{event.id or 'Application'}: {event.state}", file=stream, flush=True)
        elif isinstance(event, Shipment):
            print(f"Shipment {event.id}: {event.uploaded_bytes:,} bytes uploaded", file=stream, flush=True)

    yield report
