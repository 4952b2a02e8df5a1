"""Which of a device's sensors, caps and energy counters can be read, and what they say now."""

from ireebench_async.core.result import Reading
from ireebench_async.core.text import listed
from ireebench_async.device.session import Session
from ireebench_async.hardware.caps import LimitReader, StandingCaps
from ireebench_async.instruments.sensors import describe_temperature, reason_to_wait
from ireebench_async.metrics.bench import Unmeasurable
from ireebench_async.metrics.power.table import find_meter
from ireebench_async.platforms.table import platform_of
from ireebench_async.workflow.visit import Visit


async def examine_sensors(visit: Visit, session: Session) -> None:
    reading = await session.read_sensors(gpu=visit.profile.gpu_at(0))
    _examine_heat(visit, reading)
    _examine_caps(visit, reading)
    _examine_battery(visit, reading)
    await _examine_energy(visit, session)


def _examine_heat(visit: Visit, reading: Reading) -> None:
    reason = reason_to_wait(reading, visit.device, visit.profile) or ""
    if "hot" in reason:
        visit.say("heat", "problem", f"{reason}. Let it cool, or give it a fan")
        return
    parts = [describe_temperature(reading) if reading.temperature else "no temperature sensor"]
    if reading.thermal_status is not None:
        parts.append(f"thermal status {reading.thermal_status}")
    elif platform_of(visit.profile).sensor_services:
        parts.append("no thermal status that can be trusted")
    visit.say("heat", "ok", "; ".join(parts))


def _examine_caps(visit: Visit, reading: Reading) -> None:
    reader = LimitReader(visit.profile.files)
    limits = reader.of_cpus(reading, {}) + reader.of_gpu(reading, None)
    if caps := StandingCaps().passing(limits):
        consequence = "A sweep waits, and then measures with a note"
        visit.say("caps", "warning", f"{listed([str(cap) for cap in caps])}. {consequence}")
    elif limits:
        visit.say("caps", "ok", f"none on {listed([limit.part for limit in limits])}")
    else:
        visit.say("caps", "warning", "no clock's limit can be read, so a cap would go unseen")


def _examine_battery(visit: Visit, reading: Reading) -> None:
    if reading.battery is None:
        visit.say("battery", "ok", "none")
    elif reading.battery < visit.device.min_battery:
        visit.say("battery", "problem", f"{reading.battery}%. Charge it, or use a powered hub")
    else:
        visit.say("battery", "ok", f"{reading.battery}%")


async def _examine_energy(visit: Visit, session: Session) -> None:
    """What `--metric energy` would use, for the CPU and for each GPU that has its own."""

    async def ask(script: str) -> str:
        return (await session.transport.run(script)).text

    answers = []
    for gpu in (None, *session.profile.gpus):
        try:
            found = await find_meter(
                session.placement((), gpu), ask, lambda _: session.changes.root()
            )
        except Unmeasurable as obstacle:
            answers.append(str(obstacle))
            continue
        answers.append(f"{found.source.name} can be read")
        if found.root:
            answers[-1] += " through root"
    visit.say("energy", "ok", "; ".join(dict.fromkeys(answers)))
