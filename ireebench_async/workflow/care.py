"""Looking after devices: `doctor`, `clean` and reservations."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from shlex import quote
from typing import Literal

from msgspec import Struct

from ireebench_async.artifacts.targets import cpu_target
from ireebench_async.artifacts.toolchain import BENCHMARK_TOOL, RUN_TOOL
from ireebench_async.artifacts.tools import GLIBC_FLAVOUR
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Case, Model
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError, DeviceBusy, DeviceError, DeviceLost
from ireebench_async.core.events import Emit, Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.core.settings import Settings
from ireebench_async.core.text import size
from ireebench_async.device.health import Health
from ireebench_async.device.launch import launch
from ireebench_async.device.lease import Lease, Reservation
from ireebench_async.device.session import Session, hold
from ireebench_async.device.store import work_folder
from ireebench_async.hardware.clock_plan import cpu_pins, gpu_pins
from ireebench_async.instruments.sensors import reason_to_wait
from ireebench_async.support import controller
from ireebench_async.support.tasks import gather
from ireebench_async.sweep.prepare import tool_for
from ireebench_async.sweep.survey import survey
from ireebench_async.sweep.verify import prove_tools
from ireebench_async.transport.base import Transport
from ireebench_async.transport.connections import Connections

_LOW_SPACE_BYTES = 200 << 20


class Finding(Struct, frozen=True):
    device: str
    check: str
    status: Literal["ok", "warning", "problem"]
    detail: str


@dataclass
class Visit:
    device: Device
    transport: Transport
    profile: Profile
    shop: Workshop
    report: Reporter
    findings: list[Finding]

    def say(self, check: str, status: Literal["ok", "warning", "problem"], detail: str) -> None:
        self.findings.append(Finding(self.device.name, check, status, detail))

    @asynccontextmanager
    async def holding(
        self, purpose: str, settings: Settings | None = None
    ) -> AsyncIterator[Session]:
        """Taking the lease also ends a dead holder's leftovers and restores its clocks."""
        settings = settings or Settings(skip_busy=True, use_reservation=True, timeout=60)
        async with hold(
            self.transport,
            self.device,
            self.profile,
            settings,
            self.report,
            blob=self.shop.cache.blob,
            purpose=f"ireebench {purpose}",
        ) as session:
            yield session

    @asynccontextmanager
    async def measuring(self, purpose: str, settings: Settings) -> AsyncIterator[Session]:
        async with self.holding(purpose, settings) as session, session.undisturbed():
            yield session


async def visit_each(
    devices: Iterable[Device],
    workstations: Iterable[Device],
    emit: Emit,
    action: Callable[[Visit], Awaitable[None]],
    *,
    gpus: bool = False,
) -> list[Finding]:
    shop = Workshop(say=lambda text: Reporter(emit).note("info", text))

    async def one(device: Device) -> list[Finding]:
        transport, report = connections.transport(device), Reporter(emit, device.name)
        findings: list[Finding] = []
        try:
            await transport.connect()
            profile = await survey(transport, device, shop, report, gpus=gpus, thorough=False)
            await action(Visit(device, transport, profile, shop, report, findings))
        except DeviceError as error:
            check = (
                "lease" if isinstance(error, DeviceBusy) else "device" if findings else "reachable"
            )
            findings.append(Finding(device.name, check, "problem", str(error)))
        return findings

    async with Connections(workstations) as connections:
        return [finding for findings in await gather(one, devices) for finding in findings]


async def examine(visit: Visit) -> None:
    profile = visit.profile
    visit.say("reachable", "ok", f"{profile.model}, {profile.cpu.arch}, {profile.os_build}")
    async with visit.holding("doctor") as session:
        await _examine_tools(visit, session)
        free = await session.store.free_bytes()
        if free is not None and free < _LOW_SPACE_BYTES:
            visit.say(
                "space",
                "problem",
                f"only {size(free)} free. Run `ireebench clean`, or set `workdir`",
            )
        else:
            visit.say(
                "space", "ok", f"{size(free) if free else 'unknown'} free in {session.store.folder}"
            )
        await _examine_clocks(visit, session)
        await _examine_sensors(visit, session)
        for gpu in profile.gpus:
            visit.say(
                "gpu",
                "ok" if gpu.backend or gpu.software else "warning",
                f"{gpu.name}: {gpu.backend or gpu.reason}",
            )
        health = Health(session.store.identity)
        if any(finding.status == "problem" for finding in visit.findings):
            if health.quarantine:
                visit.say(
                    "quarantine",
                    "problem",
                    "it stays quarantined until the problems above are fixed",
                )
        else:
            if health.quarantine:
                visit.say("quarantine", "ok", "lifted")
            health.clear()


async def _examine_tools(visit: Visit, session: Session) -> None:
    try:
        tool = await tool_for(visit.shop, visit.device, visit.profile, BENCHMARK_TOOL, None)
        if tool.flavour == GLIBC_FLAVOUR:
            target = cpu_target(visit.profile.cpu, android=session.platform.android_abi)
            await prove_tools(
                session, visit.shop, Case(key="", model=Model(name="", source=""), target=target)
            )
        async with session.store.holding(tool.bundles.values()):
            done = (await launch(session, "", [*tool.argv, "--list_drivers"], (), {})).done
    except DeviceLost:
        raise
    except (CaseError, DeviceError) as error:
        visit.say("tools", "problem", str(error))
        return
    if done.status:
        visit.say(
            "tools",
            "problem",
            f"{BENCHMARK_TOOL} {done.problem}. Check that `tools` is built for this device",
        )
        return
    drivers = [
        line.partition(":")[0].strip()
        for line in done.text.splitlines()
        if ": " in line and line[0] != "#"
    ]
    visit.say("tools", "ok", f"{tool.flavour} tools with the drivers {', '.join(drivers)}")
    try:
        await tool_for(visit.shop, visit.device, visit.profile, RUN_TOOL, None)
    except CaseError:
        visit.say("tools", "warning", f"outputs cannot be checked. Add {RUN_TOOL} to `tools`")


async def _examine_clocks(visit: Visit, session: Session) -> None:
    profile = visit.profile
    if root := await session.changes.root():
        visit.say("root", "ok", root.name)
    elif session.platform.allows_adb_root(profile):
        visit.say("root", "ok", "through `adb root`, when clocks are pinned")
    else:
        visit.say(
            "root",
            "warning",
            f"none, so clocks cannot be pinned. To pin them, {session.platform.root_advice}",
        )
    cpus, gpus = cpu_pins(profile.files, "top"), gpu_pins(profile.files, "top")
    if cpus:
        governors = sorted({profile.files[f"{pin.folder}/scaling_governor"] for pin in cpus})
        visit.say(
            "clocks",
            "ok",
            f"{len(cpus)} CPU and {len(gpus)} GPU domains in sysfs; governor {', '.join(governors)}",
        )
    else:
        visit.say(
            "clocks",
            "warning",
            "no cpufreq controls, as in most virtual machines. Compare builds with `ab`",
        )
    if not profile.cpu.clusters:
        visit.say("cores", "warning", "its clusters are unknown. Choose CPUs with --cores LIST")


async def _examine_sensors(visit: Visit, session: Session) -> None:
    reading = await session.read_sensors()
    reason = reason_to_wait(reading, visit.device, visit.profile) or ""
    if "hot" in reason:
        visit.say("heat", "problem", f"{reason}. Let it cool, or give it a fan")
    else:
        visit.say(
            "heat",
            "ok",
            f"{reading.temperature:.0f} C" if reading.temperature else "no temperature sensor",
        )
    if reading.battery is not None and reading.battery < visit.device.min_battery:
        visit.say("battery", "problem", f"{reading.battery}%. Charge it, or use a powered hub")
    else:
        visit.say("battery", "ok", "none" if reading.battery is None else f"{reading.battery}%")


async def clean(visit: Visit) -> None:
    folder = work_folder(visit.device, visit.profile)
    # The identity stays, or cleaning would lift a quarantine.
    remove = f"cd {quote(folder)} 2>/dev/null || exit 0; du -sk .; rm -rf tmp/* store/{'?' * 32} store/{'?' * 32}.*"
    try:
        async with visit.holding("clean") as session:
            freed = await session.lease.guarded(remove)
    except (DeviceBusy, DeviceLost):
        raise
    except (
        DeviceError
    ):  # a full disk has no room for a lease, and nobody holds one, or this would be DeviceBusy
        freed = await visit.transport.check(remove, "cleaning")
    kilobytes = int(freed.split()[0]) if freed.split() else 0
    visit.say("clean", "ok", f"removed {size(kilobytes * 1024)} from {folder}")


def reserving(
    reservation: Reservation | None, *, force: bool
) -> Callable[[Visit], Awaitable[None]]:
    """None releases."""

    async def reserve(visit: Visit) -> None:
        lease = Lease(visit.transport, visit.profile, "")
        state = await lease.state()
        if state.reservation and state.reservation.person != controller.person() and not force:
            raise DeviceBusy(f"{state.reservation}. Use --force to override")
        await lease.reserve(reservation)
        running = (
            f". A sweep keeps it until it ends: {state.holder}"
            if reservation and state.alive
            else ""
        )
        visit.say("reservation", "ok", f"{reservation or 'released'}{running}")

    return reserve
