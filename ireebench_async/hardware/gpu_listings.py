"""Reading what vendor tools say about GPUs. Pure, and tolerant of garbage."""

import csv
import json
import re
from typing import Any

from msgspec.structs import replace

from ireebench_async.core.hardware import Gpu
from ireebench_async.core.text import integer
from ireebench_async.hardware.gpu_choice import vendor_of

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


def number_in(text: str | None) -> float | None:
    """The number in `71.15 W`. None for `[N/A]` and its kin."""
    return (
        float(found[1]) if (found := re.match(r"\s*\(?(\d{1,18}(?:\.\d+)?)", text or "")) else None
    )


def nvidia_rows(table: str) -> list[dict[str, str]]:
    """`nvidia-smi --format=csv`, by column name without its unit."""
    rows = [
        row
        for row in csv.reader(table.replace("\0", "").splitlines(), skipinitialspace=True)
        if len(row) > 1
    ]
    names = [name.partition(" [")[0].strip() for name in rows[0]] if rows else []
    return [dict(zip(names, row, strict=True)) for row in rows[1:] if len(row) == len(names)]


def parse_nvidia(listing: str, table: str) -> list[Gpu]:
    """`nvidia-smi -L` and a query. A card in MIG mode is replaced by its slices."""
    rows = {integer(row.get("index")) or 0: row for row in nvidia_rows(table) if "name" in row}
    cards = {
        int(i): (name, uuid)
        for i, name, uuid in re.findall(r"(?m)^GPU (\d+): (.+?) \(UUID: (.*?)\)", listing)
    }
    cards |= {
        index: (row["name"], row.get("uuid", ""))
        for index, row in rows.items()
        if index not in cards
    }
    gpus = []
    for index, (name, uuid) in sorted(cards.items()):
        row = rows.get(index, {})
        capability = re.fullmatch(r"(\d+)\.(\d)", row.get("compute_cap", ""))
        card = Gpu(
            name=name,
            vendor="nvidia",
            index=index,
            uuid=uuid if uuid.startswith("GPU-") else None,
            architecture=f"sm_{capability[1]}{capability[2]}"
            if capability
            else jetson_architecture(name),
            memory_bytes=int(number_in(row.get("memory.total")) or 0) << 20 or None,
            driver_version=row.get("driver_version"),
        )
        block = re.search(rf"(?m)^GPU {index}:.*\n((?:[ \t]+.*\n?)*)", listing)
        slices = re.findall(
            r"MIG (\S*?(\d+)gb\S*)\s+Device\s+\d+: \(UUID: (.+?)\)", block[1] if block else ""
        )
        gpus += [
            replace(
                card,
                name=f"{name} MIG {kind}",
                uuid=own,
                parent=card.uuid,
                memory_bytes=int(gb) * 10**9,
            )
            for kind, gb, own in slices
        ] or [card]
    return gpus


def jetson_architecture(name: str) -> str | None:
    known = {"orin": "sm_87", "xavier": "sm_72", "thor": "sm_110", "tx2": "sm_62", "nano": "sm_53"}
    return next(
        (arch for word, arch in known.items() if re.search(rf"\b{word}\b", name.lower())), None
    )


def json_in(text: str) -> Any:
    """The JSON document that follows any warnings, or None."""
    for start in re.finditer(r"(?m)^[\[{]", text):
        try:
            return json.JSONDecoder().raw_decode(text, start.start())[0]
        except (ValueError, RecursionError):
            continue
    return None


def rocm_cards(text: str) -> dict[int, dict[str, str]]:
    """`rocm-smi --json`, with lower-case keys: their case changes between releases."""
    document = json_in(text)
    return {
        int(name[4:]): {key.lower(): str(value) for key, value in card.items()}
        for name, card in (document.items() if isinstance(document, dict) else ())
        if re.fullmatch(r"card\d+", name) and isinstance(card, dict)
    }


def parse_rocm(text: str) -> list[Gpu]:
    gpus = []
    for index, card in rocm_cards(text).items():
        device_id, series = (
            card.get("device id") or card.get("gpu id", ""),
            card.get("card series", "0x"),
        )
        gfx = card.get("gfx version", "")
        gpus.append(
            Gpu(
                name=f"AMD GPU {device_id}" if series.startswith(("0x", "N/A")) else series,
                vendor="amd",
                index=index,
                # rocm-smi has printed gfx90a's last digit in decimal.
                architecture=_AMD_DEVICES.get(device_id)
                or {"gfx9010": "gfx90a"}.get(gfx)
                or (gfx if gfx.startswith("gfx") else None),
                memory_bytes=integer(card.get("vram total memory (b)")),
                driver_version=found[1]
                if (found := re.search(r'"Driver version": "(.*?)"', text))
                else None,
            )
        )
    return gpus


def parse_amd_smi(text: str) -> list[Gpu]:
    """`amd-smi static --json`, read by its keys, since its wrapping changes between releases."""
    gpus = []
    for index, block in re.findall(r'(?s)"gpu":\s*(\d+)(.*?)(?="gpu":|\Z)', text):
        fields = dict(re.findall(r'"(\w+)":\s*"(.*?)"', block))
        if name := fields.get("market_name"):
            gfx = fields.get("target_graphics_version", "")
            gpus.append(
                Gpu(
                    name=name,
                    vendor="amd",
                    index=int(index),
                    architecture=gfx if "gfx" in gfx else None,
                )
            )
    return gpus


def parse_vulkan(text: str) -> list[Gpu]:
    """`vulkaninfo --summary`, or IREE's `--dump_devices=vulkan`. One card listed twice counts once."""
    gpus: dict[str, Gpu] = {}
    for block in re.split(r"(?m)^GPU\d+:\s*$|^# --device=vulkan.*$", text)[1:]:
        pairs = re.findall(r"(?m)^\s*(\w+)\s*[=:] *(.*?)\s*$", block)
        fields = {
            key.lower().replace("_", "").removeprefix("device"): value
            for key, value in reversed(pairs)
        }
        if name := fields.get("name"):
            uuid = fields.get("uuid", "").replace("-", "")
            vendor_id = (
                int(found[0], 16)
                if (found := re.fullmatch(r"0x[0-9a-f]+", fields.get("vendorid", "")))
                else None
            )
            gpu = Gpu(
                name=name,
                vendor=vendor_of(name, vendor_id),
                index=len(gpus),
                vulkan_path=f"GPU-{uuid}" if uuid else "",
                driver_version=fields.get("driverinfo"),
                software=fields.get("type", "").lower().endswith("cpu"),
            )
            gpus.setdefault(uuid or f"{name}{len(gpus)}", gpu)
    return list(gpus.values())


def parse_vkjson(text: str) -> list[Gpu]:
    """Android's `cmd gpu vkjson`."""
    if not (name := re.search(r'"deviceName"\s*:\s*"(.*?)"', text)):
        return []
    version = re.search(r'"driverVersion"\s*:\s*(\d+)', text)
    software = bool(re.search("(?i)swiftshader|llvmpipe", name[1]))
    return [
        Gpu(
            name=name[1],
            vendor=vendor_of(name[1]),
            vulkan_path="",
            software=software,
            driver_version=version[1] if version else None,
        )
    ]
