"""Becoming root on a device without a prompt."""

import anyio

from ireebench_async.platforms.base import Platform, Root
from ireebench_async.transport.base import Transport

_PROMPT_TIMEOUT = 5.0  # a su that is waiting for a tap on the screen never answers
_ALREADY_ROOT = Root("already root", "sh -c")


async def find_root(transport: Transport, platform: Platform) -> Root | None:
    for way in (_ALREADY_ROOT, *platform.ways_to_root):
        with anyio.move_on_after(_PROMPT_TIMEOUT):
            done = await transport.run(way.wrap("id -u"))
            if done.text.split()[-1:] == ["0"]:
                return way
    return None
