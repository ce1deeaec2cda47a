"""Turns a failure's text, and its containers' logs, into a short error."""

from __future__ import annotations

import linecache
import re
import traceback as tracebacks
from collections.abc import Iterator
from typing import NamedTuple

from .. import yarn as yarn_api
from ..errors import JobFailed, ShipenvError
from ..installation import find_installation
from ..model import Program, Shipment
from ..settings import Shipenv
from ..yarn.client import APPLICATION_ID
from ..yarn.logs import Logs, read_logs
from . import cluster_causes, environment_causes, traces
from .nodes import node_in, remember_node
from .rules import Evidence

MOST_LINES = 12
_DETAIL_LINES = MOST_LINES - 4  # Beside the symptom, the cause, the fix and the way to the log.
_RULES = [*environment_causes.RULES, *cluster_causes.RULES]
# These say only that something else has failed.
_ECHOES = re.compile(
    r"Application application_\S+ (?:failed|finished with failed|is killed)|application has already ended"
    r"|application has exited unexpectedly|SparkContext (?:was|has been) shut ?down|stopped SparkContext"
    r"|User application exited with|SparkUserAppException|ExecutorLostFailure|Java gateway process exited"
    r"|Spark context stopped while waiting|Exception thrown in awaitResult:\s*$"
)
_FAILED_JOB = re.compile(r"PythonException|Job aborted|Job \d+ cancelled because|stopped SparkContext")


class Source(NamedTuple):
    name: str  # Such as ``stderr of container_...``; empty for the text at hand.
    text: str


def recognize(text: str, shipment: Shipment | None = None) -> ShipenvError | None:
    """Return the error for a known cause, or None. The text may be of any exception in the kernel."""
    text = traces.clean(text)
    traceback = traces.python_traceback(text)
    is_remote = bool(re.search(r"PythonException|pyspark/worker\.py|org\.apache\.spark\.", text))
    return _known(text, traceback, shipment, is_remote)


def explain(
    text: str,
    *,
    symptom: str,
    application_id: str | None,
    settings: Shipenv,
    shipment: Shipment | None = None,
    user: str | None = None,
    program: Program | None = None,
) -> ShipenvError:
    """Return the best account of a failure. It reads the application's logs unless `text` tells enough."""
    if program:
        source = dict(enumerate(program.source.decode(errors="replace").split("\n"), 1))
        text = traces.with_source(text, lambda file, line: source.get(line, "") * (file == program.filename))
    sources = [Source("", traces.clean(text))]
    if not application_id and (named := APPLICATION_ID.search(text)):
        application_id = named[0]
    installation = find_installation()
    has_logs = bool(application_id and installation.hadoop_conf_dirs)
    footer = f"Full log: %shipenv logs {application_id}" if has_logs else ""
    error = _telling(sources[0], symptom, shipment)
    if error is None and application_id and has_logs:
        try:
            logs = read_logs(yarn_api.connect(installation, settings, user=user), application_id, hint=text)
        except ShipenvError as problem:
            footer += f" (Not read just now: {problem.symptom})"
        else:
            sources += sources_of(logs)
            footer += f" (Not read just now: {logs.problems[0].symptom})" if logs.problems else ""
    elif application_id and not has_logs:
        footer = f"Full log: %shipenv logs {application_id}, on a machine with Hadoop's configuration"
    if has_logs and (node := node_in("\n".join(source.text for source in sources))):
        remember_node(settings, node)
    return _fitted(error or diagnose(sources, symptom, shipment), footer)


def explain_exception(
    error: BaseException,
    *,
    application_id: str | None,
    settings: Shipenv,
    shipment: Shipment | None,
    user: str | None,
) -> ShipenvError | None:
    """For an exception of Spark's in the kernel. None if it is neither a failed job nor of a known cause."""
    text = traces.with_source("".join(tracebacks.format_exception(error)), linecache.getline)
    if not (_FAILED_JOB.search(text) or recognize(text, shipment)):
        return None
    symptom = "The Spark job failed."
    explained = explain(
        text, symptom=symptom, application_id=application_id, settings=settings, shipment=shipment, user=user
    )
    explained.fix += f"{'  ' if application_id else chr(10)}Whole traceback: %tb"
    return explained


def sources_of(logs: Logs) -> list[Source]:
    """The likeliest to tell come first: what the driver's Python printed, then YARN's verdict."""
    files = [
        (file, Source(f"{file.name} of {file.container.id}", traces.clean(file.text))) for file in logs.files
    ]
    printed = [source for file, source in files if file.container.is_master and file.name == "stdout"]
    diagnostics = Source("YARN's diagnostics", traces.clean(logs.report.diagnostics if logs.report else ""))
    return [*printed, diagnostics, *(source for _, source in files if source not in printed)]


def diagnose(sources: list[Source], symptom: str, shipment: Shipment | None = None) -> ShipenvError:
    return _fitted(next(_accounts(sources, symptom, shipment)), "")


def _accounts(sources: list[Source], symptom: str, shipment: Shipment | None) -> Iterator[ShipenvError]:
    """From the most telling to the least."""
    yield from filter(None, (_telling(source, symptom, shipment) for source in sources))
    unknown = "Look in the full log. %shipenv doctor checks the whole route."
    exceptions = [(source, lines) for source in sources if (lines := traces.java_exception(source.text))]
    for source, lines in exceptions:
        if not _ECHOES.search(lines[-1]):
            return (
                yield JobFailed(symptom, f"The exception above{_where(source)}.", unknown, "\n".join(lines))
            )
    # Spark quotes its logs in other logs, so the containers' own come first.
    for source in sorted(sources, key=lambda source: not source.name.startswith("prelaunch")):
        if lines := traces.last_words(source.text, _DETAIL_LINES):
            cause = f"Not a known one. The lines above are the clearest{_where(source)}."
            yield JobFailed(symptom, cause, unknown, "\n".join(lines))
    yield JobFailed(symptom, "It left no message.", unknown)


def _telling(source: Source, symptom: str, shipment: Shipment | None) -> ShipenvError | None:
    """Return the error for a known cause, or for an exception of the user's code."""
    traceback = traces.python_traceback(source.text)
    if known := _known(source.text, traceback, shipment, is_remote=True):
        return known
    if traceback is None or (not traceback.in_worker and _ECHOES.search("\n".join(traceback.message[:2]))):
        return None
    frame = next(reversed(traceback.users_frames), None)
    where = (
        f" at line {frame.line} of {'the cell' if frame.name == traces.CELL else frame.name}" if frame else ""
    )
    what = (
        "Spark raised an exception"
        if traceback.exception == "Py4JJavaError"
        else f"{traceback.exception} was raised"
    )
    cause = f"{what}{where}, on {'an executor' if traceback.in_worker else 'the driver'}."
    return JobFailed(
        symptom, cause, "Correct that, and run it again.", "\n".join(traceback.render(_DETAIL_LINES))
    )


def _known(
    text: str, traceback: traces.Traceback | None, shipment: Shipment | None, is_remote: bool
) -> ShipenvError | None:
    # Only the exception that ended the program counts: not one that it caught, nor a line of its source.
    relevant = "\n".join(traceback.message) if traceback else text
    evidence = Evidence(text, shipment)
    for rule in _RULES:
        found = (is_remote or not rule.remote_only) and re.search(rule.pattern, relevant)
        if found and (error := rule.explain(found, evidence)):
            if traceback and traceback.users_frames and any(frame.is_users for frame in traceback.frames):
                lines = traceback.render(_DETAIL_LINES - 2)
            else:
                lines = [relevant[relevant.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0].strip()]
            return _fitted(type(error)(error.symptom, error.cause, error.fix, "\n".join(lines)), "")
    return None


def _where(source: Source) -> str:
    return f", in {source.name}" if source.name else ""


def _fitted(error: ShipenvError, footer: str) -> ShipenvError:
    def one_line(text: str) -> str:
        return traces.shorten(" ".join(text.split("\n")))

    details = "\n".join(map(traces.shorten, error.details.split("\n")[:_DETAIL_LINES]))
    fix = "\n".join(map(one_line, filter(None, (error.fix, footer))))
    return type(error)(one_line(error.symptom), one_line(error.cause), fix, details)
