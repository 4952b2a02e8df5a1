"""Every platform."""

import sys

from ireebench_async.core.hardware import Profile
from ireebench_async.platforms.base import Platform
from ireebench_async.platforms.reply import ProbeReply
from ireebench_async.support.tables import load_table

_MODULES = (
    "android",
    "linux",
    "macos",
)
PLATFORMS: dict[str, Platform] = load_table(__package__, "PLATFORM", _MODULES)

# What a device behind adb is taken for, by a command that does not probe it.
ADB_PLATFORM = PLATFORMS["android"]
# What a machine is taken for when no platform recognises it.
_FALLBACK = PLATFORMS["linux"]


def platform_of(profile: Profile) -> Platform:
    return PLATFORMS[profile.platform]


def recognise(reply: ProbeReply) -> Platform:
    for platform in PLATFORMS.values():
        if platform.recognises(reply):
            return platform
    return _FALLBACK


def controller_platform() -> Platform:
    """That of the machine that ireebench itself runs on."""
    for platform in PLATFORMS.values():
        if platform.sys_platform == sys.platform:
            return platform
    return _FALLBACK
