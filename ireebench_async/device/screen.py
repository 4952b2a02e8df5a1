"""A phone's screen is off while it measures: a lit one adds heat and wakes other work."""

from ireebench_async.device.session import Session
from ireebench_async.device.undo import Undo


async def turn_screen_off(session: Session) -> None:
    """Does nothing on a platform that has no screen."""
    screen = session.platform.screen
    if screen is None:
        return
    if screen.lit in await session.lease.guarded(f"{screen.query}; true"):
        await session.changes.record([Undo("screen")])
        await session.lease.guarded(f"{screen.turn_off}; true")
