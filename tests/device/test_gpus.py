"""Detection from real vendor output, the choice of back end, and the GPU flow against stand-ins."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.device import Device
from ireebench_async.core.hardware import Gpu
from ireebench_async.device.gpu import choose_backend
from ireebench_async.hardware import gpu_listings as listings
from ireebench_async.hardware.gpu_choice import vendor_of, visible
from ireebench_async.instruments import gpu as gpu_watch
from ireebench_async.platforms.table import PLATFORMS
from ireebench_async.testbed.phone import write
from tests.helpers import (
    MATMUL,
    NVIDIA_SMI,
    QUICK,
    SIMULATED,
    STAND_IN,
    data,
    elementwise,
    modules,
    phone_with,
    tools_with,
)


@pytest.mark.parametrize(
    ("platform", "name", "facts", "backend", "target"),
    [
        ("macos", "Apple M2", {}, "metal", None),
        ("macos", "AMD Radeon Pro 5500M", {}, None, None),
        ("linux", "NVIDIA H100", {"architecture": "sm_90"}, "cuda", "sm_89"),
        ("linux", "NVIDIA B200", {"architecture": "sm_100"}, "cuda", "sm_89"),
        ("linux", "NVIDIA GB10", {"architecture": "sm_121"}, "cuda", "sm_121"),
        ("linux", "NVIDIA Tesla K80", {"architecture": "sm_37"}, None, None),
        ("linux", "Orin (nvgpu)", {"architecture": "sm_87"}, "cuda", "sm_87"),
        ("linux", "Tegra", {}, "cuda", "sm_60"),
        ("linux", "Radeon RX 7900 XT", {"architecture": "gfx1100"}, "hip", "gfx1100"),
        ("linux", "Arcturus GL-XL [Instinct MI100]", {"architecture": "gfx908"}, "hip", "gfx908"),
        ("linux", "AMD Radeon RX 6600 XT (RADV)", {"vulkan_path": ""}, "vulkan", None),
        ("linux", "Intel(R) Arc(TM) A770", {}, "vulkan", None),
        ("linux", "Research Architecture 9", {}, None, None),
        ("linux", "Flooring Camden Integral", {}, None, None),
        ("linux", "V3D 7.1", {"vulkan_path": ""}, "vulkan", None),
        ("linux", "llvmpipe", {"vulkan_path": "", "software": True}, None, None),
        ("android", "Mali-G715", {}, "vulkan", "valhall4"),
        ("android", "Mali-G76", {}, "vulkan", None),
        ("android", "Adreno (TM) 740", {}, "vulkan", "adreno"),
        ("android", "Adreno540v2", {}, "vulkan", "adreno"),
    ],
)
def test_the_rule(platform, name, facts, backend, target):
    gpu = choose_backend(
        Gpu(name=name, vendor=vendor_of(name), **facts),
        PLATFORMS[platform],
        Device(name="d", transport="local"),
    )
    assert (gpu.backend, gpu.target, gpu.reason is None) == (backend, target, backend is not None)


def test_the_user_can_override_it():
    gpu = choose_backend(
        Gpu(name="?"),
        PLATFORMS["linux"],
        Device(name="d", transport="local", gpu_backend="hip", gpu_target="gfx950"),
    )
    assert (gpu.backend, gpu.target) == ("hip", "gfx950")


def tool(name):
    return data(f"tools/{name}").read_text()


@pytest.mark.parametrize(
    ("card", "architecture", "count"),
    [("l40s", "sm_89", 1), ("rtx2080-super-windows", "sm_75", 1), ("h100-mig", "sm_90", 4)],
)
def test_real_nvidia_output(card, architecture, count):
    table = tool(f"nvidia-smi/{card}-query.csv")
    gpus = listings.parse_nvidia(tool(f"nvidia-smi/{card}-list.txt"), table)
    assert [gpu.architecture for gpu in gpus] == [architecture] * count and len(
        {gpu.uuid for gpu in gpus}
    ) == count
    assert gpu_watch.parse_samples(table, gpus[0]).clock_mhz > 100


def test_real_output_of_the_others():
    def summary(gpus):
        return [(gpu.vendor, gpu.architecture) for gpu in gpus]

    assert summary(
        listings.parse_nvidia(
            tool("nvidia-smi/jetson-orin-list.txt"),
            "index, name, compute_cap\n0, Orin (nvgpu), [N/A]",
        )
    ) == [("nvidia", "sm_87")]
    assert (
        listings.parse_nvidia("", tool("nvidia-smi/a5500-laptop.csv"))[0].memory_bytes == 16 << 30
    )
    assert (
        summary(listings.parse_rocm(tool("rocm-smi/mi100_rocm602.json"))) == [("amd", "gfx908")] * 4
    )
    for name, gfx in {
        "rx6700xt_rocm430": "gfx1031",
        "rx6700xt_rocm612": "gfx1031",
        "rx7900xt": "gfx1100",
        "vega-10-XT": "gfx900",
    }.items():
        assert summary(
            listings.parse_rocm("WARNING: low power\n" + tool(f"rocm-smi/{name}.json"))
        ) == [("amd", gfx)]
    assert (
        gpu_watch.parse_samples(
            tool("rocm-smi/vega-10-XT.json"), Gpu(name="", vendor="amd")
        ).clock_mhz
        == 1269
    )
    assert summary(listings.parse_amd_smi(tool("amd-smi/rx7800xt-static.partial.txt"))) == [
        ("amd", "gfx1101")
    ]
    for name, vendor in {
        "wsl-duplicate-gpu": "nvidia",
        "adreno-x1-85": "qualcomm",
        "rx6600xt": "amd",
    }.items():
        assert [
            gpu.vendor
            for gpu in listings.parse_vulkan(tool(f"vulkaninfo/{name}.partial.txt"))
            if not gpu.software
        ] == [vendor]


@given(st.text('[]{}",:\n\r 0GPUcard=', max_size=60))
def test_garbage_is_no_gpu(text):
    assert (
        listings.parse_nvidia(text, text)
        + listings.parse_rocm(text)
        + listings.parse_amd_smi(text)
        + listings.parse_vulkan(text)
        == []
    )


@pytest.mark.parametrize(
    ("variable", "left"),
    [(None, [0, 1, 2]), ("", []), ("2,0", [2, 0]), ("GPU-b", [1]), ("1,-1,2", [1])],
)
def test_visible_devices(variable, left):
    assert [
        gpu.index
        for gpu in visible(
            [Gpu(name="", index=i, uuid=f"GPU-{c}0") for i, c in enumerate("abc")], variable
        )
    ] == left


def host_with(lab, programs, tools=STAND_IN, **env):
    host = lab.add_host(tools=tools, env={"PATH": "/home/lab/bin:/usr/bin:/bin", **env})
    for name, text in programs.items():
        write(host.root / "bin" / name, text, 0o755)
    (host.root / "tmp/busy").touch()
    return host


def test_each_visible_gpu_is_a_lane_with_its_own_core_and_the_cpu_runs_alone(lab, cli):
    script = """case $* in *device=cuda*)
      echo $CUDA_VISIBLE_DEVICES $(grep Cpus_allowed_list /proc/self/status) >>/tmp/lanes; touch /tmp/on.$CUDA_VISIBLE_DEVICES
      until [ -e /tmp/on.GPU-a1 ] && [ -e /tmp/on.GPU-a2 ]; do sleep 0.05; done;; esac"""
    sudo = '#!/bin/sh\ncase $* in *"id -u") echo 0;; *) shift; exec "$@";; esac'
    host = host_with(
        lab,
        {"nvidia-smi": NVIDIA_SMI, "sudo": sudo},
        tools_with(script),
        CUDA_VISIBLE_DEVICES="1,2",
    )
    cpu, *gpus = sorted(
        cli.sweep(elementwise("f"), *SIMULATED, "--pin-gpu-freq").results,
        key=lambda result: result["driver"] == "cuda",
    )
    lanes = [line.split() for line in (host.root / "tmp/lanes").read_text().splitlines()]
    assert sorted(lane[0] for lane in lanes) == ["GPU-a1", "GPU-a2"] and lanes[0][2] != lanes[1][2]
    assert all(
        gpu["started"] >= cpu["finished"] or gpu["finished"] <= cpu["started"] for gpu in gpus
    )
    assert [(gpu["pinned"], gpu["launches"][0]["gpu"]) for gpu in gpus] == [
        (True, {"clock_mhz": 1980, "power_w": 600.5, "throttle_reasons": ["power cap"]})
    ] * 2
    changes = [
        line for line in (host.root / "tmp/smi.log").read_text().splitlines() if "gc" in line
    ]
    assert changes == [
        "-i GPU-a1 -lgc 1980,1980",
        "-i GPU-a2 -lgc 1980,1980",
        "-i GPU-a2 -rgc",
        "-i GPU-a1 -rgc",
    ]


def test_a_gpu_in_use_is_not_measured(lab, cli):
    (host_with(lab, {"nvidia-smi": NVIDIA_SMI}).root / "tmp/busy").write_text("GPU-a1")
    errors = {
        r["case"][-1]: r["error"]
        for r in cli.sweep(
            elementwise("f"), *SIMULATED, "--driver=gpu", "--settle-timeout=0"
        ).results
    }
    assert errors == {"0": None, "1": "NVIDIA H100 is in use by train.py (pid 77)", "2": None}


def test_a_hanging_or_failing_vendor_tool_does_not_stop_cpu_cases(lab, cli):
    host_with(
        lab, {"nvidia-smi": "#!/bin/sh\nsleep 301", "rocm-smi": "#!/bin/sh\necho '{'; exit 9"}
    )
    statuses = {
        r["driver"]: r["status"]
        for r in cli.sweep(
            elementwise("f"), *SIMULATED, "--driver=local-sync", "--driver=gpu"
        ).results
    }
    assert statuses == {"local-sync": "ok", "gpu": "skipped"}


def test_the_hip_flow_with_clocks_in_sysfs(lab, cli):
    write(lab.root / "drm/card0/device/power_dpm_force_performance_level", "auto\n", 0o666)
    reply = json.dumps(
        {
            "card0": {
                "Card Series": "Radeon",
                "GFX Version": "gfx1100",
                "sclk clock speed:": "(2500Mhz)",
            }
        }
    )
    tools = tools_with(
        "echo $ROCR_VISIBLE_DEVICES $(cat /sys/class/drm/*/device/power*) >/tmp/seen; sleep 1"
    )
    host = lab.add_host(
        tools=tools,
        env={"PATH": "/home/lab/bin:/usr/bin:/bin"},
        mounts=f"mount -t tmpfs none /sys/class; mkdir /sys/class/drm; mount --bind {lab.root}/drm /sys/class/drm",
    )
    write(host.root / "bin/rocm-smi", f"#!/bin/sh\necho '{reply}'", 0o755)
    write(
        host.root / "bin/sudo",
        '#!/bin/sh\ncase $* in *"id -u") echo 0;; *) shift; exec "$@";; esac',
        0o755,
    )
    result = cli.sweep(elementwise("f"), *SIMULATED, "--driver=hip", "--pin-gpu-freq").result
    assert result["pinned"] and result["launches"][0]["gpu"]["clock_mhz"] == 2500
    assert (host.root / "tmp/seen").read_text() == "0 high\n" and next(
        lab.root.glob("drm/*/*/*")
    ).read_text() == "auto\n"


def test_a_mac_gets_metal_and_a_jetson_cuda(lab, cli):
    host_with(
        lab,
        {
            "uname": "#!/bin/sh\necho Darwin mac 23.1 arm64",
            "sysctl": "#!/bin/sh\necho machdep.cpu.brand_string: Apple M2",
        },
    )
    host_with(lab, {"nvidia-smi": "#!/bin/sh\n[ $1 = -L ] && echo 'GPU 0: Orin (nvgpu) (UUID: x)'"})
    rows = cli(MATMUL, *cli.devices, "--driver=gpu", "--dry-run", "--json").json
    assert [(row["target"], row["skip"]) for row in rows] == [("metal", None), ("cuda:sm_87", None)]


def test_a_phone_is_asked_for_vkjson_only_when_needed_and_once(lab, cli, own_cache):
    phone = lab.add_phone(
        phone_with(
            {
                "/data/cmd/gpu-vkjson": '{"devices" : [{"properties" : {"deviceName" : "Mali-G715"}}]}'
            }
        ),
        tools=STAND_IN,
    )
    cli.sweep(*modules(), *SIMULATED)
    assert (phone.root / "data/cmd.log").read_text() == ""
    assert cli("devices", *cli.devices, "--json").json[0]["gpus"][0]["backend"] == "vulkan"
    rows = cli(MATMUL, *cli.devices, "--driver=gpu", "--variant=all", "--dry-run", "--json").json
    assert [row["case"].split("/")[2] for row in rows] == ["default", "padfuse", "fp16"]
    assert (phone.root / "data/cmd.log").read_text() == "gpu vkjson\n"


def test_peak_is_measured_once_and_then_places_results(cli, own_cache):
    (peak,) = cli("peak", "--driver=local-task", "--json").json
    assert (
        peak["backend"] == "cpu" and 0 < peak["p50_gbps"] <= peak["p90_gbps"] and peak["runs"] == 20
    )
    assert cli("peak", "--driver=local-task", "--json").json == [peak | {"cached": True}]
    Path("s.toml").write_text(f'[[models]]\nsource = "{MATMUL}"\nflops = 33554432')
    result = cli.sweep("s.toml", *QUICK, "--driver=local-task").result
    assert result["ceiling"]["compute"] == pytest.approx(
        33554432 / result["latency_ns"]["median"] / 1e3 / peak["compute_tflops_fp32"], abs=1e-4
    )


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
