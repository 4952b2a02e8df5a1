"""Waiting for a device, and judging its launches, with no device."""

import pytest

from ireebench_async.core.errors import CaseError, DeviceError
from ireebench_async.core.hardware import Cpu, Gpu
from ireebench_async.core.result import ClusterClock, GpuReading, Reading
from ireebench_async.instruments.base import Observation
from ireebench_async.platforms.table import PLATFORMS
from ireebench_async.sweep.gpu_sharing import busy_with
from ireebench_async.sweep.pins import PinCheck
from ireebench_async.sweep.steadiness import Steadiness
from ireebench_async.testbed.phone import plain_phone
from tests import samples
from tests.device.stand_ins import answering_session

BIG = (6, 7)
CARD = Gpu(name="H100", vendor="nvidia", uuid="GPU-a", backend="cuda")
PHONE = samples.profile(files={path: text.strip() for path, text in plain_phone().files.items()})
HELD = PinCheck(is_held=True)


def big_at(khz=None, limit_khz=None, **reading):
    return Reading(clusters=(ClusterClock(7, khz, limit_khz),), **reading)


def ending_with(*clocks, **reading):
    return Observation(after=big_at(*clocks, **reading))


def pinned_session(profile=PHONE, **keywords):
    session = answering_session(profile, **keywords)
    session.held.cpus = dict.fromkeys(BIG, 2_000_000)
    return session


async def test_a_launch_is_pinned_only_if_all_its_cpus_are_held_and_were_read():
    steadiness = Steadiness(pinned_session())
    assert steadiness.judge(ending_with(1_900_000), BIG, None).pin == HELD
    assert steadiness.judge(ending_with(1_900_000), (5, 6), None).pin == PinCheck()
    assert steadiness.judge(ending_with(1_900_000), (), None).pin == PinCheck()
    assert steadiness.judge(ending_with(None, 2_000_000), BIG, None).pin.is_unread
    lifted = steadiness.judge(ending_with(2_000_000, 2_800_000), BIG, None)
    assert lifted.throttled == "the CPU clock rose to 140% of its pin"


async def test_a_pin_that_sags_three_times_in_a_row_is_given_up():
    events = []
    steadiness = Steadiness(pinned_session(events=events))
    sag = PinCheck(slip="the CPU clock fell to 50% of its pin")
    clocks = [1, 2, 1, 1, 1, 2]
    checks = [steadiness.judge(ending_with(ghz * 10**6), BIG, None).pin for ghz in clocks]
    assert checks == [sag, HELD, sag, sag, PinCheck(), PinCheck()]
    assert ["no longer labelled pinned" in event.text for event in events] == [True]


async def test_an_x86_host_is_judged_by_its_limit_and_not_by_its_idle_clock():
    host = samples.profile(platform="linux", cpu=Cpu(arch="x86_64", online=BIG))
    steadiness = Steadiness(pinned_session(host))
    assert steadiness.judge(ending_with(800_000, 2_000_000), BIG, None).pin == HELD
    assert steadiness.judge(ending_with(None, 800_000), BIG, None).pin.slip


async def test_a_locked_gpu_is_judged_by_its_clock_under_load():
    session = answering_session()
    session.held.gpus = {CARD: 2 * 10**9}
    steadiness = Steadiness(session)
    assert steadiness.judge(Observation(gpu=GpuReading(clock_mhz=2000)), BIG, CARD).pin == HELD
    sagged = steadiness.judge(Observation(gpu=GpuReading(clock_mhz=1500)), BIG, CARD)
    assert sagged.throttled == "the GPU clock fell to 75% of its pin"


async def test_without_waiting_a_cap_counts_against_the_highest_limit_that_was_met():
    steadiness = Steadiness(answering_session(PHONE, cooldown=0))
    limits = [1_401_000, 2_802_000, 1_401_000]
    judgements = [steadiness.judge(ending_with(None, limit), BIG, None) for limit in limits]
    half = "CPU 6-7 capped at 50%"
    assert [(each.cap, each.throttled) for each in judgements] == [
        (half, None),
        (None, None),
        (None, half),
    ]


async def test_a_cap_stands_only_once_it_has_been_still_while_the_phone_is_cool(monkeypatch):
    monkeypatch.setattr(PLATFORMS["android"], "cap_patience", 1.5)
    session = answering_session(PHONE)
    readings = [big_at(None, 1_000_000, thermal_status=1)] * 2 + [big_at(None, 1_401_000)] * 9
    clock = [0.0]

    async def read_sensors(*_):
        return readings.pop(0)

    async def sleep(seconds):
        clock[0] += seconds

    session.read_sensors = read_sensors
    monkeypatch.setattr("anyio.sleep", sleep)
    monkeypatch.setattr("anyio.current_time", lambda: clock[0])
    steadiness = Steadiness(session)
    assert await steadiness.wait(BIG) == 4
    assert await steadiness.wait(BIG) == 0
    assert steadiness.judge(ending_with(None, 1_401_000), BIG, None).cap == "CPU 6-7 capped at 50%"


@pytest.mark.parametrize(
    ("observation", "reason"),
    [
        (ending_with(10**6, thermal_status=1), "the CPU clock fell"),
        (ending_with(None, 1000, thermal_status=1), "thermal status 1"),
        (ending_with(None, 1000), "CPU 6-7 capped at 0%"),
        (Observation(gpu_users=("train.py",)), "the GPU was also used by train.py"),
        (Observation(), "an instrument's reason"),
    ],
)
async def test_a_sag_outranks_heat_then_a_cap_then_any_instrument(observation, reason):
    observation = observation.merge(Observation(disturbance="an instrument's reason"))
    assert Steadiness(pinned_session()).judge(observation, BIG, None).throttled.startswith(reason)


@pytest.mark.parametrize(
    ("processes", "percent", "users"),
    [
        ((), 10, None),
        ((), 11, "something that keeps it 11% busy"),
        (("desktop",), 0, None),
        (("desktop",), 90, "desktop"),
        (("desktop",), None, "desktop"),
        ((), None, None),
    ],
)
def test_a_gpu_is_busy_by_its_load_wherever_that_is_known(processes, percent, users):
    assert busy_with(processes, percent) == users


async def test_the_last_launchs_reading_saves_a_round_trip():
    session = answering_session()
    steadiness = Steadiness(session)
    steadiness.judge(ending_with(temperature=30), BIG, None)
    await steadiness.wait(BIG)
    assert session.transport.scripts == []


async def test_a_hot_device_is_read_again_until_it_has_cooled():
    events = []
    session = answering_session(answers={"sensors": "temp 30"}, events=events, settle_timeout=0.5)
    steadiness = Steadiness(session)
    steadiness.judge(ending_with(temperature=80), BIG, None)
    assert await steadiness.wait(BIG) > 0.04
    assert [event.state for event in events] == ["cooling", "running"]


async def test_a_device_that_stays_hot_is_given_up():
    session = answering_session(answers={"sensors": "temp 80"}, settle_timeout=0.02)
    with pytest.raises(DeviceError, match=r"too hot: 80 C .*, still after 0\.02 s"):
        await Steadiness(session).wait()


async def test_a_gpu_that_stays_in_use_is_busy():
    host = samples.profile(platform="linux", properties={"programs": "nvidia-smi"})
    answers = {"compute-apps": "gpu_uuid, pid, process_name\nGPU-a, 77, train.py"}
    steadiness = Steadiness(answering_session(host, answers, settle_timeout=0))
    with pytest.raises(CaseError, match=r"H100 is in use by train\.py \(pid 77\)"):
        await steadiness.sharing.wait(CARD)
