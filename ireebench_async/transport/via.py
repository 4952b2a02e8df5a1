"""Another workstation's adb server, through ssh.

Each adb socket is a TCP tunnel and not a session, so MaxSessions does not limit the phones.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, DeviceLost
from ireebench_async.transport.adb_server import AdbServer, AdbSocket
from ireebench_async.transport.ssh import SshTransport
from ireebench_async.transport.ssh_connection import Connection, TunnelRefused
from ireebench_async.transport.ssh_link import SshLink


class RemoteAdbServer(AdbServer):
    def __init__(self, link: SshLink, workstation: Device) -> None:
        super().__init__()
        self._link = link
        self._workstation = workstation

    async def _dial(self) -> AdbSocket:
        name = self._workstation.name
        try:
            connection = await self._link.connection()
        except DeviceError as error:
            # Of the same type, which says whether to try again.
            raise type(error)(f"its workstation {name}: {error}") from None
        if not connection.reports_refused_tunnels:
            await self._ask_through(connection)
        try:
            return AdbSocket(*await connection.tunnel(self._workstation.adb_port))
        except DeviceLost:
            raise DeviceLost(f"the ssh connection to its workstation {name} closed") from None
        except TunnelRefused as refusal:
            if refusal.is_forbidden:
                raise DeviceError(
                    f"{name} forbids tunnels. Set AllowTcpForwarding in its sshd_config"
                ) from None
            # An OSError, as from a local socket, has the caller start the server.
            raise ConnectionRefusedError(f"on {name}") from None

    async def _ask_through(self, connection: Connection) -> None:
        """A question in a tunnel of its own shows whether tunnels open."""
        with closing(AdbSocket(*await connection.tunnel(self._workstation.adb_port))) as trial:
            try:
                await trial.request("host:version")
            except DeviceLost:
                where = f"on {self._workstation.name}, unless its sshd forbids tunnels"
                raise ConnectionRefusedError(where) from None

    async def _start(self) -> None:
        shell = SshTransport(self._link, self._workstation.env)
        try:
            # adb's server makes a session of its own, and so outlives this shell.
            command = f"adb -P {self._workstation.adb_port} start-server"
            await shell.check(command, f"`adb start-server` on {self._workstation.name}")
        finally:
            shell.disconnect()

    @asynccontextmanager
    async def reach(self, port: int) -> AsyncIterator[int]:
        async with self._link.forward(port) as local_port:
            yield local_port
