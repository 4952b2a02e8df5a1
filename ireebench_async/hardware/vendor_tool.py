"""Asking a vendor's tool. One that fails or hangs costs only what it would have told."""

import anyio

from ireebench_async.core.events import Reporter
from ireebench_async.transport.base import Transport

TOOL_TIMEOUT = 8.0


async def ask_tool(transport: Transport, command: str, report: Reporter) -> str | None:
    """A vendor tool's output: empty if it failed, None if it hung."""
    with anyio.move_on_after(TOOL_TIMEOUT):
        done = await transport.run(command)
        if done.status:
            report.note("debug", f"`{command}` {done.problem}")
            return ""
        return done.text
    report.note("warning", f"`{command.split()[0]}` did not answer within {TOOL_TIMEOUT:g} s")
    return None
