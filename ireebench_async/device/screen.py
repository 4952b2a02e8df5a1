"""A phone's screen is off while it measures: a lit one adds heat and wakes other work."""

import re

import anyio

from ireebench_async.core.result import ScreenState
from ireebench_async.device.session import Session
from ireebench_async.device.undo import Undo
from ireebench_async.platforms.base import Screen

_READINGS = 4  # it takes a moment to go dark
_POLL_SECONDS = 0.3


async def settle_screen(session: Session) -> ScreenState:
    """Turns it off, unless the device says to keep it. Returns its state, where that is known."""
    screen = session.platform.screen
    if screen is None:
        return None
    state = await _state(session, screen)
    if state is None or session.device.screen == "keep":
        return state
    if session.device.is_on_network_adb and not await _keep_awake(session, screen):
        consequence = "its screen stays on" if state == "on" else "it may fall asleep"
        session.report.warn(f"it has no wake lock for adb over a network, so {consequence}")
        return state
    if state == "on":
        return await _turn_off(session, screen)
    return state


async def _state(session: Session, screen: Screen) -> ScreenState:
    said = await session.lease.guarded(f"{screen.query}; true")
    if re.search(screen.lit, said):
        return "on"
    return "off" if re.search(screen.dark, said) else None


async def _keep_awake(session: Session, screen: Screen) -> bool:
    await session.changes.record([Undo("wake_lock")])
    said = await session.lease.guarded(f"{screen.keep_awake} 2>&1; true")
    if re.search(screen.no_wake_lock, said):
        session.changes.forget(Undo("wake_lock"))
        return False
    return True


async def _turn_off(session: Session, screen: Screen) -> ScreenState:
    """A phone may refuse, and still give status 0."""
    await session.changes.record([Undo("screen")])
    for command in screen.ways_off:
        await session.lease.guarded(f"{command}; true")
        for _ in range(_READINGS):
            state = await _state(session, screen)
            if state != "on":
                return state
            await anyio.sleep(_POLL_SECONDS)
    session.report.warn(f"its screen would not turn off, which changes results. {screen.advice}")
    return "on"
