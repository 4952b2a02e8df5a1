"""From `big`, `little` or a list, to the CPUs of one device."""

from ireebench_async.core.errors import Unsupported
from ireebench_async.core.hardware import Cpu
from ireebench_async.core.text import cpu_list, parse_cpu_list, plural
from ireebench_async.suite.suite import CORE_NAMES


def _fastest_first(cpu: Cpu) -> list[int]:
    """A core's second hardware thread adds little, so those come last."""
    ordered = [number for cluster in cpu.clusters for number in reversed(cluster.cpus)] or list(
        cpu.online[::-1]
    )
    return sorted(ordered, key=lambda number: number in cpu.smt_siblings)


def _members(cpu: Cpu, cores: str) -> tuple[int, ...]:
    if cores == "all":
        return cpu.online
    if not cpu.clusters:
        raise Unsupported(
            f"its clusters are unknown, so there is no '{cores}'. Use --cores all, or a list"
        )
    if len(cpu.clusters) < {"little": 2, "mid": 3}.get(cores, 1):
        raise Unsupported(f"it has no {cores} cores: it has {plural(len(cpu.clusters), 'cluster')}")
    return cpu.clusters[{"little": -1, "mid": 1}.get(cores, 0)].cpus


def default_cores(cpu: Cpu, threads: int | None) -> str:
    """The fastest cluster that has room for the threads; failing that, all cores."""
    names = ("big", "mid") if len(cpu.clusters) > 2 else ("big",)
    return next(
        (name for name in names if cpu.clusters and len(_members(cpu, name)) >= (threads or 1)),
        "all",
    )


def choose_cpus(cpu: Cpu, cores: str, threads: int | None) -> tuple[tuple[int, ...], int]:
    """The CPUs, slowest first, and the number of threads. A list is used as it was typed."""
    named = cores in CORE_NAMES
    members = _members(cpu, cores) if named else parse_cpu_list(cores)
    if absent := set(members) - set(cpu.online):
        raise Unsupported(
            f"CPU {cpu_list(absent)} is offline or absent: it has {cpu_list(cpu.online)}"
        )
    ordered = [number for number in _fastest_first(cpu) if number in members][
        : 1 if cores == "fastest" else None
    ]
    if threads is None:
        threads = (
            sum(number not in cpu.smt_siblings for number in ordered) if named else len(ordered)
        )
    if not 0 < threads <= len(ordered):
        raise Unsupported(
            f"{plural(threads, 'thread')} do not fit on '{cores}', which is {plural(len(ordered), 'CPU')}"
        )
    return tuple(reversed(ordered[:threads] if named else ordered)), threads


def gpu_lane_cpus(cpu: Cpu, lane: int, lanes: int) -> tuple[int, ...]:
    """One GPU gets the fastest core. Several share out the cores, so that no two feed from the same one."""
    physical = [number for number in _fastest_first(cpu) if number not in cpu.smt_siblings]
    if not physical or (lanes == 1 and not cpu.clusters):
        return ()
    return (physical[lane % len(physical)],)
