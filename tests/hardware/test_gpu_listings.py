"""Detection from vendors' real output."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.hardware import gpu_listings as listings
from tests.helpers import data


def output(name):
    return data(f"tools/{name}").read_text()


def summary(gpus):
    return [(gpu.vendor, gpu.architecture) for gpu in gpus]


@pytest.mark.parametrize(
    ("card", "architecture", "count"),
    [("l40s", "sm_89", 1), ("rtx2080-super-windows", "sm_75", 1), ("h100-mig", "sm_90", 4)],
)
def test_nvidia_cards_and_slices(card, architecture, count):
    listing = output(f"nvidia-smi/{card}-list.txt")
    gpus = listings.parse_nvidia(listing, output(f"nvidia-smi/{card}-query.csv"))
    assert summary(gpus) == [("nvidia", architecture)] * count
    assert len({gpu.uuid for gpu in gpus}) == count


def test_a_jetsons_architecture_comes_from_its_name():
    listing = output("nvidia-smi/jetson-orin-list.txt")
    gpus = listings.parse_nvidia(listing, "index, name, compute_cap\n0, Orin (nvgpu), [N/A]")
    assert summary(gpus) == [("nvidia", "sm_87")]


def test_a_query_alone_names_a_card():
    gpus = listings.parse_nvidia("", output("nvidia-smi/a5500-laptop.csv"))
    assert gpus[0].memory_bytes == 16 << 30


@pytest.mark.parametrize(
    ("name", "architecture", "count"),
    [
        ("mi100_rocm602", "gfx908", 4),
        ("rx6700xt_rocm430", "gfx1031", 1),
        ("rx6700xt_rocm612", "gfx1031", 1),
        ("rx7900xt", "gfx1100", 1),
        ("vega-10-XT", "gfx900", 1),
    ],
)
@pytest.mark.parametrize("warning", ["", "WARNING: low power\n"])
def test_rocm_smi(name, architecture, count, warning):
    gpus = listings.parse_rocm(warning + output(f"rocm-smi/{name}.json"))
    assert summary(gpus) == [("amd", architecture)] * count


def test_amd_smi():
    gpus = listings.parse_amd_smi(output("amd-smi/rx7800xt-static.partial.txt"))
    assert summary(gpus) == [("amd", "gfx1101")]


@pytest.mark.parametrize(
    ("name", "vendor"),
    [("wsl-duplicate-gpu", "nvidia"), ("adreno-x1-85", "qualcomm"), ("rx6600xt", "amd")],
)
def test_vulkaninfo_gives_each_card_once(name, vendor):
    gpus = listings.parse_vulkan(output(f"vulkaninfo/{name}.partial.txt"))
    assert [gpu.vendor for gpu in gpus if not gpu.software] == [vendor]


def test_vkjson_tells_software_from_hardware():
    (gpu,) = listings.parse_vkjson('"deviceName" : "SwiftShader Device",\n"driverVersion" : 20')
    assert (gpu.software, gpu.driver_version) == (True, "20")


@given(st.text('[]{}",:\n\r 0GPUcard=', max_size=60))
def test_garbage_is_no_gpu(text):
    assert listings.parse_nvidia(text, text) == []
    assert listings.parse_rocm(text) == []
    assert listings.parse_amd_smi(text) == []
    assert listings.parse_vulkan(text) == []
    assert listings.parse_vkjson(text) == []
