import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.device import Device
from ireebench_async.core.result import Reading
from ireebench_async.core.settings import Settings
from ireebench_async.instruments.base import Placement
from ireebench_async.instruments.sensors import INSTRUMENT, parse_reading, reason_to_wait
from ireebench_async.platforms.table import PLATFORMS, platform_of
from ireebench_async.testbed.phone import plain_phone
from tests import samples
from tests.helpers import data


def fragments(files, cpus=(), platform="android", **settings):
    profile = samples.profile(platform=platform, files=files)
    return INSTRUMENT.fragments(
        Placement(profile, platform_of(profile), Settings(**settings), cpus)
    )


def read(text, platform="android"):
    return parse_reading(text, PLATFORMS[platform])


def zones_read(kinds, platform="android"):
    files = {f"/sys/class/thermal/thermal_zone{n}/type": kind for n, kind in enumerate(kinds)}
    return [
        int(n)
        for n in re.findall(r"thermal_zone(\d+)/temp", fragments(files, platform=platform).before)
    ]


def test_the_chips_zones_are_read_or_else_all_that_may_be_the_chip():
    kinds = ["battery", "cpu-0", "skin", "gpu", "cpu-step", "cpu-hw-trip-0", "socd", "ocp_cpu1"]
    assert zones_read(kinds) == [1]
    assert zones_read(kinds, "linux") == [1, 3]
    assert zones_read(["battery", "acpitz"]) == [1]


@given(st.permutations([f"cpu-{number:02}" for number in range(20)]))
def test_many_zones_are_thinned_out_evenly_in_whatever_order_they_come(kinds):
    assert [kinds[at] for at in zones_read(kinds)] == [f"cpu-{n:02}" for n in range(0, 20, 3)]


@given(st.lists(st.integers(20_000, 50_000), min_size=1, max_size=7), st.integers(1, 149_000))
def test_one_false_zone_cannot_make_a_cool_phone_hot(true_zones, false_zone):
    text = "".join(f"temp=z {raw}\n" for raw in [*true_zones, false_zone])
    assert read(text).temperature <= 50


def test_a_host_goes_by_its_hottest_zone_and_names_it():
    reading = read("temp=pkg0 40000\ntemp=pkg1 90000\n", "linux")
    assert (reading.temperature, reading.zone) == (90, "pkg1")


@pytest.mark.parametrize("line", ["HAL Ready: false", "IsStatusOverride: true"])
def test_a_thermal_status_that_means_nothing_is_not_taken(line):
    assert read(f"Thermal Status: 3\n{line}\n").thermal_status is None


def test_each_clock_in_use_is_read_once_from_the_last_cpus_on():
    before = fragments(plain_phone().files, cpus=(0, 1, 5)).before
    assert re.findall(r"(\w+) \S+/(cpu\d)/cpufreq/(\w+)", before) == [
        ("khz5", "cpu4", "cpuinfo_cur_freq"),
        ("limit5", "cpu4", "scaling_max_freq"),
        ("khz1", "cpu0", "cpuinfo_cur_freq"),
        ("limit1", "cpu0", "scaling_max_freq"),
    ]


def test_a_phones_services_are_asked_only_if_heat_is_watched():
    assert "dumpsys" in fragments({}).report
    assert "dumpsys" not in fragments({}, cooldown=0).report


def test_a_mac_has_no_files_to_read():
    assert "/proc" not in fragments({}, platform="macos").before


@pytest.mark.parametrize("raw", [41, 410, 41000])
def test_a_zones_unit_is_told_by_its_size(raw):
    assert read(f"temp {raw}").temperature == 41


def test_live_temperatures_count_and_cached_or_unfitted_ones_do_not():
    reading = read(
        "temp 0\ntemp 41000\nThermal Status: 2\n"
        "Cached temperatures:\n Temperature{mValue=90.0, mType=0, mName=a}\n"
        "Current temperatures from HAL:\n Temperature{mValue=66.5, mType=0, mName=a}\n"
        "  level: 5\n  scale: 50\n"
    )
    assert reading == Reading(temperature=66.5, zone="a", thermal_status=2, battery=10)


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
    reading = read(data(f"tools/dumpsys-{name}").read_text())
    assert (reading.temperature, reading.battery, reading.battery_temperature) == expected


@pytest.mark.parametrize(
    ("platform", "reading", "reason"),
    [
        ("android", Reading(), None),
        ("android", Reading(temperature=55, battery=20, battery_temperature=45), None),
        ("android", Reading(temperature=60), "too hot: 60 C (max_temperature is 55)"),
        ("android", Reading(temperature=60, thermal_status=0, cpu_limit_khz=1), None),
        (
            "android",
            Reading(temperature=75, zone="cpu-1", thermal_status=0, cpu_limit_khz=1),
            "too hot: 75 C in cpu-1 (max_temperature is 70)",
        ),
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
