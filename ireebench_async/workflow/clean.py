"""Removing our own files from a device, and leaving its clocks as they once were."""

from shlex import quote

from ireebench_async.core.errors import DeviceBusy, DeviceError, DeviceLost
from ireebench_async.core.text import listed, plural, size
from ireebench_async.device.changes import Changes
from ireebench_async.device.lease import NoLease
from ireebench_async.device.store import work_folder
from ireebench_async.hardware.clock_plan import pinned_looking
from ireebench_async.hardware.sysfs import CPU_CLOCK_FILES, GPU_CLOCK_FILES
from ireebench_async.workflow.visit import Visit

# The store's identity does not match, and stays. Otherwise cleaning would lift a quarantine.
_BUNDLES = "store/" + "?" * 32


async def review_pins(visit: Visit, changes: Changes) -> dict[str, str]:
    """Say what was restored, and what looks pinned all the same. Returns the controls."""
    if changes.restored_clocks:
        controls = plural(changes.restored_clocks, "control")
        visit.say("clocks", "ok", f"restored {controls} that a sweep had left pinned")
    files = visit.profile.files | await changes.read([*CPU_CLOCK_FILES, *GPU_CLOCK_FILES])
    folders = pinned_looking(files)
    if folders and not changes.has_clocks_to_restore:
        visit.say(
            "clocks",
            "warning",
            f"pinned, and there is no record of the values before: {listed(folders)}. "
            "Unless that is meant, reboot it",
        )
    return files


async def _restore_without_lease(visit: Visit) -> None:
    lease = NoLease(visit.transport, visit.profile, "")
    changes = Changes(visit.transport, visit.profile, lease, visit.report, visit.originals)
    await changes.inherit((await lease.state()).undo)
    await changes.undo_all()
    await review_pins(visit, changes)


async def _clean_held(visit: Visit, script: str) -> str:
    async with visit.holding("clean") as session:
        usage = await session.lease.guarded(script)
        await review_pins(visit, session.changes)
    return usage


async def _clean_when_full(visit: Visit, script: str) -> str:
    """Nobody holds a lease, or this would have been DeviceBusy."""
    usage = await visit.transport.check(script, "cleaning")
    try:
        await _clean_held(visit, script)
    except (DeviceBusy, DeviceLost):
        raise
    except DeviceError as error:
        await _restore_without_lease(visit)
        visit.say("space", "warning", f"even without our files, {error}")
    return usage


async def clean(visit: Visit) -> None:
    folder = work_folder(visit.device, visit.profile)
    enter = f"cd {quote(folder)} 2>/dev/null || exit 0"
    script = f"{enter}; du -sk .; rm -rf tmp/* {_BUNDLES} {_BUNDLES}.*"
    try:
        usage = await _clean_held(visit, script)
    except (DeviceBusy, DeviceLost):
        raise
    except DeviceError:  # a full disk has no room for a lease
        usage = await _clean_when_full(visit, script)
    kilobytes = int(usage.split()[0]) if usage.strip() else 0
    visit.say("clean", "ok", f"removed {size(kilobytes * 1024)} from {folder}")
