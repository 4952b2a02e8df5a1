"""Holding clocks, and knowing whether they are held."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.settings import Clock, Settings
from ireebench_async.core.text import cpu_list, integer
from ireebench_async.device.changes import Changes, Undo, current_value
from ireebench_async.device.lease import Lease
from ireebench_async.device.root import Root, how_to_get_root
from ireebench_async.hardware.clock_plan import Pin, cpu_pins, gpu_pins
from ireebench_async.hardware.sysfs import CPU_CLOCK_FILES, GPU_CLOCK_FILES

SAG_SHARE = 0.95  # a clock below this share of its pin is not holding


@dataclass
class Held:
    """The clocks that were set and read back."""

    cpus: dict[int, int | None] = field(default_factory=dict)  # CPU to kHz
    gpus: dict[str, int | None] = field(
        default_factory=dict
    )  # UUID, or "" for those in sysfs, to Hz

    def holds_cpus(self, cpus: Iterable[int]) -> bool:
        return bool(self.cpus) and all(cpu in self.cpus for cpu in cpus)

    def gpu_key(self, gpu: Gpu) -> str:
        return (
            (gpu.parent or gpu.uuid or str(gpu.index))
            if gpu.backend == "cuda" and "" not in self.gpus
            else ""
        )


async def hold_clocks(
    changes: Changes, lease: Lease, profile: Profile, settings: Settings, report: Reporter
) -> Held:
    held = Held()
    if not (settings.pin_cpu or settings.pin_gpu):
        return held
    if not (root := await changes.root()):
        report.note(
            "warning", f"no root, so clocks are not pinned. To pin them, {how_to_get_root(profile)}"
        )
        return held
    files = await changes.read([*CPU_CLOCK_FILES, *GPU_CLOCK_FILES])
    if settings.pin_cpu:
        pins = cpu_pins(files, settings.pin_cpu)
        if not pins:
            report.note("warning", "it has no cpufreq controls, so CPU clocks are not pinned")
        for pin in await _apply(pins, files, changes, root, profile, report):
            held.cpus |= dict.fromkeys(pin.cpus, pin.frequency)
    if settings.pin_gpu:
        pins = gpu_pins(files, settings.pin_gpu)
        cards = {
            gpu.parent or gpu.uuid or str(gpu.index)
            for gpu in profile.gpus
            if gpu.vendor == "nvidia"
        }
        if pins and len(await _apply(pins, files, changes, root, profile, report)) == len(pins):
            held.gpus[""] = pins[0].frequency
        if "nvidia-smi" in profile.properties["programs"] and "tegra" not in profile.properties.get(
            "compatible", ""
        ):
            for card in sorted(cards):
                if hertz := await _lock_nvidia(
                    card, settings.pin_gpu, changes, lease, root, report
                ):
                    held.gpus[card] = hertz
        elif not pins:
            report.note("warning", "no GPU clock controls were found, so GPU clocks are not pinned")
    return held


async def _apply(
    pins: list[Pin],
    files: dict[str, str],
    changes: Changes,
    root: Root,
    profile: Profile,
    report: Reporter,
) -> list[Pin]:
    """Returns the pins that took."""
    undos = {
        path: Undo("file", path, current_value(files[path]))
        for pin in pins
        for path, _ in pin.writes
    }
    # What could not be put back is not touched.
    writes = [write for pin in pins for write in pin.writes if undos[write[0]].is_valid]
    if not writes:
        return []
    await changes.record(undos[path] for path, _ in writes)
    found = await changes.write(root, writes)
    found |= await changes.read(f"{pin.folder}/*cur_freq" for pin in pins)
    holding = []
    for pin in pins:
        problems = [
            f"{path} reads '{found.get(path, '')}' after writing '{value}'"
            for path, value in pin.writes
            if found.get(path) != value and path not in pin.optional
        ]
        real = integer(found.get(f"{pin.folder}/cpuinfo_cur_freq"))
        if (
            pin.frequency
            and real
            and real < pin.frequency * SAG_SHARE
            and profile.reports_true_clock
        ):
            problems.append(f"it runs at {real} kHz and not {pin.frequency}")
        name = f"CPU {cpu_list(pin.cpus)}" if pin.cpus else "the GPU"
        if problems:
            report.note("warning", f"{name} is not pinned: {'; '.join(problems)}")
        else:
            report.note(
                "debug",
                f"{name} is pinned: " + ", ".join(f"{p}={found.get(p)}" for p, _ in pin.writes),
            )
            holding.append(pin)
    return holding


async def _lock_nvidia(
    card: str, clock: Clock, changes: Changes, lease: Lease, root: Root, report: Reporter
) -> int | None:
    undo = Undo("nvidia", card)
    if not undo.is_valid:
        return None
    smi = f"timeout 8 nvidia-smi -i {card}"

    async def query(what: str) -> list[int]:
        reply = await lease.guarded(f"{smi} {what} --format=csv,noheader,nounits; true")
        return sorted({number for word in reply.split() if (number := integer(word))})

    steps = await query("--query-supported-clocks=graphics") or await query(
        "--query-gpu=clocks.max.graphics"
    )
    if not steps:
        report.note("warning", f"{card} is not pinned: nvidia-smi lists no clocks for it")
        return None
    wanted = (
        steps[-1] if clock == "top" else min(steps, key=lambda step: abs(step - steps[-1] * 0.7))
    )
    await changes.record([undo])
    reply = await lease.guarded(
        root.wrap(f"{smi} -lgc {wanted},{wanted} 2>&1 && echo locked") + "; true"
    )
    if reply.split()[-1:] != ["locked"]:
        changes.forget(undo)
        report.note("warning", f"{card} is not pinned: {' '.join(reply.split())[:200]}")
        return None
    # An idle GPU may rest below its lock, so each launch reads the clock back under load.
    return wanted * 1_000_000
