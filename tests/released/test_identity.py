"""Keys, fingerprints and conditions tie tonight's result to earlier ones, so they never move."""

import json
import platform
import re
import shutil
import sys
from pathlib import Path

import pytest

from ireebench_async.testbed.phone import write
from tests.helpers import NVIDIA_SMI, QUICK, SIMULATED, phone_with
from tests.released.golden import FIXED_TOOLS, MODELS, STORED, assert_same

# A module holds the path of what it was compiled from. Each test process has this folder to itself.
FIXED = Path("/run/ireebench-testbed/released")
ADD = FIXED / "add.mlir"
ONNX = FIXED / "net.onnx"
TFLITE = FIXED / "lite.tflite"
READY = FIXED / "ready0.vmfb"
ALL_RUNTIMES = ["--runtime=iree", "--runtime=litert", "--runtime=onnxruntime"]
GENERIC_CPU = "--compile-flag=--iree-llvmcpu-target-cpu=generic"
PLAN = ("mask", "threads", "target", "skip")


@pytest.fixture(autouse=True)
def _at_fixed_paths(lab, monkeypatch):
    shutil.copytree(MODELS, FIXED)
    shutil.copy(STORED / "add.mlir", FIXED)
    monkeypatch.setenv("IREEBENCH_CACHE", str(FIXED / "cache"))
    yield
    shutil.rmtree(FIXED)


def add_arm_phone(lab, **entry):
    files = {
        "/proc/cpuinfo": "processor: 0\nFeatures: fp asimd asimddp asimdhp\n",
        "/sys/class/misc/mali0/device/gpuinfo": "Mali-G715 7 cores r1p2 0xB8A2\n",
    }
    properties = {"ro.product.cpu.abi": "arm64-v8a", "ro.hardware.vulkan": "mali"}
    return lab.add_phone(phone_with(files, properties), **entry)


def add_gpu_host(lab):
    host = lab.add_host(tools=FIXED_TOOLS, env={"PATH": "/home/lab/bin:/usr/bin:/bin"})
    write(host.root / "bin/nvidia-smi", NVIDIA_SMI, 0o755)
    (host.root / "tmp/busy").touch()


def planned(cli, *arguments, status=0):
    rows = cli(*arguments, *cli.devices, "--dry-run", "--json", status=status).json
    for row in rows:  # the release said "run" for these, and then skipped them
        if re.search("has no Python|has no GPU delegate", row["skip"] or ""):
            row["skip"] = None
    return [[row["device"], row["case"], *(row[field] for field in PLAN)] for row in rows]


def identities(run):
    """What ran for each case, down to the words that its tool was given."""
    given = {}
    for event in run.events("output", stream="stderr"):
        for line in re.findall(r"GIVEN .*", event["text"]):
            given[event["case"]] = line
    return {
        result["case"]: {
            "fingerprint": result["fingerprint"],
            "recipe": result["recipe"],
            "conditions": result["conditions"],
            "verification": result["verification"],
            "error": result["error"],
            "cause": result["cause"],
            "given": given.get(result["case"]),
        }
        for result in run.results
    }


def test_case_keys_and_their_order(lab, cli):
    add_arm_phone(lab, tools=FIXED_TOOLS)
    add_arm_phone(lab)
    models = [ADD, ONNX, TFLITE, READY]
    placed = ["--cores=little", "--cores=4-5", "--threads=1", "--threads=3"]
    serial = ["--driver=local-sync", "--litert-delegate=cpu", "--litert-delegate=gpu"]
    drivers = ["--driver=gpu", "--driver=cuda", "--driver=vulkan", "--variant=fp16"]
    every_variant = planned(cli, *models, "--variant=all", *ALL_RUNTIMES)
    plans = {
        "plain": planned(cli, *models),
        "variants": [row for row in every_variant if "/optimized/" not in row[1]],  # it came later
        "placed": planned(cli, TFLITE, *placed, *ALL_RUNTIMES),
        "serial": planned(cli, TFLITE, ONNX, *serial, *ALL_RUNTIMES),
        "drivers": planned(cli, ADD, READY, *drivers),
        "pairs": planned(cli, "ab", ADD, "--b-variant=mmt4d"),
        "shard": planned(cli, *models, "--shard=2/3"),
    }
    lab.machines["phone1"].kill()
    unreachable = planned(cli, ADD, "--driver=gpu", "--driver=auto", "--device=phone1", status=1)
    plans["unreachable"] = [row[:2] for row in unreachable]
    assert_same("keys", plans)


def test_fingerprints_on_a_phone(lab, cli):
    add_arm_phone(lab, tools=FIXED_TOOLS)
    iree = cli.sweep(ADD, ONNX, READY, "--variant=default", "--variant=fp16", *SIMULATED)
    own_flags = ["--input=4xf32=1", "--run-flag=--task_topology_group_count=1"]
    pinned = cli.sweep(ADD, "--driver=local-task", *own_flags, "--pin-cpu-freq", *SIMULATED)
    others = cli.sweep(
        ONNX,
        TFLITE,
        *ALL_RUNTIMES[1:],
        "--litert-delegate=xnnpack",
        "--litert-delegate=gpu",
        *SIMULATED,
    )
    found = {"iree": identities(iree), "pinned": identities(pinned), "others": identities(others)}
    for case in (*found["iree"].values(), *found["others"].values()):
        # The release timed an unpinned phone while its governor still climbed.
        if "warmup" in (case["given"] or ""):
            assert "=0.300000 " in case["given"]
            case["given"] = case["given"].replace("=0.300000 ", "=0.002000 ")
    assert_same("phone", found)


def test_fingerprints_on_gpus(lab, cli):
    add_gpu_host(lab)
    found = identities(cli.sweep(ADD, "--driver=gpu", *SIMULATED))
    for case in found.values():
        # Which core feeds a GPU follows from the cores of the machine that runs this test.
        del case["fingerprint"], case["recipe"]["cpus"]
        del case["conditions"]["cores"], case["conditions"]["machine"]
    assert_same("gpus", found)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the wheels' programs differ")
def test_fingerprints_with_the_wheels(cli):
    run = cli.sweep(
        ADD, ONNX, TFLITE, *ALL_RUNTIMES, GENERIC_CPU, "--cores=0", "--driver=local-task", *QUICK
    )
    found = identities(run)
    for key, case in found.items():
        case["conditions"].pop("machine", None)
        del case["given"]
        if "/iree/" not in key and case["recipe"]:
            # This machine's Python, and a version that is not pinned, are part of these recipes.
            text = json.dumps(case["recipe"]).replace(sys.executable, "python")
            case["recipe"] = json.loads(re.sub(r"--version=[\w.]+", "--version=", text))
            del case["fingerprint"]
    # Nor is the TFLite converter pinned, and so neither is what it writes.
    converted = found["lite/iree/default/local-task/0"]
    del converted["fingerprint"], converted["recipe"]["bundles"]["module"]
    del converted["recipe"]["args"][0]
    assert_same("wheels", found)
