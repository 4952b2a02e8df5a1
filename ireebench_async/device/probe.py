"""Learning what a machine is, in one round trip."""

from functools import cache

from ireebench_async.core.hardware import Profile
from ireebench_async.platforms.reply import HEADING, ProbeReply
from ireebench_async.platforms.table import PLATFORMS, recognise
from ireebench_async.support.scripts import Script
from ireebench_async.transport.base import Transport

_PROBE = Script(__file__, "probe.sh")
_TIMEOUT = 30.0


@cache
def probe_script() -> str:
    """The questions of every platform at once, since it is not yet known which this is."""
    scripts = [_PROBE.with_variables(heading=HEADING)]
    for platform in PLATFORMS.values():
        scripts += [script for script in platform.probe_scripts if script not in scripts]
    return "\n".join(scripts)


async def _ask(transport: Transport) -> bytes:
    done = await transport.run(probe_script(), timeout=_TIMEOUT)
    return done.stdout.replace(b"\0", b" ")  # a device tree's lists are split by NUL


async def probe_reply(transport: Transport) -> ProbeReply:
    return ProbeReply(await _ask(transport))


async def probe(transport: Transport) -> Profile:
    return parse_probe(await _ask(transport))


def parse_probe(output: bytes) -> Profile:
    reply = ProbeReply(output)
    return recognise(reply).read_profile(reply)
