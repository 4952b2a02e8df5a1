"""`ireebench legacy`, used as the old scripts were."""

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
from tests.legacy.old_configs import config_of, shard

FOR_ANY_CPU = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
]
INFO_KEYS = {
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
DEVICE_KEYS = {"platform_type", "model", "cpu_abi", "cpu_uarch", "cpu_features", "gpu_name"}
TIME_KEYS = {"mean", "median", "stddev", "unit"}
MEMORY_KEYS = {"peak", "allocated", "freed", "live", "unit"}
RUNNERS = ("iree-llvm-cpu", "iree-vmvx", "iree-vulkan", "iree-cuda")


def assert_old_readers_accept(benchmark):
    info = benchmark["info"]
    assert set(info) == INFO_KEYS
    assert set(info["device_info"]) == DEVICE_KEYS
    assert info["runner"].removesuffix("-sync") in RUNNERS
    metrics = benchmark["metrics"]
    assert set(metrics) == {"real_time", "cpu_time", "host_memory", "device_memory", "raw_data"}
    assert set(metrics["real_time"]) == TIME_KEYS
    assert set(metrics["cpu_time"]) == TIME_KEYS
    assert set(metrics["host_memory"]) == MEMORY_KEYS
    assert set(metrics["device_memory"]) == MEMORY_KEYS
    assert type(metrics["real_time"]["mean"]) is int
    assert metrics["real_time"]["mean"] > 0
    assert "benchmarks" in metrics["raw_data"]


def checked_infos(path="out.json"):
    """Of a result file that the old readers would accept."""
    document = json.loads(Path(path).read_text())
    assert set(document) == {"commit", "benchmarks"}
    for benchmark in document["benchmarks"]:
        assert_old_readers_accept(benchmark)
    infos = [benchmark["info"] for benchmark in document["benchmarks"]]
    assert infos == sorted(infos, key=lambda info: info["name"])
    return infos


def written_names():
    return [info["name"] for info in checked_infos()]


def compile_doubling(folder, shape):
    Path(folder).mkdir(parents=True, exist_ok=True)
    tensor = f"tensor<{shape}>"
    source = f"""
        func.func @main(%x: {tensor}) -> {tensor} {{
          %y = arith.addf %x, %x : {tensor}
          return %y : {tensor}
        }}
    """
    command = [compiler_folder() / "iree-compile", "-", *FOR_ANY_CPU, "-o", f"{folder}/module.vmfb"]
    subprocess.run(command, input=source, text=True, check=True)


def flags_for(names, **model):
    """Writes a config of these cases, and returns the flags that run it."""
    config = config_of(shard(names, **model))
    Path("a").mkdir(exist_ok=True)
    return [
        "--e2e_test_artifacts_dir=a",
        f"--execution_benchmark_config={config}",
        "--target_device_name=dev",
        "--output=out.json",
        "--tmp_dir=.",
    ]


def masks_used_on(phone):
    return (phone.root / "data/taskset.log").read_text().split()


@data_files("legacy/results/*.json")
def test_that_check_agrees_with_real_old_output(path):
    assert checked_infos(path)


def test_a_real_configs_cases_run_on_the_phones_that_fit_to_results_and_a_tarball(lab, cli):
    path = data("legacy/configs/2023/execution-android-cpu.json")
    wanted = ("pixel-6-pro", "DeepLabV3_fp32", "local-task")
    cases = [
        case
        for case in load_config(path).cases
        if (case.device, case.model["name"], case.driver) == wanted
    ]
    assert len(cases) >= 4
    for folder in {case.module_folder for case in cases}:
        compile_doubling(f"artifacts/{folder}", "1x257x257x3xf32")
    pixel = phone_with(properties={"ro.product.model": "Pixel 6 Pro"})
    first_pixel = lab.add_phone(pixel)
    second_pixel = lab.add_phone(pixel)
    other_phone = lab.add_phone()
    Path("tmp").mkdir()
    Path("tmp/mine").touch()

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
        *("-o", "out.json"),
        "--pin-cpu-freq",
        "--commit=abc",
        "--all-devices",
    )

    infos = checked_infos()
    assert {info["name"] for info in infos} == {case.name for case in cases}
    assert {info["device_info"]["model"] for info in infos} == {"Pixel-6-Pro"}
    captures = Path("tmp/abc/captures").absolute().relative_to("/")
    with tarfile.open("c.tgz") as archive:
        assert set(archive.getnames()) == {f"{captures}/{case.name}.tracy" for case in cases}
    assert masks_used_on(first_pixel)
    assert masks_used_on(second_pixel)
    assert not masks_used_on(other_phone)
    assert {"80", "f0", "8", "f"} <= {*masks_used_on(first_pixel), *masks_used_on(second_pixel)}
    assert Path("tmp/mine").exists()


def test_failures_a_missing_vulkan_and_continuing(lab, cli):
    phone = lab.add_phone()
    flags = flags_for(["vulkan g", "local-sync a", "local-sync b"])
    command = ["legacy", "android", *flags, f"--benchmark_tool_dir={STAND_IN}"]
    write_module(Path("a/iree_module_local-sync_a/module.vmfb"))

    cli(*command, status=1)
    assert "local-sync b" not in written_names()

    kept_going = cli(*command, "--keep_going", status=1)
    assert "ARMV8_2_A_GENERIC" in kept_going.stderr
    assert written_names() == ["local-sync a"]

    write_module(Path("a/iree_module_local-sync_b/module.vmfb"))
    (phone.root / "data/taskset.log").write_text("")
    cli(*command, "--continue-from-previous")
    assert written_names() == ["local-sync a", "local-sync b"]
    assert masks_used_on(phone) == ["30"]  # only the new case was launched

    cli(*command, "--compatible_only")
    assert written_names() == []

    tools = tools_with("")
    Path(tools, "build_config.txt").write_text("IREE_HAL_DRIVER_LOCAL_SYNC=OFF\n")
    assert "LOCAL_SYNC=ON" in cli(*command, f"--benchmark_tool_dir={tools}").stdout


@pytest.mark.parametrize(("error", "status", "devices"), [(0.05, 0, ["c2"]), (0.5, 1, [])])
def test_linux_with_artifacts_by_url_and_verify(cli, tmp_path, own_cache, error, status, devices):
    np.save("input_0.npy", np.ones(4, np.float32))
    np.save("output_0.npy", np.full(4, 2 + error, np.float32))
    with tarfile.open("data.tgz", "w:gz") as archive:
        archive.add("input_0.npy")
        archive.add("output_0.npy")
    compile_doubling("a/iree_module_local-task_a", "4xf32")
    with web_server(tmp_path) as url:
        flags = flags_for(
            ["local-task a"],
            input_url=f"{url}/data.tgz",
            expected_output_url=f"{url}/data.tgz",
            verify_params=["--expected_f32_threshold=0.1"],
        )
        flags += [f"--e2e_test_artifacts_dir={url}/a", "--benchmark-min-time=0.01"]
        cli("legacy", "linux", *flags, "--verify", "--device_model=c2", status=status)
    assert [info["device_info"]["model"] for info in checked_infos()] == devices


def test_any_run_exports_to_the_old_format_and_imports_again(lab, cli):
    lab.add_phone(tools=STAND_IN)
    lab.add_host(tools=STAND_IN)
    run = cli.sweep(write_module(Path("m.vmfb")), "--launches=3")
    cli("export", run.folder, "--format=legacy", "-o", "out.json")
    assert len(written_names()) == 2
    assert cli("history", "import", "out.json", "--json").json["results"] == 2
