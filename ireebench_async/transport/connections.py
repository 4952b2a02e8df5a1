"""Makes each device's transport, sharing adb servers and ssh connections between them."""

from collections.abc import Iterable
from typing import Self

import anyio

from ireebench_async.core.device import Device
from ireebench_async.transport.adb import AdbTransport
from ireebench_async.transport.adb_server import AdbServer
from ireebench_async.transport.base import Transport
from ireebench_async.transport.local import LocalTransport
from ireebench_async.transport.relay import Relay
from ireebench_async.transport.ssh import SshTransport
from ireebench_async.transport.ssh_link import SshLink
from ireebench_async.transport.via import RemoteAdbServer

# The first ssh login keeps the controller busy for a quarter of a second. Given this long to send
# their probes first, the phones work meanwhile.
_PHONES_HEAD_START = 0.1


class Connections:
    def __init__(self, workstations: Iterable[Device] = ()) -> None:
        self._workstations = {device.name: device for device in workstations}
        self._links: dict[str, SshLink] = {}
        self._servers: dict[str | None, AdbServer] = {}
        self._relays: dict[str, Relay] = {}
        self._transports: list[Transport] = []
        self._first_login = 0.0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for transport in self._transports:
            transport.disconnect()
        for relay in self._relays.values():
            await relay.close()
        for link in self._links.values():
            link.close()
        with anyio.CancelScope(shield=True):
            await anyio.sleep(0.01)  # lets the goodbyes leave and local shells be reaped

    def _link(self, device: Device) -> SshLink:
        return self._links.setdefault(device.name, SshLink(device, lambda: self._first_login))

    def adb_server(self, via: str | None = None) -> AdbServer:
        """The server of the workstation named `via`, or else the controller's."""
        if via not in self._servers:
            self._servers[via] = self._new_adb_server(via)
        return self._servers[via]

    def _new_adb_server(self, via: str | None) -> AdbServer:
        if via is None:
            self._first_login = anyio.current_time() + _PHONES_HEAD_START
            return AdbServer()
        workstation = self._workstations[via]
        return RemoteAdbServer(self._link(workstation), workstation)

    def _relay_for_one_more(self, via: str) -> Relay:
        if via not in self._relays:
            workstation = self._workstations[via]
            self._relays[via] = Relay(self._new_transport(workstation), workstation)
        self._relays[via].phones += 1
        return self._relays[via]

    def transport(self, device: Device) -> Transport:
        """A new transport, not yet connected. It is disconnected when the block ends."""
        transport = self._new_transport(device)
        self._transports.append(transport)
        return transport

    def _new_transport(self, device: Device) -> Transport:
        if device.transport == "local":
            return LocalTransport(device.env)
        if device.transport == "adb":
            relay = self._relay_for_one_more(device.via).push if device.via else None
            return AdbTransport(self.adb_server(device.via), device.serial or "", device.env, relay)
        return SshTransport(self._link(device), device.env)
