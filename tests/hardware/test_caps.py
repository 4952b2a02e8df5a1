import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.result import ClusterClock, Reading
from ireebench_async.hardware.caps import SAG_SHARE, Limit, LimitReader, StandingCaps
from ireebench_async.hardware.cpu import CPU_ROOT, frequency_domains
from ireebench_async.hardware.sysfs import KGSL
from tests.helpers import data

POLICY = f"{CPU_ROOT}/cpufreq/policy7"


def caps_at(files, khz):
    reading = Reading(clusters=tuple(ClusterClock(cpu, None, limit) for cpu, limit in khz.items()))
    return [str(cap) for cap in StandingCaps().passing(LimitReader(files).of_cpus(reading, {}))]


def test_a_galaxy_s24s_dip_is_no_cap_and_its_throttling_is():
    rows = data("phones/caps/galaxy-s24-ultra.partial.txt").read_text().splitlines()[1:]
    files = {f"{POLICY}/cpuinfo_max_freq": "3398400"}
    caps = [caps_at(files, {7: int(row.split()[10])}) for row in rows]
    assert caps[:3] == caps[-3:] == [[], [], []]
    assert caps[5] == ["CPU 7 capped at 64%"]
    assert all(caps[3:-4])


@pytest.mark.parametrize(
    ("name", "is_capped"),
    [("meizu-pro-7-plus", True), ("huawei-honor-6", True), ("pixel-8", False)],
)
def test_phones_that_were_dumped_under_a_cap(name, is_capped):
    dump = json.loads(data(f"devices/{name}.json").read_text())
    files = {path: text.strip() for path, text in dump["files"].items()}
    limits = {
        cpus[0]: int(files.get(f"{folder}/scaling_max_freq", 0))
        for folder, cpus in frequency_domains(files).items()
    }
    assert bool(caps_at(files, limits)) == is_capped


def test_a_boost_above_the_top_step_is_no_cap():
    files = {
        f"{POLICY}/cpuinfo_max_freq": "4000",
        f"{POLICY}/scaling_available_frequencies": "1 3000",
    }
    assert caps_at(files, {7: 3000}) == []
    assert caps_at(files, {7: 2000}) == ["CPU 7 capped at 50%"]


def test_an_adreno_that_hides_its_steps_is_capped_by_level():
    reader = LimitReader({f"{KGSL}/thermal_pwrlevel": "0"})
    assert StandingCaps().passing(reader.of_gpu(Reading(gpu_thermal_level=0), None)) == []
    (cap,) = StandingCaps().passing(reader.of_gpu(Reading(gpu_thermal_level=1), None))
    assert str(cap) == "GPU capped at power level 1"


def test_a_limit_at_its_pin_is_no_cap():
    assert StandingCaps().passing([Limit("CPU 7", now=70, top=100, pin=70)]) == []


@given(st.lists(st.tuples(st.integers(1, 100), st.booleans()), max_size=30))
def test_a_limit_that_is_measured_under_is_always_near_what_its_label_says(readings):
    caps = StandingCaps()
    for percent, has_waited_in_vain in readings:
        limits = [Limit("CPU 7", percent, 100)]
        caps.forget_lifted(limits)
        if has_waited_in_vain:
            caps.accept(caps.passing(limits))
        if not caps.passing(limits):
            label = caps.in_words(limits) or "CPU 7 capped at 100%"
            said = int(label.removeprefix("CPU 7 capped at ").removesuffix("%"))
            assert said * SAG_SHARE <= percent <= said / SAG_SHARE
