"""The routes. Each parses its request into a struct, and answers with JSON."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, TypeVar

import anyio
import anyio.to_thread
import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from ireebench_async import __version__, views
from ireebench_async.core.errors import Conflict, IreebenchError, UsageError
from ireebench_async.metrics.table import METRICS
from ireebench_async.record.history import History, open_history
from ireebench_async.server import comparing, files, grid, overview, points, series
from ireebench_async.server.asking import Asked, Id, Json, NotFound, Text, from_body, from_query
from ireebench_async.server.devices import Lookout
from ireebench_async.server.guard import Guard, Rules
from ireebench_async.server.inbox import AlertsAsked, DecisionAsked, Inbox, OneAsked, undo
from ireebench_async.server.jobs import JobAsked, JobOptions, Jobs, JobsAsked
from ireebench_async.server.lab import Lab, SweepAsked

A = TypeVar("A", bound=Asked)
T = TypeVar("T")
_ASSETS = Path(__file__).with_name("assets")
_SHARED_WITH_REPORTS = ("report.css", "elements.js", "answers.js")
_PAGES = (
    *("/", "/alerts/{id}", "/series", "/compare", "/grid"),
    *("/lab", "/sweeps/{id}", "/jobs", "/jobs/{id}", "/search"),
)
_MOST_BODY_BYTES = 64 << 10
_READERS = 2  # at a time, which bounds the memory
_LOCK_WAIT_SECONDS = 30
_TICK_SECONDS = 1.0
_QUIET_TICKS = 15  # after which a comment keeps proxies from closing the stream


class Unavailable(IreebenchError):
    pass


class EventsAsked(Asked, frozen=True):
    watch: Literal["", "lab", "sweep", "job", "jobs"] = ""
    id: Text = ""
    alert: Id | None = None


@dataclass(frozen=True)
class Setup:
    rules: Rules
    jobs: JobOptions
    lookout: Lookout
    job_module: str = "ireebench_async.server.job_process"
    is_simulated: bool = False
    scratch: Path | None = None  # a folder that goes with the process, however abruptly it ends


def _json(document: object, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(document), headers=headers, media_type="application/json")


async def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": f"{error.detail.lower()}."}, error.status_code)
    statuses = {NotFound: 404, Conflict: 409, UsageError: 400}
    status = next((code for kind, code in statuses.items() if isinstance(error, kind)), 503)
    return JSONResponse({"error": str(error)}, status)


async def _asked(request: Request, kind: type[A]) -> A:
    if request.method == "POST" and not request.path_params:
        return from_body(await request.body(), kind)
    pairs = [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
    return from_query([*request.path_params.items(), *pairs], kind)


def _asset_paths() -> dict[str, Path]:
    paths = {path.name: path for path in _ASSETS.iterdir()}
    paths |= {
        name: Path(views.__file__).with_name("assets") / name for name in _SHARED_WITH_REPORTS
    }
    plotly = find_spec("plotly")  # without importing it
    assert plotly
    assert plotly.origin
    return paths | {"plotly.js": Path(plotly.origin).with_name("package_data") / "plotly.min.js"}


class Dashboard:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._history_path = Path(setup.jobs.history)
        self._assets = _asset_paths()
        self._readers = anyio.CapacityLimiter(_READERS)
        self.is_stopping = False
        self.lab = Lab(setup.lookout)
        self._inbox = Inbox()
        self._jobs = Jobs(setup.jobs, setup.job_module, self._inbox, self.lab.sweeps)

    async def _with_history(self, action: Callable[[History], T]) -> T:
        """It is open only for this long, so a night never waits long to write."""
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS

        def keep_waiting() -> None:
            if self.is_stopping or time.monotonic() > deadline:
                raise Unavailable("another process has locked the history. Try again.")

        def work() -> T:
            refusal = None
            try:
                with open_history(self._history_path, keep_waiting=keep_waiting) as history:
                    try:
                        return action(history)
                    except UsageError as error:
                        refusal = error
            except UsageError as error:  # the file's fault, and not the request's
                raise Unavailable(str(error)) from None
            raise refusal

        return await anyio.to_thread.run_sync(work, limiter=self._readers)

    def _route(
        self, path: str, kind: type[A], answer: Callable[[History, A], object], method: str = "GET"
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            asked = await _asked(request, kind)

            def respond(history: History) -> Response:
                version = history.lines.version()  # first, so that no later change is missed
                return _json(answer(history, asked), {"x-history-version": version})

            return await self._with_history(respond)

        return Route(f"/api/{path}", endpoint, methods=[method])

    def _live_route(
        self, path: str, kind: type[A], answer: Callable[[A], Awaitable[Json]]
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            return _json(await answer(await _asked(request, kind)))

        return Route(f"/api/{path}", endpoint)

    async def _about(self, request: Request) -> Response:
        await _asked(request, Asked)
        stored = await self._with_history(lambda history: history.lines.metrics())
        rules = self._setup.rules
        metrics = {
            name: {
                "title": it.title,
                "unit": it.unit,
                "better": it.better,
                "is_stored": name in stored,
            }
            for name, it in METRICS.items()
        }
        about = {
            "version": __version__,
            "history": str(self._history_path),
            "is_read_only": rules.is_read_only,
            "may_write": rules.has_token(request) and not rules.is_read_only,
            "is_simulated": self._setup.is_simulated,
            "metrics": metrics,
        }
        return _json(about)

    async def _watched(self, asked: EventsAsked) -> object:
        match asked.watch:
            case "lab":
                return await self.lab.document(asked)
            case "sweep":
                return await self.lab.sweep(SweepAsked(id=asked.id))
            case "job":
                one = from_query([("id", asked.id)], OneAsked)
                return await self._with_history(lambda history: self._jobs.one(history, one))
            case "jobs":
                some = JobsAsked(alert=asked.alert)
                return await self._with_history(lambda history: self._jobs.listing(history, some))
        return None

    async def _events(self, request: Request) -> Response:
        asked = await _asked(request, EventsAsked)
        await self._watched(asked)  # a bad request gets a status, and not an empty stream

        async def stream() -> AsyncIterator[bytes]:
            sent: dict[bytes, bytes] = {b"update": b"null"}
            quiet = 0
            while not self.is_stopping:
                try:
                    documents: dict[bytes, Any] = {b"update": await self._watched(asked)}
                    documents[b"history"] = await self._with_history(lambda it: it.lines.version())
                except IreebenchError:
                    return  # the browser asks again, and is then told why
                for name, document in documents.items():
                    data = msgspec.json.encode(document)
                    if data != sent.get(name):
                        sent[name] = data
                        yield b"event: %s\ndata: %s\n\n" % (name, data)
                quiet = (quiet + 1) % _QUIET_TICKS
                if not quiet:
                    yield b":\n\n"
                await self._pause()

        return StreamingResponse(stream(), media_type="text/event-stream")

    async def _pause(self) -> None:
        """An open stream would hold up the server's end."""
        with anyio.move_on_after(_TICK_SECONDS):
            while not self.is_stopping:
                await anyio.sleep(0.1)

    async def _file(self, request: Request) -> Response:
        asked = await _asked(request, files.FileAsked)
        path = await self._with_history(lambda history: files.find_file(history, asked))
        if path.suffix in (".tracy", ".pftrace"):
            return FileResponse(path, filename=path.name, media_type="application/octet-stream")
        # A report's scripts run, but in an origin of their own, away from the token.
        headers = {"content-security-policy": "sandbox allow-scripts allow-downloads"}
        kind = "text/html" if path.suffix == ".html" else "text/plain"
        return FileResponse(path, headers=headers, media_type=kind)

    async def _asset(self, request: Request) -> Response:
        name = request.path_params["name"]
        if name not in self._assets:
            raise NotFound("not found.")
        headers = {"cache-control": "private, max-age=86400"} if name == "plotly.js" else None
        return FileResponse(self._assets[name], headers=headers)

    async def _page(self, _: Request) -> Response:
        return FileResponse(self._assets["index.html"])

    def application(self) -> Starlette:
        inbox = self._inbox
        jobs = self._jobs
        routes = [
            *(Route(path, self._page) for path in _PAGES),
            Route("/assets/{name}", self._asset),
            Route("/files/{owner}/{id}/{name:path}", self._file),
            Route("/api/about", self._about),
            Route("/api/events", self._events),
            self._route("night", Asked, overview.last_night),
            self._route("runs", overview.SearchAsked, overview.runs),
            self._route("cases", overview.SearchAsked, overview.cases),
            self._route("alerts", AlertsAsked, inbox.listing),
            self._route("inbox", AlertsAsked, inbox.page),
            self._route("alerts/{id}", OneAsked, inbox.one),
            self._route("decisions", DecisionAsked, inbox.decide, "POST"),
            self._route("decisions/{id}/undo", OneAsked, undo, "POST"),
            self._route("series", series.SeriesAsked, series.series),
            self._route("points/{series}/{run}", points.PointAsked, points.point),
            self._route("compare", comparing.CompareAsked, comparing.compare),
            self._route("grid", grid.GridAsked, grid.grid),
            self._live_route("lab", Asked, self.lab.document),
            self._live_route("sweeps/{id}", SweepAsked, self.lab.sweep),
            self._route("jobs", JobsAsked, jobs.listing),
            self._route("jobs", JobAsked, jobs.start, "POST"),
            self._route("jobs/{id}", OneAsked, jobs.one),
            self._route("jobs/{id}/cancel", OneAsked, jobs.cancel, "POST"),
        ]
        return Starlette(
            routes=routes,
            middleware=[Middleware(Guard, self._setup.rules)],
            exception_handlers=dict.fromkeys((IreebenchError, OSError, HTTPException), _refusal),
            max_body_size=_MOST_BODY_BYTES,
        )
