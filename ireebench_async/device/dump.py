"""What ireebench reads from a device, as a file for a bug report. It names no device or person."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ireebench_async.core.errors import NewerFormat, UsageError
from ireebench_async.core.hardware import Gpu
from ireebench_async.device.probe import probe_reply
from ireebench_async.device.session import Session
from ireebench_async.hardware.cpu import CPU_ROOT
from ireebench_async.hardware.sysfs import (
    PROBED_FILES,
    THERMAL,
    parse_files,
    read_files_script,
)
from ireebench_async.hardware.vendor_tool import ask_tool
from ireebench_async.metrics.power.table import SOURCES
from ireebench_async.support.files import read_text

DUMP_FORMAT = 1
CPUINFO = "/proc/cpuinfo"
_FILES = (
    *(pattern for pattern in PROBED_FILES if pattern.startswith("/sys/")),
    *(pattern for source in SOURCES.values() for pattern in source.counters),
    f"{CPU_ROOT}/present",
    f"{CPU_ROOT}/cpufreq/policy*/*sched*/*",
    f"{THERMAL}/thermal_zone*/temp",
)
_PERSONAL_PROPERTY = re.compile(r"(?i)serial|imei|uuid|host|\bmac\b|_VISIBLE_DEVICES|^programs$")
_BUILDERS_NAME = re.compile(r"\beng\.[\w-]+")  # in the fingerprint of a home-made Android
_SHORTEST_NAME = 4  # a shorter one would be found in ordinary words
_REMOVED = "removed"


class Dump(Struct, frozen=True, kw_only=True):
    format: int = DUMP_FORMAT
    platform: str = "android"
    model: str = ""
    os_build: str = ""
    libc: str | None = None
    page_bytes: Annotated[int, Meta(gt=0)] | None = None
    root: str | None = None  # the way to it
    gpus: tuple[Gpu, ...] = ()
    properties: dict[str, str]
    files: dict[str, str]
    root_only: tuple[str, ...] = ()  # of the files
    services: dict[str, str] = {}


def _anonymous(text: str, names: Iterable[str]) -> str:
    for name in names:
        text = text.replace(name, _REMOVED)
    return _BUILDERS_NAME.sub(f"eng.{_REMOVED}", text)


async def _services(session: Session) -> dict[str, str]:
    services = {}
    for name, (command, pattern) in session.platform.dumped_services.items():
        said = await ask_tool(session.transport, command, session.report) or ""
        kept = (line for line in said.splitlines(keepends=True) if re.match(pattern, line.lstrip()))
        services[name] = "".join(kept)
    return services


async def take_dump(session: Session) -> Dump:
    """Only what is on a list is read, and names are then taken out of that."""
    profile = session.profile
    device = session.device
    own_names = (
        profile.properties.get("ro.serialno"),
        profile.hostname,
        device.serial,
        device.host,
    )
    names = [name for name in own_names if name and len(name) >= _SHORTEST_NAME]
    root = await session.changes.root()
    seen = parse_files((await session.transport.run(read_files_script(_FILES))).text)
    files = await session.changes.read(_FILES) | seen
    cpuinfo = (await probe_reply(session.transport)).text("cpuinfo")
    return Dump(
        platform=profile.platform,
        model=_anonymous(profile.model, names),
        os_build=_anonymous(profile.os_build, names),
        libc=profile.libc,
        page_bytes=profile.page_bytes,
        root=root.name if root else None,
        gpus=tuple(replace(gpu, uuid=None, parent=None, vulkan_path="") for gpu in profile.gpus),
        properties={
            key: _anonymous(value, names)
            for key, value in profile.properties.items()
            if not _PERSONAL_PROPERTY.search(key)
        },
        files={path: f"{text}\n" for path, text in (files | {CPUINFO: cpuinfo}).items()},
        root_only=tuple(path for path in files if path not in seen),
        services=await _services(session),
    )


class _Version(Struct):
    format: int = DUMP_FORMAT


def read_dump(path: Path) -> Dump:
    text = read_text(path)
    try:
        version = msgspec.json.decode(text, type=_Version).format
        if version > DUMP_FORMAT:
            raise NewerFormat(f"{path} has format", version, DUMP_FORMAT)
        return msgspec.json.decode(text, type=Dump)
    except msgspec.DecodeError as error:
        raise UsageError(f"{path}: not a file of `ireebench doctor --dump`: {error}.") from None
