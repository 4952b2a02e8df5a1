"""What `peak` measured on a device, kept until its hardware changes, and results against it."""

from msgspec import Struct
from msgspec.structs import asdict

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.case import Case
from ireebench_async.core.generation import Generated
from ireebench_async.core.hardware import Gpu, Profile

PEAKS = "peaks"  # the kind of their memos


class Peak(Struct, frozen=True, kw_only=True):
    """Rates are in 10^9 bytes and 10^12 operations a second. p90 is the fast end."""

    device: str
    backend: str
    gpu: str | None = None
    buffer_mb: float | None = None
    runs: int | None = None
    p50_gbps: float | None = None
    p90_gbps: float | None = None
    noise_pct: float | None = None
    runtime_s: float | None = None
    compute_tflops_fp32: float | None = None
    compute_tflops_fp16: float | None = None
    rated_gbps: float | None = None
    rated_estimated: bool | None = None
    efficiency_pct: float | None = None
    bus_width_bits: int | None = None
    mem_clock_mhz: float | None = None
    gcn_arch: str | None = None
    hbm: bool | None = None
    source: str = "iree"  # what IREE achieves, or the name of the user's probe
    cached: bool = False
    error: str | None = None


def hardware_key(profile: Profile, gpu: Gpu | None, driver: str) -> tuple[object, ...]:
    serial = profile.properties.get("ro.serialno") or profile.hostname
    gibibytes = (profile.memory_bytes or 0) >> 30  # the exact figure moves with the kernel
    card = None
    if gpu:
        card = (driver, gpu.name, gpu.uuid, gpu.index, gpu.driver_version)
    cpu = asdict(profile.cpu)
    del cpu["nodes"]  # the keys of stored ceilings do not have them
    return (serial, profile.model, cpu), gibibytes, card


def share_of_ceiling(
    cache: Cache,
    case: Case,
    profile: Profile,
    gpu: Gpu | None,
    latency_ns: float,
    llm: Generated | None = None,
) -> dict[str, float]:
    """The model's rates of work and of traffic over the device's, where both are known."""
    model = case.model
    bytes_moved = model.bytes_moved or (llm and llm.bytes_for_a_token)
    if not model.flops and not bytes_moved:
        return {}
    peak = cache.recall(PEAKS, hardware_key(profile, gpu, case.driver), Peak)
    if not peak:
        return {}
    shares = {}
    tflops = peak.compute_tflops_fp32
    if case.variant.name == "fp16":
        tflops = peak.compute_tflops_fp16
    if model.flops and tflops:
        shares["compute"] = round(model.flops / latency_ns / (tflops * 1e3), 4)
    if bytes_moved and peak.p90_gbps:
        shares["bandwidth"] = round(bytes_moved / latency_ns / peak.p90_gbps, 4)
    return shares
