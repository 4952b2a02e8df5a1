"""Capturing one case's Tracy trace."""

import random
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote

import anyio

from ireebench_async.artifacts.toolchain import BENCHMARK_TOOL, CAPTURE_TOOL, runtime_folder
from ireebench_async.artifacts.tools import Tool, iree_tool
from ireebench_async.core.case import digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.text import excerpt
from ireebench_async.device import leftovers
from ireebench_async.device.launch import launch
from ireebench_async.device.undo import Undo
from ireebench_async.platforms.base import SocketState
from ireebench_async.runtime.base import Explanation, Subject, trace_path
from ireebench_async.runtime.iree import harness
from ireebench_async.runtime.iree.tracy_file import flaw_in
from ireebench_async.support import controller, quiet
from ireebench_async.support.files import replacing
from ireebench_async.support.packages import package_version
from ireebench_async.support.process import Completed, run_program
from ireebench_async.support.tasks import background, cleanup, task_group
from ireebench_async.transport.shell import Stream

_PORTS = range(20_000, 32_000)  # below the range that the kernel hands out
_PORT_TRIES = 4
_CONNECT_TRIES = 5
_CONNECT_SECONDS = 10.0
_EXIT_SECONDS = 10.0
_MOST_ITERATIONS = 20
_BYTES_PER_CAPTURE = 2 << 30  # a capture holds its whole trace in memory
_KEPT_OUTPUT_BYTES = 64 << 10
_TOO_EARLY = 3  # the capture tool's status when nothing answers yet
# The head of the benchmark's JSON, or a whole line with an IREE status.
_STARTED_OR_FAILED = re.compile(rb'"context"|: [A-Z_]{6,}; .*\n')


class _PortTaken(CaseError):
    pass


def capture_slots(memory_bytes: int) -> int:
    return max(1, memory_bytes // _BYTES_PER_CAPTURE)


def choose_port() -> int:
    return random.choice(_PORTS)


@dataclass
class _Shared:
    """What all captures of a sweep have in common."""

    slots: anyio.Semaphore
    # Why a traced tool and a capture tool cannot talk, so that the pair is not tried again.
    mismatches: dict[str, str] = field(default_factory=dict)


async def _new_shared() -> _Shared:
    return _Shared(anyio.Semaphore(capture_slots(controller.memory_bytes())))


@contextmanager
def _deadline(seconds: float, missed: str) -> Iterator[None]:
    with anyio.move_on_after(seconds) as scope:
        yield
    if scope.cancelled_caught:
        raise CaseError(Cause.TRACE, f"{missed} within {seconds:g} s")


async def capture_trace(subject: Subject) -> Explanation:
    session = subject.session
    workshop = subject.workshop
    tool = await iree_tool(workshop, session.device, session.profile, BENCHMARK_TOOL, traced=True)
    users_own = session.settings.capture_tool or session.device.capture_tool
    capture_tool = Path(users_own or runtime_folder(traced=True) / CAPTURE_TOOL)
    shared = await workshop.cache.once("captures", _new_shared)
    pair = digest_of(tool, str(capture_tool))
    if pair in shared.mismatches:
        raise CaseError(Cause.TRACE_PROTOCOL, shared.mismatches[pair])

    relative = trace_path(session.device.name, subject.case.key)
    files = [*tool.bundles.values(), *subject.recipe.bundles.values()]
    try:
        # A capture loads the controller as a compile does.
        async with shared.slots, quiet.working(workshop.say), session.store.holding(files):
            with replacing(subject.folder / relative) as output:
                await _capture_on_a_free_port(subject, tool, capture_tool, output)
    except CaseError as error:
        if error.cause == Cause.TRACE_PROTOCOL:
            shared.mismatches[pair] = str(error)
        raise
    if users_own:
        version = f"sha256:{(await workshop.cache.digest(capture_tool))[:12]}"
    else:
        version = package_version("iree-base-runtime")
    return Explanation(trace=str(relative), trace_tool=f"{capture_tool.name} {version}")


async def _capture_on_a_free_port(
    subject: Subject, tool: Tool, capture_tool: Path, output: Path
) -> None:
    for _ in range(_PORT_TRIES - 1):
        with suppress(_PortTaken):
            await _Capture(subject, tool, capture_tool, output).run()
            return
    await _Capture(subject, tool, capture_tool, output).run()


class _Capture:
    """The traced tool on the device, a forwarded port, and the capture tool here."""

    def __init__(self, subject: Subject, tool: Tool, capture_tool: Path, output: Path) -> None:
        self._subject = subject
        self._session = subject.session
        self._tool = tool
        self._capture_tool = capture_tool
        self._output = output
        self._port = choose_port()
        self._mark = self._session.new_mark()
        self._libraries = f"{self._session.store.scratch}/{self._mark}libraries"
        self._printed = {"stdout": b"", "stderr": b""}
        self._has_spoken = anyio.Event()
        self._has_exited = anyio.Event()
        self._limit = self._session.settings.trace_timeout

    async def run(self) -> None:
        session = self._session
        forward = Undo("forward", str(self._port))
        await session.changes.record([forward])
        await session.transport.run(f"mkdir -p {quote(self._libraries)}")
        try:
            async with task_group() as group:
                group.start_soon(self._benchmark)
                await self._wait_for_benchmark()
                await self._wait_for_our_port()
                await self._capture_through_forward()
                session.changes.forget(forward)
                await self._wait_for_exit()
        finally:
            with cleanup(1.0):
                kill = leftovers.kill_script(session.profile, self._mark)
                await session.transport.run(f"{kill}; rm -rf {quote(self._libraries)}")

    def _watch(self, stream: Stream, data: bytes) -> None:
        self._printed[stream] = (self._printed[stream] + data)[-_KEPT_OUTPUT_BYTES:]
        if _STARTED_OR_FAILED.search(self._printed[stream]):
            self._has_spoken.set()

    async def _benchmark(self) -> None:
        subject = self._subject
        recipe = subject.recipe
        env = {
            **recipe.env,
            "TRACY_NO_EXIT": "1",
            "TRACY_PORT": str(self._port),
            "TRACY_NO_SYS_TRACE": "1",  # on Android its helper outlives the capture
            "TRACY_ONLY_LOCALHOST": "1",
            "TRACY_ONLY_IPV4": "1",  # otherwise it binds only [::1], which forwards do not reach
            "IREE_PRESERVE_DYLIB_TEMP_FILES": self._libraries,
        }
        iterations = harness.iterations_for(subject.latency_ns, _MOST_ITERATIONS)
        argv = [*self._tool.argv, *recipe.args, *harness.counted_flags(iterations)]
        key = subject.case.key
        try:
            observed = await launch(
                self._session, key, argv, recipe.cpus, env, mark=self._mark, watch=self._watch
            )
            # The capture exits 0 even when the benchmark dies under it.
            harness.read_timing(observed.done)
        except CaseError as error:
            raise CaseError(Cause.TRACE, f"the traced tool {error}") from None
        self._has_exited.set()
        self._has_spoken.set()

    async def _wait_for_benchmark(self) -> None:
        with _deadline(self._limit, "the traced tool did not start its benchmark"):
            await self._has_spoken.wait()
        if b'"context"' not in self._printed["stdout"]:
            # A failed traced run does not exit: it waits for a capture of nothing.
            last_words = excerpt(b"".join(self._printed.values()))
            raise CaseError(Cause.TRACE, f"the traced tool failed: {last_words}")

    async def _sockets(self, state: SocketState) -> list[bool]:
        """For each socket on our port in that state, whether one of our processes holds it."""
        session = self._session
        return await leftovers.marked_sockets(
            session.transport, session.profile, self._mark, self._port, state
        )

    async def _wait_for_our_port(self) -> None:
        """On a clash Tracy says nothing, and the capture would get the other process's trace."""
        seconds = min(self._limit, _CONNECT_SECONDS)
        with _deadline(seconds, "the traced tool did not open its Tracy port"):
            listeners = await self._sockets("LISTEN")
            while not listeners and not self._has_exited.is_set():
                await anyio.sleep(0.1)
                listeners = await self._sockets("LISTEN")
        if not listeners:
            problem = "the tool ended without waiting for a capture. Is it a Tracy build?"
            raise CaseError(Cause.TRACE, problem)
        if not all(listeners):
            problem = f"another program on the device listens on port {self._port}"
            raise _PortTaken(Cause.TRACE, problem)

    async def _capture_through_forward(self) -> None:
        async with (
            self._session.transport.forward(self._port) as local_port,
            background(self._expect_connection),
        ):
            with _deadline(self._limit, "the capture did not finish"):
                done = await self._run_capture_tool(local_port)
        self._check_capture(done)

    async def _expect_connection(self) -> None:
        with _deadline(min(self._limit, _CONNECT_SECONDS), "the capture tool did not connect"):
            while not self._has_exited.is_set() and not await self._sockets("ESTABLISHED"):
                await anyio.sleep(1)

    async def _run_capture_tool(self, local_port: int) -> Completed:
        address = ["-a", "127.0.0.1", "-p", str(local_port)]
        argv = [str(self._capture_tool), "-f", *address, "-o", str(self._output)]
        for _ in range(_CONNECT_TRIES):
            done = await run_program(argv, timeout=self._limit + 1)
            if done.status != _TOO_EARLY:
                break
            await anyio.sleep(0.2)
        return done

    def _check_capture(self, done: Completed) -> None:
        if b"incompatible protocol" in done.stdout + done.stderr:
            raise CaseError(
                Cause.TRACE_PROTOCOL,
                f"{self._capture_tool} speaks another Tracy protocol version than the traced "
                f"tools. Give --capture-tool the {CAPTURE_TOOL} from the same IREE build",
            )
        if done.status:
            raise CaseError(Cause.TRACE, f"the capture tool {done.problem}")
        if not self._output.exists() or re.search(r"Zones: 0\b", done.text):
            raise CaseError(Cause.TRACE, "the capture tool recorded nothing")
        if flaw := flaw_in(self._output):
            raise CaseError(Cause.TRACE, flaw)

    async def _wait_for_exit(self) -> None:
        seconds = min(self._limit, _EXIT_SECONDS)
        with _deadline(seconds, "the traced tool did not exit after the capture"):
            await self._has_exited.wait()
