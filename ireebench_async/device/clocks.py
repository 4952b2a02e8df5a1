"""Holding clocks, and knowing whether they are held."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.settings import Clock, Settings
from ireebench_async.core.text import cpu_list, integer
from ireebench_async.device.changes import Changes
from ireebench_async.device.lease import Lease
from ireebench_async.device.undo import Undo, current_value
from ireebench_async.hardware.clock_plan import (
    SUSTAINABLE_SHARE,
    Pin,
    clock_steps,
    cpu_pins,
    gpu_pins,
)
from ireebench_async.hardware.sysfs import CPU_CLOCK_FILES, GPU_CLOCK_FILES
from ireebench_async.platforms.base import Root
from ireebench_async.platforms.table import platform_of

SAG_SHARE = 0.95  # a clock below this share of its pin is not holding
IN_SYSFS = ""  # in `Held.gpus`, all the GPUs whose controls are files
_MAX_REFUSAL_CHARACTERS = 200


@dataclass
class Held:
    """The clocks that were set and read back. None is a clock that is held at an unknown rate."""

    cpus: dict[int, int | None] = field(default_factory=dict)  # kHz
    gpus: dict[str, int | None] = field(default_factory=dict)  # Hz, by `gpu_key`

    def holds_cpus(self, cpus: Iterable[int]) -> bool:
        return bool(self.cpus) and all(cpu in self.cpus for cpu in cpus)

    def gpu_key(self, gpu: Gpu) -> str:
        if gpu.backend == "cuda" and IN_SYSFS not in self.gpus:
            return gpu.card
        return IN_SYSFS


async def hold_clocks(
    changes: Changes, lease: Lease, profile: Profile, settings: Settings, report: Reporter
) -> Held:
    """Pin what the settings ask for. A clock that will not hold is a warning."""
    held = Held()
    if not (settings.pin_cpu or settings.pin_gpu):
        return held
    root = await changes.root()
    if root is None:
        advice = platform_of(profile).root_advice
        report.note("warning", f"no root, so clocks are not pinned. To pin them, {advice}")
        return held
    files = await changes.read([*CPU_CLOCK_FILES, *GPU_CLOCK_FILES])
    pinner = _Pinner(changes, lease, profile, report, root, files)
    if settings.pin_cpu:
        held.cpus = await pinner.pin_cpus(settings.pin_cpu)
    if settings.pin_gpu:
        held.gpus = await pinner.pin_gpus(settings.pin_gpu)
    return held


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


def nvidia_clock(steps: list[int], clock: Clock) -> int:
    top = max(steps)
    if clock == "top":
        return top
    return min(steps, key=lambda step: abs(step - top * SUSTAINABLE_SHARE))


@dataclass(frozen=True)
class _Pinner:
    changes: Changes
    lease: Lease
    profile: Profile
    report: Reporter
    root: Root
    files: Mapping[str, str]  # the controls, before any was written

    def _warn(self, text: str) -> None:
        self.report.note("warning", text)

    async def pin_cpus(self, clock: Clock) -> dict[int, int | None]:
        pins = cpu_pins(self.files, clock)
        if not pins:
            self._warn("it has no cpufreq controls, so CPU clocks are not pinned")
        return {cpu: pin.frequency for pin in await self._apply(pins) for cpu in pin.cpus}

    async def pin_gpus(self, clock: Clock) -> dict[str, int | None]:
        held: dict[str, int | None] = {}
        pins = gpu_pins(self.files, clock)
        if pins and await self._apply(pins) == pins:
            held[IN_SYSFS] = pins[0].frequency
        properties = self.profile.properties
        is_jetson = "tegra" in properties.get("compatible", "")  # whose controls are in sysfs
        if "nvidia-smi" in properties["programs"] and not is_jetson:
            cards = {gpu.card for gpu in self.profile.gpus if gpu.vendor == "nvidia"}
            for card in sorted(cards):
                megahertz = await self._lock_nvidia(card, clock)
                if megahertz:
                    held[card] = megahertz * 1_000_000
        elif not pins:
            self._warn("no GPU clock controls were found, so GPU clocks are not pinned")
        return held

    def _undo(self, path: str) -> Undo:
        return Undo("file", path, current_value(self.files[path]))

    async def _apply(self, pins: list[Pin]) -> list[Pin]:
        """Returns the pins that took."""
        # What could not be put back is not touched.
        writes = [write for pin in pins for write in pin.writes if self._undo(write.path).is_valid]
        if not writes:
            return []
        await self.changes.record([self._undo(write.path) for write in writes], dict(writes))
        read_back = await self.changes.write(self.root, writes)
        read_back |= await self.changes.read(f"{pin.folder}/*cur_freq" for pin in pins)

        trust_clock = platform_of(self.profile).reports_true_clock(self.profile)
        holding = []
        for pin in pins:
            name = f"CPU {cpu_list(pin.cpus)}" if pin.cpus else "the GPU"
            problems = pin_problems(pin, read_back, trust_clock=trust_clock)
            if problems:
                self._warn(f"{name} is not pinned: {'; '.join(problems)}")
                continue
            controls = ", ".join(f"{path}={read_back.get(path)}" for path, _ in pin.writes)
            self.report.note("debug", f"{name} is pinned: {controls}")
            holding.append(pin)
        return holding

    async def _lock_nvidia(self, card: str, clock: Clock) -> int | None:
        """Returns the clock in MHz, if the card took it."""
        undo = Undo("nvidia", card)
        if not undo.is_valid:
            return None
        nvidia_smi = f"timeout 8 nvidia-smi -i {card}"
        steps = await self._nvidia_steps(nvidia_smi)
        if not steps:
            self._warn(f"{card} is not pinned: nvidia-smi lists no clocks for it")
            return None
        megahertz = nvidia_clock(steps, clock)
        await self.changes.record([undo])
        lock = self.root.wrap(f"{nvidia_smi} -lgc {megahertz},{megahertz} 2>&1 && echo locked")
        reply = (await self.lease.guarded(f"{lock}; true")).split()
        if reply[-1:] != ["locked"]:
            self.changes.forget(undo)
            self._warn(f"{card} is not pinned: {' '.join(reply)[:_MAX_REFUSAL_CHARACTERS]}")
            return None
        # An idle GPU may rest below its lock, so each launch reads the clock back under load.
        return megahertz

    async def _nvidia_steps(self, nvidia_smi: str) -> list[int]:
        for query in ("--query-supported-clocks=graphics", "--query-gpu=clocks.max.graphics"):
            script = f"{nvidia_smi} {query} --format=csv,noheader,nounits; true"
            steps = clock_steps(await self.lease.guarded(script))
            if steps:
                return steps
        return []
