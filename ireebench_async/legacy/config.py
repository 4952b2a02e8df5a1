"""Reading the old execution and compilation configs, of 2023 and 2024, sharded or not."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.support.files import read_text

Record = dict[str, Any]
_MAX_BYTES = 256 << 20
_RUNNERS = {
    ("LOCAL_TASK", "VMVX_MODULE"): "iree-vmvx",
    ("LOCAL_SYNC", "VMVX_MODULE"): "iree-vmvx-sync",
    "LOCAL_TASK": "iree-llvm-cpu",
    "LOCAL_SYNC": "iree-llvm-cpu-sync",
    "VULKAN": "iree-vulkan",
    "CUDA": "iree-cuda",
}


@dataclass(frozen=True)
class OldCase:
    name: str
    device: str
    shard: int
    module_folder: str
    run_flags: tuple[str, ...]
    driver: str  # as IREE's tools spell it
    loader: str
    tags: tuple[str, ...]
    model: Record
    architecture: str
    placement: list[str] | Record  # names of core groups in 2023, CPU numbers in 2024
    info: Record


@dataclass(frozen=True)
class OldConfig:
    devices: list[str]
    cases: list[OldCase]
    compilations: list[str]


class _Table:
    def __init__(self, packed: Record) -> None:
        self.roots, self._objects = packed["root_obj"], packed["keyed_obj_map"]

    def get(self, kind: str, key: str) -> Record:
        found: Record = self._objects[f"{kind}:{key}"]
        return found

    def follow(self, record: Record, field: str, kind: str | None = None) -> Record:
        return self.get(kind or f"iree_{field}s", record[field])


def _case(table: _Table, run_id: str, device: str, shard: int, folders: list[str]) -> OldCase:
    run = table.get("iree_e2e_model_run_configs", run_id)
    generation, execution = (
        table.follow(run, "module_generation_config"),
        table.follow(run, "module_execution_config"),
    )
    model = table.follow(table.follow(generation, "imported_model"), "model", "models")
    spec = table.follow(run, "target_device_spec", "device_specs")
    by_name = "iree_module_" + re.sub(r"[^0-9a-zA-Z\-_.]", "_", generation["name"])
    by_id = (
        folder for folder in folders if folder.endswith(generation["composite_id"])
    )  # before July 2023
    return OldCase(
        name=run["name"],
        device=device,
        shard=shard,
        module_folder=next(by_id, by_name),
        run_flags=tuple(run["run_flags"]),
        driver=execution["driver"].lower().replace("_", "-"),
        loader=execution["loader"],
        tags=tuple(execution["tags"]),
        model=model,
        architecture=spec["architecture"],
        placement=spec["device_parameters"],
        info={
            "name": run["name"],
            "model_name": model["name"],
            "model_tags": model["tags"],
            "model_source": f"ModelSourceType.{model['source_type']}",
            "bench_mode": execution["tags"],
            "compile_tags": table.follow(generation, "compile_config")["tags"],
            "runner": _RUNNERS.get((execution["driver"], execution["loader"]))
            or _RUNNERS[execution["driver"]],
            "run_config_id": run["composite_id"],
        },
    )


def load_config(path: Path) -> OldConfig:
    text = read_text(path, _MAX_BYTES)
    try:
        document = json.loads(text)
        if "generation_configs" in document:
            table = _Table(document["generation_configs"])
            return OldConfig(
                [],
                [],
                [table.get("iree_module_generation_configs", each)["name"] for each in table.roots],
            )
        cases = []
        for device, entry in document.items():
            for shard in entry.get("shards", [entry]):
                table = _Table(shard["run_configs"])
                cases += [
                    _case(table, each, device, shard.get("index", 0), shard["module_dir_paths"])
                    for each in table.roots
                ]
        return OldConfig(list(document), cases, [])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise UsageError(f"{path}: not one of IREE's old benchmark configs: {problem}.") from None


def cases_for(path: Path, device: str, shard: int | None) -> list[OldCase]:
    config = load_config(path)
    if config.compilations:
        raise UsageError(
            f"{path}: a compilation config, with nothing to run. `ireebench sizes` reports on compiling."
        )
    if device not in config.devices:
        raise UsageError(
            f"{path}: it has no device '{device}'. {suggest(device, config.devices) or 'It is empty.'}"
        )
    cases = [case for case in config.cases if case.device == device]
    if shard is not None and shard not in (shards := sorted({case.shard for case in cases})):
        raise UsageError(f"--shard_index {shard}: {device} has the shards {shards}.")
    return [case for case in cases if shard in (None, case.shard)]
