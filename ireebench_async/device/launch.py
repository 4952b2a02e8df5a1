"""One launch, in one round trip: the sensors, the tool, the sensors again, and the lease."""

import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from shlex import quote

import anyio

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, LeaseLost
from ireebench_async.core.events import Output
from ireebench_async.core.hardware import Gpu
from ireebench_async.core.result import GpuReading, Reading
from ireebench_async.core.text import cpu_mask, excerpt, printable, size
from ireebench_async.device import leftovers
from ireebench_async.device.session import Session
from ireebench_async.instruments import gpu as gpu_watch
from ireebench_async.instruments import memory as meter
from ireebench_async.instruments.sensors import parse_sample
from ireebench_async.support.process import Completed, describe_status
from ireebench_async.transport.shell import MarkedStream, OnOutput, Stream, exports

MAX_OUTPUT_BYTES = 256 << 20
_JOURNALLED_BYTES = 16 << 10
_LINUX_SIGNALS = {
    1: "SIGHUP",
    2: "SIGINT",
    4: "SIGILL",
    5: "SIGTRAP",
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV",
    13: "SIGPIPE",
    15: "SIGTERM",
    24: "SIGXCPU",
    25: "SIGXFSZ",
    31: "SIGSYS",
}
_SIGNAL_HINTS = {
    "SIGKILL": "usually the out-of-memory killer",
    "SIGILL": "the module or the tool uses instructions that this CPU lacks",
    "SIGSYS": "the device's security policy forbids a system call",
}


@dataclass(frozen=True)
class Observed:
    done: Completed
    seconds: float
    before: Reading
    after: Reading
    other_load: float | None
    peak_memory_bytes: int | None
    gpu: GpuReading | None
    gpu_shared_with: str | None


def _script(
    session: Session,
    argv: Sequence[str],
    cpus: tuple[int, ...],
    env: Mapping[str, str],
    gpu: Gpu | None,
    divider: str,
) -> str:
    command = [*(["taskset", cpu_mask(cpus)] if cpus else []), *argv]
    sampler = gpu_watch.sampler_script(gpu, session.profile) if gpu else None
    users = gpu_watch.users_script(gpu, session.profile) if gpu and gpu.vendor == "nvidia" else None
    samples = f"gpu.{divider[1:-1]}"
    return f"""fence() {{ {session.lease.fence}; }}; sense() {{ {session.sensors.reads(cpus)}; }}
fence || exit
cd {quote(session.store.scratch)} || {{ echo {divider}; exit 125; }}
{exports(env)}sense; before=$sensed metered= held=
{f"({sampler}) >{samples} 2>&1 & sampler=$!" if sampler else ""}
{meter.metered(command, session.profile)}
status=$?
{"kill $sampler 2>/dev/null" if sampler else ""}
fence && held=held && {{ {session.lease.renewal}; }}
sense; echo "{divider}$held{divider}$metered{divider}$before{divider}$sensed"; times
{session.sensors.services if session.settings.watches_heat else ""}
{f"echo {divider}; head -n 4000 {samples}; rm -f {samples}" if sampler else ""}
{f"echo {divider}; timeout 5 {users} 2>/dev/null" if sampler and users else ""}
exit $status"""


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
) -> Observed:
    """Run a tool to its end. A hang, a flood or a signal is a `CaseError`; any other status is the caller's."""
    mark, divider = mark or session.new_mark(), f"%{secrets.token_hex(8)}:"
    tool_output, total, unfinished = MarkedStream(divider.encode()), 0, b""

    def on_output(stream: Stream, data: bytes) -> None:
        nonlocal total, unfinished
        data = tool_output.feed(data) if stream == "stdout" else data
        if watch:
            watch(stream, data)
        if total < _JOURNALLED_BYTES:
            shown = data[:_JOURNALLED_BYTES]
            if stream == "stderr":  # whole lines only: `time` writes its own a byte at a time
                lines, newline, unfinished = (unfinished + shown).rpartition(b"\n")
                shown = meter.without_meter(lines + newline)
            if text := printable(shown):
                session.report.emit(Output(stream, text, case, device=session.device.name))
        if (total := total + len(data)) > MAX_OUTPUT_BYTES:
            scope.cancel()

    script = _script(session, argv, cpus, {**env, leftovers.MARK: mark}, gpu, divider)
    started = anyio.current_time()
    with anyio.move_on_after(session.settings.timeout) as scope:
        done = await session.transport.run(script, timeout=None, on_output=on_output)
    if scope.cancelled_caught:
        await session.lease.beat()  # a silent device is not the tool's fault
        await session.kill(mark)
        if total > MAX_OUTPUT_BYTES:
            raise CaseError(
                Cause.TOOL_FAILED, f"it printed more than {size(MAX_OUTPUT_BYTES)}, and was stopped"
            )
        raise CaseError(
            Cause.TIMEOUT,
            f"timed out after {session.settings.timeout:g} s, and was killed. Raise --timeout if it is just slow",
        )
    return _observe(session, done, divider, anyio.current_time() - started, gpu)


def _observe(
    session: Session, done: Completed, divider: str, seconds: float, gpu: Gpu | None
) -> Observed:
    stdout, *sections = done.stdout.split(divider.encode())
    texts = [each.decode(errors="replace") for each in sections]
    held, metered, before, after, samples, users = (texts + [""] * 6)[:6]
    if "held" not in held:
        raise LeaseLost(
            "its work folder has gone"
            if done.status == 125
            else "another sweep took over its lease"
        )
    session.lease.note_renewal()
    stderr = meter.without_meter(done.stderr)
    names = None if session.profile.platform == "macos" else _LINUX_SIGNALS
    if done.status > 128 and "killed" in (how := describe_status(done.status, names)):
        said = excerpt(
            re.sub(rb"(?m)^(Killed|Segmentation fault|Aborted|Illegal instruction).*", b"", stderr)
        )
        details = [text for text in (_SIGNAL_HINTS.get(how.split()[-1]), said) if text]
        raise CaseError(Cause.CRASH, ": ".join([how, *details]))
    if done.status == 126:
        raise CaseError(
            Cause.TOOL_FAILED,
            f"cannot be started: {excerpt(stderr)}. If the folder is mounted noexec, set `workdir`",
        )

    first, last = parse_sample(before), parse_sample(after)
    own = sum(int(m) * 60 + float(s) for m, s in re.findall(r"(\d+)m(\d+\.\d+)s", after[:4096]))
    other_load = None
    if (
        first.uptime
        and last.uptime
        and first.busy_seconds
        and last.busy_seconds
        and last.uptime > first.uptime
    ):
        other_load = round(
            max(0.0, last.busy_seconds - first.busy_seconds - own) / (last.uptime - first.uptime), 2
        )
    return Observed(
        Completed(done.status, stdout, stderr),
        seconds,
        first.reading,
        last.reading,
        other_load,
        meter.peak_bytes(metered.encode() or done.stderr[-4096:]),
        gpu_watch.parse_samples(samples, gpu) if gpu and samples else None,
        gpu_watch.other_users(users, gpu) if gpu and users else None,
    )
