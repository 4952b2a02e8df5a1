import json
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest

from ireebench_async.artifacts.toolchain import compiler_folder
from ireebench_async.legacy.config import load_config
from ireebench_async.testbed.stand_in import write_module
from tests.helpers import (
    STAND_IN,
    TRACED_TOOLS,
    WHEEL_TOOLS,
    data,
    data_files,
    phone_with,
    tools_with,
    web_server,
)

CPU = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
]


def assert_old_readers_accept(document):
    assert set(document) == {"commit", "benchmarks"}
    assert [each["info"]["name"] for each in document["benchmarks"]] == sorted(
        each["info"]["name"] for each in document["benchmarks"]
    )
    for each in document["benchmarks"]:
        info, metrics = each["info"], each["metrics"]
        assert set(info) == {
            "name",
            "model_name",
            "model_tags",
            "model_source",
            "bench_mode",
            "compile_tags",
            "runner",
            "device_info",
            "run_config_id",
        }
        assert set(info["device_info"]) == {
            "platform_type",
            "model",
            "cpu_abi",
            "cpu_uarch",
            "cpu_features",
            "gpu_name",
        }
        assert info["runner"].removesuffix("-sync") in (
            "iree-llvm-cpu",
            "iree-vmvx",
            "iree-vulkan",
            "iree-cuda",
        )
        assert {key: set(value) for key, value in metrics.items() if key != "raw_data"} == {
            **{key: {"mean", "median", "stddev", "unit"} for key in ("real_time", "cpu_time")},
            **{
                key: {"peak", "allocated", "freed", "live", "unit"}
                for key in ("host_memory", "device_memory")
            },
        }
        assert (
            type(metrics["real_time"]["mean"]) is int
            and metrics["real_time"]["mean"] > 0
            and "benchmarks" in metrics["raw_data"]
        )
    return [each["info"] for each in document["benchmarks"]]


@data_files("legacy/results/*.json")
def test_that_check_agrees_with_real_old_output(path):
    assert assert_old_readers_accept(json.loads(path.read_text()))


@data_files("legacy/configs/*/*.json")
def test_every_real_config_loads(path):
    config, document = load_config(path), json.loads(path.read_text())
    if path.name == "compilation.json":
        assert len(config.compilations) == len(document["generation_configs"]["root_obj"])
        return
    shards = [shard for device in document.values() for shard in device.get("shards", [device])]
    assert (
        len({case.name for case in config.cases})
        == len(config.cases)
        == sum(len(s["run_configs"]["root_obj"]) for s in shards)
    )
    assert {case.module_folder for case in config.cases} == {
        folder for shard in shards for folder in shard["module_dir_paths"]
    }


def compile_identity(folder, shape):
    Path(folder).mkdir(parents=True, exist_ok=True)
    source = f"func.func @main(%x: tensor<{shape}>) -> tensor<{shape}> {{ %y = arith.addf %x, %x : tensor<{shape}>\n return %y : tensor<{shape}> }}"
    subprocess.run(
        [compiler_folder() / "iree-compile", "-", *CPU, "-o", f"{folder}/module.vmfb"],
        input=source,
        text=True,
        check=True,
    )


def test_a_real_configs_cases_run_on_the_phones_that_fit_to_results_and_a_tarball(lab, cli):
    path = data("legacy/configs/2023/execution-android-cpu.json")
    cases = [
        c
        for c in load_config(path).cases
        if c.device == "pixel-6-pro"
        and c.model["name"] == "DeepLabV3_fp32"
        and c.driver == "local-task"
    ]
    for folder in {case.module_folder for case in cases}:
        compile_identity(f"artifacts/{folder}", "1x257x257x3xf32")
    pixels = [
        lab.add_phone(phone_with(properties={"ro.product.model": "Pixel 6 Pro"})) for _ in range(2)
    ]
    other = lab.add_phone()
    Path("tmp").mkdir(), Path("tmp/mine").touch()
    cli(
        "legacy",
        "android",
        "--e2e_test_artifacts_dir=artifacts",
        f"--execution_benchmark_config={path}",
        "--target_device_name=pixel-6-pro",
        f"--normal-benchmark-tool-dir={WHEEL_TOOLS}",
        f"--traced_benchmark_tool_dir={TRACED_TOOLS}",
        f"--trace_capture_tool={TRACED_TOOLS}/iree-tracy-capture",
        "--capture_tarball=c.tgz",
        "--model_name_regex=DeepLabV3_fp32",
        "--driver-filter-regex=local-task",
        "--mode_regex=.*system-sched",
        "--benchmark_min_time=0.01",
        "--tmpdir=tmp",
        "-o",
        "out.json",
        "--pin-cpu-freq",
        "--commit=abc",
        "--all-devices",
    )
    infos = assert_old_readers_accept(json.loads(Path("out.json").read_text()))
    assert len(cases) >= 4 and {(i["name"], i["device_info"]["model"]) for i in infos} == {
        (case.name, "Pixel-6-Pro") for case in cases
    }
    with tarfile.open("c.tgz") as archive:
        assert set(archive.getnames()) == {
            f"{Path.cwd()}/tmp/abc/captures/{case.name}.tracy"[1:] for case in cases
        }
    masks = [
        set((phone.root / "data/taskset.log").read_text().split()) for phone in (*pixels, other)
    ]
    assert masks[0] and masks[1] and not masks[2] and {"80", "f0", "8", "f"} <= masks[0] | masks[1]
    assert Path("tmp/mine").exists()


def own_config(names, **model):
    """A 2024-style config, written here. A name's first word is its driver."""
    objects = {
        "models:m": {
            "name": "Net",
            "tags": [],
            "source_type": "EXPORTED_TFLITE",
            "input_types": ["4xf32"],
            **model,
        },
        "iree_imported_models:i": {"model": "m"},
        "iree_compile_configs:c": {"tags": ["default-flags"]},
        "device_specs:d": {
            "architecture": "ARMV8_2_A_GENERIC",
            "device_parameters": {"cpu_params": {"pinned_cores": [4, 5]}},
        },
    }
    for name in names:
        driver = name.split()[0]
        objects[f"iree_module_generation_configs:{name}"] = {
            "name": name,
            "composite_id": "g-id",
            "imported_model": "i",
            "compile_config": "c",
        }
        objects[f"iree_module_execution_configs:{name}"] = {
            "tags": [],
            "loader": "EMBEDDED_ELF",
            "driver": driver.upper().replace("-", "_"),
        }
        objects[f"iree_e2e_model_run_configs:{name}"] = {
            "name": name,
            "composite_id": name,
            "module_generation_config": name,
            "module_execution_config": name,
            "target_device_spec": "d",
            "run_flags": ["--function=main", f"--device={driver}"],
        }
    shard = {
        "index": 0,
        "module_dir_paths": [],
        "run_configs": {"root_obj": names, "keyed_obj_map": objects},
    }
    Path("config.json").write_text(json.dumps({"dev": {"shards": [shard]}}))
    Path("a").mkdir(exist_ok=True)
    return [
        "--e2e_test_artifacts_dir=a",
        "--execution_benchmark_config=config.json",
        "--target_device_name=dev",
        "--output=out.json",
        "--tmp_dir=.",
    ]


def written():
    return [
        info["name"] for info in assert_old_readers_accept(json.loads(Path("out.json").read_text()))
    ]


def test_failures_a_missing_vulkan_and_continuing(lab, cli):
    phone = lab.add_phone()
    flags = [
        "legacy",
        "android",
        *own_config(["vulkan g", "local-sync a", "local-sync b"]),
        f"--benchmark_tool_dir={STAND_IN}",
    ]
    write_module(Path("a/iree_module_local-sync_a/module.vmfb"))
    cli(*flags, status=1)
    assert "local-sync b" not in written()
    assert "ARMV8_2_A_GENERIC" in cli(*flags, "--keep_going", status=1).stderr and written() == [
        "local-sync a"
    ]
    write_module(Path("a/iree_module_local-sync_b/module.vmfb"))
    (phone.root / "data/taskset.log").write_text("")
    cli(*flags, "--continue-from-previous")
    assert written() == ["local-sync a", "local-sync b"] and (
        phone.root / "data/taskset.log"
    ).read_text().split() == ["30"]
    cli(*flags, "--compatible_only")
    assert written() == []
    tools = tools_with("")
    Path(tools, "build_config.txt").write_text("IREE_HAL_DRIVER_LOCAL_SYNC=OFF\n")
    assert "LOCAL_SYNC=ON" in cli(*flags, f"--benchmark_tool_dir={tools}").stdout


@pytest.mark.parametrize(("offset", "status"), [(0.05, 0), (0.5, 1)])
def test_linux_with_artifacts_by_url_and_verify(cli, tmp_path, own_cache, offset, status):
    (
        np.save("input_0.npy", np.ones(4, np.float32)),
        np.save("output_0.npy", np.full(4, 2 + offset, np.float32)),
    )
    with tarfile.open("data.tgz", "w:gz") as archive:
        archive.add("input_0.npy"), archive.add("output_0.npy")
    compile_identity("a/iree_module_local-task_a", "4xf32")
    with web_server(tmp_path) as url:
        flags = own_config(
            ["local-task a"],
            input_url=f"{url}/data.tgz",
            expected_output_url=f"{url}/data.tgz",
            verify_params=["--expected_f32_threshold=0.1"],
        )
        cli(
            "legacy",
            "linux",
            *flags,
            f"--e2e_test_artifacts_dir={url}/a",
            "--verify",
            "--benchmark-min-time=0.01",
            "--device_model=c2",
            status=status,
        )
    assert [
        each["info"]["device_info"]["model"]
        for each in json.loads(Path("out.json").read_text())["benchmarks"]
    ] == ["c2"] * (1 - status)


def test_any_run_exports_to_the_old_format_and_imports_again(lab, cli):
    lab.add_phone(tools=STAND_IN), lab.add_host(tools=STAND_IN)
    run = cli.sweep(write_module(Path("m.vmfb")), "--launches=3")
    cli("export", run.folder, "--format=legacy", "-o", "out.json")
    assert (
        len(written()) == 2 and cli("history", "import", "out.json", "--json").json["results"] == 2
    )
