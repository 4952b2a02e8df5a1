"""Programs on the controller: bounded output, a deadline, and no survivors."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream

from ireebench_async.core.text import excerpt
from ireebench_async.support.tasks import task_group

HEAD_BYTES = 128 << 10
TAIL_BYTES = 1 << 20
TIMED_OUT = -1000  # a status that no program can have
_SIGNAL_BASE = 128  # a shell reports death by signal N as this plus N
KILLED = _SIGNAL_BASE + signal.SIGKILL

# Ends the program's whole group when our end of its input closes, as it does if we are killed.
_LIFELINE = 'exec 3<&0 </dev/null; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-'


class Capture:
    """Keeps the start and the end of a stream, so that a flood cannot use up memory."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self.total = 0

    def add(self, data: bytes) -> None:
        self.total += len(data)
        self._kept += data
        # The tail may grow to twice its size, so that it is not moved for every chunk.
        if len(self._kept) > HEAD_BYTES + 2 * TAIL_BYTES:
            self._kept[HEAD_BYTES:-TAIL_BYTES] = b"\n[...]\n"

    def value(self) -> bytes:
        return bytes(self._kept)


@dataclass(frozen=True)
class Completed:
    status: int  # as a shell reports it: 128 + N after signal N
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace").replace("\r\n", "\n")

    @property
    def problem(self) -> str:
        """How it ended and what it said, to follow the program's name in a message."""
        ending = describe_status(self.status)
        said = excerpt(self.stderr) or excerpt(self.stdout)
        if said:
            return f"{ending}: {said}"
        return ending


def describe_status(status: int, names: Mapping[int, str] | None = None) -> str:
    """`names` are the signals of the machine where it ran, if that is not the controller."""
    if status == TIMED_OUT:
        return "did not finish in time"
    names = names or {number.value: number.name for number in signal.Signals}
    signal_number = status - _SIGNAL_BASE
    if signal_number in names:
        return f"was killed by {names[signal_number]}"
    return f"exited with status {status}"


def _as_shell_status(returncode: int) -> int:
    if returncode < 0:  # Python's way to report a signal
        return _SIGNAL_BASE - returncode
    return returncode


async def _drain(stream: ByteReceiveStream | None, into: Capture) -> None:
    assert stream
    async for data in stream:
        into.add(data)


async def run_program(
    argv: Sequence[str | Path],
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Completed:
    """Run a program to its end. Past the deadline its status is `TIMED_OUT`."""
    stdout = Capture()
    stderr = Capture()
    status = TIMED_OUT
    process = await anyio.open_process(
        ["/bin/sh", "-c", _LIFELINE, "ireebench", *map(str, argv)],
        stdin=subprocess.PIPE,
        cwd=cwd,
        env={**os.environ, **env} if env else None,
        start_new_session=True,
    )
    try:
        with anyio.move_on_after(timeout):
            async with task_group() as group:
                group.start_soon(_drain, process.stdout, stdout)
                group.start_soon(_drain, process.stderr, stderr)
            status = _as_shell_status(await process.wait())
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        with anyio.move_on_after(2, shield=True):
            await process.aclose()
    return Completed(status, stdout.value(), stderr.value())
