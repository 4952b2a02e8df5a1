"""Doing one thing on each device, outside a sweep."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeVar

from msgspec import Struct

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import GpuNeed
from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceBusy, DeviceError
from ireebench_async.core.events import Emit, Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.core.settings import Settings
from ireebench_async.device.originals import Originals
from ireebench_async.device.session import Session, hold
from ireebench_async.support.tasks import gather
from ireebench_async.sweep.survey import survey
from ireebench_async.transport.base import Transport
from ireebench_async.transport.connections import Connections
from ireebench_async.workflow.requests import Fleet

T = TypeVar("T")
Severity = Literal["ok", "warning", "problem"]
# Someone is at the keyboard, and the reservation is most likely theirs.
_WITHOUT_WAITING = Settings(skip_busy=True, use_reservation=True, timeout=60)


class Finding(Struct, frozen=True):
    device: str
    check: str
    status: Severity
    detail: str


@dataclass
class Visit:
    device: Device
    transport: Transport
    profile: Profile
    workshop: Workshop
    report: Reporter
    findings: list[Finding]

    @cached_property
    def originals(self) -> Originals:
        return Originals(self.device, self.profile)

    def say(self, check: str, status: Severity, detail: str) -> None:
        self.findings.append(Finding(self.device.name, check, status, detail))

    def holding(
        self, purpose: str, settings: Settings = _WITHOUT_WAITING
    ) -> AbstractAsyncContextManager[Session]:
        """Taking the lease also ends a dead holder's leftovers and restores its clocks."""
        return hold(
            self.transport,
            self.device,
            self.profile,
            settings,
            self.report,
            blob=self.workshop.cache.sound_blob,
            purpose=f"ireebench {purpose}",
            originals=self.originals,
        )


def _what_failed(error: DeviceError, findings: list[Finding]) -> str:
    if isinstance(error, DeviceBusy):
        return "lease"
    return "device" if findings else "reachable"


async def visit_each(
    fleet: Fleet,
    emit: Emit,
    action: Callable[[Visit], Awaitable[None]],
    gpus: GpuNeed = GpuNeed.NONE,
) -> list[Finding]:
    """A device that fails is a finding, and the others go on."""
    workshop = Workshop(say=lambda text: Reporter(emit).note("info", text))

    async def visit_one(device: Device) -> list[Finding]:
        transport = connections.transport(device)
        report = Reporter(emit, device.name)
        findings: list[Finding] = []
        visit = None
        try:
            await transport.connect()
            profile = await survey(transport, device, workshop, report, gpus)
            visit = Visit(device, transport, profile, workshop, report, findings)
            await action(visit)
        except DeviceError as error:
            check = _what_failed(error, findings)
            findings.append(Finding(device.name, check, "problem", str(error)))
        if visit and visit.originals.complaint:
            visit.say("clocks", "problem", visit.originals.complaint)
        return findings

    async with Connections(fleet.workstations) as connections:
        by_device = await gather(visit_one, fleet.devices)
    return [finding for findings in by_device for finding in findings]


async def visit_alone(fleet: Fleet, emit: Emit, action: Callable[[Visit], Awaitable[T]]) -> T:
    """For a fleet of one device, whose failure is raised."""
    answers: list[T] = []

    async def keep_answer(visit: Visit) -> None:
        answers.append(await action(visit))

    for finding in await visit_each(fleet, emit, keep_answer):
        raise DeviceError(f"{finding.device}: {finding.detail}")
    return answers[0]
