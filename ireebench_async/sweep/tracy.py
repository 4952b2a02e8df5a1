"""Capturing one case's Tracy trace, from one extra launch that never counts as a timing."""

import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shlex import quote

import anyio

from ireebench_async.artifacts.toolchain import BENCHMARK_TOOL, CAPTURE_TOOL, runtime_folder
from ireebench_async.artifacts.tools import Tool, iree_tool
from ireebench_async.core.case import digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.text import excerpt, file_name
from ireebench_async.device import leftovers
from ireebench_async.device.changes import Undo
from ireebench_async.device.launch import launch
from ireebench_async.device.session import Session
from ireebench_async.platforms.base import SocketState
from ireebench_async.runtime import iree
from ireebench_async.support import quiet
from ireebench_async.support.files import replacing
from ireebench_async.support.packages import package_version
from ireebench_async.support.process import run_program
from ireebench_async.support.tasks import background, cleanup, task_group
from ireebench_async.sweep.context import Sweep
from ireebench_async.sweep.dispatches import iterations_for
from ireebench_async.sweep.job import Job
from ireebench_async.transport.shell import Stream

PORTS = range(20_000, 32_000)  # below the range that the kernel hands out
_CONNECT_SECONDS = _EXIT_SECONDS = 10.0
_MOST_ITERATIONS = 20
_TOO_EARLY = 3
_MAGIC = (b"tr\xfdP", b"tlZ\x04", b"tZst")


class _PortTaken(CaseError):
    pass


def trace_path(device: str, case: str) -> Path:
    return Path("traces", file_name(device), f"{file_name(case)}.tracy")


def choose_port() -> int:
    return random.choice(PORTS)


@contextmanager
def _deadline(seconds: float, missed: str) -> Iterator[None]:
    with anyio.move_on_after(seconds) as scope:
        yield
    if scope.cancelled_caught:
        raise CaseError(Cause.TRACE, f"{missed} within {seconds:g} s")


async def capture_trace(session: Session, sweep: Sweep, job: Job) -> None:
    """Sets the job's trace, or raises `CaseError`."""
    tool = await iree_tool(
        sweep.workshop, session.device, session.profile, BENCHMARK_TOOL, traced=True
    )
    chosen = sweep.settings.capture_tool or session.device.capture_tool
    capture_tool = Path(chosen) if chosen else runtime_folder(traced=True) / CAPTURE_TOOL
    pair = digest_of(tool, str(capture_tool))
    if pair in sweep.mismatched_tracers:
        raise CaseError(Cause.TRACE, sweep.mismatched_tracers[pair])
    relative = trace_path(session.device.name, job.case.key)
    async with (
        sweep.captures,
        quiet.working(),
        session.store.holding([*tool.bundles.values(), *job.bundles]),
    ):
        for tries_left in reversed(range(4)):
            try:
                with replacing(sweep.folder / relative) as partial:
                    await _Capture(session, job, tool, capture_tool, partial).run()
                break
            except _PortTaken:
                if not tries_left:
                    raise
            except CaseError as error:
                if error.cause == Cause.TRACE_PROTOCOL:
                    sweep.mismatched_tracers[pair] = str(error)
                raise
    job.trace = str(relative)
    job.trace_tool = (
        f"{capture_tool.name} sha256:{(await sweep.workshop.cache.digest(capture_tool))[:12]}"
        if chosen
        else f"{CAPTURE_TOOL} {package_version('iree-base-runtime')}"
    )


class _Capture:
    def __init__(
        self, session: Session, job: Job, tool: Tool, capture_tool: Path, output: Path
    ) -> None:
        self._session, self._job, self._tool = session, job, tool
        self._capture_tool, self._output = capture_tool, output
        self._port, self._mark = choose_port(), session.new_mark()
        self._libraries = f"{session.store.scratch}/{self._mark}libraries"
        self._printed = {"stdout": b"", "stderr": b""}
        self._spoke, self._exited = anyio.Event(), anyio.Event()
        self._limit = session.settings.trace_timeout

    async def run(self) -> None:
        session, forward = self._session, Undo("forward", str(self._port))
        await session.changes.record([forward])
        await session.transport.run(f"mkdir -p {quote(self._libraries)}")
        try:
            async with task_group() as group:
                group.start_soon(self._benchmark)
                with _deadline(self._limit, "the traced tool did not start its benchmark"):
                    await self._spoke.wait()
                if b'"context"' not in self._printed["stdout"]:
                    # A failed traced run does not exit: it waits for a capture of nothing.
                    raise CaseError(
                        Cause.TRACE,
                        f"the traced tool failed: {excerpt(b''.join(self._printed.values()))}",
                    )
                with _deadline(
                    min(self._limit, _CONNECT_SECONDS),
                    "the traced tool did not open its Tracy port",
                ):
                    await self._wait_for_our_port()
                async with (
                    session.transport.forward(self._port) as local_port,
                    background(self._expect_connection),
                ):
                    with _deadline(self._limit, "the capture did not finish"):
                        await self._record(local_port)
                session.changes.forget(forward)
                with _deadline(
                    min(self._limit, _EXIT_SECONDS),
                    "the traced tool did not exit after the capture",
                ):
                    await self._exited.wait()
        finally:
            with cleanup(1.0):
                kill = leftovers.kill_script(session.profile, self._mark)
                await session.transport.run(f"{kill}; rm -rf {quote(self._libraries)}")

    def _watch(self, stream: Stream, data: bytes) -> None:
        self._printed[stream] = text = (self._printed[stream] + data)[-65536:]
        if re.search(rb'"context"|: [A-Z_]{6,}; .*\n', text):
            self._spoke.set()

    async def _benchmark(self) -> None:
        recipe = self._job.recipe
        env = {
            **recipe.env,
            "TRACY_NO_EXIT": "1",
            "TRACY_PORT": str(self._port),
            "TRACY_NO_SYS_TRACE": "1",  # on Android its helper outlives the capture
            "TRACY_ONLY_LOCALHOST": "1",
            "TRACY_ONLY_IPV4": "1",  # otherwise it binds only [::1], which forwards do not reach
            "IREE_PRESERVE_DYLIB_TEMP_FILES": self._libraries,
        }
        count = f"--benchmark_min_time={iterations_for(self._job, _MOST_ITERATIONS)}x"
        argv = [
            *self._tool.argv,
            *recipe.args,
            *iree.JSON_FLAGS,
            "--benchmark_repetitions=1",
            count,
        ]
        try:
            seen = await launch(
                self._session,
                self._job.case.key,
                argv,
                recipe.cpus,
                env,
                mark=self._mark,
                watch=self._watch,
            )
            iree.read_timing(seen.done)  # the capture exits 0 even when the benchmark dies under it
        except CaseError as error:
            raise CaseError(Cause.TRACE, f"the traced tool {error}") from None
        self._exited.set()
        self._spoke.set()

    async def _sockets(self, state: SocketState) -> list[bool]:
        """For each socket on our port in that state, whether one of our processes holds it."""
        return await leftovers.marked_sockets(
            self._session.transport, self._session.profile, self._mark, self._port, state
        )

    async def _wait_for_our_port(self) -> None:
        """On a clash Tracy says nothing, and the capture would get the other process's trace."""
        while not (listeners := await self._sockets("LISTEN")):
            if self._exited.is_set():
                raise CaseError(
                    Cause.TRACE,
                    "the tool ended without waiting for a capture. Is it a Tracy build?",
                )
            await anyio.sleep(0.1)
        if not all(listeners):
            raise _PortTaken(
                Cause.TRACE, f"another program on the device listens on port {self._port}"
            )

    async def _expect_connection(self) -> None:
        with _deadline(min(self._limit, _CONNECT_SECONDS), "the capture tool did not connect"):
            while not self._exited.is_set() and not await self._sockets("ESTABLISHED"):
                await anyio.sleep(1)

    async def _record(self, local_port: int) -> None:
        argv = [
            str(self._capture_tool),
            "-f",
            "-a",
            "127.0.0.1",
            "-p",
            str(local_port),
            "-o",
            str(self._output),
        ]
        for _ in range(5):
            if (done := await run_program(argv, timeout=self._limit + 1)).status != _TOO_EARLY:
                break
            await anyio.sleep(0.2)
        if "incompatible protocol" in done.text + done.stderr.decode(errors="replace"):
            raise CaseError(
                Cause.TRACE_PROTOCOL,
                f"{self._capture_tool} speaks another Tracy protocol version than the traced tools. "
                f"Give --capture-tool the {CAPTURE_TOOL} from the same IREE build",
            )
        if done.status:
            raise CaseError(Cause.TRACE, f"the capture tool {done.problem}")
        if not self._output.exists() or re.search(r"Zones: 0\b", done.text):
            raise CaseError(Cause.TRACE, "the capture tool recorded nothing")
        with self._output.open("rb") as file:
            if file.read(4) not in _MAGIC:
                raise CaseError(Cause.TRACE, "what the capture tool wrote is not a Tracy trace")
