"""A connection through the `ssh` program, for a host that asyncssh cannot log in to.

Each channel is an `ssh` that shares one master: the user's if it is alive, or else our own, so that
a key is touched only once.
"""

import asyncio
import shutil
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import anyio

from ireebench_async.core.errors import DeviceLost
from ireebench_async.core.text import excerpt, printable
from ireebench_async.support.process import Capture, run_program
from ireebench_async.support.tasks import background
from ireebench_async.transport.process_channel import ProcessChannel
from ireebench_async.transport.shell import MarkedStream, new_marker
from ireebench_async.transport.ssh_config import SshConfig
from ireebench_async.transport.ssh_connection import Connection, Tunnel

_LOGIN_SECONDS = 30  # someone may have to touch a key
_SESSION_SECONDS = 30
_RETRY_SECONDS = 0.2
# Whatever the user's settings say, a channel carries our bytes and does nothing else.
_OVERRIDES = {
    "batchmode": "yes",
    "clearallforwardings": "yes",
    "forwardagent": "no",
    "forwardx11": "no",
    "loglevel": "INFO",
    "permitlocalcommand": "no",
    "remotecommand": "none",
    "serveralivecountmax": "3",
    "serveraliveinterval": "3",
}
# An ssh before 8.7 refuses these, so each is given only to one that lists it.
_NEWER_OVERRIDES = {"forkafterauthentication": "no", "sessiontype": "default", "stdinnull": "no"}


class SshRefusal(Exception):
    """`ssh` ended before the command started. This holds what it said."""


async def has_live_master(config: SshConfig) -> bool:
    if not config.get("controlpath"):
        return False
    done = await run_program(config.command("-O", "check"), timeout=_LOGIN_SECONDS)
    return not done.status


def _overrides(config: SshConfig) -> list[str]:
    newer = {name: value for name, value in _NEWER_OVERRIDES.items() if name in config.values}
    return ["-T", *(f"-o{name}={value}" for name, value in (_OVERRIDES | newer).items())]


async def _start(ssh: Sequence[str], command: str) -> ProcessChannel:
    """Returns once the host runs it. The command must not print before it is sent something."""
    marker = new_marker()
    channel = await ProcessChannel.start(*ssh, f"echo x{marker}; {command}")
    greeting = MarkedStream(marker.encode())
    complaints = Capture()
    try:
        while greeting.trailer is None:
            stream, data = await channel.receive()
            if stream == "stdout":
                greeting.feed(data)
            else:
                complaints.add(data)
    except BaseException as error:
        channel.close()
        if isinstance(error, DeviceLost):
            raise SshRefusal(printable(complaints.value())) from None
        raise
    return channel


class SshProgram(Connection):
    reports_refused_tunnels = False

    def __init__(self, config: SshConfig) -> None:
        self._config = config
        self._flags = _overrides(config)
        self._folder: str | None = None  # of our own master's socket
        self._anchor: ProcessChannel | None = None
        self._tunnels: list[subprocess.Popen[bytes]] = []

    async def log_in(self) -> None:
        """Raises `SshRefusal`."""
        role = ["-oControlMaster=no"]
        if not await has_live_master(self._config):
            self._folder = tempfile.mkdtemp(prefix="ireebench-")
            self._flags += ["-S", f"{self._folder}/ssh"]
            role = ["-oControlMaster=yes", "-oControlPersist=no"]
        try:
            # Its `cat` ends with our end of the pipe, so no master of ours outlives us.
            with anyio.move_on_after(_LOGIN_SECONDS):
                self._anchor = await _start(self._config.command(*role, *self._flags), "cat")
                return
            raise SshRefusal("no answer")
        except BaseException:
            self.close()
            raise

    def is_closed(self) -> bool:
        return not self._anchor or self._anchor.has_exited

    def _client(self, *flags: str) -> list[str]:
        return self._config.command("-oControlMaster=no", *self._flags, *flags)

    async def open(self, command: str) -> ProcessChannel:
        """Beyond MaxSessions, ssh logs in anew by itself. If it cannot, a session is waited for."""
        with anyio.move_on_after(_SESSION_SECONDS):
            while True:
                try:
                    return await _start(self._client(), command)
                except SshRefusal as refusal:
                    if "Session open refused" not in str(refusal):
                        why = excerpt(str(refusal))
                        raise DeviceLost(f"the ssh connection closed ({why})") from None
                await anyio.sleep(_RETRY_SECONDS)
        raise DeviceLost(f"sshd opened no session for {_SESSION_SECONDS} s. Check its MaxSessions")

    def _join(self, near_end: socket.socket, port: int) -> None:
        """Has ssh carry this socket's bytes to the port. A refusal shows only as its closing."""
        self._tunnels = [tunnel for tunnel in self._tunnels if tunnel.poll() is None]
        with near_end:
            tunnel = subprocess.Popen(
                self._client("-W", f"127.0.0.1:{port}"),
                stdin=near_end.fileno(),
                stdout=near_end.fileno(),
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._tunnels.append(tunnel)

    async def tunnel(self, port: int) -> Tunnel:
        ours, theirs = socket.socketpair()
        self._join(theirs, port)
        return Tunnel(*await asyncio.open_connection(sock=ours))

    @asynccontextmanager
    async def forward(self, port: int) -> AsyncIterator[int]:
        async def serve() -> None:
            while True:
                caller, _ = await asyncio.get_running_loop().sock_accept(listener)
                self._join(caller, port)

        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setblocking(False)
            async with background(serve):
                yield listener.getsockname()[1]

    def close(self) -> None:
        """A master of the user's goes on."""
        for tunnel in self._tunnels:
            tunnel.kill()
            tunnel.wait()
        if self._anchor:
            self._anchor.close()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
