"""A discrete GPU while it works: its clocks under load, and who else is on it."""

import re
from shlex import quote

from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.result import GpuReading
from ireebench_async.hardware.gpu_listings import number_in, nvidia_rows, rocm_cards

_NVIDIA_FIELDS = (
    "clocks.sm,clocks.mem,power.draw,temperature.gpu,utilization.gpu,clocks_throttle_reasons.active"
)
_IDLE = 0x1
_REASONS = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x20: "thermal",
    0x40: "hardware thermal",
    0x80: "power brake",
}
_BUSY_PERCENT = 10


def _tool(gpu: Gpu, profile: Profile) -> str | None:
    """The vendor's tool, aimed at this GPU."""
    programs = profile.properties.get("programs", "")
    if gpu.vendor == "nvidia" and "nvidia-smi" in programs:
        return f"nvidia-smi -i {quote(gpu.parent or gpu.uuid or str(gpu.index))}"
    return f"rocm-smi -d {gpu.index}" if gpu.vendor == "amd" and "rocm-smi" in programs else None


def sampler_script(gpu: Gpu, profile: Profile) -> str | None:
    """Prints readings until it is killed."""
    if not (tool := _tool(gpu, profile)):
        return None
    if gpu.vendor == "nvidia":
        return f"exec {tool} --query-gpu={_NVIDIA_FIELDS} --format=csv -lms 50"
    return f"while {tool} --showclocks --showpower --showtemp --showuse --json; do sleep 0.2; done"


def parse_samples(text: str, gpu: Gpu) -> GpuReading | None:
    samples: list[tuple[float | None, ...]] = []  # clock, memory clock, power, temperature, use
    masks: list[int] = []

    def first(row: dict[str, str], pattern: str) -> str:
        return next((value for key, value in row.items() if re.fullmatch(pattern, key)), "")

    if gpu.vendor == "nvidia":
        columns = (
            r"clocks\.(current\.)?sm",
            r"clocks\.(current\.)?mem(ory)?",
            r"power\.draw",
            r"temperature\.gpu",
            r"utilization\.gpu",
        )
        for row in nvidia_rows(text):
            mask = re.fullmatch(r"0x[0-9a-fA-F]+", first(row, r"clocks_\w+_reasons\.active"))
            masks.append(int(mask[0], 16) if mask else 0)
            samples.append(tuple(number_in(first(row, column)) for column in columns))
    else:
        columns = (
            "sclk clock speed:",
            "mclk clock speed:",
            r"(average|current).* power \(w\)",
            r"temperature \(sensor (edge|junction).*",
            r"gpu use \(%\)",
        )
        for document in re.split(r"(?m)^(?=\{)", text):
            if card := rocm_cards(document).get(gpu.index):
                masks.append(0)
                samples.append(tuple(number_in(first(card, column)) for column in columns))
    if not samples:
        return None
    loaded = [
        sample
        for sample, mask in zip(samples, masks, strict=True)
        if sample[4] and not mask & _IDLE
    ]

    def column(at: int, rows: list[tuple[float | None, ...]]) -> list[float]:
        return [value for row in rows if (value := row[at]) is not None]

    # A launch can be too short for any sample to show load. Its highest clock is then the nearest to the truth.
    clock, memory = (
        min(column(at, loaded), default=max(column(at, samples), default=None)) for at in (0, 1)
    )
    return GpuReading(
        clock_mhz=clock,
        memory_clock_mhz=memory,
        power_w=max(column(2, samples), default=None),
        temperature=max(column(3, samples), default=None),
        throttle_reasons=tuple(
            name for bit, name in _REASONS.items() if any(mask & bit for mask in masks)
        ),
    )


def users_script(gpu: Gpu, profile: Profile) -> str | None:
    """None for a MIG slice, whose card's other users cannot disturb it."""
    if gpu.parent or not (tool := _tool(gpu, profile)):
        return None
    if gpu.vendor == "nvidia":
        return f"{tool} --query-compute-apps=gpu_uuid,pid,process_name --format=csv"
    return f"{tool} --showuse --json"


def utilization_script(gpu: Gpu, profile: Profile) -> str | None:
    """Inside a container, other containers' processes are not listed, but their load shows."""
    tool = _tool(gpu, profile)
    return (
        f"{tool} --query-gpu=index,utilization.gpu --format=csv"
        if tool and gpu.vendor == "nvidia"
        else None
    )


def other_users(text: str, gpu: Gpu) -> str | None:
    """From either script's output, taken while none of our launches is on the GPU."""
    rows = nvidia_rows(text)
    processes = [
        row
        for row in rows
        if row.get("pid", "").isdigit() and gpu.uuid in (None, row.get("gpu_uuid", gpu.uuid))
    ]
    if processes:
        return ", ".join(
            f"{row.get('process_name', 'process')} (pid {row['pid']})" for row in processes
        )
    loads = [row.get("utilization.gpu") for row in rows if row.get("index") == str(gpu.index)]
    loads.append(rocm_cards(text).get(gpu.index, {}).get("gpu use (%)"))
    load = max(number_in(each) or 0 for each in loads)
    return f"something that keeps it {load:.0f}% busy" if load > _BUSY_PERCENT else None
