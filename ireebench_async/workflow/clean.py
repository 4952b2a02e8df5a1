"""Removing our own files from a device."""

from shlex import quote

from ireebench_async.core.errors import DeviceBusy, DeviceError, DeviceLost
from ireebench_async.core.text import size
from ireebench_async.device.store import work_folder
from ireebench_async.workflow.visit import Visit

# The store's identity does not match, and stays. Otherwise cleaning would lift a quarantine.
_BUNDLES = "store/" + "?" * 32


async def clean(visit: Visit) -> None:
    folder = work_folder(visit.device, visit.profile)
    enter = f"cd {quote(folder)} 2>/dev/null || exit 0"
    script = f"{enter}; du -sk .; rm -rf tmp/* {_BUNDLES} {_BUNDLES}.*"
    try:
        async with visit.holding("clean") as session:
            usage = await session.lease.guarded(script)
    except (DeviceBusy, DeviceLost):
        raise
    except DeviceError:
        # A full disk has no room for a lease. Nobody holds one, or this would be DeviceBusy.
        usage = await visit.transport.check(script, "cleaning")
    kilobytes = int(usage.split()[0]) if usage.strip() else 0
    visit.say("clean", "ok", f"removed {size(kilobytes * 1024)} from {folder}")
