"""Files for the phones on another workstation. Each goes there once, and its adb pushes it."""

import posixpath
import secrets
from collections import Counter
from pathlib import Path

import anyio

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, DeviceLost
from ireebench_async.support import log
from ireebench_async.support.scripts import Script
from ireebench_async.support.tasks import cleanup
from ireebench_async.transport.base import Transport
from ireebench_async.transport.shell import words

_SMALLEST_BYTES = 128 << 10  # below that, the tunnel is quicker than starting adb
_FOLDER = "ireebench-relay"
_OPEN = Script(__file__, "relay_open.sh")
_CLOSING_SECONDS = 1.0


class Relay:
    """Where it cannot help, as without `adb` or without room, the file goes through the tunnel."""

    def __init__(self, shell: Transport, workstation: Device) -> None:
        self._shell = shell
        self._workstation = workstation
        self.phones = 0
        self._folder: str | None = None
        self._is_usable = True
        self._copies: dict[Path, tuple[str, int]] = {}  # each one's path there, and its size
        self._readers: Counter[Path] = Counter()
        self._lock = anyio.Lock()

    async def push(self, source: Path, serial: str, destination: str) -> bool:
        """The store checks what arrives, since `adb push` may exit with 0 when a phone dies."""
        if self.phones < 2 or source.stat().st_size < _SMALLEST_BYTES:
            return False
        self._readers[source] += 1
        try:
            async with self._lock:
                copy = await self._copy_of(source)
            if not copy:
                return False
            adb = ["adb", "-P", self._workstation.adb_port, "-s", serial]
            done = await self._shell.run(words([*adb, "push", copy, destination]), timeout=None)
        finally:
            self._readers[source] -= 1
        if done.status:
            self._copies.pop(source, None)  # it may have been removed there
        return not done.status

    async def _copy_of(self, source: Path) -> str | None:
        if self._is_usable and source not in self._copies:
            size = source.stat().st_size
            try:
                path = f"{await self._own_folder()}/{secrets.token_hex(8)}"
                await self._make_room(size)
                await self._shell.put(source, path)
                self._copies[source] = (path, size)
            except DeviceLost:
                if self._folder:
                    raise
                self._is_usable = False  # its account may allow nothing but tunnels
            except DeviceError as error:
                log.debug("no relay", why=str(error))
                self._is_usable = False
        if source not in self._copies:
            return None
        return self._copies[source][0]

    async def _own_folder(self) -> str:
        """It also removes those that killed sweeps have left."""
        if not self._folder:
            parent = posixpath.join(self._workstation.workdir or ".cache", _FOLDER)
            script = _OPEN.with_variables(
                parent=parent.removeprefix("~/"), name=secrets.token_hex(8)
            )
            self._folder = (await self._shell.check(script, "making a folder")).removesuffix("\n")
        return self._folder

    async def _make_room(self, needed: int) -> None:
        if (
            sum(size for _, size in self._copies.values()) + needed
            <= self._workstation.store_limit_mb << 20
        ):
            return
        idle = [source for source in self._copies if not self._readers[source]]
        await self._shell.run(
            words(["rm", "-f", *(self._copies.pop(source)[0] for source in idle)])
        )

    async def close(self) -> None:
        if self._folder:
            with cleanup(_CLOSING_SECONDS):
                await self._shell.run(words(["rm", "-rf", self._folder]))
        self._shell.disconnect()
