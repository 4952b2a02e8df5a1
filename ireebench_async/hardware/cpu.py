"""CPU topology from sysfs and /proc/cpuinfo. Where they do not tell, there are no clusters."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from ireebench_async.core.hardware import Cluster, Cpu
from ireebench_async.core.text import integer, parse_cpu_list
from ireebench_async.hardware.core_kinds import KINDS

CPU_ROOT = "/sys/devices/system/cpu"
T = TypeVar("T")


@dataclass(frozen=True)
class _Kind:
    identity: object
    name: str | None = None
    rank: int | None = None


def cpus_in(text: str | None) -> tuple[int, ...]:
    try:
        return parse_cpu_list(text or "")
    except ValueError:
        return ()


def frequency_domains(files: Mapping[str, str]) -> dict[str, tuple[int, ...]]:
    """Each cpufreq folder and its CPUs, once, from either sysfs layout."""
    domains: dict[str, tuple[int, ...]] = {}
    covered: set[int] = set()
    layout = re.compile(rf"({CPU_ROOT}/(?:cpufreq/policy(\d+)|cpu(\d+)/cpufreq))/\w+")
    folders = {
        (found[1], int(found[2] or found[3])) for path in files if (found := layout.fullmatch(path))
    }
    online = set(cpus_in(files.get(f"{CPU_ROOT}/online")))
    for folder, cpu in sorted(
        folders, key=lambda f: ("policy" not in f[0], f[1] not in online, f[1])
    ):
        if cpu not in covered:
            domains[folder] = cpus_in(files.get(f"{folder}/related_cpus")) or (cpu,)
            covered.update(domains[folder])
    return domains


def _processors(cpuinfo: str) -> tuple[dict[int, dict[str, str]], list[set[str]]]:
    processors: dict[int, dict[str, str]] = {}
    features, current = [], {}
    for line in cpuinfo.splitlines():
        key, _, value = (part.strip() for part in line.partition(":"))
        if key == "processor" and (number := integer(value)) is not None:
            current = processors.setdefault(number, {})
        current[key] = value
        if key in ("Features", "flags"):
            features.append(set(value.split()))
        elif key == "isa":
            base, *extensions = value.split("_")
            features.append({*base[4:], *extensions})
    # Old Arm kernels describe one core, whichever ran the read, after listing them all.
    if len(processors) > 1 and sum("CPU part" in fields for fields in processors.values()) == 1:
        processors = {number: {} for number in processors}
    return processors, features


def _kind(fields: Mapping[str, str]) -> _Kind | None:
    if "CPU part" in fields:
        try:
            part = (int(fields["CPU implementer"], 16), int(fields["CPU part"], 16))
        except (KeyError, ValueError):
            return None
        return _Kind(
            (part, fields.get("CPU variant")), *KINDS.get(part, (f"part {part[1]:#x}", None))
        )
    name = fields.get("uarch") or (fields.get("model name") if "vendor_id" in fields else None)
    return _Kind(name) if name else None


def _complete(
    values: Mapping[int, T | None], online: tuple[int, ...], domains: list[tuple[int, ...]]
) -> dict[int, T]:
    """One kind of evidence, if every online core has it, itself or through its frequency domain."""
    known = {cpu: value for cpu, value in values.items() if value is not None}
    for domain in domains:
        if shared := [known[cpu] for cpu in domain if cpu in known]:
            known.update({cpu: shared[0] for cpu in domain if cpu not in known})
    return known if all(cpu in known for cpu in online) else {}


def read_cpu(
    files: Mapping[str, str], arch: str, *, android: bool, allowed: tuple[int, ...] = ()
) -> Cpu:
    processors, features = _processors(files.get("/proc/cpuinfo", ""))
    online = cpus_in(files.get(f"{CPU_ROOT}/online")) or tuple(sorted(processors))
    online = tuple(cpu for cpu in online if cpu in allowed) or online
    folders = frequency_domains(files)
    domains = list(folders.values())

    def numbers(name: str) -> dict[int, int]:
        return _complete(
            {cpu: integer(files.get(f"{CPU_ROOT}/cpu{cpu}/{name}")) for cpu in online},
            online,
            domains,
        )

    top = {
        cpu: integer(files.get(f"{folder}/cpuinfo_max_freq"))
        for folder, cpus in folders.items()
        for cpu in cpus
    }
    khz = _complete(top, online, domains)
    kinds = _complete({cpu: _kind(fields) for cpu, fields in processors.items()}, online, domains)
    siblings = {
        cpu: cpus_in(files.get(f"{CPU_ROOT}/cpu{cpu}/topology/thread_siblings_list"))
        for cpu in online
    }
    is_x86 = arch.startswith("x86")
    if is_x86 and (efficient := cpus_in(files.get("/sys/devices/cpu_atom/cpus"))):
        kinds = {
            cpu: _Kind(0, "E-core", 0) if cpu in efficient else _Kind(1, "P-core", 1)
            for cpu in online
        }
    # A phone's two clusters can be alike in type and top speed, and still not share a cache.
    packages = numbers("topology/physical_package_id") if android and not is_x86 else {}
    # x86 chips favour some cores of a kind by a few percent. On Arm another clock is another cluster.
    clusters = _clusters(
        online, kinds, numbers("cpu_capacity"), khz, packages, 0.12 if is_x86 else 0.0
    )
    return Cpu(
        arch=arch,
        name=next(
            (
                fields["model name"]
                for fields in processors.values()
                if "vendor_id" in fields and "model name" in fields
            ),
            None,
        ),
        online=online,
        clusters=clusters,
        features=tuple(sorted(set.intersection(*features))) if features else (),
        smt_siblings=tuple(
            cpu for cpu in online if any(o < cpu and o in siblings for o in siblings[cpu])
        ),
    )


def _clusters(
    online: tuple[int, ...],
    kinds: dict[int, _Kind],
    capacity: dict[int, int],
    khz: dict[int, int],
    packages: dict[int, int],
    clock_tolerance: float,
) -> tuple[Cluster, ...]:
    ranks = {cpu: kind.rank for cpu, kind in kinds.items() if kind.rank is not None}
    ranks = ranks if all(cpu in ranks for cpu in online) else {}
    if not (capacity or khz) and len(online) > 1:
        distinct = {kinds[cpu] for cpu in online} if kinds else set()
        if not distinct or (
            len(distinct) > 1 and (not ranks or len({k.rank for k in distinct}) < len(distinct))
        ):
            return ()

    def speed(cpu: int) -> tuple[int, ...]:
        return capacity.get(cpu, 0), ranks.get(cpu, 0), khz.get(cpu, 0), cpu

    def alike(fastest: int, cpu: int) -> bool:
        return (
            kinds.get(fastest) == kinds.get(cpu)
            and packages.get(fastest) == packages.get(cpu)
            and capacity.get(cpu, 0) >= capacity.get(fastest, 0) * (1 - max(0.05, clock_tolerance))
            and abs(khz.get(cpu, 0) - khz.get(fastest, 0)) <= khz.get(fastest, 0) * clock_tolerance
        )

    groups: list[list[int]] = []
    for cpu in sorted(online, key=speed, reverse=True):
        if group := next((group for group in groups if alike(group[0], cpu)), None):
            group.append(cpu)
        else:
            groups.append([cpu])
    return tuple(
        Cluster(tuple(reversed(group)), kinds[group[0]].name if kinds else None, khz.get(group[0]))
        for group in groups
    )
