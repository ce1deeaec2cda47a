"""``%shipenv`` and ``%%yarn_submit``. Loading them imports nothing heavy, and touches no file or server."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand

from ..errors import ShipenvError
from ..settings import Shipenv

if TYPE_CHECKING:
    from ..model import Reporter
    from ..sessions.workspace import Workspace


class CellFailed(Exception):
    """The cell's own error has been shown. Raising this is what stops Run All."""

    def _render_traceback_(self) -> list[str]:
        return []


@magics_class
class ShipenvMagics(Magics):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.ipython = shell
        self.settings = Shipenv(parent=shell)
        self._workspace: Workspace | None = None
        self._in_magic = False

    @property
    def workspace(self) -> Workspace:
        if self._workspace is None:
            from ..sessions.workspace import Workspace

            self._workspace = Workspace.current(self.settings)
            self._workspace.display = self.display
            self._workspace.namespace = self.ipython.user_ns
        return self._workspace

    def display(self) -> AbstractContextManager[Reporter]:
        from .text import text_progress

        return text_progress(to_stderr=False)

    @no_var_expand
    @line_magic
    def shipenv(self, line: str) -> None:
        """Ship this kernel's environment to Spark. See ``%shipenv --help``."""
        self._run(line, "%shipenv")

    @no_var_expand
    @line_cell_magic
    def yarn_submit(self, line: str, cell: str | None = None) -> None:
        """Run a cell or a script on Spark, with this kernel's environment. See ``%yarn_submit --help``."""
        self._run(line, "%yarn_submit" if cell is None else "%%yarn_submit", "submit", cell)

    def _run(self, line: str, prog: str, command: str | None = None, cell: str | None = None) -> None:
        from IPython.display import display

        from .commands.submit import RunHere
        from .parser import Call, HelpShown, parse
        from .words import split

        while cell is not None and line.endswith("\\"):  # Flags that go on over several lines.
            more, _, cell = cell.partition("\n")
            line = f"{line[:-1]} {more.strip()}"
        try:
            flags = parse(split(line, self.ipython.user_ns), prog, command)
        except HelpShown:
            return
        source = cell and self.ipython.transform_cell(cell)
        with self.display() as report:
            result = flags.run(flags, Call(self.workspace, report, True, source))
        if isinstance(result, RunHere):
            self._run_here(cell or "")
        elif isinstance(result, str):
            print(result)
        elif result is not None:
            display(result)

    def _run_here(self, cell: str) -> None:
        from ..sessions.contexts import active_context

        self._in_magic = True
        try:
            outcome = self.ipython.run_cell(cell)
        finally:
            self._in_magic = False
        error = outcome.error_before_exec or outcome.error_in_exec
        if isinstance(error, KeyboardInterrupt) and (sc := active_context()):
            sc.cancelAllJobs()
        if error:
            raise CellFailed(f"{type(error).__name__}: {error}")

    def before_cell(self, info: Any) -> None:
        """Keep the executors in step with an install or an edit, made here or in a terminal."""
        import sys

        if self._in_magic or "jupyter_shipenv.sessions.workspace" not in sys.modules:
            return
        workspace, source = self.workspace, info.raw_cell or ""
        workspace.note_imports(source)
        ships_by_itself = source.lstrip().startswith(
            ("%%yarn_submit", "%shipenv pack", "%shipenv sync", "%shipenv stop")
        )
        if not ships_by_itself and workspace.is_out_of_date():
            try:
                with self.display() as report:
                    workspace.catch_up(report)
            except ShipenvError as error:  # IPython lets no hook fail the cell.
                print(f"The executors are still on the old environment.\n{error}", file=sys.stderr)


def load(shell: Any) -> None:
    if previous := shell.magics_manager.registry.get("ShipenvMagics"):
        shell.events.unregister("pre_run_cell", previous.before_cell)
        shell.configurables.remove(previous.settings)
    magics = ShipenvMagics(shell)
    shell.register_magics(magics)
    shell.configurables.append(magics.settings)
    shell.events.register("pre_run_cell", magics.before_cell)
