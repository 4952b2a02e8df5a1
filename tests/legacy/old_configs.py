"""Small configs in the form of IREE's old ones. A case's name starts with its driver."""

import json
from pathlib import Path

PINNED = {"cpu_params": {"pinned_cores": [4, 5]}}


def shard(names, index=0, folders=(), loader="EMBEDDED_ELF", **model):
    records = {
        "models:m": {
            "name": "Net",
            "tags": [],
            "source_type": "EXPORTED_TFLITE",
            "input_types": ["4xf32"],
            **model,
        },
        "iree_imported_models:i": {"model": "m"},
        "iree_compile_configs:c": {"tags": ["default-flags"]},
        "device_specs:d": {"architecture": "ARMV8_2_A_GENERIC", "device_parameters": PINNED},
    }
    for name in names:
        driver = name.split()[0]
        records[f"iree_module_generation_configs:{name}"] = {
            "name": name,
            "composite_id": "g-id",
            "imported_model": "i",
            "compile_config": "c",
        }
        records[f"iree_module_execution_configs:{name}"] = {
            "tags": [],
            "loader": loader,
            "driver": driver.upper().replace("-", "_"),
        }
        records[f"iree_e2e_model_run_configs:{name}"] = {
            "name": name,
            "composite_id": name,
            "module_generation_config": name,
            "module_execution_config": name,
            "target_device_spec": "d",
            "run_flags": ["--function=main", f"--device={driver}"],
        }
    return {
        "index": index,
        "module_dir_paths": list(folders),
        "run_configs": {"root_obj": names, "keyed_obj_map": records},
    }


def write_config(document):
    path = Path("config.json")
    path.write_text(json.dumps(document))
    return path


def config_of(*shards):
    """For one device, named `dev`."""
    return write_config({"dev": {"shards": shards}})
