"""Turns a protocol's `pause_writing` and `resume_writing` into `await drained()`."""

from ireebench_async.support.tasks import Signal


class Outflow:
    """The back-pressure on what a channel sends. `Inbox` has that on what it receives."""

    def __init__(self) -> None:
        self._is_paused = False
        self._has_ended = False
        self._changed = Signal()

    def pause(self) -> None:
        self._is_paused = True

    def resume(self) -> None:
        self._is_paused = False
        self._changed.notify()

    def end(self) -> None:
        self._has_ended = True
        self._changed.notify()

    async def drained(self) -> None:
        """Returns when more may be written, or when the channel has ended."""
        while self._is_paused and not self._has_ended:
            await self._changed.wait()
