"""One launch, in one round trip: the tool, the instruments around it, and the lease."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import anyio

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, LeaseLost
from ireebench_async.core.events import Output, Reporter
from ireebench_async.core.hardware import Gpu
from ireebench_async.core.text import cpu_mask, excerpt, printable, size
from ireebench_async.device import cores, leftovers
from ireebench_async.device.lease import TAKEN_OVER
from ireebench_async.device.session import Session
from ireebench_async.device.store import WIPED
from ireebench_async.instruments.base import Observation
from ireebench_async.instruments.rig import Rig
from ireebench_async.platforms.base import Platform
from ireebench_async.support.process import Completed, describe_status
from ireebench_async.support.scripts import Script
from ireebench_async.transport.shell import (
    MarkedStream,
    OnOutput,
    Stream,
    exports,
    new_marker,
    words,
)

MAX_OUTPUT_BYTES = 256 << 20
_JOURNALLED_BYTES = 16 << 10
_MOST_REFUSALS = 5

_FRAME = Script(__file__, "launch.sh")
_NO_WORK_FOLDER = 125  # the frame's own status
_NOT_EXECUTABLE = 126
_SIGNALLED = 128  # plus the signal's number
_SHELLS_DEATH_NOTICE = re.compile(
    rb"(?m)^(Killed|Segmentation fault|Aborted|Illegal instruction).*"
)
_SIGNAL_HINTS = {
    "SIGKILL": "usually the out-of-memory killer",
    "SIGILL": "the module or the tool uses instructions that this CPU lacks",
    "SIGSYS": "the device's security policy forbids a system call",
}


@dataclass(frozen=True)
class Setup:
    """What surrounds a tool, where that is not the session's usual."""

    rig: Rig
    timeout: float


@dataclass(frozen=True)
class Observed:
    done: Completed  # the tool's own status and output
    seconds: float
    observation: Observation
    # What was said of cores that would not wake, so that the tool never started.
    asleep: bytes = b""


async def launch(
    session: Session,
    case: str,
    argv: Sequence[str],
    cpus: tuple[int, ...],
    env: Mapping[str, str],
    *,
    gpu: Gpu | None = None,
    mark: str | None = None,
    watch: OnOutput | None = None,
    setup: Setup | None = None,
) -> Observed:
    """Run a tool to its end. `watch` is given its output as that arrives.

    A hang, a flood or a signal is a `CaseError`. Any other status is for the caller to judge.
    """
    mark = mark or session.new_mark()
    setup = setup or Setup(session.rig(cpus, gpu), session.settings.timeout)
    for _ in range(_MOST_REFUSALS):
        observed = await _launch_once(session, case, argv, cpus, env, setup, mark, watch)
        if observed.asleep:
            root = await session.changes.root(may_prompt=False)
            if not root or not await cores.keep_cores_awake(session.changes, root):
                break
        elif cpus and cores.was_refused(observed.done):
            session.pauses_cores = True
        else:
            return observed
    raise cores.refusal(observed.asleep, cpus, session.profile)


async def _launch_once(
    session: Session,
    case: str,
    argv: Sequence[str],
    cpus: tuple[int, ...],
    env: Mapping[str, str],
    setup: Setup,
    mark: str,
    watch: OnOutput | None,
) -> Observed:
    divider = new_marker()
    rig = setup.rig
    if cpus:
        argv = ["taskset", cpu_mask(cpus), *argv]
    command = f"{rig.wrapper} {words(argv)}"
    if cpus and session.pauses_cores:
        command = f"{cores.wake_command(cpus)} && {command}"
    script = _script(command, {**env, leftovers.MARK: mark}, divider)

    started = anyio.current_time()
    with anyio.move_on_after(setup.timeout) as scope:
        relay = _Relay(session.report, case, rig, divider, watch, scope)
        reply = await session.transport.run(
            script, timeout=None, on_output=relay.feed, functions=_functions(session, rig)
        )
    if scope.cancelled_caught:
        await session.lease.beat()  # a silent device is not the tool's fault
        await session.kill(mark)
        raise _stopped(setup.timeout, flooded=relay.is_flooded)
    seconds = anyio.current_time() - started

    stdout, sections = split_sections(reply.stdout, divider)
    if "leased" not in sections:
        gone = reply.status == _NO_WORK_FOLDER
        raise LeaseLost(WIPED if gone else TAKEN_OVER)
    session.lease.note_renewal()
    done = Completed(reply.status, stdout, rig.tool_stderr(reply.stderr))
    _check_ending(done, session.platform)
    return Observed(
        done, seconds, rig.read(sections, reply.stderr), sections.get(cores.ASLEEP, b"")
    )


async def timed_launch(
    session: Session,
    case: str,
    argv: Sequence[str],
    cpus: tuple[int, ...],
    env: Mapping[str, str],
    *,
    gpu: Gpu | None = None,
    setup: Setup | None = None,
) -> Observed:
    """For every launch whose speed is reported. No compiler shares its machine meanwhile."""
    async with session.undisturbed():
        return await launch(session, case, argv, cpus, env, gpu=gpu, setup=setup)


def _functions(session: Session, rig: Rig) -> str:
    """All that one launch has in common with the next."""
    frame = _FRAME.with_variables(launch_folder=session.store.scratch)
    waking = cores.wake_functions(session.platform) if session.pauses_cores else ""
    return (
        f"{waking}is_leased() {{ {session.lease.fence}; }}\n"
        f"renew_lease() {{ {session.lease.renewal}; }}\n"
        f"{rig.functions}\n"
        f"launch_frame() {{ {frame}\n}}"
    )


def _script(command: str, env: Mapping[str, str], divider: str) -> str:
    return f"run_tool() {{ {command}; }}\n{exports(env)}launch_divider={divider}; launch_frame"


def split_sections(reply: bytes, divider: str) -> tuple[bytes, dict[str, bytes]]:
    """The tool's stdout, and the sections after it by their names."""
    stdout, *parts = reply.split(divider.encode())
    sections = {}
    for part in parts:
        name, _, body = part.partition(b"\n")
        sections[name.decode(errors="replace").strip()] = body
    return stdout, sections


def _stopped(timeout: float, *, flooded: bool) -> CaseError:
    if flooded:
        return CaseError(
            Cause.TOOL_FAILED, f"it printed more than {size(MAX_OUTPUT_BYTES)}, and was stopped"
        )
    return CaseError(
        Cause.TIMEOUT,
        f"timed out after {timeout:g} s, and was killed. Raise --timeout if it is just slow",
    )


def _check_ending(done: Completed, platform: Platform) -> None:
    """Raises `CaseError` for a tool that was killed, or that never started."""
    if done.status == _NOT_EXECUTABLE:
        advice = "If the folder is mounted noexec, set `workdir`"
        if b"interpreter" in done.stderr:
            advice = "It is a script whose interpreter the device lacks"
        raise CaseError(Cause.TOOL_FAILED, f"cannot be started: {excerpt(done.stderr)}. {advice}")
    if done.status <= _SIGNALLED:
        return
    ending = describe_status(done.status, platform.signal_names)
    if "killed" in ending:  # otherwise no signal has that number, and the tool chose the status
        signal_name = ending.split()[-1]
        last_words = excerpt(_SHELLS_DEATH_NOTICE.sub(b"", done.stderr))
        details = filter(None, [ending, _SIGNAL_HINTS.get(signal_name), last_words])
        raise CaseError(Cause.CRASH, ": ".join(details))


class _Relay:
    """Passes a running tool's output to the journal and the watcher, and stops a flood."""

    def __init__(
        self,
        report: Reporter,
        case: str,
        rig: Rig,
        divider: str,
        watch: OnOutput | None,
        scope: anyio.CancelScope,
    ) -> None:
        self._report = report
        self._case = case
        self._rig = rig
        self._tool_stdout = MarkedStream(divider.encode())
        self._watch = watch
        self._scope = scope
        self._total_bytes = 0
        self._unfinished_line = b""

    @property
    def is_flooded(self) -> bool:
        return self._total_bytes > MAX_OUTPUT_BYTES

    def feed(self, stream: Stream, data: bytes) -> None:
        if stream == "stdout":
            data = self._tool_stdout.feed(data)
        if self._watch:
            self._watch(stream, data)
        if self._total_bytes < _JOURNALLED_BYTES:
            self._journal(stream, data[:_JOURNALLED_BYTES])
        self._total_bytes += len(data)
        if self.is_flooded:
            self._scope.cancel()

    def _journal(self, stream: Stream, data: bytes) -> None:
        if stream == "stderr":  # whole lines only: `time` writes its own a byte at a time
            pending = self._unfinished_line + data
            lines, newline, self._unfinished_line = pending.rpartition(b"\n")
            data = self._rig.tool_stderr(lines + newline)
        text = printable(data)
        if text:
            self._report.emit(Output(stream, text, self._case, device=self._report.device))
