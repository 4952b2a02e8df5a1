"""From `big`, `little` or a list, to the CPUs of one device."""

from collections.abc import Sequence
from functools import lru_cache

from ireebench_async.core.errors import Unsupported
from ireebench_async.core.hardware import Cpu
from ireebench_async.core.text import cpu_list, parse_cpu_list, plural
from ireebench_async.suite.entries import CORE_NAMES

_MOST_CORES_FOR_A_GPU = 4  # the driver has threads of its own


def _fastest_first(cpu: Cpu) -> list[int]:
    ordered = [number for cluster in cpu.clusters for number in reversed(cluster.cpus)]
    if not ordered:
        ordered = list(reversed(cpu.online))
    # A core's second hardware thread adds little, so those come last.
    return sorted(ordered, key=lambda number: number in cpu.smt_siblings)


def _without_siblings(cpu: Cpu, numbers: list[int]) -> list[int]:
    return [number for number in numbers if number not in cpu.smt_siblings]


def _on_one_node(cpu: Cpu, cluster: tuple[int, ...]) -> tuple[int, ...]:
    """That of its fastest core. One pool of workers over several nodes waits on far memory."""
    near = next((node.cpus for node in cpu.nodes if cluster[-1] in node.cpus), cluster)
    return tuple(number for number in cluster if number in near)


def _named_cpus(cpu: Cpu, name: str) -> tuple[int, ...]:
    """For `fastest`, the whole cluster that has that core."""
    clusters = cpu.clusters
    if name == "all":
        return cpu.online
    if not clusters:
        raise Unsupported(
            f"its clusters are unknown, so there is no '{name}'. Use --cores all, or a list"
        )
    if name in ("big", "fastest"):
        return _on_one_node(cpu, clusters[0].cpus)
    if name == "mid" and len(clusters) >= 3:
        return clusters[1].cpus
    if name == "little" and len(clusters) >= 2:
        return clusters[-1].cpus
    raise Unsupported(f"it has no {name} cores: it has {plural(len(clusters), 'cluster')}")


@lru_cache  # each case of each device asks
def default_cores(cpu: Cpu, threads: int | None) -> str:
    """The big cluster if it has room for the threads, or else the mid one, or else all cores."""
    needed = threads or 1
    if cpu.clusters and len(_named_cpus(cpu, "big")) >= needed:
        return "big"
    if len(cpu.clusters) >= 3 and len(_named_cpus(cpu, "mid")) >= needed:
        return "mid"
    return "all"


def _members(cpu: Cpu, cores: str) -> tuple[int, ...]:
    if cores in CORE_NAMES:
        return _named_cpus(cpu, cores)
    return parse_cpu_list(cores)


def _candidates(cpu: Cpu, cores: str) -> list[int]:
    """The CPUs that `cores` stands for, fastest first."""
    members = _members(cpu, cores)
    absent = set(members) - set(cpu.online)
    if absent:
        raise Unsupported(
            f"CPU {cpu_list(absent)} is offline or absent: it has {cpu_list(cpu.online)}"
        )
    ordered = [number for number in _fastest_first(cpu) if number in members]
    if cores == "fastest":
        return ordered[:1]
    return ordered


@lru_cache
def choose_cpus(cpu: Cpu, cores: str, threads: int | None) -> tuple[tuple[int, ...], int]:
    """The CPUs, slowest first, and the number of threads.

    A name gives one CPU to each thread, and by default has a thread for each physical core.
    A list is used as it was typed.
    """
    candidates = _candidates(cpu, cores)
    if cores in CORE_NAMES:
        if threads is None:
            threads = len(_without_siblings(cpu, candidates))
        chosen = candidates[:threads]
    else:
        if threads is None:
            threads = len(candidates)
        chosen = candidates
    if not 0 < threads <= len(candidates):
        raise Unsupported(
            f"{plural(threads, 'thread')} do not fit on '{cores}', "
            f"which is {plural(len(candidates), 'CPU')}"
        )
    return tuple(reversed(chosen)), threads


def gpu_lane_cpus(cpu: Cpu, lane: int, lanes: int) -> tuple[int, ...]:
    """The core that feeds one of `lanes` GPUs, or none if there is no reason to choose.

    One GPU gets the fastest core. Several share out the cores, so that no two use the same one.
    """
    physical = _without_siblings(cpu, _fastest_first(cpu))
    if not physical or (lanes == 1 and not cpu.clusters):
        return ()
    return (physical[lane % len(physical)],)


def cpus_near_gpus(cpu: Cpu, gpu_nodes: Sequence[int | None]) -> list[tuple[int, ...]]:
    """On a machine of several nodes: for each GPU, a few cores of its own node, and no other's."""
    physical = _without_siblings(cpu, _fastest_first(cpu))
    cores = {node.number: [each for each in physical if each in node.cpus] for node in cpu.nodes}
    lanes: dict[int, list[int]] = {number: [] for number in cores if cores[number]}
    for lane, node in sorted(enumerate(gpu_nodes), key=lambda each: each[1] not in lanes):
        # A GPU whose node is unknown goes last, to where there is most room.
        roomiest = max(lanes, key=lambda each: len(cores[each]) / (len(lanes[each]) + 1))
        lanes[node if node in lanes else roomiest].append(lane)
    chosen = {}
    for number, own in lanes.items():
        for rank, lane in enumerate(own):
            count = min(max(len(cores[number]) // len(own), 1), _MOST_CORES_FOR_A_GPU)
            first = rank * count % len(cores[number])
            chosen[lane] = tuple(reversed(cores[number][first : first + count]))
    return [chosen[lane] for lane in range(len(gpu_nodes))]
