"""A long-lived `sh` on a device, fed one script after another.

A launch then costs one round trip and one fork, where a new session costs a login. Scripts travel
on stdin, so no login shell ever parses them. Each ends with a random marker that carries its
status: no marker, no success.
"""

import secrets
from collections.abc import Awaitable, Callable, Iterable, Mapping
from shlex import quote
from typing import Literal, Protocol

from ireebench_async.core.errors import DeviceLost
from ireebench_async.support.process import Capture, Completed

Stream = Literal["stdout", "stderr"]
OnOutput = Callable[[Stream, bytes], None]
SHELL_MARK = "IREEBENCH_SHELL"  # the variable that holds `Transport.mark`

# Remote processes outlive their connection. Here `cat` sees the input end, and kills the group.
# adbd's hang-up is ignored, because mksh would pass it on and end that watcher first.
_SHELL_WITH_LIFELINE = 'trap "" HUP; { cat; kill -KILL 0; } | { sh; kill -KILL 0; }'
# Google Benchmark and Tracy take settings from the environment, which start-up files may have set.
_UNSET = (
    "BENCHMARK_FILTER BENCHMARK_LIST_TESTS BENCHMARK_DRY_RUN BENCHMARK_OUT BENCHMARK_PERF_COUNTERS "
    "BENCHMARK_REPORT_AGGREGATES_ONLY BENCHMARK_DISPLAY_AGGREGATES_ONLY "
    "TRACY_PORT TRACY_NO_EXIT CDPATH"
)


class Channel(Protocol):
    async def send(self, data: bytes) -> None: ...

    async def receive(self) -> tuple[Stream, bytes]:
        """The next output. Raises `DeviceLost` once there is no more."""

    def close(self) -> None: ...


def exports(env: Mapping[str, str]) -> str:
    return "".join(f"export {name}={quote(value)}\n" for name, value in env.items())


def words(argv: Iterable[object]) -> str:
    """A command whose arguments arrive as they are."""
    return " ".join(quote(str(word)) for word in argv)


def new_marker() -> str:
    """A word that no output holds by chance, and that a shell needs no quotes for."""
    return f"%{secrets.token_hex(8)}:"


class MarkedStream:
    """Separates a script's output from the marker line that ends it, however the bytes arrive."""

    def __init__(self, marker: bytes) -> None:
        self._marker = marker
        self._held = b""  # what may be the start of the marker line
        self.trailer: bytes | None = None  # the rest of that line, once it is whole

    def feed(self, data: bytes) -> bytes:
        """The bytes that are now known to be output."""
        if self.trailer is not None:
            return b""
        data = self._held + data
        output_end = data.find(self._marker)
        if output_end < 0:
            output_end = self._start_of_partial_marker(data)
        else:
            line_end = data.find(b"\n", output_end)
            if line_end >= 0:
                self.trailer = data[output_end + len(self._marker) : line_end]
        self._held = data[output_end:]
        return data[:output_end]

    def _start_of_partial_marker(self, data: bytes) -> int:
        """Where a marker that is cut short begins, or else the length of `data`."""
        # The marker's first byte occurs nowhere else in it, so only the last one can begin it.
        start = data.rfind(self._marker[:1], -len(self._marker))
        if start >= 0 and self._marker.startswith(data[start:]):
            return start
        return len(data)


class Shell:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._functions = ""  # as they were last defined
        self.close = channel.close

    @classmethod
    async def start(
        cls, open_channel: Callable[[str], Awaitable[Channel]], env: Mapping[str, str], mark: str
    ) -> "Shell":
        set_up = f"unset {_UNSET}; umask 022; export LC_ALL=C\n{exports(env)}:"
        shell = cls(await open_channel(f"export {SHELL_MARK}={mark}; {_SHELL_WITH_LIFELINE}"))
        try:
            # Whatever start-up files printed arrives before this marker, and is dropped.
            await shell._exchange(set_up, on_output=None)
        except BaseException:
            shell.close()
            raise
        return shell

    async def run(self, script: str, on_output: OnOutput | None, functions: str = "") -> Completed:
        # The subshell and eval keep `exit`, `cd` and syntax errors from reaching the shell itself.
        command = f"(eval {quote(script)}) </dev/null"
        if functions and functions != self._functions:
            self._functions = functions
            command = f"command eval {quote(functions)}; {command}"
        return await self._exchange(command, on_output)

    async def _exchange(self, command: str, on_output: OnOutput | None) -> Completed:
        marker = new_marker()
        request = f"{command}; echo {marker}$?; echo {marker} >&2\n"
        await self._channel.send(request.encode(errors="surrogateescape"))

        stdout = MarkedStream(marker.encode())
        stderr = MarkedStream(marker.encode())
        streams = {"stdout": stdout, "stderr": stderr}
        captures = {"stdout": Capture(), "stderr": Capture()}
        while stdout.trailer is None or stderr.trailer is None:
            name, data = await self._channel.receive()
            output = streams[name].feed(data)
            if output:
                captures[name].add(output)
                if on_output:
                    on_output(name, output)

        status = stdout.trailer.strip()
        if not status.isdigit():
            raise DeviceLost("the exit status arrived damaged")
        return Completed(int(status), captures["stdout"].value(), captures["stderr"].value())
