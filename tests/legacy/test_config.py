import json
import re
from pathlib import Path

import pytest

from ireebench_async.core.errors import UsageError
from ireebench_async.legacy.config import OldCase, cases_for, load_config
from tests.helpers import data_files
from tests.legacy.old_configs import PINNED, config_of, shard, write_config

COMPILATIONS = {
    "generation_configs": {
        "root_obj": ["g"],
        "keyed_obj_map": {"iree_module_generation_configs:g": {"name": "Net for x86"}},
    }
}


def only_case(*arguments, **keywords):
    (case,) = load_config(config_of(shard(*arguments, **keywords))).cases
    return case


def refused(message):
    return pytest.raises(UsageError, match=re.escape(message))


def test_a_case_is_gathered_from_the_records_that_it_refers_to():
    case = only_case(["local-task Net(fp32)"], index=2, tags=["fp32"])
    assert case.model["input_types"] == ["4xf32"]
    assert case == OldCase(
        name="local-task Net(fp32)",
        device="dev",
        shard=2,
        module_folder="iree_module_local-task_Net_fp32_",
        run_flags=("--function=main", "--device=local-task"),
        driver="local-task",
        loader="EMBEDDED_ELF",
        tags=(),
        model=case.model,
        architecture="ARMV8_2_A_GENERIC",
        placement=PINNED,
        info={
            "name": "local-task Net(fp32)",
            "model_name": "Net",
            "model_tags": ["fp32"],
            "model_source": "ModelSourceType.EXPORTED_TFLITE",
            "bench_mode": [],
            "compile_tags": ["default-flags"],
            "runner": "iree-llvm-cpu",
            "run_config_id": "local-task Net(fp32)",
        },
    )


@pytest.mark.parametrize(
    ("driver", "loader", "runner"),
    [
        ("local-sync", "EMBEDDED_ELF", "iree-llvm-cpu-sync"),
        ("local-task", "VMVX_MODULE", "iree-vmvx"),
        ("local-sync", "VMVX_MODULE", "iree-vmvx-sync"),
        ("vulkan", "NONE", "iree-vulkan"),
        ("cuda", "NONE", "iree-cuda"),
    ],
)
def test_the_runner_follows_from_the_driver_and_the_loader(driver, loader, runner):
    assert only_case([driver], loader=loader).info["runner"] == runner


def test_the_oldest_configs_have_no_shards_and_name_folders_by_id():
    entry = shard(["cuda a"], folders=["iree_other", "iree_Net_module_g-id"])
    del entry["index"]
    (case,) = load_config(write_config({"dev": entry})).cases
    assert case.shard == 0
    assert case.module_folder == "iree_Net_module_g-id"


def test_cases_are_chosen_by_device_and_shard():
    shards = [shard(["cuda a"], index=0), shard(["cuda b"], index=1)]
    path = write_config({"dev": {"shards": shards}, "other": shard(["cuda c"])})
    assert [case.name for case in cases_for(path, "dev", None)] == ["cuda a", "cuda b"]
    assert [case.name for case in cases_for(path, "dev", 0)] == ["cuda a"]
    with refused("--shard_index 2: dev has the shards [0, 1]."):
        cases_for(path, "dev", 2)
    with refused("it has no device 'dve'. Did you mean 'dev'?"):
        cases_for(path, "dve", None)


def test_a_compilation_config_lists_its_modules_and_has_nothing_to_run():
    path = write_config(COMPILATIONS)
    assert load_config(path).compilations == ["Net for x86"]
    with refused("a compilation config, with nothing to run"):
        cases_for(path, "dev", None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{}", "it has no device 'dev'. It is empty."),
        ('{"dev": {}}', "not one of IREE's old benchmark configs: it lacks 'run_configs'."),
        ("[1]", "not one of IREE's old benchmark configs"),
        ("{", "not one of IREE's old benchmark configs"),
    ],
)
def test_any_other_file_is_refused(text, message):
    Path("other.json").write_text(text)
    with refused(message):
        cases_for(Path("other.json"), "dev", None)


@data_files("legacy/configs/*/*.json")
def test_every_real_config_loads(path):
    config = load_config(path)
    document = json.loads(path.read_text())
    if path.name == "compilation.json":
        assert len(config.compilations) == len(document["generation_configs"]["root_obj"])
        return
    count = 0
    folders = set()
    for device in document.values():
        for part in device.get("shards", [device]):
            count += len(part["run_configs"]["root_obj"])
            folders.update(part["module_dir_paths"])
    assert len(config.cases) == count
    assert len({case.name for case in config.cases}) == count
    assert {case.module_folder for case in config.cases} == folders
