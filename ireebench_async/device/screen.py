"""A phone's screen is off while it measures: a lit one adds heat and wakes other work."""

from ireebench_async.device.changes import Changes, Undo
from ireebench_async.device.lease import Lease


async def turn_screen_off(changes: Changes, lease: Lease) -> None:
    if "mWakefulness=Awake" in await lease.guarded("dumpsys power 2>/dev/null; true"):
        await changes.record([Undo("screen")])
        await lease.guarded("input keyevent KEYCODE_SLEEP; true")
