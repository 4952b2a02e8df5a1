import re

import pytest

from ireebench_async.core.device import Device
from ireebench_async.core.result import Reading
from ireebench_async.core.settings import Settings
from ireebench_async.instruments.base import Placement
from ireebench_async.instruments.sensors import INSTRUMENT, parse_reading, reason_to_wait
from ireebench_async.platforms.table import platform_of
from ireebench_async.testbed.phone import plain_phone
from tests import samples
from tests.helpers import data


def fragments(files, cpus=(), platform="android", **settings):
    profile = samples.profile(platform=platform, files=files)
    return INSTRUMENT.fragments(
        Placement(profile, platform_of(profile), Settings(**settings), cpus)
    )


def zones_read(kinds):
    files = {f"/sys/class/thermal/thermal_zone{n}/type": kind for n, kind in enumerate(kinds)}
    return [int(n) for n in re.findall(r"thermal_zone(\d+)/temp", fragments(files).before)]


def test_the_chips_zones_are_read_or_else_all_that_may_be_the_chip():
    assert zones_read(["battery", "cpu-0", "skin", "gpu", "cpu-step"]) == [1, 3]
    assert zones_read(["battery", "acpitz"]) == [1]


def test_many_zones_are_thinned_out_evenly():
    assert zones_read(["cpu"] * 20) == [0, 3, 6, 9, 12, 15, 18]


def test_the_clock_is_that_of_the_last_cpu():
    before = fragments(plain_phone().files, cpus=(0, 5)).before
    assert re.findall(r"cpu\d/cpufreq/\w+", before) == [
        "cpu4/cpufreq/cpuinfo_cur_freq",
        "cpu4/cpufreq/scaling_max_freq",
    ]


def test_a_phones_services_are_asked_only_if_heat_is_watched():
    assert "dumpsys" in fragments({}).report
    assert "dumpsys" not in fragments({}, cooldown=0).report


def test_a_mac_has_no_files_to_read():
    assert "/proc" not in fragments({}, platform="macos").before


@pytest.mark.parametrize("raw", [41, 410, 41000])
def test_a_zones_unit_is_told_by_its_size(raw):
    assert parse_reading(f"temp {raw}").temperature == 41


def test_live_temperatures_count_and_cached_or_unfitted_ones_do_not():
    reading = parse_reading(
        "temp 0\ntemp 41000\nThermal Status: 2\n"
        "Cached temperatures:\n Temperature{mValue=90.0, mType=0, mName=a}\n"
        "Current temperatures from HAL:\n Temperature{mValue=66.5, mType=0, mName=a}\n"
        "  level: 5\n  scale: 50\n"
    )
    assert reading == Reading(temperature=66.5, thermal_status=2, battery=10)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("thermalservice/galaxy-a52-android12.txt", (25.6, None, None)),
        ("thermalservice/shield-tv-2019.partial.txt", (None, None, None)),
        ("battery/samsung.txt", (None, 100, 30.9)),
        ("battery/zero-temperature.txt", (None, 89, None)),
    ],
)
def test_real_dumpsys_output(name, expected):
    reading = parse_reading(data(f"tools/dumpsys-{name}").read_text())
    assert (reading.temperature, reading.battery, reading.battery_temperature) == expected


@pytest.mark.parametrize(
    ("platform", "reading", "reason"),
    [
        ("android", Reading(), None),
        ("android", Reading(temperature=55, battery=20, battery_temperature=45), None),
        ("android", Reading(temperature=60), "too hot: 60 C (max_temperature is 55)"),
        ("linux", Reading(temperature=60), None),
        ("linux", Reading(temperature=90), "too hot: 90 C (max_temperature is 85)"),
        (
            "android",
            Reading(thermal_status=1),
            "too hot: thermal status 1 (max_thermal_status is 0)",
        ),
        ("android", Reading(battery_temperature=46), "too hot: the battery is at 46 C"),
        ("android", Reading(battery=0), "battery low: 0% (min_battery is 20)"),
    ],
)
def test_reasons_to_wait(platform, reading, reason):
    device = Device(name="d", transport="local")
    assert reason_to_wait(reading, device, samples.profile(platform=platform)) == reason
