"""Every source of power readings, and finding the best that a device has."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ireebench_async.hardware.sysfs import parse_files, read_files_script
from ireebench_async.instruments.base import Placement
from ireebench_async.metrics.bench import Unmeasurable
from ireebench_async.metrics.power.base import Meter, Source
from ireebench_async.platforms.base import Root
from ireebench_async.support.tables import load_table

# The best first.
_MODULES = (
    "nvidia",
    "rails",
    "jetson",
    "rapl",
    "battery",
)
SOURCES: dict[str, Source] = load_table(__package__, "SOURCE", _MODULES)
_BEFORE_NAMES = "@exists"
Ask = Callable[[str], Awaitable[str]]
FindRoot = Callable[[bool], Awaitable[Root | None]]  # it is told whether a prompt may open


@dataclass(frozen=True)
class Found:
    source: Source
    meter: Meter
    root: Root | None  # if it takes that


def _is_on_a_card(placement: Placement) -> bool:
    gpu = placement.gpu
    if not gpu or gpu.software or "tegra" in placement.profile.properties.get("compatible", ""):
        return False
    # Intel's own graphics are in the package, and only the name tells an Arc card from those.
    return gpu.vendor in ("nvidia", "amd") or "Arc" in gpu.name


async def _try(source: Source, placement: Placement, ask: Ask, find_root: FindRoot) -> Found | None:
    script = source.question(placement)
    names_script = ""
    if source.counters:
        script += f"\n{read_files_script([*source.counters, *source.other_files])}"
        names_script = f"ls -d {' '.join(source.counters)} 2>/dev/null"
    if not script:
        return None
    reply = await ask(f"{script}\necho {_BEFORE_NAMES}\n{names_script}")
    listing, _, names = reply.rpartition(_BEFORE_NAMES)
    if meter := source.meter(listing, placement):
        return Found(source, meter, None)
    is_hidden = bool(names.split()) and not parse_files(listing).keys() & set(names.split())
    if not is_hidden and not (source.counters and placement.platform.hides_sensor_files):
        return None
    root = await find_root(is_hidden)
    if not root and is_hidden:
        advice = placement.platform.root_advice
        raise Unmeasurable(f"only root may read its {source.name}. To allow that, {advice}")
    if not root:
        return None
    if meter := source.meter(await ask(root.wrap(script)), placement):
        return Found(source, meter, root)
    return None


async def find_meter(placement: Placement, ask: Ask, find_root: FindRoot) -> Found:
    """Raises `Unmeasurable`, with what stood in the way of each source that the device has."""
    obstacles = []
    for source in SOURCES.values():
        if _is_on_a_card(placement) and not source.sees_cards:
            continue
        try:
            if found := await _try(source, placement, ask, find_root):
                return found
        except Unmeasurable as obstacle:
            obstacles.append(str(obstacle))
    if obstacles:
        raise Unmeasurable("; ".join(obstacles))
    if placement.gpu and _is_on_a_card(placement):
        raise Unmeasurable(f"no counter that can be read covers {placement.gpu.name}")
    raise Unmeasurable("the device has no energy counter that can be read")
