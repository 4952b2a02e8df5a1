"""Becoming root on a device."""

import anyio

from ireebench_async.core.events import Reporter
from ireebench_async.device.lease import Lease
from ireebench_async.platforms.base import Platform, Root
from ireebench_async.support.tasks import background
from ireebench_async.transport.base import Transport

_SECONDS_WITHOUT_A_PROMPT = 1.5
_PROMPT_TIMEOUT = 25.0  # Magisk's prompt usually closes after 10 s
_ALREADY_ROOT = Root("already root", "sh -c")


async def find_root(
    transport: Transport, platform: Platform, lease: Lease, report: Reporter
) -> Root | None:
    async def wait_aloud() -> None:
        await anyio.sleep(_SECONDS_WITHOUT_A_PROMPT)
        report.warn(platform.root_prompt)
        await lease.keep_alive()

    with anyio.move_on_after(_PROMPT_TIMEOUT):
        async with background(wait_aloud):
            for way in (_ALREADY_ROOT, *platform.ways_to_root):
                done = await transport.run(way.wrap("id -u"))
                if done.text.split()[-1:] == ["0"]:
                    return way
                if done.status in platform.root_refusals:
                    report.warn(platform.root_refusals[done.status])
                    break
    return None
