"""Turns a protocol's callbacks into `await receive()`, with back-pressure."""

from collections import deque
from collections.abc import Callable

from ireebench_async.core.errors import DeviceLost
from ireebench_async.support.tasks import Signal
from ireebench_async.transport.shell import Stream

_HIGH_WATER_BYTES = 1 << 20


class Inbox:
    def __init__(self, set_reading: Callable[[bool], None]) -> None:
        self._set_reading = set_reading
        self._chunks: deque[tuple[Stream, bytes]] = deque()
        self._size = 0
        self._paused = False
        self._changed = Signal()
        self.ended: str | None = None  # the first reason given

    def add(self, stream: Stream, data: bytes) -> None:
        self._chunks.append((stream, data))
        self._size += len(data)
        if self._size > _HIGH_WATER_BYTES and not self._paused:
            self._paused = True
            self._set_reading(False)
        self._changed.notify()

    def end(self, reason: str) -> None:
        self.ended = self.ended or reason
        self._changed.notify()

    async def receive(self) -> tuple[Stream, bytes]:
        """The oldest chunk. What arrived before the end is still delivered."""
        while not self._chunks:
            if self.ended:
                raise DeviceLost(self.ended)
            if self._paused:
                self._paused = False
                self._set_reading(True)
            else:
                await self._changed.wait()
        stream, data = self._chunks.popleft()
        self._size -= len(data)
        return stream, data
