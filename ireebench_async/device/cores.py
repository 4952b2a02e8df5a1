"""Cores that are online and still refuse work: those that core_ctl pauses, or a cpuset lacks."""

import re
from collections.abc import Iterable

from ireebench_async.core.errors import CoresRefused
from ireebench_async.core.hardware import Profile
from ireebench_async.core.text import cpu_list, cpu_mask
from ireebench_async.device.changes import Changes
from ireebench_async.device.undo import Undo
from ireebench_async.hardware.clock_plan import awake_writes
from ireebench_async.hardware.cpu import cpus_in
from ireebench_async.hardware.sysfs import CORE_CTL_FILES, CPU_CLOCK_FILES
from ireebench_async.platforms.base import Platform, Root
from ireebench_async.support.process import Completed
from ireebench_async.support.scripts import Script

ASLEEP = "asleep"  # the section that wake.sh prints at its deadline
_WAKE = Script(__file__, "wake.sh")
_WAKE_SECONDS = 4
_REFUSAL = re.compile(rb"(?m)^taskset: .*Invalid argument")
_STAYED_ASLEEP = re.compile(r"(?P<mask>[0-9a-f]+)(\s+Cpus_allowed_list:\s*(?P<allowed>\S+))?")
_ADVICE = "Try --cores mid"


def has_core_ctl(profile: Profile) -> bool:
    return any("/core_ctl/" in path for path in profile.files)


def wake_functions(platform: Platform) -> str:
    wake = _WAKE.with_variables(wake_seconds=_WAKE_SECONDS)
    return f"read_clock() {{ {platform.clock_script}; }}\n{wake}\n"


def wake_command(cpus: Iterable[int]) -> str:
    """Each by itself, since a mask is taken if any one of its cores is running."""
    return " ".join(["wake_cores", *(cpu_mask([cpu]) for cpu in cpus)])


def was_refused(done: Completed) -> bool:
    return bool(done.status and not done.stdout and _REFUSAL.search(done.stderr))


def refusal(section: bytes, cpus: tuple[int, ...], profile: Profile) -> CoresRefused:
    """`section` is empty if the cores woke each time, and were paused again before the tool."""
    said = _STAYED_ASLEEP.match(section.decode(errors="replace"))
    if not said:
        return CoresRefused(f"CPU {cpu_list(cpus)} is paused again and again. {_ADVICE}")
    cpu = int(said["mask"], 16).bit_length() - 1
    allowed = cpus_in(said["allowed"])
    if allowed and cpu not in allowed and profile.cpuset not in (None, "/"):
        return CoresRefused(
            f"CPU {cpu} is outside this shell's cpuset, {profile.cpuset}. "
            f"Try --cores {cpu_list(allowed)}"
        )
    return CoresRefused(
        f"CPU {cpu} is paused, and {_WAKE_SECONDS} s of load did not wake it. {_ADVICE}"
    )


async def keep_cores_awake(changes: Changes, root: Root) -> bool:
    """Until the changes are undone. False if there was nothing more to do."""
    files = await changes.read([*CORE_CTL_FILES, *CPU_CLOCK_FILES])
    writes = awake_writes(files)
    undos = [Undo("file", path, files[path]) for path, _ in writes]
    if not writes or not all(undo.is_valid for undo in undos):
        return False
    await changes.record(undos, dict(writes))
    read_back = await changes.write(root, writes)
    return any(read_back.get(path) == value for path, value in writes)
