"""Reading what vendor tools say about GPUs. Pure, and tolerant of garbage."""

import csv
import json
import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ireebench_async.core.hardware import Gpu
from ireebench_async.core.text import integer
from ireebench_async.hardware.amd import gfx_name
from ireebench_async.hardware.gpu_choice import vendor_of

_NVIDIA_CARD = re.compile(r"(?m)^GPU (?P<index>\d+): (?P<name>.+?) \(UUID: (?P<uuid>.*?)\)")
_MIG_SLICE = re.compile(
    r"MIG (?P<kind>\S*?(?P<gigabytes>\d+)gb\S*)\s+Device\s+\d+: \(UUID: (?P<uuid>.+?)\)"
)
_JETSONS = {"orin": "sm_87", "xavier": "sm_72", "thor": "sm_110", "tx2": "sm_62", "nano": "sm_53"}
# Older rocm-smi names no architecture, only the PCI device.
_AMD_DEVICES = {
    "0x738c": "gfx908",
    "0x740c": "gfx90a",
    "0x740f": "gfx90a",
    "0x74a1": "gfx942",
    "0x73bf": "gfx1030",
    "0x73df": "gfx1031",
    "0x744c": "gfx1100",
    "0x6861": "gfx900",
    "0x66a1": "gfx906",
}
_VULKAN_HEADING = re.compile(r"(?m)^GPU\d+:\s*$|^# --device=vulkan.*$")


def _captured(pattern: str, text: str) -> str | None:
    """What the pattern's one group holds, where it first matches."""
    match = re.search(pattern, text)
    if not match:
        return None
    return match[1]


def number_in(text: str | None) -> float | None:
    """The number in `71.15 W` or `(2500Mhz)`. None for `[N/A]` and its kin."""
    number = _captured(r"\A\s*\(?(\d{1,18}(?:\.\d+)?)", text or "")
    if not number:
        return None
    return float(number)


def hexadecimal(text: str) -> int | None:
    if re.fullmatch(r"0x[0-9a-fA-F]+", text):
        return int(text, 16)
    return None


def _pci_address(text: str) -> str | None:
    """nvidia-smi's domain has eight digits, and sysfs's four."""
    return _captured(r"([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])$", text.lower())


def json_in(text: str) -> Any:
    """The JSON document that follows any warnings, or None."""
    for start in re.finditer(r"(?m)^[\[{]", text):
        try:
            document, _end = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        return document
    return None


def nvidia_rows(table: str) -> list[dict[str, str]]:
    """`nvidia-smi --format=csv`, by column name without its unit."""
    lines = table.replace("\0", "").splitlines()
    rows = [row for row in csv.reader(lines, skipinitialspace=True) if len(row) > 1]
    if not rows:
        return []
    names = [heading.partition(" [")[0].strip() for heading in rows[0]]
    return [dict(zip(names, row, strict=True)) for row in rows[1:] if len(row) == len(names)]


def parse_nvidia(listing: str, table: str) -> list[Gpu]:
    """`nvidia-smi -L` and a query. A card in MIG mode is replaced by its slices."""
    rows = {integer(row.get("index")) or 0: row for row in nvidia_rows(table) if "name" in row}
    for line in _NVIDIA_CARD.finditer(listing):
        row = rows.setdefault(int(line["index"]), {})
        row.update(name=line["name"], uuid=line["uuid"])
    gpus = []
    for index in sorted(rows):
        card = _nvidia_card(index, rows[index])
        gpus += _mig_slices(card, listing) or [card]
    return gpus


def _nvidia_card(index: int, row: Mapping[str, str]) -> Gpu:
    capability = row.get("compute_cap", "")
    architecture = jetson_architecture(row["name"])
    if re.fullmatch(r"\d+\.\d", capability):
        architecture = f"sm_{capability.replace('.', '')}"
    uuid = row.get("uuid", "")
    mebibytes = int(number_in(row.get("memory.total")) or 0)
    return Gpu(
        name=row["name"],
        vendor="nvidia",
        index=index,
        uuid=uuid if uuid.startswith("GPU-") else None,
        architecture=architecture,
        memory_bytes=(mebibytes << 20) or None,
        driver_version=row.get("driver_version"),
        pci_address=_pci_address(row.get("pci.bus_id", "")),
    )


def _mig_slices(card: Gpu, listing: str) -> list[Gpu]:
    indented_lines = _captured(rf"(?m)^GPU {card.index}:.*\n((?:[ \t]+.*\n?)*)", listing)
    return [
        replace(
            card,
            name=f"{card.name} MIG {line['kind']}",
            uuid=line["uuid"],
            parent=card.uuid,
            memory_bytes=int(line["gigabytes"]) * 10**9,
        )
        for line in _MIG_SLICE.finditer(indented_lines or "")
    ]


def jetson_architecture(name: str) -> str | None:
    for word, architecture in _JETSONS.items():
        if re.search(rf"\b{word}\b", name.lower()):
            return architecture
    return None


def rocm_cards(text: str) -> dict[int, dict[str, str]]:
    """`rocm-smi --json`, with lower-case keys: their case changes between releases."""
    document = json_in(text)
    if not isinstance(document, dict):
        return {}
    cards = {}
    for name, card in document.items():
        if re.fullmatch(r"card\d{1,9}", name) and isinstance(card, dict):
            index = int(name.removeprefix("card"))
            cards[index] = {key.lower(): str(value) for key, value in card.items()}
    return cards


def parse_rocm(text: str) -> list[Gpu]:
    driver_version = _captured(r'"Driver version": "(.*?)"', text)
    gpus = []
    for index, card in rocm_cards(text).items():
        device_id = card.get("device id") or card.get("gpu id", "")
        name = card.get("card series", "N/A")
        if name.startswith(("0x", "N/A")):
            name = f"AMD GPU {device_id}"
        gpu = Gpu(
            name=name,
            vendor="amd",
            index=index,
            architecture=_AMD_DEVICES.get(device_id) or gfx_name(card.get("gfx version", "")),
            memory_bytes=integer(card.get("vram total memory (b)")),
            driver_version=driver_version,
            pci_address=_pci_address(card.get("pci bus", "")),
            runtime_index=integer(card.get("node id")),
        )
        gpus.append(gpu)
    return gpus


def parse_amd_smi(text: str) -> list[Gpu]:
    """`amd-smi static --json`, read by its keys, since its wrapping changes between releases."""
    gpus = []
    for index, block in re.findall(r'(?s)"gpu":\s*(\d+)(.*?)(?="gpu":|\Z)', text):
        fields = dict(re.findall(r'"(\w+)":\s*"(.*?)"', block))
        name = fields.get("market_name")
        if name:
            gpu = Gpu(
                name=name,
                vendor="amd",
                index=int(index),
                architecture=gfx_name(fields.get("target_graphics_version", "")),
                pci_address=_pci_address(fields.get("bdf", "")),
            )
            gpus.append(gpu)
    return gpus


def parse_vulkan(text: str) -> list[Gpu]:
    """`vulkaninfo --summary`, or IREE's `--dump_devices=vulkan`."""
    gpus: list[Gpu] = []
    for block in _VULKAN_HEADING.split(text)[1:]:
        fields = _vulkan_fields(block)
        name = fields.get("name")
        uuid = fields.get("uuid", "").replace("-", "")
        path = f"GPU-{uuid}" if uuid else ""
        is_listed_twice = path and any(gpu.vulkan_path == path for gpu in gpus)
        if not name or is_listed_twice:
            continue
        gpu = Gpu(
            name=name,
            vendor=vendor_of(name, hexadecimal(fields.get("vendorid", ""))),
            index=len(gpus),
            vulkan_path=path,
            driver_version=fields.get("driverinfo"),
            software=fields.get("type", "").lower().endswith("cpu"),
            vulkan_version=_captured(r"\b(1\.\d{1,4})\.\d", fields.get("apiversion", "")),
        )
        gpus.append(gpu)
    return gpus


def _vulkan_fields(block: str) -> dict[str, str]:
    """Under keys that are the same for both tools: `deviceName` and `name` are both `name`."""
    fields: dict[str, str] = {}
    for key, value in re.findall(r"(?m)^\s*(\w+)\s*[=:] *(.*?)\s*$", block):
        common_key = key.lower().replace("_", "").removeprefix("device")
        fields.setdefault(common_key, value)
    return fields


def parse_vkjson(text: str) -> list[Gpu]:
    """Android's `cmd gpu vkjson`."""
    name = _captured(r'"deviceName"\s*:\s*"(.*?)"', text)
    if name is None:
        return []
    gpu = Gpu(
        name=name,
        vendor=vendor_of(name),
        vulkan_path="",
        software=bool(re.search("(?i)swiftshader|llvmpipe", name)),
        driver_version=_captured(r'"driverVersion"\s*:\s*(\d+)', text),
    )
    return [gpu]
