"""CPU topology from sysfs and /proc/cpuinfo. Where they do not tell, there are no clusters."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from ireebench_async.core.hardware import Cluster, Cpu, Node
from ireebench_async.core.text import integer, parse_cpu_list
from ireebench_async.hardware.core_kinds import KINDS

CPU_ROOT = "/sys/devices/system/cpu"
NODE_ROOT = "/sys/devices/system/node"
T = TypeVar("T")

_CPUFREQ_LAYOUTS = (
    re.compile(rf"(?P<folder>{CPU_ROOT}/cpufreq/policy(?P<cpu>\d+))/\w+"),
    re.compile(rf"(?P<folder>{CPU_ROOT}/cpu(?P<cpu>\d+)/cpufreq)/\w+"),
)
_NODE_LIST = re.compile(rf"{NODE_ROOT}/node(?P<number>\d{{1,9}})/cpulist")
_FEWEST_IN_A_SOCKET = 4  # a virtual machine may call each of its CPUs a socket
_CAPACITY_TOLERANCE = 0.05
# x86 chips favour some cores of a kind by a few percent. On Arm another clock is another cluster.
_X86_CLOCK_TOLERANCE = 0.12


@dataclass(frozen=True)
class _Kind:
    identity: object
    name: str | None = None
    rank: int | None = None  # higher is faster


_EFFICIENCY_CORE = _Kind("E-core", "E-core", rank=0)
_PERFORMANCE_CORE = _Kind("P-core", "P-core", rank=1)


def cpus_in(text: str | None) -> tuple[int, ...]:
    try:
        return parse_cpu_list(text or "")
    except ValueError:
        return ()


def online_cpus(files: Mapping[str, str]) -> tuple[int, ...]:
    return cpus_in(files.get(f"{CPU_ROOT}/online"))


@lru_cache(maxsize=32)  # each device asks several times, and twins have the same paths
def _cpufreq_folders(paths: tuple[str, ...]) -> list[dict[int, str]]:
    """For each layout, by CPU."""
    by_layout = (filter(None, map(layout.fullmatch, paths)) for layout in _CPUFREQ_LAYOUTS)
    return [{int(match["cpu"]): match["folder"] for match in matches} for matches in by_layout]


def frequency_domains(files: Mapping[str, str]) -> dict[str, tuple[int, ...]]:
    """Each cpufreq folder and its CPUs, once, from either sysfs layout."""
    online = set(online_cpus(files))
    domains: dict[str, tuple[int, ...]] = {}
    covered: set[int] = set()
    for folders in _cpufreq_folders(tuple(files)):
        # A domain goes by the folder of an online core, if it has one.
        for cpu in sorted(folders, key=lambda cpu: (cpu not in online, cpu)):
            if cpu not in covered:
                members = cpus_in(files.get(f"{folders[cpu]}/related_cpus")) or (cpu,)
                domains[folders[cpu]] = members
                covered.update(members)
    return domains


def read_cpu(
    files: Mapping[str, str], arch: str, *, is_phone: bool, allowed: tuple[int, ...] = ()
) -> Cpu:
    """`files` has /proc/cpuinfo beside those of sysfs. `allowed` narrows the online CPUs."""
    cpuinfo = files.get("/proc/cpuinfo", "")
    processors = _processors(cpuinfo)
    online = online_cpus(files) or tuple(sorted(processors))
    online = tuple(cpu for cpu in online if cpu in allowed) or online
    evidence = _Evidence(
        files, processors, online, is_x86=arch.startswith("x86"), is_phone=is_phone
    )
    return Cpu(
        arch=arch,
        name=_brand(processors),
        online=online,
        clusters=evidence.clusters(),
        features=_common_features(cpuinfo),
        smt_siblings=_smt_siblings(files, online),
        nodes=() if is_phone else _nodes(files, online, arch),
    )


def _nodes(files: Mapping[str, str], online: tuple[int, ...], arch: str) -> tuple[Node, ...]:
    members: dict[int, tuple[int, ...]] = {}
    for match in filter(None, map(_NODE_LIST.fullmatch, files)):
        if cpus := set(cpus_in(files[match[0]])) & set(online):
            members[int(match["number"])] = tuple(sorted(cpus))
    if len(members) < 2 and arch.startswith("x86"):  # on Arm a package may be a cluster
        members = _sockets(files, online)
    if len(members) < 2:
        return ()
    return tuple(Node(number, members[number]) for number in sorted(members))


def _sockets(files: Mapping[str, str], online: tuple[int, ...]) -> dict[int, tuple[int, ...]]:
    sockets: dict[int, tuple[int, ...]] = {}
    for cpu in online:
        number = integer(files.get(f"{CPU_ROOT}/cpu{cpu}/topology/physical_package_id")) or 0
        sockets[number] = (*sockets.get(number, ()), cpu)
    if any(len(cpus) < _FEWEST_IN_A_SOCKET for cpus in sockets.values()):
        return {}
    return sockets


def _cpuinfo_pairs(cpuinfo: str) -> list[tuple[str, str]]:
    lines = (line.partition(":") for line in cpuinfo.splitlines())
    return [(key.strip(), value.strip()) for key, _, value in lines]


def _processors(cpuinfo: str) -> dict[int, dict[str, str]]:
    processors: dict[int, dict[str, str]] = {}
    fields: dict[str, str] = {}
    for key, value in _cpuinfo_pairs(cpuinfo):
        if key == "processor" and integer(value) is not None:
            fields = processors.setdefault(int(value), {})
        fields[key] = value
    # Old Arm kernels describe one core, whichever ran the read, after listing them all.
    described = sum("CPU part" in fields for fields in processors.values())
    if described == 1 and len(processors) > 1:
        return {number: {} for number in processors}
    return processors


def _common_features(cpuinfo: str) -> tuple[str, ...]:
    of_each_core = []
    for key, value in _cpuinfo_pairs(cpuinfo):
        if key in ("Features", "flags"):
            of_each_core.append(set(value.split()))
        elif key == "isa":  # RISC-V, as in rv64imafdc_zba_zbb
            base, *extensions = value.split("_")
            letters = base[len("rv64") :]
            of_each_core.append({*letters, *extensions})
    if not of_each_core:
        return ()
    return tuple(sorted(set.intersection(*of_each_core)))


def _brand(processors: Mapping[int, Mapping[str, str]]) -> str | None:
    for fields in processors.values():
        if "vendor_id" in fields and "model name" in fields:
            return fields["model name"]
    return None


def _smt_siblings(files: Mapping[str, str], online: tuple[int, ...]) -> tuple[int, ...]:
    later_threads = []
    for cpu in online:
        threads = cpus_in(files.get(f"{CPU_ROOT}/cpu{cpu}/topology/thread_siblings_list"))
        if any(thread < cpu and thread in online for thread in threads):
            later_threads.append(cpu)
    return tuple(later_threads)


def _kind(fields: Mapping[str, str]) -> _Kind | None:
    if "CPU part" in fields:
        return _arm_kind(fields)
    if fields.get("uarch"):
        return _Kind(fields["uarch"])
    if "vendor_id" in fields and fields.get("model name"):
        return _Kind(fields["model name"])
    return None


def _arm_kind(fields: Mapping[str, str]) -> _Kind | None:
    try:
        implementer = int(fields["CPU implementer"], 16)
        part = int(fields["CPU part"], 16)
    except (KeyError, ValueError):
        return None
    name, rank = KINDS.get((implementer, part), (f"part {part:#x}", None))
    return _Kind((implementer, part, fields.get("CPU variant")), name, rank)


class _Evidence:
    """What tells cores apart, by CPU. Each table either covers every online core or is empty."""

    def __init__(
        self,
        files: Mapping[str, str],
        processors: Mapping[int, Mapping[str, str]],
        online: tuple[int, ...],
        *,
        is_x86: bool,
        is_phone: bool,
    ) -> None:
        self._files = files
        self._online = online
        self._domains = frequency_domains(files)
        self._clock_tolerance = _X86_CLOCK_TOLERANCE if is_x86 else 0.0

        self._capacity = self._numbers("cpu_capacity")
        self._khz = self._top_clocks()
        self._kinds = self._complete({cpu: _kind(fields) for cpu, fields in processors.items()})
        if is_x86:
            self._kinds = self._hybrid_kinds() or self._kinds
        self._ranks = self._kind_ranks()
        # A phone's two clusters can be alike in type and top speed, and still not share a cache.
        self._packages: dict[int, int] = {}
        if is_phone and not is_x86:
            self._packages = self._numbers("topology/physical_package_id")

    def _complete(self, values: Mapping[int, T | None]) -> dict[int, T]:
        """The values, if every online core has one, itself or through its frequency domain."""
        known = {cpu: value for cpu, value in values.items() if value is not None}
        for domain in self._domains.values():
            in_domain = [known[cpu] for cpu in domain if cpu in known]
            if in_domain:
                for cpu in domain:
                    known.setdefault(cpu, in_domain[0])
        return self._if_whole(known)

    def _if_whole(self, values: dict[int, T]) -> dict[int, T]:
        if all(cpu in values for cpu in self._online):
            return values
        return {}

    def _numbers(self, name: str) -> dict[int, int]:
        texts = {cpu: self._files.get(f"{CPU_ROOT}/cpu{cpu}/{name}") for cpu in self._online}
        return self._complete({cpu: integer(text) for cpu, text in texts.items()})

    def _top_clocks(self) -> dict[int, int]:
        khz: dict[int, int | None] = {}
        for folder, cpus in self._domains.items():
            khz |= dict.fromkeys(cpus, integer(self._files.get(f"{folder}/cpuinfo_max_freq")))
        return self._complete(khz)

    def _hybrid_kinds(self) -> dict[int, _Kind]:
        """Intel's two kinds of core have the same name in /proc/cpuinfo."""
        efficient = cpus_in(self._files.get("/sys/devices/cpu_atom/cpus"))
        if not efficient:
            return {}
        kinds = dict.fromkeys(self._online, _PERFORMANCE_CORE)
        return kinds | dict.fromkeys(efficient, _EFFICIENCY_CORE)

    def _kind_ranks(self) -> dict[int, int]:
        ranks = {cpu: kind.rank for cpu, kind in self._kinds.items() if kind.rank is not None}
        return self._if_whole(ranks)

    def _orders_the_cores(self) -> bool:
        if self._capacity or self._khz or len(self._online) <= 1:
            return True
        if not self._kinds:
            return False
        kinds = {self._kinds[cpu] for cpu in self._online}
        if len(kinds) == 1:
            return True
        ranks_differ = len({kind.rank for kind in kinds}) == len(kinds)
        return bool(self._ranks) and ranks_differ

    def _speed(self, cpu: int) -> tuple[int, ...]:
        return self._capacity.get(cpu, 0), self._ranks.get(cpu, 0), self._khz.get(cpu, 0), cpu

    def _is_like(self, cpu: int, fastest: int) -> bool:
        capacity_tolerance = max(_CAPACITY_TOLERANCE, self._clock_tolerance)
        least_capacity = self._capacity.get(fastest, 0) * (1 - capacity_tolerance)
        top_khz = self._khz.get(fastest, 0)
        return (
            self._kinds.get(cpu) == self._kinds.get(fastest)
            and self._packages.get(cpu) == self._packages.get(fastest)
            and self._capacity.get(cpu, 0) >= least_capacity
            and abs(self._khz.get(cpu, 0) - top_khz) <= top_khz * self._clock_tolerance
        )

    def clusters(self) -> tuple[Cluster, ...]:
        """Fastest first. None at all, if that order would be a guess."""
        if not self._orders_the_cores():
            return ()
        groups: dict[int, list[int]] = {}  # by the fastest core of each
        for cpu in sorted(self._online, key=self._speed, reverse=True):
            leader = next((fastest for fastest in groups if self._is_like(cpu, fastest)), cpu)
            groups.setdefault(leader, []).append(cpu)
        return tuple(self._cluster(group) for group in groups.values())

    def _cluster(self, fastest_first: list[int]) -> Cluster:
        fastest = fastest_first[0]
        kind = self._kinds.get(fastest, _Kind(None))
        return Cluster(tuple(reversed(fastest_first)), kind.name, self._khz.get(fastest))
