"""Whole sweeps on GPUs, against stand-ins for the vendors' tools."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.hardware import Gpu
from ireebench_async.testbed.phone import write
from ireebench_async.workflow.peak_kernels import WIDE_BANDWIDTH, kernels_for
from tests.helpers import (
    MATMUL,
    NVIDIA_SMI,
    QUICK,
    SIMULATED,
    STAND_IN,
    UNTIL_SAMPLED,
    elementwise,
    modules,
    phone_with,
    tools_with,
)
from tests.samples import profile

WILLING_SUDO = '#!/bin/sh\ncase $* in *"id -u") echo 0;; *) shift; exec "$@";; esac'


def host_with(lab, programs, tools=STAND_IN, mounts="", **env):
    env = {"PATH": "/home/lab/bin:/usr/bin:/bin", **env}
    host = lab.add_host(tools=tools, mounts=mounts, env=env)
    for name, text in programs.items():
        write(host.root / "bin" / name, text, 0o755)
    (host.root / "tmp/busy").touch()
    return host


def test_each_visible_gpu_is_a_lane_with_its_own_core_and_the_cpu_runs_alone(lab, cli):
    wait_for_the_other_gpu = """case $* in *device=cuda*)
      echo $CUDA_VISIBLE_DEVICES $(grep Cpus_allowed_list /proc/self/status) >>/tmp/lanes
      touch /tmp/on.$CUDA_VISIBLE_DEVICES
      until [ -e /tmp/on.GPU-a1 ] && [ -e /tmp/on.GPU-a2 ]; do sleep 0.05; done;; esac"""
    programs = {"nvidia-smi": NVIDIA_SMI, "sudo": WILLING_SUDO}
    tools = tools_with(f"{wait_for_the_other_gpu}\n{UNTIL_SAMPLED}")
    host = host_with(lab, programs, tools, CUDA_VISIBLE_DEVICES="1,2")
    run = cli.sweep(elementwise("f"), *SIMULATED, "--pin-gpu-freq")

    lanes = [line.split() for line in (host.root / "tmp/lanes").read_text().splitlines()]
    assert sorted(card for card, _, _ in lanes) == ["GPU-a1", "GPU-a2"]
    assert len({cpus for _, _, cpus in lanes}) == 2

    cpu, *gpus = sorted(run.results, key=lambda result: result["driver"] == "cuda")
    assert len(gpus) == 2
    reading = {"clock_mhz": 1980, "power_w": 600.5, "throttle_reasons": ["power cap"]}
    for gpu in gpus:
        assert gpu["started"] >= cpu["finished"] or gpu["finished"] <= cpu["started"]
        assert gpu["pinned"]
        assert gpu["launches"][0]["gpu"] == reading

    commands = (host.root / "tmp/smi.log").read_text().splitlines()
    locking = [command for command in commands if "gc" in command]
    assert locking[:2] == ["-i GPU-a1 -lgc 1980,1980", "-i GPU-a2 -lgc 1980,1980"]
    assert sorted(locking[2:]) == ["-i GPU-a1 -rgc", "-i GPU-a2 -rgc"]


def test_a_gpu_in_use_is_not_measured(lab, cli):
    host = host_with(lab, {"nvidia-smi": NVIDIA_SMI})
    (host.root / "tmp/busy").write_text("GPU-a1")
    flags = [elementwise("f"), *SIMULATED, "--driver=gpu", "--settle-timeout=0"]
    for run in (cli.sweep(*flags, status=1), cli.sweep(*flags, "--skip-busy")):
        errors = {result["case"][-1]: result["error"] for result in run.results}
        assert errors == {"0": None, "1": "NVIDIA H100 is in use by train.py (pid 77)", "2": None}


def test_a_hanging_or_failing_vendor_tool_does_not_stop_cpu_cases(lab, cli):
    programs = {"nvidia-smi": "#!/bin/sh\nsleep 301", "rocm-smi": "#!/bin/sh\necho '{'; exit 9"}
    host_with(lab, programs)
    run = cli.sweep(elementwise("f"), *SIMULATED, "--driver=local-sync", "--driver=gpu")
    statuses = {result["driver"]: result["status"] for result in run.results}
    assert statuses == {"local-sync": "ok", "gpu": "skipped"}


def test_the_hip_flow_with_clocks_in_sysfs(lab, cli):
    level = lab.root / "drm/card0/device/power_dpm_force_performance_level"
    write(level, "auto\n", 0o666)
    mounts = (
        "mount -t tmpfs none /sys/class; mkdir /sys/class/drm; "
        f"mount --bind {lab.root}/drm /sys/class/drm"
    )
    card = {"Card Series": "Radeon", "GFX Version": "gfx1100", "sclk clock speed:": "(2500Mhz)"}
    reply = json.dumps({"card0": card})
    programs = {"rocm-smi": f"#!/bin/sh\necho '{reply}'", "sudo": WILLING_SUDO}
    script = "echo $ROCR_VISIBLE_DEVICES $(cat /sys/class/drm/*/device/power*) >/tmp/seen; sleep 1"
    host = host_with(lab, programs, tools_with(script), mounts)

    result = cli.sweep(elementwise("f"), *SIMULATED, "--driver=hip", "--pin-gpu-freq").result
    assert result["pinned"]
    assert result["launches"][0]["gpu"]["clock_mhz"] == 2500
    assert (host.root / "tmp/seen").read_text() == "0 high\n"
    assert level.read_text() == "auto\n"


def test_a_mac_gets_metal_and_a_jetson_cuda(lab, cli):
    mac = {
        "uname": "#!/bin/sh\necho Darwin mac 23.1 arm64",
        "sysctl": "#!/bin/sh\necho machdep.cpu.brand_string: Apple M2",
    }
    host_with(lab, mac, tools_with(""))
    host_with(lab, {"nvidia-smi": "#!/bin/sh\n[ $1 = -L ] && echo 'GPU 0: Orin (nvgpu) (UUID: x)'"})
    rows = cli(MATMUL, *cli.devices, "--driver=gpu", "--dry-run", "--json").json
    assert [(row["target"], row["skip"]) for row in rows] == [("metal", None), ("cuda:sm_87", None)]


def test_a_phone_is_asked_for_vkjson_only_when_needed_and_once(lab, cli, own_cache):
    vkjson = '{"devices" : [{"properties" : {"deviceName" : "Mali-G715"}}]}'
    phone = lab.add_phone(phone_with({"/data/cmd/gpu-vkjson": vkjson}), tools=STAND_IN)
    cli.sweep(*modules(), *SIMULATED)
    assert (phone.root / "data/cmd.log").read_text() == ""
    assert cli("devices", *cli.devices, "--json").json[0]["gpus"][0]["backend"] == "vulkan"
    rows = cli(MATMUL, *cli.devices, "--driver=gpu", "--variant=all", "--dry-run", "--json").json
    variants = [row["case"].split("/")[2] for row in rows]
    assert variants == ["default", "padfuse", "fp16", "optimized"]
    assert (phone.root / "data/cmd.log").read_text() == "gpu vkjson\n"


def test_peak_is_measured_once_and_then_places_results(cli, own_cache):
    (peak,) = cli("peak", "--driver=local-task", "--json").json
    assert peak["backend"] == "cpu"
    assert 0 < peak["p50_gbps"] <= peak["p90_gbps"]
    assert peak["runs"] == 20
    assert cli("peak", "--driver=local-task", "--json").json == [peak | {"cached": True}]
    Path("s.toml").write_text(f'[[models]]\nsource = "{MATMUL}"\nflops = 33554432')
    result = cli.sweep("s.toml", *QUICK, "--driver=local-task").result
    teraflops = 33554432 / result["latency_ns"]["median"] / 1e3
    share = teraflops / peak["compute_tflops_fp32"]
    assert result["ceiling"]["compute"] == pytest.approx(share, abs=1e-4)


@pytest.mark.parametrize(
    ("output", "status", "expected"),
    [
        (
            '[{"device": "X", "p50_gbps": 1, "p90_gbps": 2.5, "hbm": true, "new": 1}]',
            0,
            '"p90_gbps": 2.5',
        ),
        ("[]", 0, "[]"),
        ('{"error": "no driver"}', 1, "reported: no driver"),
        ("[1, 2", 1, "did not print a JSON list"),
        ('[{"device": "X"}]', 1, "did not print"),
    ],
)
def test_a_users_probe(cli, output, status, expected):
    write(Path("probe"), f"#!/bin/sh\necho '{output}'", 0o755)
    assert expected in cli("peak", f"--probe={os.getcwd()}/probe", "--json", status=status).stdout


@pytest.mark.slow
def test_cudas_wide_addition_covers_its_arrays_in_blocks_of_256_threads():
    card = Gpu(name="card", index=0, backend="cuda", memory_bytes=80 << 30)
    kernels = {kernel.name: kernel for kernel in kernels_for(Cache(), card, profile())}
    wide = kernels[WIDE_BANDWIDTH]
    flags = ["--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80", "--compile-to=hal"]
    compiler = Path(sys.executable).with_name("iree-compile")
    command = [compiler, wide.source, *flags, "--iree-hal-dump-executable-binaries-to=."]
    hal = subprocess.check_output(command, text=True)
    (ptx,) = (path.read_text() for path in Path().glob("*.ptx"))
    blocks = int(re.search(r"workgroups\(\[%c(\d+),", hal)[1])
    assert ".maxntid 256" in ptx
    assert len(re.findall(r"(?:ld|st)\.global(?:\.nc)?\.v4\.b32", ptx)) == 3
    assert blocks * 256 * 3 * 16 == wide.bytes_moved


def slow_to_unlock(lab, seconds):
    """Its cards are unlocked one after another, as a driver's lock makes them."""
    slow = f'case $* in *-rgc) flock /tmp/driver sleep {seconds};; esac\necho "$@" >>'
    smi = NVIDIA_SMI.replace('echo "$@" >>', slow)
    return host_with(lab, {"nvidia-smi": smi, "sudo": WILLING_SUDO})


def test_a_normal_end_waits_for_a_slow_undo(lab, cli):
    host = slow_to_unlock(lab, 1.2)
    cli.sweep(*modules(), *SIMULATED, "--pin-gpu-freq")
    assert (host.root / "tmp/smi.log").read_text().count("-rgc") == 3
    assert cli("devices", *cli.devices, "--json").json[0]["state"] == "ready"


def test_an_undo_that_ctrl_c_cuts_short_says_what_is_left(lab, cli):
    host = slow_to_unlock(lab, 200)
    run = cli.start(*modules(hold_ms=200_000), *SIMULATED, "--pin-gpu-freq").until("case_started")
    run.process.send_signal(signal.SIGINT)
    assert "host1: not restored: GPU GPU-a0, GPU GPU-a1, GPU GPU-a2" in run.wait(130).stdout
    write(host.root / "bin/nvidia-smi", NVIDIA_SMI, 0o755)
    assert "restored 3 controls" in cli("clean", *cli.devices).stdout


def test_the_failures_of_a_host_that_was_never_reached_are_run_again_on_all_its_gpus(lab, cli):
    host = host_with(lab, {"nvidia-smi": NVIDIA_SMI})
    host.kill()
    first = cli.sweep(elementwise("f"), *SIMULATED, "--driver=gpu", status=1)
    host.start()
    host.wait_until_up()
    (host.root / "tmp/busy").write_text("GPU-a2")
    again = cli.sweep("--rerun-failed", first.folder, "--settle-timeout=0", status=1)
    assert sorted(result["case"] for result in again.results) == [
        f"f/iree/default/cuda/gpu{number}" for number in range(3)
    ]
    write(host.root / "bin/nvidia-smi", NVIDIA_SMI.replace("0 1 2", "0 1"), 0o755)
    owed = cli.sweep("--rerun-failed", again.folder, status=1).result
    assert (owed["case"][-4:], owed["status"]) == ("gpu2", "failed")
    assert "no such case any more" in owed["error"]
