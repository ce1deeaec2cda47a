"""One kernel's state: what it ships, its last shipment and its session. Every front end acts through this."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from ..backends.conf import DRIVER_PYTHON, PYTHON
from ..backends.flags import DEPLOY_MODE, MASTER, merge, normalized
from ..backends.formats import conf_by_hand
from ..cache import Cache
from ..errors import BadInput
from ..model import (
    Addition,
    Event,
    Job,
    Note,
    Output,
    Program,
    Reporter,
    Request,
    Shipment,
    Transfer,
    ignore,
    phase,
)
from ..settings import Shipenv, load_settings
from ..snapshot.projects import imported_names
from ..snapshot.watch import Watch
from . import keeping
from .additions import Additions
from .contexts import Interceptor, active_context
from .driver_side import use_sites_pyspark
from .route import Route, UnsupportedMaster

if TYPE_CHECKING:
    from .batch import Finished
    from .session import Session

# How `Shipment.configure` tells a builder's context which shipment to use.
SHIPMENT_KEY, STORE_KEY = "spark.shipenv.shipment", "spark.shipenv.store"


class Workspace:
    _current: ClassVar[Workspace | None] = None

    @classmethod
    def current(cls, settings: Shipenv | None = None, additions: Additions | None = None) -> Workspace:
        """Return this process's workspace. A front end passes its own settings."""
        if cls._current is None:
            cls._current = cls(settings or load_settings(), additions or Additions())
        elif settings:
            cls._current.settings = settings
        return cls._current

    def __init__(self, settings: Shipenv, additions: Additions) -> None:
        self.settings = settings
        self.additions = additions
        self.request = Request()  # What earlier commands have said, for later ones that say nothing.
        self.shipment: Shipment | None = None
        self.route: Route | None = None  # Of that shipment.
        self.lock = threading.RLock()
        # A front end sets these: where to show work that no command asked for, and the user's variables.
        self.display: Callable[[], AbstractContextManager[Reporter]] = lambda: nullcontext(_print_notes)
        self.namespace: dict[str, Any] = {}
        self._session: Session | None = None
        self._suspended: Request | None = None  # Of a session that was stopped for being idle.
        self._watch: Watch | None = None
        self._sys_path: tuple[object, ...] = ()
        self._imports: frozenset[str] = frozenset()
        self._interceptor = Interceptor(self._create_context)
        self._starting: tuple[Route, Reporter] | None = None

    @property
    def session(self) -> Session | None:
        if self._session:
            self._suspended = None
        if self._session and not self._session.is_alive:
            self._session.close()
            self._session = None
        return self._session

    def route_for(self, request: Request, *, own_environment: bool = False) -> Route:
        """Fill in what `request` leaves open from earlier commands. `own_environment`: but not the prefix."""
        old, new = self.request.selection, request.selection
        environment = new if new.prefix or new.name or own_environment else old
        selection = replace(
            environment,
            excludes=tuple(dict.fromkeys((*old.excludes, *new.excludes))),
            additions=new.additions or self.additions.all,
            folders=new.folders,
            imports=self._imports | new.imports,
        )
        job = replace(request.job, variables={**self.request.job.variables, **request.job.variables})
        if self._session and self._session.route.kind == "livy":
            job = replace(job, livy=_livy_after(self._session.route.job, job))
        self.additions.expose(Cache(self.settings.cache_dir))
        return Route(
            replace(request, selection=selection, job=job, store=request.store or self.request.store),
            self.settings,
        )

    def note_imports(self, source: str) -> None:
        """A folder without ``__init__.py`` ships once it is imported, which `source` may be about to do."""
        self._imports |= imported_names(source)

    def pack(self, request: Request, report: Reporter, *, for_this_process: bool = True) -> Shipment:
        """Ship, and have this process's Spark contexts use the result. With no prefix, ship its own."""
        with self.lock:
            before = self.request
            self.request = replace(before, selection=replace(before.selection, prefix=None, name=None))
            try:
                if for_this_process and (self.session or active_context()) and not request.public:
                    return self.sync(request, report, force=False)
                route = self.route_for(request)
                if for_this_process:
                    self.prepare_process(route)
                shipment = self._ship(route, report)
                if for_this_process and not request.public:
                    self._use_for_next_context(route)
                return shipment
            except BaseException:
                self.request = before
                raise

    def add(self, addition: Addition, report: Reporter) -> None:
        self._change_additions(self.additions.with_(addition), report)

    def remove(self, alias: str, report: Reporter) -> None:
        self._change_additions(self.additions.without(alias), report)

    def _change_additions(self, additions: Iterable[Addition], report: Reporter) -> None:
        with self.lock:
            before = self.additions.all
            self.additions.set(additions)
            try:
                self.additions.expose(Cache(self.settings.cache_dir))
                if self.session and self.session.follows_changes:
                    self.sync(Request(), report, force=False)
            except BaseException:
                # A removal must stand even if another addition has gone missing.
                if len(self.additions.all) >= len(before):
                    self.additions.set(before)
                raise

    def start(self, request: Request, report: Reporter, *, create: bool = True) -> Session | None:
        """Bring the session up to date, or start one. Without `create`, leave that to the user's code."""
        from .gateway import Gateway
        from .session import check_same_route

        with self.lock:
            session = self._adopted(request, report)
            if session and (request.restart or session.has_lost_its_application()):
                if not request.restart:
                    report(Note("The session's application has ended. Starting another.", warning=True))
                request = _over(session.route.request, request)
                self.route_for(request)  # Bad flags must not cost the session.
                self.stop()
            elif session:
                check_same_route(session.route, request.job)
                session.check_fits(self.route_for(request).request)
                self.sync(request, report, force=False)
                session.apply(request)
                os.environ.update(request.job.variables)
                return self._bind(session)
            elif self._suspended:
                request = _over(self._suspended, request)
            route = self.route_for(_in_client_mode(_over(self.request, request)))
            route.check_can_run(report)
            if route.kind == "livy":
                from .livy import LivySession

                self._session = LivySession.start(route, self._ship(route, report, to_run=True), report)
                return self._session
            self.prepare_process(route)
            os.environ.update(route.job.variables)
            if not create:
                self._ship(route, report, to_run=True, in_kernel=True)
                self._use_for_next_context(route)
                return None
            Gateway.for_route(route)  # It starts while pyspark is imported and the environment packed.
            self._starting = route, report
            try:
                from pyspark import SparkContext

                SparkContext()
            finally:
                self._starting = None
            assert self._session
            return self._bind(self._session)

    def _bind(self, session: Session) -> Session:
        if spark := session.spark:
            self.namespace.update(spark=spark, sc=spark.sparkContext)
        return session

    def sync(self, request: Request, report: Reporter, *, force: bool) -> Shipment:
        """Ship, and move the session. Without `force`, not past an upgrade of what has been imported."""
        from .moving import move_session

        with self.lock:
            session = self._adopted(request, report)
            if session is None:
                raise BadInput(
                    "There is no session to move.", "None is running in this kernel.", "%shipenv start"
                )
            if session.shipment and not session.follows_changes:
                if force:
                    cause = "It was started with --shipment, or with a Python of its own."
                    raise BadInput("This session never moves.", cause, "%shipenv stop, and start another.")
                report(session.shipment)
                return session.shipment
            job = replace(session.route.job, variables=request.job.variables)
            route = self.route_for(replace(request, job=job))
            self.prepare_process(route)
            shipment = self._ship(route, report)
            if not session.shipment or session.shipment.id != shipment.id:
                with phase(report, "Move the session"):
                    move_session(session, shipment, route, self.namespace, report, force=force)
            return shipment

    def is_out_of_date(self) -> bool:
        """The quick look before each cell."""
        if not (self.session and self.session.follows_changes):
            return False
        is_just_reattached = self.session.route.kind == "livy" and not self._watch
        return is_just_reattached or self.may_have_changed()

    def may_have_changed(self) -> bool:
        """Whether there is a sign of an install or an edit since the last pack."""
        if not (watch := self._watch):
            return False
        if any(name in self._imports or name in sys.modules for name in watch.unshipped_names):
            return True
        return self._sys_path != _sys_path() or watch.changed()

    def catch_up(self, report: Reporter) -> None:
        """Act on what `is_out_of_date` has seen. A change that alters nothing that ships shows nothing."""
        assert self.session
        before = self.shipment
        held: list[Event] | None = []

        def once_there_is_news(event: Event) -> None:
            nonlocal held
            is_news = isinstance(event, Note | Transfer) or (
                isinstance(event, Shipment) and before and event.id != before.id
            )
            if held is not None and not is_news:
                held.append(event)
                return
            earlier, held = held or [], None
            for item in (*earlier, event):
                report(item)

        self.sync(Request(), once_there_is_news, force=False)

    def is_latest(self, shipment: Shipment) -> bool:
        return bool(self._watch and self.shipment and self.shipment.id == shipment.id)

    def conf_for(self, shipment: Shipment) -> dict[str, str]:
        """The settings for a submit by hand: ours, the flags', and the site's lists that ours replace."""
        route = self.route if self.route and self.shipment is shipment else self.route_for(Request())
        keeping.pin(route, shipment)
        return conf_by_hand(route.job, shipment, route.installation, route.settings)

    def stop(self) -> bool:
        """Return whether there was a session."""
        with self.lock:
            session, self._session = self._adopted(Request()), None
            self._suspended = None
            if session:
                session.stop()
            return bool(session)

    def suspend(self) -> bool:
        """Stop the session, if there is one, and keep its flags for the next."""
        with self.lock:
            if session := self.session:
                self.stop()
                self._suspended = session.route.request
            return bool(session)

    def submit(self, request: Request, program: Program, report: Reporter) -> Finished:
        """Run a cell or a script in a process of its own."""
        from .batch import encode_program, run_program

        with self.lock:
            imports = imported_names(program.source.decode(errors="replace"))
            folders = () if program.is_cell else tuple(filter(None, [os.path.dirname(program.filename)]))
            route = self.route_for(
                replace(request, selection=replace(request.selection, imports=imports, folders=folders))
            )
            encoded = encode_program(program)
            route.check_can_run(report)
            shipment, _ = route.ship(report, to_run=True)
            if not self.session:
                self.shipment, self.route = shipment, route
        return run_program(route, shipment, program, encoded, report)

    def prepare_process(self, route: Route) -> None:
        """See that this process imports the right pyspark, and that its contexts get a shipment."""
        if route.kind != "livy":
            use_sites_pyspark(route.installation)
            self._interceptor.install()

    def _use_for_next_context(self, route: Route) -> None:
        request = route.request
        self.request = replace(self.request, job=request.job, shipment=request.shipment, store=request.store)

    def _ship(
        self, route: Route, report: Reporter, *, to_run: bool = False, in_kernel: bool = False
    ) -> Shipment:
        shipment, self._watch = route.ship(report, to_run=to_run, in_kernel=in_kernel)
        self.shipment, self.route, self._sys_path = shipment, route, _sys_path()
        request = route.request
        selection = replace(request.selection, additions=(), folders=(), imports=frozenset())
        job = replace(self.request.job, variables=request.job.variables)
        self.request = Request(selection, job, None if request.public or request.shipment else request.store)
        return shipment

    def reattach(self, report: Reporter = ignore) -> None:
        """Take up the Livy session that this kernel had before its restart, if any."""
        from .livy_record import left_running

        if not self.session and (record := left_running(self.settings)):
            from .livy import LivySession

            self._session = LivySession.reattach(self.route_for(record.request), record, report)
            if self._session and self.request == Request():
                self.request = replace(record.request, job=Job(), shipment=None)

    def _adopted(self, request: Request, report: Reporter = ignore) -> Session | None:
        """Return the running session, which may have started without us."""
        from .live import LiveSession

        if not active_context():
            self.reattach(report)
        if not self.session and (sc := active_context()):
            self._session = LiveSession.adopt(
                self.route_for(
                    Request(job=Job({MASTER: sc.master, DEPLOY_MODE: "client"}), store=request.store)
                ),
                sc,
            )
        return self._session

    def _create_context(self, own: dict[str, str], create: Callable[[Mapping[str, str] | None], Any]) -> None:
        """Called for each new context, ours or the user's."""
        from .gateway import Gateway
        from .live import LiveSession

        with self.lock, nullcontext(self._starting[1]) if self._starting else self.display() as report:
            if self._starting:
                route = self._starting[0]
            else:
                job = self.request.job
                # In a notebook, Spark takes no notice of these.
                own = {
                    key: value for key, value in normalized(own).items() if key not in (PYTHON, DRIVER_PYTHON)
                }
                reference, store = own.pop(SHIPMENT_KEY, self.request.shipment), own.pop(STORE_KEY, None)
                request = Request(
                    job=replace(job, conf=merge(job.conf, own)), shipment=reference, store=store
                )
                try:
                    route = self.route_for(_in_client_mode(request))
                except UnsupportedMaster as error:
                    report(
                        Note(f"{error.symptom} This context starts without the environment.", warning=True)
                    )
                    create(None)
                    return
                route.check_can_run(report)
            gateway = Gateway.for_route(route)
            shipment = self._ship(route, report, to_run=True, in_kernel=True)
            session = LiveSession(route)
            session.start(gateway, shipment, create, report, with_hive=bool(self._starting))
            self._session = session


def _print_notes(event: Event) -> None:
    if isinstance(event, Output):
        print(event.text, end="", file=getattr(sys, event.stream), flush=True)
    elif isinstance(event, Note):
        print(event.text, file=sys.stderr, flush=True)


def _sys_path() -> tuple[object, ...]:
    return os.getcwd(), *(entry for entry in sys.path if "/userFiles-" not in str(entry))


def _in_client_mode(request: Request) -> Request:
    return replace(request, job=replace(request.job, conf={**request.job.conf, DEPLOY_MODE: "client"}))


def _livy_after(old: Job, new: Job) -> str | None:
    """A job goes on through the same Livy, unless its flags name another way."""
    if new.livy is None and (new.emr or MASTER in new.conf):
        return None
    return new.livy or old.livy or (old.livy if new.livy is None else "")


def _over(old: Request, new: Request) -> Request:
    """On a restart, the flags that are left out keep their values."""
    livy = _livy_after(old.job, new.job)
    kept = {key: value for key, value in old.job.conf.items() if key != MASTER or livy is None}
    job = replace(
        new.job,
        livy=livy,
        conf=merge(kept, new.job.conf),
        properties_file=new.job.properties_file or old.job.properties_file,
        proxy_user=new.job.proxy_user or old.job.proxy_user,
        docker=old.job.docker if new.job.docker == Job().docker else new.job.docker,
    )
    return replace(new, job=job, shipment=new.shipment or old.shipment, store=new.store or old.store)
