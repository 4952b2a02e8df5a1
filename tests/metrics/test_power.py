"""Each source of power readings, on readings that are made up and on real ones."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import known_truths as known
from ireebench_async.core.hardware import Gpu
from ireebench_async.core.settings import Settings
from ireebench_async.instruments.base import Placement
from ireebench_async.instruments.sampler import Sampled
from ireebench_async.metrics.bench import Unmeasurable
from ireebench_async.metrics.power.base import Count, Counter
from ireebench_async.metrics.power.table import SOURCES, find_meter
from ireebench_async.platforms.table import PLATFORMS
from tests import samples
from tests.helpers import data

BATTERY = f"/{known.BATTERY}"
H100 = Gpu(name="H100", vendor="nvidia", uuid="GPU-a")


def placement(gpu=None):
    profile = samples.profile(properties={"programs": "nvidia-smi"})
    return Placement(profile, PLATFORMS["android"], Settings(), gpu=gpu)


def listing(files):
    """As `grep -H` prints them."""
    lines = ((path, line) for path, text in files.items() for line in str(text).splitlines())
    return "".join(f"/{path.lstrip('/')}:{line}\n" for path, line in lines)


def watts(source, texts, gpu=None, question=""):
    meter = SOURCES[source].meter(question + texts[0], placement(gpu))
    return meter.watts([Sampled(at / 10, (at + 1) / 10, text) for at, text in enumerate(texts)])


def readings(files_at):
    return [listing(files_at(4.0, 4.0 * at / 10, at / 10)) for at in range(40)]


@pytest.mark.parametrize(
    ("source", "files_at", "expected"),
    [
        ("power rails", known.rails, {"S1M_VDD_MIF": 1, "S2M_VDD_CPUCL2": 3}),
        ("RAPL", known.rapl, {"package-0": 3, "package-0 dram": 1}),
        ("board rails", known.jetson, {"VDD_IN": 4}),
        ("battery", known.battery, {"battery": 4}),
    ],
)
def test_no_rail_is_counted_twice_and_a_wrap_loses_nothing(source, files_at, expected):
    assert watts(source, readings(files_at)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("source", SOURCES.values(), ids=list(SOURCES))
@given(text=st.text())
def test_a_source_finds_nothing_in_garbage(source, text):
    assert source.meter(text, placement(H100)) is None


@given(st.floats(0.1, 400), st.floats(100, 1e6), st.floats(0, 1))
def test_a_counter_gives_its_rate_wherever_it_wraps(rate, wraps_at, start):
    counts = [Count(at / 10, (start * wraps_at + rate * at / 10) % wraps_at) for at in range(30)]
    assert Counter(counts, wraps_at).watts == pytest.approx(rate, rel=1e-4)


@pytest.mark.parametrize("wraps_at", [None, 262_143.0])
def test_a_counter_that_is_reset_loses_only_that_step(wraps_at):
    counts = [Count(0, 500), Count(1, 504), Count(2, 1), Count(3, 5)]
    assert Counter(counts, wraps_at).watts == 4


def test_a_pixels_rails_are_told_by_name_and_timed_by_their_own_clock():
    real = {
        f"/sys/bus/iio/devices/iio:device{n}/energy_value": data(
            f"phones/power-rails/pixel-device{n}-energy_value.txt"
        ).read_text()
        for n in (0, 1)
    }
    first = listing(real)
    later = first.replace("349894", "351894").replace("359458", "361458")
    later = later.replace("30203502", "36203502").replace("81221665", "99221665")
    by_rail = watts("power rails", [first, first, later])
    assert len(by_rail) == 7
    assert {rail: value for rail, value in by_rail.items() if value} == {
        "S2M_VDD_CPUCL2": pytest.approx(3)
    }


def test_an_orins_rails_are_added_but_for_one_that_another_holds():
    files = {}
    for chip, labels in enumerate([["VDD_GPU_SOC", "VIN_SYS_5V0"], ["NC", "VDDQ_VDD2_1V8AO"]]):
        folder = f"/sys/bus/i2c/drivers/ina3221/1-004{chip}/hwmon/hwmon{chip}"
        files[f"{folder}/name"] = "ina3221"
        for channel, label in enumerate(labels, 1):
            files[f"{folder}/in{channel}_label"] = label
            files[f"{folder}/in{channel}_input"] = 20_000
            files[f"{folder}/curr{channel}_input"] = 100
    assert watts("board rails", [listing(files)]) == {"VDD_GPU_SOC": 2, "VIN_SYS_5V0": 2}


def test_jetpack_4_tells_milliwatts():
    folder = "/sys/bus/i2c/drivers/ina3221x/6-0040/iio:device0"
    files = {f"{folder}/rail_name_0": "POM_5V_IN", f"{folder}/in_power0_input": 2500}
    assert watts("board rails", [listing(files)]) == {"POM_5V_IN": 2.5}


def test_an_old_nvidia_driver_is_asked_for_its_only_field():
    reading = "index, power.draw [W]\n0, 250.5 W\n"
    question = '@power.draw.instant\nField "x" is not a valid field to query.\n@power.draw\n'
    assert watts("nvidia-smi", [reading], H100, question) == {"H100": 250.5}
    assert (
        SOURCES["nvidia-smi"].meter(question + "index, power.draw [W]\n0, [N/A]", placement(H100))
        is None
    )


def gauge(*currents, voltage=4_000_000, status="Discharging"):
    files = {f"{BATTERY}/status": status, f"{BATTERY}/voltage_now": voltage}
    return [listing(files | {f"{BATTERY}/current_now": current}) for current in currents]


@pytest.mark.parametrize(
    "texts", [gauge(-500_000), gauge(500_000), gauge(-490, -510), gauge(-500_000, voltage=4000)]
)
def test_a_gauge_may_have_either_sign_and_other_units(texts):
    assert watts("battery", texts) == {"battery": pytest.approx(2)}


@pytest.mark.parametrize(
    ("texts", "why"),
    [
        (gauge(0), "fits no unit"),
        (gauge(-1000, -1000), "fits no unit"),
        (gauge(-500_000, voltage=0), "fits no unit"),
        (gauge(-500_000, 20_000), "on a charger"),
        (gauge(-500_000, status="Not charging"), "nothing shows"),
        (gauge(-500_000) + gauge(-500_000, status="Charging"), "on a charger"),
        ([gauge(-500_000)[0] + "(UPDATES STOPPED -- use 'reset')\n USB powered: false"], "charger"),
    ],
)
def test_a_gauge_that_would_mislead_is_refused(texts, why):
    with pytest.raises(Unmeasurable, match=why):
        watts("battery", texts)


def test_a_phone_that_drains_on_its_cable_is_still_on_a_charger():
    service = data("tools/dumpsys-battery/samsung.txt").read_text()
    with pytest.raises(Unmeasurable, match="on a charger"):
        watts("battery", gauge(-500_000), question=service)
    unplugged = data("tools/dumpsys-battery/oneplus7-unplugged.partial.txt").read_text()
    assert watts("battery", gauge(-500_000), question=unplugged) == {"battery": 2}


@pytest.mark.parametrize(
    ("gpu", "why"),
    [
        (Gpu(name="Radeon", vendor="amd"), "no counter that can be read covers Radeon"),
        (Gpu(name="slice", vendor="nvidia", parent="GPU-a"), "MIG slice"),
    ],
)
async def test_a_card_does_not_get_the_processors_energy(gpu, why):
    async def ask(script):
        return readings(known.rapl)[0] + "@exists"

    async def no_root(may_prompt):
        return None

    assert (await find_meter(placement(), ask, no_root)).source.name == "RAPL"
    with pytest.raises(Unmeasurable, match=why):
        await find_meter(placement(gpu), ask, no_root)
