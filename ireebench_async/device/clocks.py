"""Holding clocks, and knowing whether they are held."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import anyio

from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.settings import Clock, Settings
from ireebench_async.core.text import cpu_list, integer
from ireebench_async.device.changes import Changes
from ireebench_async.device.cores import keep_cores_awake
from ireebench_async.device.lease import Lease
from ireebench_async.device.nvidia_clocks import NvidiaLocker
from ireebench_async.device.undo import Undo, current_value
from ireebench_async.hardware.caps import SAG_SHARE
from ireebench_async.hardware.clock_plan import (
    Pin,
    cpu_pins,
    gpu_pins,
    is_in_sysfs,
    tunable_patterns,
    uncapped,
)
from ireebench_async.hardware.sysfs import CPU_CLOCK_FILES, GPU_CLOCK_FILES
from ireebench_async.platforms.base import Root
from ireebench_async.platforms.table import platform_of

_BOOST_READINGS = 4  # a touch or a key raises the lower limits for a second or two
_BOOST_POLL_SECONDS = 0.5


@dataclass
class Held:
    """The clocks that were set and read back. None is a clock that is held at an unknown rate."""

    cpus: dict[int, int | None] = field(default_factory=dict)  # kHz
    gpus: dict[Gpu, int | None] = field(default_factory=dict)  # Hz
    root: Root | None = None
    files: Mapping[str, str] = field(default_factory=dict)  # the controls, as root saw them

    def holds_cpus(self, cpus: Iterable[int]) -> bool:
        return bool(self.cpus) and all(cpu in self.cpus for cpu in cpus)


async def hold_clocks(
    changes: Changes, lease: Lease, profile: Profile, settings: Settings, report: Reporter
) -> Held:
    """Pin what the settings ask for. A clock that will not hold is a warning."""
    if not (settings.pin_cpu or settings.pin_gpu):
        return Held()
    root = await changes.root()
    platform = platform_of(profile)
    if root is None:
        report.warn(f"no root, so clocks are not pinned. To pin them, {platform.root_advice}")
        return Held()
    files = await changes.read([*CPU_CLOCK_FILES, *GPU_CLOCK_FILES])
    originals = await _lasting_values(changes, files) if platform.limits_come_and_go else files
    held = Held(root=root, files=files)
    pinner = _Pinner(changes, lease, profile, report, root, files, originals)
    if settings.pin_cpu:
        await keep_cores_awake(changes, root)
        held.cpus = await pinner.pin_cpus(settings.pin_cpu)
    if settings.pin_gpu:
        held.gpus = await pinner.pin_gpus(settings.pin_gpu)
    return held


async def _lasting_values(changes: Changes, files: Mapping[str, str]) -> dict[str, str]:
    """Without the caps and boosts of the moment. Written back as they read, those would stay."""
    values = dict(files)
    for path, text in files.items():
        limit = integer(text)
        if limit and path.endswith(("/scaling_max_freq", "/max_freq")):
            values[path] = str(uncapped(files, posixpath.dirname(path), limit))
    raised = [path for path in files if _is_raised_minimum(files, path)]
    if not raised:
        return values
    for _ in range(_BOOST_READINGS):
        await anyio.sleep(_BOOST_POLL_SECONDS)
        for path, text in (await changes.read(raised)).items():
            if text.isdecimal():
                values[path] = min(values[path], text, key=int)
    return values


def _is_raised_minimum(files: Mapping[str, str], path: str) -> bool:
    lowest = integer(files.get(f"{posixpath.dirname(path)}/cpuinfo_min_freq"))
    if not path.endswith("/scaling_min_freq") or lowest is None:
        return False
    return (integer(files[path]) or 0) > lowest


def pin_problems(pin: Pin, read_back: Mapping[str, str], *, trust_clock: bool) -> list[str]:
    """Why a pin did not take, from what its files hold after the writes."""
    problems = [
        f"{path} reads '{read_back.get(path, '')}' after writing '{value}'"
        for path, value in pin.writes
        if read_back.get(path) != value and path not in pin.optional
    ]
    real = integer(read_back.get(f"{pin.folder}/cpuinfo_cur_freq"))
    if trust_clock and pin.frequency and real and real < pin.frequency * SAG_SHARE:
        problems.append(f"it runs at {real} kHz and not {pin.frequency}")
    return problems


@dataclass(frozen=True)
class _Pinner:
    changes: Changes
    lease: Lease
    profile: Profile
    report: Reporter
    root: Root
    files: Mapping[str, str]  # the controls, before any was written
    originals: Mapping[str, str]  # what each is to be given back

    @property
    def _has_true_clock(self) -> bool:
        return platform_of(self.profile).reports_true_clock(self.profile)

    async def pin_cpus(self, clock: Clock) -> dict[int, int | None]:
        """By the limits alone where a reading can show that they hold, and else by the governor."""
        pins = cpu_pins(self.files, clock, by_governor=True)
        if not pins:
            self.report.warn("it has no cpufreq controls, so CPU clocks are not pinned")
        holding = []
        if self._has_true_clock:
            problems = await self._apply(cpu_pins(self.files, clock))
            holding = self._holding({pin: own for pin, own in problems.items() if not own})
        left = [pin for pin in pins if pin.cpus not in {each.cpus for each in holding}]
        holding += self._holding(await self._apply(left))
        return {cpu: pin.frequency for pin in holding for cpu in pin.cpus}

    async def pin_gpus(self, clock: Clock) -> dict[Gpu, int | None]:
        profile = self.profile
        pins = gpu_pins(self.files, clock)
        holding = set(self._holding(await self._apply(pins)))
        on_chip = [gpu for gpu in profile.gpus if is_in_sysfs(gpu, profile)]
        amd = [gpu for gpu in profile.gpus if gpu.vendor == "amd"]
        held: dict[Gpu, int | None] = {}
        for gpus, is_amd in ((on_chip, False), (amd, True)):
            # Nothing here says which control is which card's, so all of a kind must have taken.
            own = [pin for pin in pins if pin.is_amd == is_amd]
            if own and holding.issuperset(own):
                held |= dict.fromkeys(gpus, own[0].frequency)
        cards = [gpu for gpu in profile.gpus if gpu.vendor == "nvidia" and gpu not in on_chip]
        if not cards and not pins:
            self.report.warn("no GPU clock controls were found, so GPU clocks are not pinned")
        locker = NvidiaLocker(self.changes, self.lease, self.report, self.root)
        locks = {
            card: await locker.lock(card, clock) for card in sorted({gpu.card for gpu in cards})
        }
        return held | {gpu: locks[gpu.card] for gpu in cards if locks[gpu.card]}

    def _undo(self, path: str) -> Undo:
        return Undo("file", path, current_value(self.originals[path]))

    async def _apply(self, pins: list[Pin]) -> dict[Pin, list[str]]:
        """Returns why each did not take."""
        # What could not be put back is not touched.
        writes = [write for pin in pins for write in pin.writes if self._undo(write.path).is_valid]
        if not writes:
            return {}
        undos = await self.changes.tunables(self.root, tunable_patterns(self.files, pins))
        undos += [self._undo(write.path) for write in writes]
        await self.changes.record(undos, dict(writes))
        read_back = await self.changes.write(self.root, writes)
        read_back |= await self.changes.read(f"{pin.folder}/*cur_freq" for pin in pins)
        return {pin: pin_problems(pin, read_back, trust_clock=self._has_true_clock) for pin in pins}

    def _holding(self, problems: Mapping[Pin, list[str]]) -> list[Pin]:
        """Says how each pin went, and returns those that took."""
        for pin, own in problems.items():
            name = f"CPU {cpu_list(pin.cpus)}" if pin.cpus else "the GPU"
            if own:
                self.report.warn(f"{name} is not pinned: {'; '.join(own)}")
            else:
                controls = ", ".join(map("=".join, pin.writes))
                self.report.note("debug", f"{name} is pinned: {controls}")
        return [pin for pin, own in problems.items() if not own]
