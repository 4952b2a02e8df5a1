"""Reading the old execution and compilation configs, of 2023 and 2024, sharded or not."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.support.files import read_text

Record = dict[str, Any]
_MAX_BYTES = 256 << 20
# The old result files' names for each driver. Their readers refuse any other.
RUNNERS = {
    "local-task": "iree-llvm-cpu",
    "local-sync": "iree-llvm-cpu-sync",
    "vulkan": "iree-vulkan",
    "cuda": "iree-cuda",
}
VMVX_RUNNERS = RUNNERS | {"local-task": "iree-vmvx", "local-sync": "iree-vmvx-sync"}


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
    info: Record  # what the old result file says about it, without the device


@dataclass(frozen=True)
class OldConfig:
    """An execution config has devices and cases, and a compilation config only compilations."""

    devices: list[str] = field(default_factory=list)
    cases: list[OldCase] = field(default_factory=list)
    compilations: list[str] = field(default_factory=list)


class _Records:
    """The configs' packed form: records under `KIND:ID`, which name one another by bare ids."""

    def __init__(self, packed: Record) -> None:
        self._root_ids = packed["root_obj"]
        self._by_key: dict[str, Record] = packed["keyed_obj_map"]

    def roots(self, kind: str) -> Iterator[Record]:
        for root_id in self._root_ids:
            yield self._by_key[f"{kind}:{root_id}"]

    def follow(self, record: Record, reference: str, kind: str | None = None) -> Record:
        """Most kinds are named after the fields that refer to them."""
        kind = kind or f"iree_{reference}s"
        return self._by_key[f"{kind}:{record[reference]}"]


def _module_folder(generation: Record, listed_folders: list[str]) -> str:
    by_name = "iree_module_" + re.sub(r"[^0-9a-zA-Z\-_.]", "_", generation["name"])
    for folder in listed_folders:
        if folder.endswith(generation["composite_id"]):  # as they were named before July 2023
            return folder
    return by_name


def _runner(driver: str, loader: str) -> str:
    if loader == "VMVX_MODULE":
        return VMVX_RUNNERS[driver]
    return RUNNERS[driver]


def _case(records: _Records, run: Record, device: str, shard: Record) -> OldCase:
    generation = records.follow(run, "module_generation_config")
    execution = records.follow(run, "module_execution_config")
    imported_model = records.follow(generation, "imported_model")
    model = records.follow(imported_model, "model", kind="models")
    device_spec = records.follow(run, "target_device_spec", kind="device_specs")
    driver = execution["driver"].lower().replace("_", "-")
    return OldCase(
        name=run["name"],
        device=device,
        shard=shard.get("index", 0),
        module_folder=_module_folder(generation, shard["module_dir_paths"]),
        run_flags=tuple(run["run_flags"]),
        driver=driver,
        loader=execution["loader"],
        tags=tuple(execution["tags"]),
        model=model,
        architecture=device_spec["architecture"],
        placement=device_spec["device_parameters"],
        info={
            "name": run["name"],
            "model_name": model["name"],
            "model_tags": model["tags"],
            "model_source": f"ModelSourceType.{model['source_type']}",
            "bench_mode": execution["tags"],
            "compile_tags": records.follow(generation, "compile_config")["tags"],
            "runner": _runner(driver, execution["loader"]),
            "run_config_id": run["composite_id"],
        },
    )


def _compilation_config(document: Record) -> OldConfig:
    generations = _Records(document["generation_configs"]).roots("iree_module_generation_configs")
    return OldConfig(compilations=[generation["name"] for generation in generations])


def _execution_config(document: Record) -> OldConfig:
    cases = []
    for device, entry in document.items():
        # Before there were shards, a device's entry held what each shard holds.
        for shard in entry.get("shards", [entry]):
            records = _Records(shard["run_configs"])
            for run in records.roots("iree_e2e_model_run_configs"):
                cases.append(_case(records, run, device, shard))
    return OldConfig(devices=list(document), cases=cases)


def load_config(path: Path) -> OldConfig:
    text = read_text(path, _MAX_BYTES)
    try:
        document = json.loads(text)
        if "generation_configs" in document:
            return _compilation_config(document)
        return _execution_config(document)
    except KeyError as key:
        problem = f"it lacks {key}"
    except (ValueError, TypeError, AttributeError) as error:
        problem = str(error)
    raise UsageError(f"{path}: not one of IREE's old benchmark configs: {problem}.")


def cases_for(path: Path, device: str, shard: int | None) -> list[OldCase]:
    """One shard of a device's cases, or all of them."""
    config = load_config(path)
    if config.compilations:
        raise UsageError(
            f"{path}: a compilation config, with nothing to run. "
            "`ireebench sizes` reports on compiling."
        )
    if device not in config.devices:
        hint = suggest(device, config.devices) or "It is empty."
        raise UsageError(f"{path}: it has no device '{device}'. {hint}")
    cases = [case for case in config.cases if case.device == device]
    if shard is None:
        return cases
    shards = sorted({case.shard for case in cases})
    if shard not in shards:
        raise UsageError(f"--shard_index {shard}: {device} has the shards {shards}.")
    return [case for case in cases if case.shard == shard]
