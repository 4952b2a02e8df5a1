"""AMD's cards as its compute driver knows them. Its tools number and name them otherwise. Pure."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from ireebench_async.core.hardware import Gpu
from ireebench_async.core.text import integer
from ireebench_async.hardware.sysfs import KFD_NODES

_NODE_VERSION = re.compile(rf"{KFD_NODES}/(?P<node>\d{{1,9}})/gfx_target_version")
# rocm-smi 6.1 and 6.2 write the step in decimal, after an extra zero.
_MISSPELT = re.compile(r"gfx(?P<major>9|1\d)0(?P<step>[01]\d)")


def gfx_name(printed: str) -> str | None:
    if misspelt := _MISSPELT.fullmatch(printed):
        return f"gfx{misspelt['major']}0{int(misspelt['step']):x}"
    return printed if printed.startswith("gfx") else None


def _architecture(files: Mapping[str, str], node: int | None) -> str | None:
    version = integer(files.get(f"{KFD_NODES}/{node}/gfx_target_version"))
    if not version:  # a CPU's node has 0
        return None
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"


def _nodes_by_address(files: Mapping[str, str]) -> dict[str, int]:
    nodes = {}
    for match in filter(None, map(_NODE_VERSION.fullmatch, files)):
        folder = f"{KFD_NODES}/{match['node']}"
        location = integer(files.get(f"{folder}/location_id"))
        domain = integer(files.get(f"{folder}/domain")) or 0
        if location:
            slot = f"{location >> 8:02x}:{location >> 3 & 0x1F:02x}.{location & 7}"
            nodes[f"{domain:04x}:{slot}"] = int(match["node"])
    return nodes


def as_the_runtime_counts(gpus: list[Gpu], files: Mapping[str, str]) -> list[Gpu]:
    """In the order of their nodes. A listing leaves a card's node in `runtime_index`."""
    by_address = _nodes_by_address(files)
    nodes = {gpu: by_address.get(gpu.pci_address or "", gpu.runtime_index) for gpu in gpus}
    if None in nodes.values():
        by_index = sorted(gpus, key=lambda gpu: gpu.index)
        return [replace(gpu, runtime_index=None) for gpu in by_index]
    ordered = sorted(gpus, key=lambda gpu: nodes[gpu] or 0)
    return [
        replace(
            gpu,
            runtime_index=rank,
            architecture=_architecture(files, nodes[gpu]) or gpu.architecture,
        )
        for rank, gpu in enumerate(ordered)
    ]
