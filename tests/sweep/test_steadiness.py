"""Waiting for a device, and judging its launches, with no device."""

import pytest

from ireebench_async.core.errors import CaseError, DeviceError
from ireebench_async.core.hardware import Cpu, Gpu
from ireebench_async.core.result import GpuReading, Reading
from ireebench_async.instruments.base import Observation
from ireebench_async.sweep.steadiness import Steadiness
from tests import samples
from tests.device.stand_ins import answering_session

BIG = (6, 7)
CARD = Gpu(name="H100", vendor="nvidia", uuid="GPU-a", backend="cuda")


def ending_with(**reading):
    return Observation(after=Reading(**reading))


def pinned_session(profile=None, **keywords):
    session = answering_session(profile, **keywords)
    session.held.cpus = dict.fromkeys(BIG, 2_000_000)
    return session


async def test_a_launch_is_pinned_only_if_all_its_cpus_are_held():
    steadiness = Steadiness(pinned_session())
    assert steadiness.judge(ending_with(cpu_khz=1_900_000), BIG, None) == (True, None)
    assert steadiness.judge(ending_with(cpu_khz=1_900_000), (5, 6), None) == (False, None)
    assert steadiness.judge(ending_with(cpu_khz=1_900_000), (), None) == (False, None)


async def test_a_pin_that_sags_three_times_in_a_row_is_given_up():
    events = []
    steadiness = Steadiness(pinned_session(events=events))
    sag = (False, "the CPU clock fell to 50% of its pin")
    clocks = [1, 2, 1, 1, 1, 2]
    judgements = [steadiness.judge(ending_with(cpu_khz=ghz * 10**6), BIG, None) for ghz in clocks]
    assert judgements == [sag, (True, None), sag, sag, (False, None), (False, None)]
    assert ["no longer labelled pinned" in event.text for event in events] == [True]


async def test_an_x86_host_is_judged_by_its_limit_and_not_by_its_idle_clock():
    host = samples.profile(platform="linux", cpu=Cpu(arch="x86_64", online=BIG))
    steadiness = Steadiness(pinned_session(host))
    assert steadiness.judge(ending_with(cpu_khz=800_000, cpu_limit_khz=2_000_000), BIG, None).pinned
    assert not steadiness.judge(ending_with(cpu_limit_khz=800_000), BIG, None).pinned


async def test_a_locked_gpu_is_judged_by_its_clock_under_load():
    session = answering_session()
    session.held.gpus = {"GPU-a": 2 * 10**9}
    steadiness = Steadiness(session)
    assert steadiness.judge(Observation(gpu=GpuReading(clock_mhz=2000)), BIG, CARD).pinned
    sagged = steadiness.judge(Observation(gpu=GpuReading(clock_mhz=1500)), BIG, CARD)
    assert sagged == (False, "the GPU clock fell to 75% of its pin")


async def test_a_cap_counts_against_the_highest_limit_that_those_cpus_have_had():
    steadiness = Steadiness(answering_session())
    assert steadiness.judge(ending_with(cpu_limit_khz=2_800_000), BIG, None).throttled is None
    assert steadiness.judge(ending_with(cpu_limit_khz=900_000), (0,), None).throttled is None
    capped = steadiness.judge(ending_with(cpu_limit_khz=900_000), BIG, None)
    assert capped.throttled == "the CPU was capped at 900 MHz, from 2800"


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (Reading(cpu_khz=10**6, thermal_status=1, cpu_limit_khz=1000), "the CPU clock fell"),
        (Reading(thermal_status=1, cpu_limit_khz=1000), "thermal status 1"),
        (Reading(cpu_limit_khz=1000), "the CPU was capped"),
        (Reading(), "an instrument's reason"),
    ],
)
async def test_a_sag_outranks_heat_then_a_cap_then_any_instrument(after, reason):
    observation = Observation(
        before=Reading(cpu_limit_khz=2_000_000), after=after, disturbance="an instrument's reason"
    )
    assert Steadiness(pinned_session()).judge(observation, BIG, None).throttled.startswith(reason)


async def test_the_last_launchs_reading_saves_a_round_trip():
    session = answering_session()
    steadiness = Steadiness(session)
    steadiness.judge(ending_with(temperature=30), BIG, None)
    await steadiness.wait()
    assert session.transport.scripts == []


async def test_a_hot_device_is_read_again_until_it_has_cooled():
    events = []
    session = answering_session(answers={"sensors": "temp 30"}, events=events, settle_timeout=0.5)
    steadiness = Steadiness(session)
    steadiness.judge(ending_with(temperature=80), BIG, None)
    assert await steadiness.wait() > 0.04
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
        await steadiness.wait_for_gpu(CARD)
