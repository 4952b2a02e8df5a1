"""A discrete GPU while it works: its clocks under load, and who else is on it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from shlex import quote

from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.result import GpuReading
from ireebench_async.hardware.gpu_listings import hexadecimal, number_in, nvidia_rows, rocm_cards
from ireebench_async.instruments.base import Fragments, Instrument, Observation, Placement

_NVIDIA_FIELDS = (
    "clocks.sm,clocks.mem,power.draw,temperature.gpu,utilization.gpu,clocks_throttle_reasons.active"
)
_NVIDIA_SAMPLE = f"--query-gpu={_NVIDIA_FIELDS} --format=csv"
_AMD_SAMPLE = "--showclocks --showpower --showtemp --showuse --json"
# Bits of clocks_throttle_reasons.active
_IDLE = 0x1
_POWER_CAP = 0x4
_REASONS = {
    _POWER_CAP: "power cap",
    0x8: "hardware slowdown",
    0x20: "thermal",
    0x40: "hardware thermal",
    0x80: "power brake",
}
_MAX_SAMPLE_LINES = 4000
_SAMPLES_FILE = "gpu.$$"  # launches that run at the same time have different shells
_BEFORE_USERS = "@users"


class GpuWatch(Instrument):
    name = "gpu"

    def fragments(self, placement: Placement) -> Fragments | None:
        gpu = placement.gpu
        if gpu is None:
            return None
        tool = _vendor_tool(gpu, placement.profile)
        if tool is None:
            return None
        report = f"head -n {_MAX_SAMPLE_LINES} {_SAMPLES_FILE}; rm -f {_SAMPLES_FILE}"
        # AMD's tool tells only the load, and just after a launch that is our own.
        if gpu.vendor == "nvidia" and not gpu.parent:
            report += f"\necho {_BEFORE_USERS}; timeout 5 {_processes_script(tool)}"
        return Fragments(
            before=f"({_sampler_script(gpu, tool)}) >{_SAMPLES_FILE} 2>&1 & gpu_sampler=$!",
            after="kill $gpu_sampler",
            report=report,
        )

    def read(self, section: str, placement: Placement) -> Observation:
        if placement.gpu is None:
            return Observation()
        samples, _, users = section.partition(_BEFORE_USERS)
        reading = parse_samples(samples, placement.gpu)
        others = processes_on(placement.gpu, users)
        return Observation(gpu=reading, gpu_users=others, disturbance=throttling(reading))


def throttling(reading: GpuReading | None) -> str | None:
    if reading is None:
        return None
    # Running into the power cap is how a GPU normally finds its clock under a heavy load.
    reasons = [reason for reason in reading.throttle_reasons if reason != _REASONS[_POWER_CAP]]
    if not reasons:
        return None
    return f"the GPU was throttled ({', '.join(reasons)})"


def _vendor_tool(gpu: Gpu, profile: Profile) -> str | None:
    """The vendor's tool, aimed at this GPU."""
    programs = profile.properties.get("programs", "")
    if gpu.vendor == "nvidia" and "nvidia-smi" in programs:
        return f"nvidia-smi -i {quote(gpu.card)}"
    if gpu.vendor == "amd" and "rocm-smi" in programs:
        return f"rocm-smi -d {gpu.index}"
    return None


def _sampler_script(gpu: Gpu, tool: str) -> str:
    """Prints samples until it is killed."""
    if gpu.vendor == "nvidia":
        return f"exec {tool} {_NVIDIA_SAMPLE} -lms 50"
    return f"while {tool} {_AMD_SAMPLE}; do sleep 0.2; done"


def reading_script(gpu: Gpu, profile: Profile) -> str:
    """Prints one sample for `parse_samples`, where the vendor has a tool for that."""
    tool = _vendor_tool(gpu, profile)
    if tool is None:
        return ""
    if gpu.vendor == "nvidia":
        return f"timeout 10 {tool} {_NVIDIA_SAMPLE}"
    return f"timeout 10 {tool} {_AMD_SAMPLE}"


def _processes_script(nvidia_smi: str) -> str:
    return f"{nvidia_smi} --query-compute-apps=gpu_uuid,pid,process_name --format=csv"


def users_scripts(gpu: Gpu, profile: Profile) -> list[str]:
    """Commands whose output is for `processes_on` and `load_of`."""
    tool = _vendor_tool(gpu, profile)
    if tool is None or gpu.parent:  # the other users of its card cannot disturb a MIG slice
        return []
    if gpu.vendor != "nvidia":
        return [f"{tool} --showuse --json"]
    # Inside a container, other containers' processes are not listed, but their load shows.
    return [_processes_script(tool), f"{tool} --query-gpu=index,utilization.gpu --format=csv"]


def processes_on(gpu: Gpu, text: str) -> tuple[str, ...]:
    """From output that was taken while none of our launches was running."""
    return tuple(
        f"{row.get('process_name', 'process')} (pid {row['pid']})"
        for row in nvidia_rows(text)
        if _is_process_on(gpu, row)
    )


def load_of(gpu: Gpu, text: str) -> float | None:
    """In percent."""
    rows = (row for row in nvidia_rows(text) if row.get("index") == str(gpu.index))
    loads = [row.get("utilization.gpu") for row in rows]
    loads.append(rocm_cards(text).get(gpu.index, {}).get("gpu use (%)"))
    return _highest(map(number_in, loads))


def _is_process_on(gpu: Gpu, row: Mapping[str, str]) -> bool:
    if not row.get("pid", "").isdigit():
        return False
    return gpu.uuid is None or row.get("gpu_uuid", gpu.uuid) == gpu.uuid


@dataclass(frozen=True)
class _Sample:
    clock_mhz: float | None
    memory_clock_mhz: float | None
    power_w: float | None
    temperature: float | None
    percent_busy: float | None
    reason_bits: int = 0

    @property
    def is_loaded(self) -> bool:
        return bool(self.percent_busy) and not self.reason_bits & _IDLE


def parse_samples(text: str, gpu: Gpu) -> GpuReading | None:
    samples = _nvidia_samples(text) if gpu.vendor == "nvidia" else _amd_samples(text, gpu.index)
    if not samples:
        return None
    loaded = [sample for sample in samples if sample.is_loaded]
    return GpuReading(
        clock_mhz=_clock_under_load(
            [sample.clock_mhz for sample in loaded], [sample.clock_mhz for sample in samples]
        ),
        memory_clock_mhz=_clock_under_load(
            [sample.memory_clock_mhz for sample in loaded],
            [sample.memory_clock_mhz for sample in samples],
        ),
        power_w=_highest(sample.power_w for sample in samples),
        temperature=_highest(sample.temperature for sample in samples),
        throttle_reasons=_throttle_reasons(samples),
    )


def _clock_under_load(loaded: list[float | None], every: list[float | None]) -> float | None:
    # A launch can be too short for any sample to show load. Its highest clock is then the nearest
    # to the truth.
    return min((clock for clock in loaded if clock is not None), default=_highest(every))


def _highest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _throttle_reasons(samples: list[_Sample]) -> tuple[str, ...]:
    bits = 0
    for sample in samples:
        bits |= sample.reason_bits
    return tuple(name for bit, name in _REASONS.items() if bits & bit)


def _column(row: Mapping[str, str], pattern: str) -> str:
    """By a pattern, since columns are named differently from one release to the next."""
    return next((value for name, value in row.items() if re.fullmatch(pattern, name)), "")


def _nvidia_samples(text: str) -> list[_Sample]:
    return [
        _Sample(
            clock_mhz=number_in(_column(row, r"clocks\.(current\.)?sm")),
            memory_clock_mhz=number_in(_column(row, r"clocks\.(current\.)?mem(ory)?")),
            power_w=number_in(_column(row, r"power\.draw")),
            temperature=number_in(_column(row, r"temperature\.gpu")),
            percent_busy=number_in(_column(row, r"utilization\.gpu")),
            reason_bits=hexadecimal(_column(row, r"clocks_\w+_reasons\.active")) or 0,
        )
        for row in nvidia_rows(text)
    ]


def _amd_samples(text: str, index: int) -> list[_Sample]:
    documents = re.split(r"(?m)^(?=\{)", text)
    cards = [rocm_cards(document).get(index) for document in documents]
    return [
        _Sample(
            clock_mhz=number_in(_column(card, "sclk clock speed:")),
            memory_clock_mhz=number_in(_column(card, "mclk clock speed:")),
            power_w=number_in(_column(card, r"(average|current).* power \(w\)")),
            temperature=number_in(_column(card, r"temperature \(sensor (edge|junction).*")),
            percent_busy=number_in(_column(card, r"gpu use \(%\)")),
        )
        for card in cards
        if card
    ]


INSTRUMENT: Instrument = GpuWatch()
