import pytest

from ireebench_async.core.hardware import Gpu
from ireebench_async.core.result import GpuReading
from ireebench_async.core.settings import Settings
from ireebench_async.instruments.base import Placement
from ireebench_async.instruments.gpu import INSTRUMENT, load_of, parse_samples, users_scripts
from ireebench_async.platforms.table import platform_of
from tests.device.stand_ins import host_profile
from tests.helpers import data

CARD = Gpu(name="H100", vendor="nvidia", uuid="GPU-a")
SLICE = Gpu(name="H100 MIG", vendor="nvidia", uuid="MIG-b", parent="GPU-a")
HOST = host_profile(properties={"programs": "nvidia-smi"})
HEADER = "clocks.sm, power.draw, utilization.gpu, clocks_throttle_reasons.active\n"
PROCESSES = "gpu_uuid, pid, process_name\nGPU-a, 77, train.py\nGPU-b, 78, elsewhere.py\n"


def on(gpu):
    return Placement(HOST, platform_of(HOST), Settings(), gpu=gpu)


def test_the_clock_is_the_lowest_under_load_and_the_power_the_highest():
    rows = "200 MHz, 60 W, 5 %, 0x1\n1980 MHz, 500 W, 99 %, 0x0\n1700 MHz, 400 W, 99 %, 0x4\n"
    expected = GpuReading(clock_mhz=1700, power_w=500, throttle_reasons=("power cap",))
    assert parse_samples(HEADER + rows, CARD) == expected


def test_with_no_sample_under_load_the_clock_is_the_highest():
    rows = "200 MHz, 60 W, 0 %, 0x1\n1980 MHz, 60 W, 0 %, 0x0\n"
    assert parse_samples(HEADER + rows, CARD).clock_mhz == 1980


@pytest.mark.parametrize("card", ["l40s", "rtx2080-super-windows", "h100-mig"])
def test_real_nvidia_samples(card):
    table = data(f"tools/nvidia-smi/{card}-query.csv").read_text()
    assert parse_samples(table, CARD).clock_mhz > 100


def test_real_rocm_samples():
    document = data("tools/rocm-smi/vega-10-XT.json").read_text()
    assert parse_samples(document, Gpu(name="", vendor="amd")).clock_mhz == 1269


@pytest.mark.parametrize(
    ("reasons", "disturbance"),
    [("0x4", None), ("0x2c", "the GPU was throttled (hardware slowdown, thermal)")],
)
def test_the_power_cap_is_no_throttling(reasons, disturbance):
    section = f"{HEADER}1980 MHz, 500 W, 99 %, {reasons}\n@users\n{PROCESSES}"
    observation = INSTRUMENT.read(section, on(CARD))
    assert (observation.disturbance, observation.gpu_users) == (disturbance, ("train.py (pid 77)",))


@pytest.mark.parametrize(("printed", "load"), [("0 %", 0), ("11 %", 11), ("[N/A]", None)])
def test_the_load_is_this_cards(printed, load):
    assert load_of(CARD, f"index, utilization.gpu [%]\n0, {printed}\n1, 99 %") == load


def test_the_other_users_of_a_slices_card_are_not_asked_about():
    assert users_scripts(SLICE, HOST) == []
    assert "compute-apps" not in INSTRUMENT.fragments(on(SLICE)).report
    assert "compute-apps" in INSTRUMENT.fragments(on(CARD)).report


@pytest.mark.parametrize("gpu", [None, Gpu(name="Radeon", vendor="amd")])
def test_it_applies_only_to_a_gpu_whose_vendors_tool_is_there(gpu):
    assert INSTRUMENT.fragments(on(gpu)) is None
