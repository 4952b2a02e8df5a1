"""A long-lived `sh` on a device, fed one script after another.

A launch then costs one round trip and one fork, where a new session costs a login. Scripts travel on
stdin, so no login shell ever parses them. Each ends with a random marker that carries its status: no
marker, no success.
"""

import secrets
from collections.abc import Awaitable, Callable, Iterable, Mapping
from shlex import quote
from typing import Literal, Protocol

from ireebench_async.core.errors import DeviceLost
from ireebench_async.support.process import Capture, Completed

Stream = Literal["stdout", "stderr"]
SHELL_MARK = "IREEBENCH_SHELL"
OnOutput = Callable[[Stream, bytes], None]

# Remote processes outlive their connection. Here `cat` sees the input end, and kills the group.
# adbd's hang-up is ignored, because mksh would pass it on and end that watcher first.
_SHELL_WITH_LIFELINE = 'trap "" HUP; { cat; kill -KILL 0; } | { sh; kill -KILL 0; }'
# Google Benchmark and Tracy take settings from the environment, which start-up files may have set.
_UNSET = (
    "BENCHMARK_FILTER BENCHMARK_LIST_TESTS BENCHMARK_DRY_RUN BENCHMARK_OUT BENCHMARK_PERF_COUNTERS "
    "BENCHMARK_REPORT_AGGREGATES_ONLY BENCHMARK_DISPLAY_AGGREGATES_ONLY TRACY_PORT TRACY_NO_EXIT CDPATH"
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


class MarkedStream:
    """Separates a script's output from the marker line that ends it, however the bytes are split."""

    def __init__(self, marker: bytes) -> None:
        self._marker, self._held = marker, b""
        self.trailer: bytes | None = None

    def feed(self, data: bytes) -> bytes:
        if self.trailer is not None:
            return b""
        data = self._held + data
        at = data.find(self._marker)
        if at < 0:
            # The marker's first byte occurs nowhere else in it, so only the last one can begin it.
            at = data.rfind(self._marker[:1], -len(self._marker))
            if at < 0 or not self._marker.startswith(data[at:]):
                at = len(data)
        elif (end := data.find(b"\n", at)) >= 0:
            self.trailer = data[at + len(self._marker) : end]
        self._held = data[at:]
        return data[:at]


class Shell:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.close = channel.close

    @classmethod
    async def start(
        cls, open_channel: Callable[[str], Awaitable[Channel]], env: Mapping[str, str], mark: str
    ) -> "Shell":
        shell = cls(await open_channel(f"export {SHELL_MARK}={mark}; {_SHELL_WITH_LIFELINE}"))
        try:
            # Whatever start-up files printed arrives before this marker, and is dropped.
            await shell._exchange(
                f"unset {_UNSET}; umask 022; export LC_ALL=C\n{exports(env)}:", None
            )
        except BaseException:
            shell.close()
            raise
        return shell

    async def run(self, script: str, on_output: OnOutput | None) -> Completed:
        # The subshell and eval keep `exit`, `cd` and syntax errors from reaching the shell itself.
        return await self._exchange(f"(eval {quote(script)}) </dev/null", on_output)

    async def _exchange(self, command: str, on_output: OnOutput | None) -> Completed:
        marker = f"%{secrets.token_hex(8)}:"
        streams = {
            name: (MarkedStream(marker.encode()), Capture()) for name in ("stdout", "stderr")
        }
        request = f"{command}; echo {marker}$?; echo {marker} >&2\n"
        await self._channel.send(request.encode(errors="surrogateescape"))
        while any(stream.trailer is None for stream, _ in streams.values()):
            name, data = await self._channel.receive()
            stream, capture = streams[name]
            if output := stream.feed(data):
                capture.add(output)
                if on_output:
                    on_output(name, output)
        status = (streams["stdout"][0].trailer or b"").strip()
        if not status.isdigit():
            raise DeviceLost("the exit status arrived damaged")
        return Completed(int(status), streams["stdout"][1].value(), streams["stderr"][1].value())
